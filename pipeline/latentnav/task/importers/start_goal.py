"""Validate or sample the routes of an imported layout: start poses and reachable goals."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentnav.task.importers.types import Layout
from latentnav.task.robot_spec import ROBOT_RADIUS
from latentnav.task.scenes.generators.primitives import (
    MIN_GOAL_CLEARANCE,
    MIN_START_CLEARANCE,
    PASSAGE_RADIUS,
    PASSAGE_SPEED,
)
from latentnav.task.scenes.geometry import (
    PATH_SEARCH_MARGIN,
    compute_obstacle_distance,
    compute_path_length,
    find_shortest_path,
    pack_obstacles,
)
from latentnav.task.scenes.schema import Point
from latentnav.utils.exceptions import ConfigError

# The limit in m on the start-goal distance. A path search's memory is quadratic in it.
MAX_ROUTE_DISTANCE = 100.0
MAX_SAMPLES = 20_000  # sampled points per route
MAX_GOAL_CANDIDATES = 1_000
MAX_PATH_SEARCHES = 40  # per route
MIN_TIME_LIMIT = 60  # s
TIME_LIMIT_FACTOR = 1.5  # relative to the shortest path's duration, since the robot has no map


class Route(NamedTuple):
    """A start pose (x, y, yaw) and a goal (x, y) in the world frame, and a time limit in s."""

    start: tuple[float, float, float]
    goal: Point
    time_limit: float


class RouteClearance(NamedTuple):
    """The minimum obstacle distance in m at the start, at the goal and along the path."""

    start: float
    goal: float
    passage: float


DEFAULT_CLEARANCE = RouteClearance(MIN_START_CLEARANCE, MIN_GOAL_CLEARANCE, PASSAGE_RADIUS)
REDUCED_CLEARANCE = RouteClearance(0.5, 0.5, 0.3)


def create_route(
    layout: Layout, start: tuple[float, float, float], goal: Point, time_limit: float | None
) -> Route:
    """Validate the user's `start` and `goal`, and return their route.

    Args:
        layout: The obstacles.
        start: (x, y, yaw) in m and rad, in the world frame.
        goal: (x, y) in m, in the world frame.
        time_limit: In s. None derives it from the shortest path, which must then exist.
    """
    obstacles = pack_obstacles(layout.obstacles)
    if compute_obstacle_distance(obstacles, *start[:2]) < ROBOT_RADIUS:
        raise ConfigError(
            f"{layout.source}: the robot would stand inside an obstacle; move --start"
        )
    if compute_obstacle_distance(obstacles, *goal) == 0:
        raise ConfigError(f"{layout.source}: the goal is inside an obstacle; move --goal")
    if time_limit is None:
        is_near = math.dist(start[:2], goal) <= MAX_ROUTE_DISTANCE
        length = (
            compute_path_length(_find_path(obstacles, start[:2], goal, ROBOT_RADIUS))
            if is_near
            else math.inf
        )
        if length == math.inf:
            raise ConfigError(
                f"{layout.source}: found no path from --start to --goal within "
                f"{MAX_ROUTE_DISTANCE:g} m and a search margin of {PATH_SEARCH_MARGIN:g} m; "
                "move them, or give --time-limit to keep them"
            )
        time_limit = _compute_time_limit(length)
    return Route(start, goal, time_limit)


def sample_routes(
    layout: Layout,
    rng: Generator,
    distance_range: Point,
    min_clearance: RouteClearance,
    time_limit: float | None,
) -> Iterator[Route]:
    """Yield routes with reachable goals, until one exceeds `MAX_SAMPLES` or `MAX_PATH_SEARCHES`.

    Args:
        layout: The obstacles, and the area that must contain each shortest path.
        rng: The source of the positions and start headings.
        distance_range: The minimum and maximum straight-line start-goal distance in m.
        min_clearance: The required distances to obstacles.
        time_limit: In s, which also limits the path length. None derives it from each path.
    """
    obstacles = pack_obstacles(layout.obstacles)
    max_path_length = PASSAGE_SPEED * (time_limit or math.inf)
    # Pairing each free point with all earlier ones finds the few valid pairs in a small room.
    free_points = np.zeros((0, 2))
    sample_count = search_count = 0
    while sample_count < MAX_SAMPLES and search_count < MAX_PATH_SEARCHES:
        sample_count += 1
        start = layout.area.sample_point(rng)
        clearance = compute_obstacle_distance(obstacles, *start)
        if clearance < min_clearance.goal:
            continue
        free_points = np.vstack([free_points[-MAX_GOAL_CANDIDATES:], start])
        distances = np.hypot(*(free_points - start).T)
        goals = free_points[(distance_range[0] <= distances) & (distances <= distance_range[1])]
        if clearance < min_clearance.start or not len(goals):
            continue
        goal = tuple(rng.choice(goals).tolist())
        search_count += 1
        path = _find_path(obstacles, start, goal, min_clearance.passage)
        if (
            len(path)
            and compute_path_length(path) <= max_path_length
            and layout.area.contains_points(path)
        ):
            yaw = rng.uniform(-math.pi, math.pi)
            yield Route(
                (*start, yaw), goal, time_limit or _compute_time_limit(compute_path_length(path))
            )
            free_points, sample_count, search_count = free_points[:0], 0, 0


def _find_path(obstacles: np.ndarray, start: Point, goal: Point, radius: float) -> np.ndarray:
    """Return the (N, 2) shortest path. Obstacles outside the search window are omitted."""
    is_near = np.ones(len(obstacles), bool)
    margins = np.hypot(obstacles["half_length"], obstacles["half_width"]) + PATH_SEARCH_MARGIN + 1
    for axis, endpoints in zip("xy", zip(start, goal, strict=True), strict=True):
        is_near &= (obstacles[axis] > min(endpoints) - margins) & (
            obstacles[axis] < max(endpoints) + margins
        )
    return find_shortest_path(obstacles[is_near], start, goal, radius)


def _compute_time_limit(path_length: float) -> float:
    return max(MIN_TIME_LIMIT, math.ceil(TIME_LIMIT_FACTOR * path_length / PASSAGE_SPEED))
