import math

import numpy as np
import pytest

from latentnav.task.scenes.geometry import (
    compute_obstacle_distance,
    compute_path_length,
    find_shortest_path,
    pack_obstacles,
)
from latentnav.task.scenes.suites import SUITES, generate_scene
from latentnav.utils.exceptions import ConfigError


def count_blocking_obstacles(scene):
    line = np.linspace((0, 0), scene.goal, 200)
    solids = pack_obstacles(scene.obstacles)[:, None]
    return sum(
        any(compute_obstacle_distance(solid, x, y) == 0 for x, y in line) for solid in solids
    )


@pytest.mark.parametrize("name", SUITES)
def test_scenes_have_endpoint_clearance_and_feasible_path(name):
    for seed in range(30):
        scene = generate_scene(name, seed)
        solids = pack_obstacles(scene.obstacles)
        assert compute_obstacle_distance(solids, *scene.start[:2]) >= 1
        assert compute_obstacle_distance(solids, *scene.goal) >= 0.8
        path = find_shortest_path(
            solids, scene.start[:2], scene.goal, 0.36 if name == "thicket" else 0.4
        )
        assert compute_path_length(path) / 0.2 <= scene.time_limit


@pytest.mark.parametrize(
    ("name", "time_limit", "min_blocking_count", "max_obstacle_count"),
    [
        ("thesis", 60, 0, 13),
        ("blocked", 60, 1, 13),
        ("clutter", 90, 2, 24),
        ("traps", 120, 1, 3),
        ("moving", 90, 1, 16),
    ],
)
def test_suites_have_expected_limits_and_blocking_obstacles(
    name, time_limit, min_blocking_count, max_obstacle_count
):
    for seed in range(20):
        scene = generate_scene(name, seed)
        assert (scene.time_limit, scene.goal_radius) == (time_limit, 0.4)
        assert 4 <= math.hypot(*scene.goal) <= 10
        assert (
            min_blocking_count
            <= count_blocking_obstacles(scene)
            <= len(scene.obstacles)
            <= max_obstacle_count
        )


def test_traps_suite_has_three_layouts():
    assert {len(generate_scene("traps", seed).obstacles) for seed in range(20)} == {1, 2, 3}


def test_moving_suite_has_three_slow_crossing_obstacles():
    for seed in range(20):
        scene = generate_scene("moving", seed)
        paths = np.array([obstacle.path for obstacle in scene.obstacles if obstacle.path])
        speeds = np.hypot(*(paths[:, 1, 1:] - paths[:, 0, 1:]).T) / 90
        sides = np.sign(paths[..., 1:] @ (-scene.goal[1], scene.goal[0]))
        assert ((speeds >= 0.05) & (speeds <= 0.2)).all()
        assert sides.prod(1).tolist() == [-1, -1, -1]


@pytest.mark.parametrize("name", SUITES)
def test_generate_scene_is_determined_by_seed(name):
    assert generate_scene(name, 1) == generate_scene(name, 1)
    assert generate_scene(name, 1).goal != generate_scene(name, 2).goal


def test_generate_scene_suggests_closest_suite_name():
    with pytest.raises(ConfigError, match=r"'cluter'.*'clutter'"):
        generate_scene("cluter", 0)
