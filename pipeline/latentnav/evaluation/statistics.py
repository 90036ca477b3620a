"""95% confidence intervals and the paired t-test."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

UPPER_QUANTILE = 0.975

Interval = tuple[float, float]
UNBOUNDED, NON_NEGATIVE = (-math.inf, math.inf), (0.0, math.inf)


def compute_wilson_interval(rate: float, sample_size: int) -> Interval:
    """Return the Wilson score interval, which has a nonzero width at rates of 0 and 1."""
    z_squared_over_n = float(ndtri(UPPER_QUANTILE)) ** 2 / sample_size
    center = (rate + z_squared_over_n / 2) / (1 + z_squared_over_n)
    half_width = math.sqrt(z_squared_over_n * rate * (1 - rate) + z_squared_over_n**2 / 4) / (
        1 + z_squared_over_n
    )
    return max(center - half_width, 0.0), min(center + half_width, 1.0)


def compute_mean_interval(
    values: Sequence[float] | np.ndarray, sample_size: int, bounds: Interval = UNBOUNDED
) -> Interval | None:
    """Return Student's interval of the mean, or None if the values are too few to give one.

    Args:
        values: The sample.
        sample_size: The number of independent values.
        bounds: The minimum and maximum possible mean, to which the interval is clipped. An
            unknown bound is infinite. An interval that crosses the other bound is then omitted,
            because its unclipped end is just as unreliable.
    """
    if sample_size < 2:
        return None
    half_width = float(
        stdtrit(sample_size - 1, UPPER_QUANTILE) * np.std(values, ddof=1)
    ) / math.sqrt(sample_size)
    interval = float(np.mean(values)) - half_width, float(np.mean(values)) + half_width
    clipped = max(interval[0], bounds[0]), min(interval[1], bounds[1])
    return clipped if clipped == interval or all(map(math.isfinite, bounds)) else None


def compute_ratio_of_means(
    first_values: np.ndarray, second_values: np.ndarray, bounds: Interval = NON_NEGATIVE
) -> tuple[float, Interval | None]:
    """Return the ratio of the means of paired samples, with a delta-method interval.

    `bounds` are the minimum and maximum possible ratio, as in `compute_mean_interval`.
    """
    scale = float(second_values.mean()) or 1.0
    ratio = float(first_values.mean()) / scale
    return ratio, compute_mean_interval(
        ratio + (first_values - ratio * second_values) / scale, len(first_values), bounds
    )


class PairedTest(NamedTuple):
    """The mean paired difference, its 95% interval and the p-value."""

    difference: float
    interval: Interval
    p_value: float  # two-sided


def run_paired_t_test(first_values: np.ndarray, second_values: np.ndarray) -> PairedTest:
    """Run Student's t-test on `first_values - second_values`, which are paired by episode."""
    differences = np.subtract(first_values, second_values, dtype=float)
    sample_size = len(differences)
    if (interval := compute_mean_interval(differences, sample_size)) is None:
        raise ValueError("a paired test needs at least two pairs")
    mean, standard_error = (
        float(differences.mean()),
        float(differences.std(ddof=1)) / math.sqrt(sample_size),
    )
    p_value = (
        2 * float(stdtr(sample_size - 1, -abs(mean) / standard_error))
        if standard_error
        else float(mean == 0)
    )
    return PairedTest(mean, interval, p_value)
