"""Maximum likelihood fitting and plotting of the detection curve p(z|v).

The curve is that of Hornung et al., figure 5.
"""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import brentq, minimize
from scipy.special import chdtri, expit, log_expit

from latentnav.floor.detections import Detections
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import write_atomically

MIN_SPEED_COUNT = 4  # one more than the curve has parameters
LOG_LIKELIHOOD_DROP = float(chdtri(1, 0.05)) / 2  # at the bounds of a 95% interval
# The parameters are (peak, midpoint, log width), with the measured speeds scaled to [0, 1].
PARAMETER_BOUNDS = np.array([(1e-6, 1 - 1e-9), (0, 1), (math.log(1e-3), 0)])
MAX_PLOT_POINTS = 25


class DetectionCurve(NamedTuple):
    """The detection probability as a decreasing sigmoid of the speed."""

    peak: float
    midpoint: float  # m/s
    width: float  # m/s

    def compute_probability(self, speeds: np.ndarray) -> np.ndarray:
        """Return `peak / (1 + exp((v - midpoint) / width))` for each speed v in m/s."""
        return self.peak * expit((self.midpoint - speeds) / self.width)


class CurveFit(NamedTuple):
    """A fitted curve, with the bounds of each parameter's own 95% confidence interval."""

    curve: DetectionCurve
    low: DetectionCurve
    high: DetectionCurve


def fit_curve(data: Detections, source: str = "detections") -> CurveFit:
    """Fit the curve to binomial counts, with profile likelihood confidence intervals.

    Args:
        data: The detection counts.
        source: The name of the data in error messages.

    Raises:
        FormatError: The data does not determine the curve.
    """
    data = Detections(*(values[data.visible > 0] for values in data))
    if (speed_count := len(np.unique(data.speeds))) < MIN_SPEED_COUNT:
        raise FormatError(
            f"{source}: the curve needs {MIN_SPEED_COUNT} different speeds, not {speed_count}"
        )
    if not data.detected.any():
        raise FormatError(
            f"{source}: nothing was detected; add speeds at which the images are sharp"
        )
    min_speed, speed_range = float(data.speeds.min()), float(np.ptp(data.speeds))
    scaled = data._replace(speeds=(data.speeds - min_speed) / speed_range)
    pooled = scaled.pool_rows(scaled.speeds)
    initial_guesses = itertools.product([0.7], [0.1, 0.3, 0.6, 0.9], np.log([0.03, 0.2]))
    optimum = min(
        (
            _minimize_loss(pooled, np.array(parameters), PARAMETER_BOUNDS)
            for parameters in initial_guesses
        ),
        key=lambda fit: fit[0],
    )[1]
    drops = LOG_LIKELIHOOD_DROP * _compute_variance_inflation(scaled, optimum)
    low, high = np.transpose(
        [_compute_profile_interval(pooled, optimum, i, drop) for i, drop in enumerate(drops)]
    )

    def unscale_parameters(parameters: np.ndarray) -> DetectionCurve:
        return DetectionCurve(
            float(parameters[0]),
            min_speed + speed_range * float(parameters[1]),
            speed_range * math.exp(parameters[2]),
        )

    if (
        low[1] == PARAMETER_BOUNDS[1, 0]
        or high[1] == PARAMETER_BOUNDS[1, 1]
        or high[2] == PARAMETER_BOUNDS[2, 1]
    ):
        raise FormatError(
            f"{source}: detections do not clearly fall from a plateau to below half of it between "
            f"{min_speed:g} and {min_speed + speed_range:g} m/s; "
            "add slower and faster speeds, or more rows"
        )
    if low[2] == PARAMETER_BOUNDS[2, 0]:
        raise FormatError(
            f"{source}: a sudden step fits as well as a curve, so the width is unknown; "
            "add rows at several speeds around "
            f"{unscale_parameters(optimum).midpoint:.2g} m/s"
        )
    return CurveFit(unscale_parameters(optimum), unscale_parameters(low), unscale_parameters(high))


