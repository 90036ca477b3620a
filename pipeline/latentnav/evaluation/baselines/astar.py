"""The privileged baseline: an A* global planner on the true map, with an MPPI path follower."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numba import njit

from latentnav.evaluation.baselines.kinematics import DISPLACEMENT_PER_COMMAND
from latentnav.evaluation.baselines.mppi_optimizer import (
    STEPS_PER_SEGMENT,
    MPPIConfig,
    MPPIOptimizer,
    PlanCostConfig,
    compute_plan_costs,
    find_next_waypoint,
)
from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, ROBOT_RADIUS
from latentnav.task.scenes.geometry import (
    PATH_GRID_RESOLUTION,
    compute_obstacle_distance,
    find_shortest_path,
    pack_obstacles,
)
from latentnav.task.scenes.schema import interpolate_path
from latentnav.task.types import Frames

# Obstacle inflation radii in m, tried in order until a path exists. At 0.32 m, the grid always has
# a free node in a gap of 0.75 m.
INFLATION_RADII = (0.32, 0.28)
MAX_ENDPOINT_SHIFT = 10  # grid nodes by which the start or goal may be moved out of an obstacle
LINE_OF_SIGHT_STEP = 0.05  # m, the minimum step between collision checks along a line
MAX_WAYPOINT_SPACING = 0.2  # m


MPPI_CONFIG = MPPIConfig(
    candidate_count=128,
    horizon=14,
    knot_count=4,
    min_noise_std=0.03,
    max_noise_std=1.0,
    temperature=0.005,
    max_target_speed_ratio=1.6,
    plan_deviation_weight=0.0,
)
COST_CONFIG = PlanCostConfig(
    margin=0.15,
    proximity=0.2,
    safety=0.03,
    collision=2.0,
    discount=0.95,
    reversing=0.0,
    final_distance=1.0,
)
ARRIVAL_RADIUS_FRACTION = 0.8  # of the goal radius, to avoid near misses
REPLAN_GOAL_DISTANCE = 0.3  # m of goal motion that triggers replanning
REPLAN_PATH_DEVIATION = 1.5  # m from the next waypoint that triggers replanning
MAX_PLANNING_DISTANCE = 50.0  # m; the size of the A* grid is quadratic in this


class AStarAgent:
    """Follows the shortest path using the true map and pose. It does not use the mask."""

    def __init__(self, episode_specs: Sequence[EpisodeSpec]) -> None:
        self._followers = [PathFollower(spec) for spec in episode_specs]

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        states = zip(running, frames.pose.astype(float), frames.command, strict=True)
        return np.array([self._followers[i].step(pose, command) for i, pose, command in states])


class PathFollower:
    """Controls one episode. A* avoids static obstacles, and MPPI avoids dynamic ones."""

    def __init__(self, spec: EpisodeSpec) -> None:
        self._scene = spec.scene
        self._optimizer = MPPIOptimizer(MPPI_CONFIG, spec.seed)
        self._solids = pack_obstacles(spec.scene.obstacles)
        self._dynamic_paths = {
            i: obstacle.path for i, obstacle in enumerate(spec.scene.obstacles) if obstacle.path
        }
        self._global_path = np.zeros((0, 2))
        self._static_solids = self._solids[:0]

    def step(self, pose: np.ndarray, command: np.ndarray) -> np.ndarray:
        """Return the next command, given the world-frame pose and the current command."""
        solids = self._predict_solids(self._optimizer.segment_end_steps * CONTROL_DT)
        static_solids = solids[0, solids[0] == solids[-1]] if self._dynamic_paths else self._solids
        global_path = self._update_global_path(pose[:2], static_solids)
        nearby_solids, arrival_radius = (
            _select_reachable_solids(solids, pose),
            ARRIVAL_RADIUS_FRACTION * self._scene.goal_radius,
        )

        def compute_costs(poses: np.ndarray) -> np.ndarray:
            clearances = _compute_obstacle_distances(nearby_solids, poses) - ROBOT_RADIUS
            return compute_plan_costs(
                COST_CONFIG, pose, poses, clearances, global_path, arrival_radius
            )

        return self._optimizer.compute_next_command(pose, command, compute_costs)

    def _predict_solids(self, times: np.ndarray) -> np.ndarray:
        """Return (H, N) solids at their true positions at each of H times in s."""
        solids = np.tile(self._solids, (len(times), 1))
        for index, path in self._dynamic_paths.items():
            positions = np.array([interpolate_path(path, time) for time in times])
            solids["x"][:, index], solids["y"][:, index] = positions.T
        return solids

    def _update_global_path(self, position: np.ndarray, static_solids: np.ndarray) -> np.ndarray:
        """Return the remaining path, replanning after a large deviation or a scene change."""
        goal = np.array(self._scene.get_goal_position(self._optimizer.step_index * CONTROL_DT))
        goal += (position - goal) * (
            1 - MAX_PLANNING_DISTANCE / max(math.dist(position, goal), MAX_PLANNING_DISTANCE)
        )
        global_path = self._global_path[find_next_waypoint(self._global_path, 0, *position) :]
        if (
            not len(global_path)
            or math.dist(global_path[-1], goal) > REPLAN_GOAL_DISTANCE
            or math.dist(global_path[0], position) > REPLAN_PATH_DEVIATION
            or not np.array_equal(static_solids, self._static_solids)
        ):
            global_path, self._static_solids = (
                plan_global_path(static_solids, position, goal),
                static_solids,
            )
        self._global_path = global_path
        return np.vstack([global_path[:-1], goal])


def plan_global_path(solids: np.ndarray, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Return (N, 2) world-frame waypoints in m from `start` to `goal`.

    The A* path is smoothed by shortcutting. If no path exists, the result is a straight line.
    """
    for radius in INFLATION_RADII:
        start_node = _find_nearest_free_node(solids, start, start, radius)
        goal_node = _find_nearest_free_node(solids, start, goal, radius)
        path = find_shortest_path(solids, start_node, goal_node, radius)
        if len(path):
            # Shortcut from both ends: the second pass cuts the corners that the first overshot.
            reversed_path = _shortcut_path(solids, np.vstack([goal, path[::-1], start]), radius)
            return _shortcut_path(solids, reversed_path[::-1], radius)
    return _interpolate_waypoints([start, goal])


