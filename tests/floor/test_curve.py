import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from latentnav.floor.curve import fit_curve
from latentnav.floor.detections import Detections
from latentnav.utils.exceptions import FormatError

TRUE_PARAMETERS = (0.8, 0.32, 0.04)
SPEEDS = np.linspace(0.05, 0.6, 12)


def compute_sigmoid(speeds, peak, midpoint, width):
    return peak / (1 + np.exp((speeds - midpoint) / width))


def create_expected_detections(speeds, visible, parameters=TRUE_PARAMETERS):
    speeds = np.array(speeds, float)
    detected = np.rint(visible * compute_sigmoid(speeds, *parameters)).astype(int)
    return Detections(speeds, detected, np.full(len(speeds), visible))


@pytest.mark.parametrize("parameters", [TRUE_PARAMETERS, (1.0, 0.2, 0.03), (0.15, 0.4, 0.06)])
def test_fit_curve_recovers_parameters_from_exact_rates(parameters):
    np.testing.assert_allclose(
        fit_curve(create_expected_detections(SPEEDS, 10**6, parameters)).curve,
        parameters,
        rtol=1e-3,
    )


def test_fit_and_intervals_match_nelder_mead_reference():
    data = create_expected_detections(SPEEDS, 40)
    fit = fit_curve(data)

    def minimize_loss(fixed_index=None, value=None):
        def compute_loss(x):
            x = [value if i == fixed_index else x[i] for i in range(3)]
            return -binom.logpmf(
                data.detected, data.visible, compute_sigmoid(data.speeds, *x)
            ).sum()

        return minimize(compute_loss, TRUE_PARAMETERS, method="Nelder-Mead")

    best = minimize_loss()
    np.testing.assert_allclose(fit.curve, best.x, atol=3e-4)
    for index in range(3):
        assert fit.low[index] < fit.curve[index] < fit.high[index]
        for bound in (fit.low, fit.high):
            assert 2 * (minimize_loss(index, bound[index]).fun - best.fun) == pytest.approx(
                3.84, abs=0.01
            )


@pytest.mark.slow
def test_per_landmark_rows_and_counts_give_same_curve():
    counts = create_expected_detections(SPEEDS, 40)
    flags = (np.arange(40) < counts.detected[:, None]).ravel().astype(int)
    single = Detections(SPEEDS.repeat(40), flags, np.ones_like(flags))
    np.testing.assert_allclose(fit_curve(single).curve, fit_curve(counts).curve, rtol=1e-5)


@pytest.mark.slow
def test_fully_correlated_landmarks_do_not_narrow_intervals():
    speeds = SPEEDS.repeat(40)
    flags = np.random.default_rng(0).binomial(1, compute_sigmoid(speeds, *TRUE_PARAMETERS))
    single_fit, correlated_fit = (
        fit_curve(Detections(speeds, n * flags, np.full(480, n))) for n in (1, 50)
    )
    widths = [np.subtract(fit.high, fit.low) for fit in (single_fit, correlated_fit)]
    np.testing.assert_allclose(
        *widths, rtol=0.25
    )  # independent trials would differ by a factor of 7


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (create_expected_detections([0.1, 0.3, 0.5, 0.5], 100), "not 3"),
        (create_expected_detections(SPEEDS, 0), "not 0"),
        (create_expected_detections(SPEEDS + 1, 100), "nothing was detected"),
        (create_expected_detections(SPEEDS, 100, (1, 9, 0.1)), "plateau"),
        (create_expected_detections(SPEEDS / 3, 100), "plateau"),
        (create_expected_detections(SPEEDS + 0.3, 100), "plateau"),
        (create_expected_detections(SPEEDS, 100, (0.8, 0.3, -0.05)), "plateau"),
        (create_expected_detections([0, 0.05, 0.1, 0.7, 0.8], 100), "width is unknown"),
    ],
)
def test_fit_curve_rejects_uninformative_data(data, message):
    with pytest.raises(FormatError, match=message):
        fit_curve(data)