def _compute_likelihood_terms(
    parameters: np.ndarray, speeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return log p, 1 - p and the (3, N) gradient of log p, in numerically stable forms."""
    peak, midpoint, width = parameters[0], parameters[1], math.exp(parameters[2])
    z = (speeds - midpoint) / width
    blur_probability = expit(z)
    gradients = np.stack(
        [np.full_like(z, 1 / peak), blur_probability / width, blur_probability * z]
    )
    return math.log(peak) + log_expit(-z), 1 - peak + peak * blur_probability, gradients


def _compute_loss(parameters: np.ndarray, data: Detections) -> tuple[float, np.ndarray]:
    """Return the negative log-likelihood and its gradient."""
    log_p, q, gradients = _compute_likelihood_terms(parameters, data.speeds)
    missed = data.visible - data.detected
    return -(data.detected @ log_p + missed @ np.log(q)), gradients @ (missed / q - data.visible)


def _minimize_loss(
    data: Detections, start: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the minimum loss within `bounds`, and the parameters that attain it."""
    result = minimize(_compute_loss, start, (data,), "L-BFGS-B", jac=True, bounds=bounds, tol=1e-12)
    return result.fun, result.x


def _compute_variance_inflation(data: Detections, parameters: np.ndarray) -> np.ndarray:
    """Return the ratio of each parameter's sandwich variance to its binomial variance, at least 1.

    The landmarks of one image have the same blur, so they are not independent trials.
    """
    log_p, q, gradients = _compute_likelihood_terms(parameters, data.speeds)
    inverse_information = np.linalg.pinv(
        gradients * data.visible * np.exp(log_p) / q @ gradients.T, hermitian=True
    )
    scores = gradients * (data.visible - (data.visible - data.detected) / q)
    sandwich = np.sum((inverse_information @ scores) ** 2, axis=1)
    return np.maximum(sandwich / np.maximum(np.diag(inverse_information), 1e-300), 1)


def _compute_profile_interval(
    data: Detections, optimum: np.ndarray, index: int, drop: float
) -> list[float]:
    """Return the two values of parameter `index` at which the profile likelihood falls by `drop`.

    If it does not fall that far on one side, the parameter's bound is returned for that side.
    """
    loss_threshold = _compute_loss(optimum, data)[0] + drop

    def compute_excess_loss(value: float) -> float:
        bounds = PARAMETER_BOUNDS.copy()
        bounds[index] = value
        return _minimize_loss(data, np.clip(optimum, *bounds.T), bounds)[0] - loss_threshold

    return [
        bound
        if compute_excess_loss(bound) <= 0
        else brentq(compute_excess_loss, optimum[index], bound, xtol=1e-6)
        for bound in PARAMETER_BOUNDS[index]
    ]


def plot_curve(path: Path, data: Detections, curve: DetectionCurve) -> None:
    """Plot `curve` and the measured detection rate per speed, binning the speeds if necessary."""
    labels = data.speeds
    if len(np.unique(labels)) > MAX_PLOT_POINTS:
        labels = np.digitize(labels, np.histogram_bin_edges(labels, MAX_PLOT_POINTS)[:-1])
    pooled = data.pool_rows(labels)
    speeds, detected, visible = (values[pooled.visible > 0] for values in pooled)
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes, curve_speeds = figure.add_subplot(), np.linspace(0, speeds.max(), 300)
    axes.plot(speeds, detected / visible, "x", color="#0072b2", label="measured", clip_on=False)
    formula = f"{curve.peak:.3g} / (1 + exp((v − {curve.midpoint:.3g}) / {curve.width:.3g}))"
    axes.plot(
        curve_speeds,
        curve.compute_probability(curve_speeds),
        color="#d55e00",
        label=formula,
        zorder=1,
    )
    axes.set(xlabel="speed v (m/s)", ylabel="detection probability p(z|v)", ylim=(0, 1))
    axes.legend()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=110)
