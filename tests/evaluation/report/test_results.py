import pytest

from helpers.builders import make_box, make_cylinder, make_scene
from latentnav.evaluation.episode_log import EpisodeLogEntry
from latentnav.evaluation.report.results import compute_success_difference, shift_scene_time
from latentnav.task.scenes.geometry import pack_obstacles


def make_entries(outcomes, seed=0):
    common_fields = {
        "method": "any",
        "suite": "clutter",
        "contact": False,
        "steps": 9,
        "thesis_return": 0,
    }
    return [
        EpisodeLogEntry(scene=str(i), seed=seed, outcome=outcome, **common_fields)
        for i, outcome in enumerate(outcomes)
    ]


def test_success_difference_uses_only_shared_scenes():
    policy = make_entries(["success", "success", "fall", "success", "fall", "fall"])
    difference, scene_count = compute_success_difference(
        policy, make_entries(["fall", "success", "fall", "timeout"])
    )
    assert (difference.value, scene_count) == (pytest.approx(0.5), 4)


def test_success_difference_does_not_pair_different_seeds():
    assert (
        compute_success_difference(make_entries(["success"]), make_entries(["fall"], seed=1))
        is None
    )


def test_shift_scene_time_advances_dynamic_obstacles_and_goal():
    dynamic_obstacle = make_cylinder(2, 1, path=[(0, 2, 1), (10, 2, -1)])
    shifted = shift_scene_time(
        make_scene(obstacles=[dynamic_obstacle, make_box(5, 5)], goal_path=[(0, 3, 0), (10, 5, 0)]),
        5,
    )
    assert pack_obstacles(shifted.obstacles)[["x", "y"]].tolist() == [(2, 0), (5, 5)]
    assert shifted.goal == (4, 0)
