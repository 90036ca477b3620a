"""Check that each file in examples/scenes poses the problem that its name describes."""

import math
from itertools import pairwise

import numpy as np
import pytest

from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.task.robot_spec import ROBOT_RADIUS
from latentnav.task.scenes.geometry import (
    compute_obstacle_distance,
    compute_path_length,
    find_shortest_path,
    pack_obstacles,
)
from latentnav.task.scenes.io import read_scenes

MAX_FORWARD_SPEED = 0.3  # m/s
ACCELERATION_DELAY = 3.25  # s lost while accelerating to MAX_FORWARD_SPEED


def parametrize_example_scenes(name):
    scenes = read_scenes(TEMPLATE_DIRECTORY / "examples" / "scenes" / f"{name}.jsonl")
    return pytest.mark.parametrize("scene", scenes, ids=lambda scene: scene.id)


def find_path(scene, radius):
    return find_shortest_path(pack_obstacles(scene.obstacles), scene.start[:2], scene.goal, radius)


def is_direct_path_blocked(scene, obstacles):
    distance = math.dist(scene.start[:2], scene.goal)
    positions = np.linspace(scene.start[:2], scene.goal, 100)
    times = ACCELERATION_DELAY + np.linspace(0, distance / MAX_FORWARD_SPEED, 100)
    return any(
        compute_obstacle_distance(pack_obstacles(obstacles, time), *position) == 0
        for time, position in zip(times, positions, strict=True)
    )


@parametrize_example_scenes("line_of_obstacles")
def test_line_of_obstacles_has_no_gap_blocks_direct_path_and_ends_near_goal(scene):
    centers = np.array([obstacle.position for obstacle in scene.obstacles])
    assert len(centers) > 4
    assert np.linalg.matrix_rank(centers - centers[0], tol=0.01) == 1
    for midpoint in (centers[1:] + centers[:-1]) / 2:
        assert compute_obstacle_distance(pack_obstacles(scene.obstacles), *midpoint) < ROBOT_RADIUS
    assert is_direct_path_blocked(scene, scene.obstacles)
    assert math.dist(centers[-1], scene.goal) < 2
    assert compute_path_length(find_path(scene, 0.4)) < 0.2 * scene.time_limit


@parametrize_example_scenes("offset_corridor")
def test_offset_corridor_shortest_path_turns_right_then_left(scene):
    corridor_path = find_path(scene, 0.35)
    assert is_direct_path_blocked(scene, scene.obstacles)
    assert corridor_path[:, 1].min() < -0.5 < 0.5 < corridor_path[:, 1].max()
    assert corridor_path[:, 1].argmin() < corridor_path[:, 1].argmax()
    assert compute_path_length(find_path(scene, 0.65)) > compute_path_length(corridor_path) + 2


@parametrize_example_scenes("moving_obstacle")
def test_moving_obstacles_are_slower_than_robot_and_block_direct_path(scene):
    assert any(obstacle.path for obstacle in scene.obstacles) != scene.id.endswith("held-still")
    for obstacle in scene.obstacles:
        assert is_direct_path_blocked(scene, [obstacle])
        for (start_time, *start_position), (end_time, *end_position) in pairwise(obstacle.path):
            assert (
                0
                < math.dist(start_position, end_position) / (end_time - start_time)
                < MAX_FORWARD_SPEED
            )


@parametrize_example_scenes("moving_goal")
def test_moving_goal_pauses_until_reachable_and_stays_in_field_of_view(scene):
    assert scene.goal_radius == 0
    pauses = list(zip(scene.goal_path[::2], scene.goal_path[1::2], strict=True))
    assert len(pauses) > 2
    position, heading = scene.start[:2], scene.start[2]
    for (start_time, *goal), (end_time, *goal_at_end) in pauses:
        assert goal == goal_at_end
        assert (
            2
            < math.dist(position, goal)
            < MAX_FORWARD_SPEED * (end_time - start_time - ACCELERATION_DELAY)
        )
        direction = math.atan2(goal[1] - position[1], goal[0] - position[0])
        assert abs(direction - heading) < 1.92 / 2
        position, heading = goal, direction
