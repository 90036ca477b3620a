"""Layout generators of the evaluation suites."""

import math

from numpy.random import Generator

from latentnav.task.scenes.generators.primitives import (
    ORIGIN,
    PASSAGE_SPEED,
    TRAP_WALL_THICKNESS,
    Obstacles,
    has_endpoint_clearance,
    sample_blocking_obstacle,
    sample_obstacle,
    sample_point_in_annulus,
    transform_route_to_world,
)
from latentnav.task.scenes.schema import Box, Cylinder, Point

MOVING_TIME_LIMIT = 90.0  # s


def generate_thesis_layout(rng: Generator, goal: Point, blocking_probability: float) -> Obstacles:
    """Generate the layout of the thesis's appendix B: up to 12 obstacles, 4 to 15 m away.

    With `blocking_probability`, one more obstacle blocks the route.
    """
    scattered = [
        sample_obstacle(rng, sample_point_in_annulus(rng, ORIGIN, 4, 15), 2.0)
        for _ in range(rng.integers(13))
    ]
    return (
        [*scattered, sample_blocking_obstacle(rng, goal)]
        if rng.random() < blocking_probability
        else scattered
    )


def generate_clutter_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate 22 obstacles around the route's midpoint, and two that block the route."""
    midpoint = (goal[0] / 2, goal[1] / 2)
    scattered = [
        sample_obstacle(rng, sample_point_in_annulus(rng, midpoint, 0, 6.5), 1.5) for _ in range(22)
    ]
    return [*scattered, sample_blocking_obstacle(rng, goal), sample_blocking_obstacle(rng, goal)]


def generate_traps_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate a long wall, a U-shaped trap that opens toward the start, or two staggered walls."""
    center_distance, height = rng.uniform(0.4, 0.6) * math.hypot(*goal), rng.uniform(0.4, 2.0)
    width, depth = rng.uniform(3, 6), rng.uniform(1, 2)
    side, lateral_offset = rng.choice([-1.0, 1.0]), rng.uniform(-1, 1)
    back_distance, trap_width = center_distance + depth / 2, width * 2 / 3
    # Each wall is its forward and lateral position, then its forward and lateral size.
    layouts: list[list[tuple[float, float, float, float]]] = [
        [(center_distance, lateral_offset, TRAP_WALL_THICKNESS, width)],
        [(back_distance, lateral_offset / 2, TRAP_WALL_THICKNESS, trap_width)]
        + [
            (center_distance, lateral_offset / 2 + arm * trap_width / 2, depth, TRAP_WALL_THICKNESS)
            for arm in (-1, 1)
        ],
        [
            (
                center_distance + sign * (depth + TRAP_WALL_THICKNESS) / 2,
                sign * side * (width - 1) / 2,
                TRAP_WALL_THICKNESS,
                width,
            )
            for sign in (-1, 1)
        ],
    ]
    yaw = math.atan2(goal[1], goal[0])
    walls: Obstacles = [
        Box(
            position=transform_route_to_world(goal, forward, lateral),
            yaw=yaw,
            size=(forward_size, lateral_size, height),
        )
        for forward, lateral, forward_size, lateral_size in layouts[rng.integers(len(layouts))]
    ]
    return (
        walls
        if all(has_endpoint_clearance(wall, goal) for wall in walls)
        else generate_traps_layout(rng, goal)
    )


def _sample_crossing_obstacle(rng: Generator, goal: Point) -> Box | Cylinder:
    """Sample a dynamic obstacle that crosses the route at about the time the robot passes."""
    while True:
        forward, speed = rng.uniform(0.25, 0.85) * math.hypot(*goal), rng.uniform(0.05, 0.2)
        heading = rng.choice([-1, 1]) * math.pi / 2 + rng.uniform(-0.4, 0.4)
        crossing_time = forward / PASSAGE_SPEED * rng.uniform(0.7, 1.3)
        path = tuple(
            (
                time,
                *transform_route_to_world(
                    goal,
                    forward + displacement * math.cos(heading),
                    displacement * math.sin(heading),
                ),
            )
            for time in (0.0, MOVING_TIME_LIMIT)
            for displacement in [speed * (time - crossing_time)]
        )
        obstacle = sample_obstacle(rng, path[0][1:], max_size=1.0).model_copy(update={"path": path})
        if has_endpoint_clearance(obstacle, goal):
            return obstacle


def generate_moving_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate a blocked thesis layout, with three dynamic obstacles that cross the route."""
    return [
        *generate_thesis_layout(rng, goal, blocking_probability=1.0),
        *(_sample_crossing_obstacle(rng, goal) for _ in range(3)),
    ]
