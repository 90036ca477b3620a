import math

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from helpers.builders import CAMERA, make_box
from helpers.kinematic_episodes import render_obstacle_mask
from latentnav.rl.modules.obstacle_memory import ObstacleMemory
from latentnav.rl.policy.costmap import (
    CANDIDATE_STEP_LENGTH,
    CELL_SIZE,
    DYNAMIC_OBSTACLE_MARGIN,
    HEADING_COUNT,
    INFLATION_RADIUS,
    MAX_LOOKAHEAD_STEPS,
    MAX_TRAVERSAL_COST,
    MIN_LOOKAHEAD_STEPS,
    CostmapPlanner,
    compute_traversal_cost,
)
from latentnav.task.scenes.geometry import compute_path_length, find_shortest_path, pack_obstacles
from latentnav.task.se2 import compose_poses

COSTMAP_SIZE = 2 * round(4.2 / CELL_SIZE)
PLANNER, MEMORY = CostmapPlanner(COSTMAP_SIZE, 3.0), ObstacleMemory(CAMERA, 128)
ZERO_TILT, NO_POINTS = torch.zeros(1, 2), torch.zeros(1, 1, 2)
FLOOR_MASK, OBSTACLE_MASK = torch.zeros(1, 64, 64), torch.ones(1, 64, 64)
CELL_COORDINATES = (np.arange(COSTMAP_SIZE) - (COSTMAP_SIZE - 1) / 2) * CELL_SIZE
CELL_CENTERS = np.stack(np.meshgrid(CELL_COORDINATES, CELL_COORDINATES, indexing="ij"), -1).reshape(
    -1, 2
)
ITERATION_COUNT = 4 * COSTMAP_SIZE  # enough for value iteration to converge

# Each wall is a pair of endpoints.
WALL = [((1.5, -1.6), (1.5, 0.7))]
TRAP = [((1.2, -1.6), (1.2, 1)), ((-0.8, 1), (1.2, 1)), ((-1.2, -1.6), (1.2, -1.6))]


def sample_wall_points(walls):
    return np.concatenate([np.linspace(*endpoints, 100) for endpoints in walls])


def mark_obstacles(points, costmap=None, mask=OBSTACLE_MASK):
    points = torch.tensor(np.array(points)).float()[None]
    return PLANNER.update_obstacle_layer(
        costmap or PLANNER.create_empty_costmap(1), MEMORY, points, mask, ZERO_TILT
    )


def compute_expected_obstacle_layer(points):
    return (
        (INFLATION_RADIUS - cdist(CELL_CENTERS, points).min(1))
        .clip(min=0)
        .reshape(COSTMAP_SIZE, COSTMAP_SIZE)
    )


def run_planner(costmap, goal, dynamic_points=None):
    goal = torch.tensor([goal])
    costmap = PLANNER.run_value_iteration(costmap, goal, ITERATION_COUNT)
    return PLANNER.score_headings(torch.stack(costmap[1:], 1), costmap.place, goal, dynamic_points)


def compute_path_goal(costmap, goal, dynamic_points=None):
    return run_planner(costmap, goal, dynamic_points).path_goal[0].tolist()


@pytest.mark.parametrize("distance", [1.0, 3.0, 40.0])
def test_empty_costmap_has_no_excess_cost_or_directional_bias(distance):
    bearings = torch.linspace(-3.1, 3.1, 37)
    goals = torch.stack([torch.full_like(bearings, distance), bearings], -1)
    costmap = PLANNER.create_empty_costmap(len(goals))._replace(
        place=torch.tensor([[0.03, -0.05, 0.7]] * len(goals))
    )
    costmap = PLANNER.run_value_iteration(costmap, goals)
    assert costmap.detours.max() < 1e-4
    path_goals = PLANNER.score_headings(
        torch.stack(costmap[1:], 1), costmap.place, goals, None
    ).path_goal
    torch.testing.assert_close(path_goals, goals, atol=0.05, rtol=0)


