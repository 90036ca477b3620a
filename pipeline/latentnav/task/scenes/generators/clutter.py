"""Training layouts with many small or dynamic obstacles, for learning short-range geometry."""

import math

from numpy.random import Generator

from latentnav.task.scenes.generators.primitives import (
    MIN_GOAL_CLEARANCE,
    MIN_OBSTACLE_SIZE,
    MIN_START_CLEARANCE,
    ORIGIN,
    Obstacles,
    build_polyline_walls,
    has_endpoint_clearance,
    sample_obstacle,
    sample_point_in_annulus,
    sample_point_near_route,
    transform_route_to_world,
)
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.schema import Box, Cylinder, Point

MAX_POST_COUNT = 140
CROWD_TIME_LIMIT = 90.0  # s
START_CLEAR_DURATION = (
    8  # s for which the start stays clear; the robot needs 6.5 s to reach full speed
)
STARTUP_DELAY = 5.0  # s that the robot spends turning and accelerating


def generate_crowd_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate 2 to 7 static obstacles, and 4 to 7 dynamic ones that move in any direction."""
    static_obstacles = [
        sample_obstacle(rng, sample_point_near_route(rng, goal, 4), 1.2)
        for _ in range(rng.integers(2, 8))
    ]
    return [
        *static_obstacles,
        *(_sample_dynamic_obstacle(rng, goal) for _ in range(rng.integers(4, 8))),
    ]


def _sample_dynamic_obstacle(rng: Generator, goal: Point) -> Box | Cylinder:
    """Sample a dynamic obstacle that intercepts the robot's expected trajectory.

    Near the time of interception, it stops with probability 0.2 and turns with probability 0.25.
    """
    while True:
        forward, lateral = rng.uniform(0.2, 0.95) * math.hypot(*goal), rng.uniform(-0.8, 0.8)
        intercept_time = STARTUP_DELAY + forward / rng.uniform(0.18, 0.3)
        speed, heading = rng.uniform(0.04, 0.25), rng.uniform(-math.pi, math.pi)
        change_time, behavior_draw = max(intercept_time + rng.uniform(-6, 8), 1.0), rng.random()
        intercept_position = transform_route_to_world(goal, forward, lateral)
        start, change_position = (
            _translate_point(intercept_position, heading, speed * (t - intercept_time))
            for t in (0, change_time)
        )
        path = [(0.0, *start), (change_time, *change_position)]
        if behavior_draw >= 0.2:
            heading += rng.choice([-1, 1]) * rng.uniform(0.5, 2) if behavior_draw < 0.45 else 0
            path.append(
                (
                    CROWD_TIME_LIMIT,
                    *_translate_point(
                        change_position, heading, speed * (CROWD_TIME_LIMIT - change_time)
                    ),
                )
            )
        obstacle = sample_obstacle(rng, start, max_size=1.0).model_copy(
            update={"path": tuple(path)}
        )
        final_obstacle = obstacle.model_copy(update={"position": path[-1][1:], "path": ()})
        if (
            has_endpoint_clearance(obstacle, goal)
            and has_endpoint_clearance(final_obstacle, goal)
            and _has_start_clearance(obstacle)
        ):
            return obstacle


def _translate_point(point: Point, heading: float, distance: float) -> Point:
    return point[0] + distance * math.cos(heading), point[1] + distance * math.sin(heading)


def _has_start_clearance(obstacle: Box | Cylinder) -> bool:
    distances = (
        compute_obstacle_distance(pack_obstacles([obstacle], time), *ORIGIN)
        for time in range(START_CLEAR_DURATION + 1)
    )
    return min(distances) >= MIN_START_CLEARANCE


def generate_pillars_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate densely spaced thin cylinders."""
    midpoint, radius = (goal[0] / 2, goal[1] / 2), math.hypot(*goal) / 2 + 1
    count = round(rng.uniform(0.2, 0.6) * math.pi * radius**2)
    return [
        Cylinder(
            position=sample_point_in_annulus(rng, midpoint, 0, radius),
            radius=rng.uniform(0.06, 0.25),
            height=rng.uniform(MIN_OBSTACLE_SIZE, 2.0),
        )
        for _ in range(count)
    ]


def generate_low_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate low or thin obstacles, which cover few pixels. One of them is on the route."""
    distance = math.hypot(*goal)
    positions = [
        sample_point_near_route(rng, goal, 3.0)
        for _ in range(round(rng.uniform(1.5, 3) * distance))
    ]
    positions.append(transform_route_to_world(goal, rng.uniform(0.35, 0.7) * distance, 0))
    return [_sample_low_or_thin_obstacle(rng, position) for position in positions]


def _sample_low_or_thin_obstacle(rng: Generator, position: Point) -> Box | Cylinder:
    shape_draw, yaw = rng.random(), rng.uniform(0, math.pi)
    if shape_draw < 0.3:
        size = (rng.uniform(0.2, 1.5), rng.uniform(0.1, 0.8), rng.uniform(0.1, 0.3))
        return Box(position=position, yaw=yaw, size=size)
    if shape_draw < 0.45:
        return Cylinder(
            position=position, radius=rng.uniform(0.1, 0.5), height=rng.uniform(0.1, 0.3)
        )
    if shape_draw < 0.8:
        return Cylinder(
            position=position, radius=rng.uniform(0.02, 0.05), height=rng.uniform(0.5, 2)
        )
    size = (rng.uniform(0.4, 1.8), rng.uniform(0.02, 0.06), rng.uniform(0.3, 2))
    return Box(position=position, yaw=yaw, size=size)


def generate_thicket_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate a lane that is closed behind the start and filled with clusters of posts."""
    distance, width, height = math.hypot(*goal), rng.uniform(3.5, 6), rng.uniform(0.4, 2)
    right = -rng.uniform(MIN_START_CLEARANCE + 0.2, width - MIN_START_CLEARANCE - 0.2)
    left, back, front = right + width, -rng.uniform(1.2, 3), distance + rng.uniform(-1, 1.5)
    corners = [(front, left), (back, left), (back, right), (front, right)]
    lane = build_polyline_walls(
        [transform_route_to_world(goal, *corner) for corner in corners], height, outside=True
    )

    near, far = MIN_START_CLEARANCE, distance - MIN_GOAL_CLEARANCE
    post_count = min(round(rng.uniform(2.5, 6.5) * width * (far - near)), MAX_POST_COUNT)
    radius, mean_cluster_size = rng.uniform(0.05, 0.11), rng.uniform(1.2, 4.5)
    posts: Obstacles = []
    while len(posts) < post_count:
        positions = [(rng.uniform(near, far), rng.uniform(right, left))]
        for _ in range(rng.geometric(1 / mean_cluster_size) - 1):
            positions.append(
                sample_point_in_annulus(
                    rng,
                    positions[-1 - rng.integers(min(len(positions), 2))],
                    1.8 * radius,
                    3 * radius,
                )
            )
        posts += [
            Cylinder(
                position=transform_route_to_world(goal, forward, lateral),
                radius=radius * rng.uniform(0.8, 1.2),
                height=height * rng.uniform(0.7, 1),
            )
            for forward, lateral in positions
            if right < lateral < left
        ]
    return [*lane, *posts[:post_count]]