def _find_nearest_free_node(
    solids: np.ndarray, origin: np.ndarray, position: np.ndarray, radius: float
) -> tuple[float, float]:
    """Return the collision-free node nearest to `position`, on the grid through `origin`."""
    shifts = (
        np.mgrid[
            -MAX_ENDPOINT_SHIFT : MAX_ENDPOINT_SHIFT + 1,
            -MAX_ENDPOINT_SHIFT : MAX_ENDPOINT_SHIFT + 1,
        ]
        .reshape(2, -1)
        .T
    )
    nodes = origin + PATH_GRID_RESOLUTION * (
        np.round((position - origin) / PATH_GRID_RESOLUTION) + shifts
    )
    nodes = nodes[np.argsort(np.hypot(*(nodes - position).T), kind="stable")]
    x, y = next(
        (node for node in nodes if compute_obstacle_distance(solids, *node) > radius), position
    )
    return float(x), float(y)


def _shortcut_path(solids: np.ndarray, path: np.ndarray, radius: float) -> np.ndarray:
    """Smooth a path by skipping waypoints for as long as there is a line of sight."""
    corners = [path[0]]
    for point, next_point in pairwise(path[1:]):
        if not _has_line_of_sight(solids, corners[-1], next_point, radius):
            corners.append(point)
    return _interpolate_waypoints([*corners, path[-1]])


def _has_line_of_sight(
    solids: np.ndarray, start: np.ndarray, end: np.ndarray, radius: float
) -> bool:
    (x, y), (dx, dy) = start.tolist(), (end - start).tolist()
    length, traveled = math.hypot(dx, dy), 0.0
    while traveled < length:
        clearance = (
            compute_obstacle_distance(
                solids, x + dx * traveled / length, y + dy * traveled / length
            )
            - radius
        )
        if clearance < 0:
            return False
        traveled += max(clearance, LINE_OF_SIGHT_STEP)
    return True


def _interpolate_waypoints(corners: list[np.ndarray]) -> np.ndarray:
    segments = [
        np.linspace(
            start, end, math.ceil(math.dist(start, end) / MAX_WAYPOINT_SPACING), endpoint=False
        )
        for start, end in pairwise(corners)
    ]
    return np.vstack([*segments, corners[-1]])


def _select_reachable_solids(solids: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return the columns of (H, N) solids that can affect the cost within the horizon."""
    max_travel = MPPI_CONFIG.horizon * STEPS_PER_SEGMENT * DISPLACEMENT_PER_COMMAND[0] * MAX_SPEED
    center_distances = np.hypot(solids["x"] - pose[0], solids["y"] - pose[1]).min(0)
    min_distances = center_distances - np.hypot(solids["half_length"][0], solids["half_width"][0])
    return np.ascontiguousarray(
        solids[:, min_distances < max_travel + ROBOT_RADIUS + COST_CONFIG.margin]
    )


@njit  # not cached, because the cache would miss a change to `compute_obstacle_distance`
def _compute_obstacle_distances(solids: np.ndarray, poses: np.ndarray) -> np.ndarray:
    distances = np.empty(poses.shape[:2])
    for h in range(poses.shape[1]):
        for k in range(poses.shape[0]):
            distances[k, h] = compute_obstacle_distance(solids[h], poses[k, h, 0], poses[k, h, 1])
    return distances