def test_traversal_cost_increases_from_zero_to_maximum():
    traversal_costs = compute_traversal_cost(torch.linspace(0, INFLATION_RADIUS, 50))
    assert (traversal_costs[0], traversal_costs[-1]) == (0, MAX_TRAVERSAL_COST)
    assert (traversal_costs.diff() >= 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_cost_to_go_matches_dijkstra_within_grid_error(seed):
    rng = np.random.default_rng(seed)
    endpoints = rng.uniform(-2, 2, (3, 2, 2)) * [0.7, 1] - [0.5, 0]
    goal = np.array([CELL_COORDINATES[-10], CELL_COORDINATES[rng.integers(10, COSTMAP_SIZE - 10)]])
    polar = torch.tensor([[math.hypot(*goal), math.atan2(goal[1], goal[0])]])
    costmap = PLANNER.run_value_iteration(
        mark_obstacles(sample_wall_points(endpoints)), polar, ITERATION_COUNT
    )
    straight_distances = np.linalg.norm(CELL_CENTERS - goal, axis=-1)
    lengths = straight_distances + costmap.detours.flatten().numpy()

    cells = np.arange(COSTMAP_SIZE**2).reshape(COSTMAP_SIZE, COSTMAP_SIZE)
    pairs = [(cells[1:], cells[:-1]), (cells[:, 1:], cells[:, :-1])]
    pairs += [(cells[1:, 1:], cells[:-1, :-1]), (cells[1:, :-1], cells[:-1, 1:])]
    first_cells, second_cells = (
        np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1)
    )
    targets, sources = np.r_[first_cells, second_cells], np.r_[second_cells, first_cells]
    traversal_costs = CELL_SIZE * compute_traversal_cost(costmap.nearness).flatten().numpy()
    costs = (
        np.linalg.norm(CELL_CENTERS[targets] - CELL_CENTERS[sources], axis=-1)
        + traversal_costs[targets]
    )
    graph = coo_array((costs, (targets, sources))).tocsr()
    expected = dijkstra(graph, indices=straight_distances.argmin())
    # Outside the costmap, the cost-to-go is the straight-line distance.
    border = np.setdiff1d(cells, cells[1:-1, 1:-1])
    via_border = (dijkstra(graph, indices=border) + straight_distances[border, None]).min(0)

    assert (expected > 1.3 * straight_distances + 0.1).any()
    assert (lengths <= expected + 1e-3).all()
    assert (lengths >= np.minimum(expected, via_border) / 1.09 - CELL_SIZE).all()


@pytest.mark.parametrize(("walls", "bearings"), [(WALL, (0.4, 1.2)), (TRAP, (2.2, math.pi))])
def test_path_goal_avoids_wall_and_escapes_trap(walls, bearings):
    boxes = [
        make_box(*np.mean(endpoints, 0), (*abs(np.subtract(*endpoints)) + 0.01, 1))
        for endpoints in walls
    ]
    min_length, max_length = (
        compute_path_length(
            find_shortest_path(pack_obstacles(boxes), (0.0, 0.0), (3.0, 0.0), radius)
        )
        for radius in (0.25, INFLATION_RADIUS)
    )
    length, bearing = compute_path_goal(mark_obstacles(sample_wall_points(walls)), (3.0, 0.0))
    assert min_length / 1.09 < length < max_length + CELL_SIZE
    assert bearings[0] < bearing < bearings[1]


def test_path_goal_picks_one_side_of_symmetric_wall():
    costmap = mark_obstacles(sample_wall_points([((1.0, -0.8), (1.0, 0.8))]))
    output = run_planner(costmap, (3.0, 0.0))
    scores = output.features[0, -HEADING_COUNT - 2 : -2]
    torch.testing.assert_close(scores[1:], scores[1:].flip(0), atol=0.02, rtol=0)
    # Tangents to circles around the wall's end, with the robot radius and the inflation radius.
    end_distance, end_bearing = math.hypot(1.0, 0.8), math.atan2(0.8, 1.0)
    min_bearing, max_bearing = (
        end_bearing + math.asin(radius / end_distance) for radius in (0.25, INFLATION_RADIUS)
    )
    heading_resolution = math.pi / HEADING_COUNT
    assert min_bearing < abs(output.path_goal[0, 1]) < max_bearing + heading_resolution


