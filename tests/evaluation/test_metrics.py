import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.builders import make_episode
from latentnav.evaluation.metrics import EpisodeMetrics, summarize_metrics
from latentnav.task.types import Outcome

EPISODE_METRICS = [
    EpisodeMetrics.from_episode(make_episode(1, 0, Outcome.SUCCESS, contact=[0, 0])),
    EpisodeMetrics.from_episode(make_episode(2, 1, Outcome.SUCCESS, contact=[0, 1, 0])),
    EpisodeMetrics.from_episode(make_episode(2, 2, Outcome.FALL, contact=[0, 0, 1])),
    EpisodeMetrics.from_episode(make_episode(3, 3, Outcome.TIMEOUT, contact=[0, 0, 0, 0])),
]


def test_success_with_contact_is_not_clean_success():
    summary = summarize_metrics(EPISODE_METRICS, scene_count=4)
    expected = {
        "clean_success": 0.25,
        "success": 0.5,
        "contact": 0.5,
        "fall": 0.25,
        "timeout": 0.25,
    }
    assert summary.items() >= (expected | {"episodes": 4, "steps": 2}).items()
    assert summary["intervals"]["success"] == pytest.approx([0.15, 0.85], abs=1e-3)


@pytest.mark.parametrize(("repeat_count", "scene_count"), [(10, 4), (1, 300)])
def test_repeated_or_unused_scenes_do_not_narrow_intervals(repeat_count, scene_count):
    intervals = summarize_metrics(EPISODE_METRICS * repeat_count, scene_count)["intervals"]
    assert intervals["success"] == summarize_metrics(EPISODE_METRICS, 4)["intervals"]["success"]


def test_single_episode_metrics_and_summary_are_json_serializable():
    record, summary = json.loads(
        json.dumps([EPISODE_METRICS[1].to_dict(), summarize_metrics(EPISODE_METRICS[:1], 1)])
    )
    expected = {"scene": "test-1", "outcome": "success", "contact": True, "steps": 2}
    assert record.items() >= expected.items()
    assert summary["intervals"]["steps"] is None


@given(st.lists(st.tuples(st.integers(1, 240), st.floats(-400, 420)), min_size=2, max_size=9))
def test_small_sample_intervals_stay_within_bounds(results):
    episode_metrics = [
        EpisodeMetrics("", Outcome.SUCCESS, False, *result, np.zeros(0), 240) for result in results
    ]
    summary = summarize_metrics(episode_metrics, len(episode_metrics))
    low, high = summary["intervals"]["steps"]
    assert 1 <= low <= summary["steps"] <= high <= 240
    assert max(summary["intervals"]["thesis_return"] or [0]) <= 420


def test_step_limit_follows_scene_time_limit():
    episode = make_episode(2)
    assert EpisodeMetrics.from_episode(episode).step_limit == 4 * episode.scene.time_limit
    assert "step_limit" not in EpisodeMetrics.from_episode(episode).to_dict()
