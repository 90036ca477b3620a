import math

import numpy as np
import pytest

from helpers.builders import make_box, make_cylinder
from latentnav.evaluation.baselines.astar import INFLATION_RADII, plan_global_path
from latentnav.task.scenes.geometry import (
    compute_obstacle_distance,
    compute_path_length,
    pack_obstacles,
)

START = np.zeros(2)


def plan_path(obstacles, goal):
    points = plan_global_path(pack_obstacles(obstacles), START, np.array(goal, float))
    assert points[[0, -1]] == pytest.approx(np.array([START, goal]))
    return points


def compute_min_distance(obstacles, points):
    return min(compute_obstacle_distance(pack_obstacles(obstacles), *point) for point in points)


def test_path_without_obstacles_is_straight_for_off_grid_goal():
    assert compute_path_length(plan_path([], (5.03, 2.07))) == pytest.approx(math.hypot(5.03, 2.07))


def test_path_around_cylinder_matches_analytic_shortest_length():
    pillar, radius = [make_cylinder(3, 0, radius=1)], 1 + INFLATION_RADII[0]
    expected_length = 2 * math.sqrt(3**2 - radius**2) + 2 * radius * math.asin(radius / 3)
    points = plan_path(pillar, (6, 0))
    assert compute_path_length(points) == pytest.approx(expected_length, rel=0.015)
    assert compute_min_distance(pillar, points) > INFLATION_RADII[0] - 0.01


@pytest.mark.parametrize("gap_center", [0, 0.025, 0.05])
def test_path_finds_75_cm_gap_at_any_grid_offset(gap_center):
    walls = [make_box(2, gap_center + side * 2.375, (1, 4, 1)) for side in (-1, 1)]
    assert compute_path_length(plan_path(walls, (4, 0))) < 4.1


def test_path_avoids_obstacle_when_endpoints_are_inside_inflation_radius():
    wall = [make_box(0.76, 0, (1, 3, 1))]
    assert compute_min_distance(wall, plan_path(wall, (1.36, 0))[2:-3]) > 0.25


def test_path_is_straight_when_goal_is_unreachable():
    assert compute_path_length(plan_path([make_box(2, 0, (0.2, 50, 1))], (4, 0))) == pytest.approx(
        4
    )