@pytest.mark.parametrize(("distance", "candidate_length"), [(3.0, 1.4), (0.7, 0.7), (0.1, 0.28)])
def test_candidate_length_scales_with_goal_distance_down_to_minimum(distance, candidate_length):
    """In free space, a candidate costs the remaining goal distance divided by its length."""
    scores = run_planner(PLANNER.create_empty_costmap(1), (distance, 0.0)).features[
        0, -HEADING_COUNT - 2 : -2
    ]
    forward_remaining, lateral_remaining = (
        abs(distance - candidate_length),
        math.hypot(distance, candidate_length),
    )
    assert scores[0] == 1
    assert scores[HEADING_COUNT // 4] == pytest.approx(
        math.exp(4 * (forward_remaining - lateral_remaining) / candidate_length), rel=1e-3
    )


def test_wall_behind_goal_does_not_change_path_goal():
    costmap = mark_obstacles(
        sample_wall_points([((1.3, -2.0), (1.3, 2.0))])
    )  # within the full candidate length
    assert compute_path_goal(costmap, (0.7, 0.0)) == pytest.approx((0.7, 0), abs=0.02)


@pytest.mark.parametrize(("gap", "goes_straight"), [(0.45, False), (1.0, True)])
def test_path_goal_prefers_distant_wide_gap_to_narrow_gap(gap, goes_straight):
    spans = [(-4.2, -gap / 2), (gap / 2, 1.4), (2.8, 4.2)]
    length, bearing = compute_path_goal(
        mark_obstacles(sample_wall_points([((1.5, a), (1.5, b)) for a, b in spans])), (3.0, 0.0)
    )
    if goes_straight:
        assert (length, bearing) == pytest.approx((3, 0), abs=0.3)
    else:
        assert length == pytest.approx(2 * math.hypot(1.5, 1.4 + INFLATION_RADIUS), rel=0.12)
        assert bearing > 0.6


