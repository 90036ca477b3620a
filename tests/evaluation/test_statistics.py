import pytest
from scipy import stats

from latentnav.evaluation.statistics import (
    compute_mean_interval,
    compute_wilson_interval,
    run_paired_t_test,
)


@pytest.mark.parametrize(
    ("success_count", "sample_size"), [(0, 1), (0, 20), (7, 20), (299, 300), (300, 300)]
)
def test_wilson_interval_matches_scipy(success_count, sample_size):
    expected = stats.binomtest(success_count, sample_size).proportion_ci(method="wilson")
    assert compute_wilson_interval(success_count / sample_size, sample_size) == pytest.approx(
        tuple(expected)
    )


def test_mean_interval_matches_scipy_and_requires_two_values():
    values = [3, 1, 4, 1, 5, 9]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert compute_mean_interval(values, 6) == pytest.approx(tuple(expected))
    assert compute_mean_interval([3], 1) is None


def test_paired_t_test_matches_scipy():
    first, second = [3, 1, 4, 1, 5, 9], [2, 1, 2, 3, 4, 5]
    expected, actual = stats.ttest_rel(first, second), run_paired_t_test(first, second)
    assert actual.difference == pytest.approx(1)
    assert actual.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert actual.p_value == pytest.approx(expected.pvalue)


def test_paired_t_test_handles_zero_variance_and_requires_two_pairs():
    assert run_paired_t_test([1, 2], [1, 2]).p_value == 1
    assert run_paired_t_test([1, 2], [0, 1]).p_value == 0
    with pytest.raises(ValueError, match="two pairs"):
        run_paired_t_test([1], [2])
