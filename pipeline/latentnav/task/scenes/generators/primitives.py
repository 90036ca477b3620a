"""Building blocks of scene generators: random points, random obstacles and walls.

The robot starts at the origin. The route is the straight line from there to the goal. Lengths are
in m.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from numpy.random import Generator

from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.schema import Box, Cylinder, Point

MIN_START_CLEARANCE = 1.0  # m
MIN_GOAL_CLEARANCE = 0.8  # m
# A scene is solvable if a disc of this radius, moving at this speed, can reach the goal in time.
PASSAGE_RADIUS = 0.4  # m
PASSAGE_SPEED = 0.2  # m/s
MIN_OBSTACLE_SIZE = 0.2  # m
BLOCKING_OVERLAP = 0.1  # minimum m by which a blocking obstacle extends to each side of the route
TRAP_WALL_THICKNESS = 0.2  # m
WALL_THICKNESS = 0.12  # m

Obstacles = list[Box | Cylinder]
ORIGIN = (0.0, 0.0)


def sample_point_in_annulus(
    rng: Generator, center: Point, inner_radius: float, outer_radius: float
) -> Point:
    """Sample a point uniformly by area from an annulus."""
    radius, angle = (
        math.sqrt(rng.uniform(inner_radius**2, outer_radius**2)),
        rng.uniform(-math.pi, math.pi),
    )
    return center[0] + radius * math.cos(angle), center[1] + radius * math.sin(angle)


def sample_obstacle(rng: Generator, position: Point, max_size: float) -> Box | Cylinder:
    """Sample a box or a cylinder whose dimensions are at most `max_size`."""
    length, width, height = rng.uniform(MIN_OBSTACLE_SIZE, max_size, 3).tolist()
    if rng.random() < 0.5:
        return Cylinder(position=position, radius=length / 2, height=height)
    return Box(position=position, yaw=rng.uniform(0, math.pi), size=(length, width, height))


def has_endpoint_clearance(obstacle: Box | Cylinder, goal: Point) -> bool:
    """Return whether `obstacle`, at time 0, leaves the minimum clearance at the start and goal."""
    solid = pack_obstacles([obstacle])
    return (
        compute_obstacle_distance(solid, *ORIGIN) >= MIN_START_CLEARANCE
        and compute_obstacle_distance(solid, *goal) >= MIN_GOAL_CLEARANCE
    )


def sample_point_near_route(rng: Generator, goal: Point, max_offset: float) -> Point:
    """Sample a point uniformly along the route, at most `max_offset` to either side."""
    return transform_route_to_world(
        goal, rng.uniform(0, math.hypot(*goal)), rng.uniform(-max_offset, max_offset)
    )


def transform_route_to_world(goal: Point, forward: float, lateral: float) -> Point:
    """Return the point that is `forward` along the route to `goal`, and `lateral` to its left."""
    cos, sin = goal[0] / math.hypot(*goal), goal[1] / math.hypot(*goal)
    return forward * cos - lateral * sin, forward * sin + lateral * cos


def sample_blocking_obstacle(rng: Generator, goal: Point) -> Box | Cylinder:
    """Sample an obstacle that intersects the route and leaves the start and the goal clear."""
    while True:
        obstacle = sample_obstacle(rng, ORIGIN, max_size=2.0)
        width = min(obstacle.size[:2]) if isinstance(obstacle, Box) else 2 * obstacle.radius
        forward = rng.uniform(0.25, 0.8) * math.hypot(*goal)
        lateral = rng.uniform(-1, 1) * min(width / 2 - BLOCKING_OVERLAP, 0.4)
        obstacle = obstacle.model_copy(
            update={"position": transform_route_to_world(goal, forward, lateral)}
        )
        if has_endpoint_clearance(obstacle, goal):
            return obstacle


def build_polyline_walls(
    corners: Sequence[Point], height: float, outside: bool = False
) -> Obstacles:
    """Build a wall on each segment: centered on it or, if `outside`, entirely to its right."""
    walls: Obstacles = []
    offset = WALL_THICKNESS / 2 if outside else 0.0
    for start, end in pairwise(corners):
        yaw = math.atan2(end[1] - start[1], end[0] - start[0])
        x, y = _interpolate_point(start, end, 0.5)
        position = (x + offset * math.sin(yaw), y - offset * math.cos(yaw))
        walls.append(
            Box(position=position, yaw=yaw, size=(math.dist(start, end), WALL_THICKNESS, height))
        )
    return walls


def build_wall_with_door(
    start: Point, end: Point, height: float, door_offset: float, door_width: float
) -> Obstacles:
    """Build a wall from `start` to `end`, with a door centered `door_offset` from `start`."""
    length = math.dist(start, end)
    door_start, door_end = (
        _interpolate_point(start, end, (door_offset + side * door_width / 2) / length)
        for side in (-1, 1)
    )
    return [
        *build_polyline_walls([start, door_start], height),
        *build_polyline_walls([door_end, end], height),
    ]


def _interpolate_point(start: Point, end: Point, fraction: float) -> Point:
    return start[0] + fraction * (end[0] - start[0]), start[1] + fraction * (end[1] - start[1])
