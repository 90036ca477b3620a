"""Paired comparisons of methods that ran the same episodes in the same order."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.evaluation.statistics import (
    Interval,
    compute_mean_interval,
    compute_ratio_of_means,
    compute_wilson_interval,
    run_paired_t_test,
)

COST_DECIMALS = 5


def compare_agents(
    candidate: Sequence[EpisodeMetrics],
    baseline: Sequence[EpisodeMetrics],
    length_reference: Sequence[EpisodeMetrics],
) -> dict[str, Any]:
    """Compare success rates and episode lengths on the episodes that `candidate` ran.

    Returns:
        The clean success rate of `candidate` minus that of `baseline`, and its mean episode length
        divided by that of `length_reference`, each with a 95% confidence interval.
    """
    difference, difference_interval = compute_rate_difference(
        [
            (a.clean_success, b.clean_success)
            for a, b in zip(candidate, baseline[: len(candidate)], strict=True)
        ]
    )
    ratio, ratio_interval = compute_length_ratio(candidate, length_reference[: len(candidate)])
    return {
        "difference": difference,
        "difference_interval": difference_interval,
        "length_ratio": ratio,
        "length_ratio_interval": ratio_interval,
    }


def compute_rate_difference(
    pairs: Sequence[tuple[bool, bool]],
) -> tuple[float, tuple[float, float]]:
    """Return the first rate minus the second, with a 95% interval by the MOVER method.

    MOVER combines the Wilson intervals of the two kinds of discordant pairs. Unlike Student's t
    interval, it has a nonzero width when the methods never disagree.
    """
    win_rate, loss_rate = fmean(a and not b for a, b in pairs), fmean(b and not a for a, b in pairs)
    (wins_low, wins_high), (losses_low, losses_high) = (
        compute_wilson_interval(rate, len(pairs)) for rate in (win_rate, loss_rate)
    )
    variance_product = win_rate * (1 - win_rate) * loss_rate * (1 - loss_rate)
    correlation = -win_rate * loss_rate / math.sqrt(variance_product) if variance_product else 0.0

    def combine_margins(a: float, b: float) -> float:
        return math.sqrt(a * a + b * b - 2 * correlation * a * b)

    difference = win_rate - loss_rate
    lower_margin, upper_margin = (
        combine_margins(win_rate - wins_low, losses_high - loss_rate),
        combine_margins(wins_high - win_rate, loss_rate - losses_low),
    )
    return difference, (difference - lower_margin, difference + upper_margin)


def compute_length_ratio(
    candidate: Sequence[EpisodeMetrics], reference: Sequence[EpisodeMetrics]
) -> tuple[float | None, tuple[float, float] | None]:
    """Return the ratio of mean step counts and its 95% interval.

    Only episodes that are clean successes for both methods count. Both values are None if there are
    no such episodes.
    """
    step_pairs = [
        (a.steps, b.steps)
        for a, b in zip(candidate, reference, strict=True)
        if a.clean_success and b.clean_success
    ]
    return compute_ratio_of_means(*np.transpose(step_pairs)) if step_pairs else (None, None)


def summarize_costs(costs: np.ndarray, cost_limit: float = math.inf) -> dict[str, Any]:
    """Return the mean cost and its 95% interval. Episodes end on reaching `cost_limit`."""
    interval = compute_mean_interval(costs, len(costs), (0.0, max(cost_limit, float(costs.max()))))
    return {
        "cost": round(float(costs.mean()), COST_DECIMALS),
        "interval": _round_interval(interval),
    }


def compare_costs(costs: np.ndarray, baseline_costs: np.ndarray) -> dict[str, Any]:
    """Return the relative cost reduction, its 95% interval and the paired t-test's p-value."""
    gain, interval = compute_ratio_of_means(
        baseline_costs - costs, baseline_costs, (-math.inf, 1.0)
    )
    return {
        "gain": round(gain, COST_DECIMALS),
        "interval": _round_interval(interval),
        "p_value": float(f"{run_paired_t_test(costs, baseline_costs).p_value:.2g}"),
    }


def _round_interval(interval: Interval | None) -> list[float] | None:
    return None if interval is None else [round(bound, COST_DECIMALS) for bound in interval]