def test_warm_started_value_iteration_matches_cold_start():
    goal, costmap = torch.tensor([[3.0, 0.2]]), mark_obstacles(sample_wall_points(WALL))
    stale = PLANNER.run_value_iteration(
        mark_obstacles(sample_wall_points(TRAP)), torch.tensor([[3.0, -1.5]]), ITERATION_COUNT
    )
    warm = costmap._replace(detours=stale.detours)
    for _ in range(ITERATION_COUNT // 4):
        warm = PLANNER.run_value_iteration(warm, goal, 4)
    cold = PLANNER.run_value_iteration(costmap, goal, ITERATION_COUNT)
    assert (stale.detours - cold.detours).abs().max() > 1
    torch.testing.assert_close(warm.detours, cold.detours, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_scroll_costmap_keeps_obstacles_fixed_in_world_frame(seed):
    rng = np.random.default_rng(seed)
    points, pose = rng.uniform(-1, 1, (5, 2)), np.zeros(3)
    costmap = mark_obstacles(points)
    costmap = costmap._replace(detours=2 * costmap.nearness)
    for motion in rng.normal([0.03, 0, 0], [0.1, 0.1, 0.4], (40, 3)):
        costmap, pose = (
            PLANNER.scroll_costmap(costmap, torch.tensor(motion).float()[None]),
            compose_poses(pose, motion),
        )
        assert costmap.place[0, :2].abs().max() <= CELL_SIZE / 2 + 1e-6
    center = pose[:2] - costmap.place[0, :2].numpy()
    assert abs(center).max() > CELL_SIZE / 2
    assert math.cos(costmap.place[0, 2] - pose[2]) == pytest.approx(1)
    np.testing.assert_allclose(
        costmap.nearness[0], compute_expected_obstacle_layer(points - center), atol=1e-4
    )
    torch.testing.assert_close(costmap.detours, 2 * costmap.nearness)


def test_scroll_costmap_discards_cells_without_wraparound():
    costmap, motion = (
        mark_obstacles([(-1.0, 0.0)]),
        torch.tensor([[COSTMAP_SIZE * CELL_SIZE / 2, 0, 0]]),
    )
    assert costmap.nearness.any()
    assert not PLANNER.scroll_costmap(costmap, motion).nearness.any()


def test_update_obstacle_layer_uses_robot_pose_and_skips_empty_and_distant_points():
    costmap = PLANNER.create_empty_costmap(1)._replace(
        place=torch.tensor([[0.05, -0.02, math.pi / 2]])
    )
    costmap = mark_obstacles([(2.0, 1.0), (0.0, 0.0), (30.0, 1.0)], costmap)
    np.testing.assert_allclose(
        costmap.nearness[0], compute_expected_obstacle_layer([(-0.95, 1.98)]), atol=1e-5
    )


@pytest.mark.parametrize("yaw", [0.0, 2.0])
def test_update_obstacle_layer_clears_only_visible_floor(yaw):
    pose = torch.tensor([[0, 0, yaw]])
    in_view, occluded, behind, beside = (2.0, -1.0), (2.5, 1.2), (-1.5, 0.0), (0.0, 2.0)
    costmap = mark_obstacles(
        [in_view, occluded, behind, beside], PLANNER.create_empty_costmap(1)._replace(place=pose)
    )
    mask = torch.from_numpy(render_obstacle_mask([make_box(1.2, 0.8, (0.2, 1.4, 2))]))[None]
    costmap = PLANNER.update_obstacle_layer(costmap, MEMORY, NO_POINTS, mask, ZERO_TILT)
    remaining_points = [
        compose_poses(pose[0].numpy(), np.r_[point, 0])[:2] for point in (occluded, behind, beside)
    ]
    np.testing.assert_allclose(
        costmap.nearness[0], compute_expected_obstacle_layer(remaining_points), atol=1e-5
    )


@pytest.mark.parametrize("side", [-1, 1])
def test_heading_that_intercepts_dynamic_obstacle_scores_lower(side):
    def compute_scores(*dynamic_point):
        features = run_planner(
            PLANNER.create_empty_costmap(1), (4.0, 0.0), torch.tensor([[dynamic_point]])
        ).features
        return features[0, 1 : 1 + HEADING_COUNT]  # counterclockwise from straight ahead

    # From here, an approaching obstacle meets the straight-ahead candidate after 20 steps.
    initial_position = (20 * CANDIDATE_STEP_LENGTH, side * 20 * 0.08)
    approaching, receding = (
        compute_scores(*initial_position, 0, sign * side * 0.08) for sign in (-1, 1)
    )
    assert approaching[0] < 0.1
    assert receding[0] == approaching.max() == 1


def test_dynamic_obstacle_cost_depends_on_closest_approach():
    rng = np.random.default_rng(0)
    positions, velocities = rng.uniform(-3, 3, (8, 3, 2)), rng.uniform(-0.1, 0.1, (8, 3, 2))
    candidate_velocities = CANDIDATE_STEP_LENGTH * PLANNER.headings.numpy()
    velocities[0, 0] = candidate_velocities[5]  # zero velocity relative to one candidate
    times = np.linspace(MIN_LOOKAHEAD_STEPS, MAX_LOOKAHEAD_STEPS, 500)[:, None, None, None, None]
    offsets = positions[:, None] + times * (velocities[:, None] - candidate_velocities[:, None])
    expected = (
        3
        * (1 - np.linalg.norm(offsets, axis=-1).min((0, -1)) / DYNAMIC_OBSTACLE_MARGIN).clip(min=0)
        ** 2
    )
    dynamic_points = torch.tensor(np.concatenate([positions, velocities], -1)).float()
    assert expected.max() > 1
    # Rounding turns a distance of zero into 1 or 2 mm.
    np.testing.assert_allclose(
        PLANNER._compute_dynamic_obstacle_cost(dynamic_points)[:, 0], expected, atol=1e-3, rtol=5e-3
    )
