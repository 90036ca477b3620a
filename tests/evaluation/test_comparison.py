import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from latentnav.evaluation.comparison import (
    compare_agents,
    compare_costs,
    compute_length_ratio,
    compute_rate_difference,
    summarize_costs,
)
from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.task.types import Outcome


def make_metrics(step_counts):
    """Return metrics with the given step counts. A count of 0 denotes a fall."""
    outcomes = [Outcome.SUCCESS if step_count else Outcome.FALL for step_count in step_counts]
    return [
        EpisodeMetrics("", outcome, False, step_count, 0.0, np.zeros(0))
        for step_count, outcome in zip(step_counts, outcomes, strict=True)
    ]


def test_length_ratio_uses_only_episodes_where_both_succeeded():
    result = compare_agents(
        make_metrics([110, 0, 220]), make_metrics([0, 0, 1, 1]), make_metrics([100, 500, 200, 900])
    )
    assert (result["difference"], result["length_ratio"]) == pytest.approx((1 / 3, 1.1))
    assert compute_length_ratio(make_metrics([0, 5]), make_metrics([5, 0])) == (None, None)


def test_rate_difference_interval_has_width_without_discordant_pairs():
    bound = binomtest(0, 100).proportion_ci(method="wilson").high
    difference, interval = compute_rate_difference([(True, True)] * 100)
    assert (difference, *interval) == pytest.approx((0, -bound, bound))


def test_length_and_rate_intervals_match_bootstrap():
    rng = np.random.default_rng(0)
    base_lengths = rng.integers(80, 200, 600)
    longer_lengths, successes = (
        base_lengths + rng.integers(0, 40, 600),
        rng.random((2, 600)) < [[0.8], [0.6]],
    )

    def compute_bootstrap_interval(data, statistic):
        result = bootstrap(data, statistic, paired=True, n_resamples=3000, rng=rng)
        return pytest.approx(tuple(result.confidence_interval), abs=0.004)

    ratio = compute_bootstrap_interval(
        (longer_lengths, base_lengths), lambda a, b, axis: a.mean(axis) / b.mean(axis)
    )
    assert (
        compute_length_ratio(
            make_metrics(longer_lengths.tolist()), make_metrics(base_lengths.tolist())
        )[1]
        == ratio
    )
    difference = compute_bootstrap_interval(
        tuple(1.0 * successes), lambda a, b, axis: (a - b).mean(axis)
    )
    assert compute_rate_difference(successes.T.tolist())[1] == difference


def test_cost_gain_interval_matches_paired_bootstrap():
    rng = np.random.default_rng(0)
    baseline = rng.gamma(4, 1, 1000)
    costs = 0.5 * baseline + rng.gamma(2, 0.3, 1000)
    expected = bootstrap(
        (costs, baseline),
        lambda a, b, axis: 1 - a.mean(axis) / b.mean(axis),
        paired=True,
        n_resamples=2000,
        method="percentile",
        rng=rng,
    )
    result = compare_costs(costs, baseline)
    assert result["gain"] == pytest.approx(1 - costs.mean() / baseline.mean(), abs=1e-5)
    assert result["interval"] == pytest.approx(tuple(expected.confidence_interval), abs=1e-3)


def test_cost_intervals_exclude_negative_cost_and_gain_above_one():
    costs = np.array([30.0, 60.0])
    assert summarize_costs(costs, cost_limit=120)["interval"] == [0, 120]
    assert summarize_costs(costs)["interval"] is None
    assert compare_costs(costs, np.array([100.0, 70.0]))["interval"] is None
