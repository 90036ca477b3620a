"""Distance queries and A* path search on a scene's obstacles, in the world frame and in m."""

import heapq
import math
from collections.abc import Iterable

import numpy as np
from numba import njit

from latentnav.task.scenes.schema import Box, Cylinder, Point, interpolate_path

SOLID_DTYPE = np.dtype(
    [(name, float) for name in ("x", "y", "cos", "sin", "half_length", "half_width", "height")]
    + [("round", bool), ("label", np.uint8)],
    align=True,
)
"""A solid: an obstacle packed for Numba. For a cylinder, both half sizes equal the radius."""

PATH_GRID_RESOLUTION = 0.1  # m between the nodes of the search grid
PATH_SEARCH_MARGIN = 10.0  # m by which the grid extends beyond the start and the goal


def pack_obstacles(obstacles: Iterable[Box | Cylinder], time: float = 0.0) -> np.ndarray:
    """Pack obstacles into an (N,) array of `SOLID_DTYPE`, at their positions at `time` in s."""
    rows = []
    for obstacle in obstacles:
        x, y = interpolate_path(obstacle.path, time) if obstacle.path else obstacle.position
        if isinstance(obstacle, Box):
            length, width, height = obstacle.size
            cos, sin = math.cos(obstacle.yaw), math.sin(obstacle.yaw)
            shape = (cos, sin, length / 2, width / 2, height, False)
        else:
            shape = (1.0, 0.0, obstacle.radius, obstacle.radius, obstacle.height, True)
        rows.append((x, y, *shape, obstacle.label))
    return np.array(rows, dtype=SOLID_DTYPE)


@njit(cache=True)
def compute_obstacle_distance(solids: np.ndarray, x: float, y: float) -> float:
    """Return the distance from (x, y) to the nearest solid: 0 inside one, inf if there are none."""
    min_distance = math.inf
    for solid in solids:
        dx, dy = x - solid.x, y - solid.y
        if solid.round:
            distance = math.sqrt(dx * dx + dy * dy) - solid.half_length
        else:
            excess_x = max(abs(solid.cos * dx + solid.sin * dy) - solid.half_length, 0.0)
            excess_y = max(abs(solid.cos * dy - solid.sin * dx) - solid.half_width, 0.0)
            distance = math.sqrt(excess_x * excess_x + excess_y * excess_y)
        min_distance = min(min_distance, distance)
    return max(min_distance, 0.0)


@njit(cache=True)
def find_shortest_path(solids: np.ndarray, start: Point, goal: Point, radius: float) -> np.ndarray:
    """Find the shortest collision-free path of a disc with A* on an 8-connected grid.

    Args:
        solids: The result of `pack_obstacles`.
        start: The start position, which is a grid node.
        goal: The goal position, which is rounded to the nearest node.
        radius: The disc's radius.

    Returns:
        The (N, 2) points of the path, with N = 0 if no path exists.
    """
    margin = round(PATH_SEARCH_MARGIN / PATH_GRID_RESOLUTION)
    goal_offset_x, goal_offset_y = (
        round((goal[0] - start[0]) / PATH_GRID_RESOLUTION),
        round((goal[1] - start[1]) / PATH_GRID_RESOLUTION),
    )
    start_node = (margin + max(-goal_offset_x, 0), margin + max(-goal_offset_y, 0))
    goal_node = (start_node[0] + goal_offset_x, start_node[1] + goal_offset_y)
    cost = np.full(
        (abs(goal_offset_x) + 2 * margin + 1, abs(goal_offset_y) + 2 * margin + 1), np.inf
    )
    parent = np.zeros((*cost.shape, 2), np.int64)
    closed = np.zeros(cost.shape, np.bool_)
    origin = (
        start[0] - PATH_GRID_RESOLUTION * start_node[0],
        start[1] - PATH_GRID_RESOLUTION * start_node[1],
    )

    cost[start_node] = 0.0
    frontier = [(0.0, start_node)]
    while frontier:
        i, j = heapq.heappop(frontier)[1]
        if closed[i, j]:
            continue
        closed[i, j] = True
        x, y = origin[0] + PATH_GRID_RESOLUTION * i, origin[1] + PATH_GRID_RESOLUTION * j
        if compute_obstacle_distance(solids, x, y) < radius:
            continue
        if (i, j) == goal_node:
            nodes = [goal_node]
            while nodes[-1] != start_node:
                nodes.append((parent[nodes[-1]][0], parent[nodes[-1]][1]))
            return np.array(nodes[::-1]) * PATH_GRID_RESOLUTION + np.array(origin)
        for k in range(max(i - 1, 0), min(i + 2, cost.shape[0])):
            for m in range(max(j - 1, 0), min(j + 2, cost.shape[1])):
                new_cost = cost[i, j] + math.hypot(k - i, m - j)
                if new_cost < cost[k, m] and not closed[k, m]:
                    cost[k, m] = new_cost
                    parent[k, m, 0], parent[k, m, 1] = i, j
                    priority = new_cost + math.hypot(goal_node[0] - k, goal_node[1] - m)
                    heapq.heappush(frontier, (priority, (k, m)))
    return np.zeros((0, 2))


def compute_path_length(points: np.ndarray) -> float:
    """Return the length of an (N, 2) path, or inf if it is empty (no path exists)."""
    return float(np.hypot(*np.diff(points, axis=0).T).sum()) if len(points) else math.inf
