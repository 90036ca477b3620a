"""Indoor training layouts with narrow passages and dead ends: corridors, doorways and rooms."""

import math
from itertools import product

import numpy as np
from numpy.random import Generator

from latentnav.task.scenes.generators.primitives import (
    MIN_GOAL_CLEARANCE,
    MIN_START_CLEARANCE,
    WALL_THICKNESS,
    Obstacles,
    build_polyline_walls,
    build_wall_with_door,
    has_endpoint_clearance,
    sample_obstacle,
    sample_point_near_route,
    transform_route_to_world,
)
from latentnav.task.scenes.schema import Point

LOBBY_HALF_SIZE = MIN_START_CLEARANCE + 0.1  # m from the start to the walls around it
MIN_SEGMENT_LENGTH = 0.3  # m of wall on the inside of a bend
ROOM_SIZE_RANGE = (2.6, 5.0)  # m, minimum and maximum side length
EXTRA_DOOR_PROBABILITY = 0.25  # of a door between rooms that are already connected
OPEN_START_PROBABILITY = 0.3  # that the start's room has no outer walls


def generate_corridors_layout(rng: Generator, goal: Point) -> Obstacles | None:
    """Generate a corridor with 1 to 3 bends, from a lobby at the start to one at the goal."""
    half_width, height = rng.uniform(0.9, 2) / 2, rng.uniform(0.5, 2)
    # Points are complex numbers here, so multiplication rotates and scales them.
    turns = rng.choice([-1, 1], 3) * rng.uniform(0.4, 1.7, 3)
    headings = np.cumsum([0, *turns[: rng.integers(1, 4)]])
    segments = rng.uniform(1, 3, len(headings)) * np.exp(1j * headings)
    segments *= complex(*goal) / segments.sum()
    directions, bends = segments / abs(segments), np.cumsum(segments)[:-1]
    corner_cuts = half_width * abs(np.tan(np.diff(headings) / 2))
    straight_lengths = (
        abs(segments)
        - np.append(LOBBY_HALF_SIZE, corner_cuts)
        - np.append(corner_cuts, LOBBY_HALF_SIZE)
    )
    if np.ptp(headings) > 2.6 or straight_lengths.min() < MIN_SEGMENT_LENGTH:
        return None

    miter_offsets = (
        1j * half_width * (directions[:-1] + directions[1:]) / (1 + np.cos(np.diff(headings)))
    )
    lobby = LOBBY_HALF_SIZE * np.array(
        [
            1 + 1j * half_width / LOBBY_HALF_SIZE,
            1 + 1j,
            -1 + 1j,
            -1 - 1j,
            1 - 1j,
            1 - 1j * half_width / LOBBY_HALF_SIZE,
        ]
    )
    outline = [
        *lobby * directions[0],
        *(bends - miter_offsets),
        *(complex(*goal) - lobby * directions[-1]),
        *(bends + miter_offsets)[::-1],
    ]
    walls = build_polyline_walls(
        [(z.real, z.imag) for z in [*outline, outline[0]]], height, outside=True
    )
    if not all(has_endpoint_clearance(wall, goal) for wall in walls):
        return None

    furniture = []
    for index in rng.integers(len(segments), size=rng.integers(4) if half_width > 0.55 else 0):
        lateral_offset = (
            1j * directions[index] * half_width * rng.choice([-1, 1]) * rng.uniform(0.6, 1)
        )
        position = segments[:index].sum() + rng.random() * segments[index] + lateral_offset
        furniture.append(
            sample_obstacle(rng, (position.real, position.imag), max_size=0.7 * half_width)
        )
    return [*walls, *furniture]


def generate_doorways_layout(rng: Generator, goal: Point) -> Obstacles:
    """Generate one or two walls across the route, each with a door, in the open or in a hall."""
    near, far = MIN_START_CLEARANCE + 0.4, math.hypot(*goal) - MIN_GOAL_CLEARANCE - 0.4
    if far - near > 2 and rng.random() < 0.6:
        first_crossing = rng.uniform(near, far - 1.6)
        crossings = [first_crossing, rng.uniform(first_crossing + 1.6, far)]
    else:
        crossings = [rng.uniform(near, far)]
    right, left = -rng.uniform(3.5, 6), rng.uniform(3.5, 6)
    height, shear = rng.uniform(0.5, 2), rng.uniform(-0.5, 0.5)

    def transform_to_world(forward: float, lateral: float) -> Point:
        return transform_route_to_world(goal, forward + shear * lateral, lateral)

    walls: Obstacles = []
    for forward in crossings:
        door_offset = (rng.uniform(-2.5, 2.5) - right) * math.hypot(1, shear)
        walls += build_wall_with_door(
            transform_to_world(forward, right),
            transform_to_world(forward, left),
            height,
            door_offset,
            rng.uniform(0.8, 1.3),
        )
    if rng.random() < 0.6:
        hall = [(far + 3, left), (-2, left), (-2, right), (far + 3, right)]
        walls += build_polyline_walls([transform_to_world(*corner) for corner in hall], height)
    furniture = [
        sample_obstacle(rng, sample_point_near_route(rng, goal, 3), 0.8)
        for _ in range(rng.integers(4))
    ]
    return [*walls, *furniture]


def generate_rooms_layout(rng: Generator, goal: Point) -> Obstacles | None:
    """Generate a grid of 3 to 9 furnished rooms at a random angle to the route."""
    yaw = rng.uniform(-math.pi, math.pi)
    axis = (math.cos(yaw), math.sin(yaw))
    xs, ys = (
        _sample_wall_coordinates(rng, end)
        for end in transform_route_to_world((axis[0], -axis[1]), *goal)
    )
    cells = list(product(range(len(xs) - 1), range(len(ys) - 1)))
    if not 3 <= len(cells) <= 9:
        return None
    height, is_start_open = rng.uniform(0.6, 2), rng.random() < OPEN_START_PROBABILITY
    start_cell = next((i, j) for i, j in cells if xs[i] < 0 < xs[i + 1] and ys[j] < 0 < ys[j + 1])

    # Each edge is a wall's two endpoints, then the cells on its two sides.
    edges = [
        ((x, ys[j]), (x, ys[j + 1]), (i - 1, j), (i, j))
        for i, x in enumerate(xs)
        for j in range(len(ys) - 1)
    ]
    edges += [
        ((xs[i], y), (xs[i + 1], y), (i, j - 1), (i, j))
        for j, y in enumerate(ys)
        for i in range(len(xs) - 1)
    ]
    # Kruskal's algorithm: each door merges two connected components of rooms.
    components = {cell: cell for cell in cells}
    obstacles: Obstacles = []
    for index in rng.permutation(len(edges)).tolist():
        start, end, cell_a, cell_b = edges[index]
        start, end = transform_route_to_world(axis, *start), transform_route_to_world(axis, *end)
        is_interior = cell_a in components and cell_b in components
        if is_interior and (
            components[cell_a] != components[cell_b] or rng.random() < EXTRA_DOOR_PROBABILITY
        ):
            components = {
                cell: components[cell_a] if component == components[cell_b] else component
                for cell, component in components.items()
            }
            door_offset = rng.uniform(0.8, math.dist(start, end) - 0.8)
            obstacles += build_wall_with_door(
                start, end, height, door_offset, rng.uniform(0.9, 1.4)
            )
        elif is_interior or not (is_start_open and start_cell in (cell_a, cell_b)):
            obstacles += build_polyline_walls([start, end], height)
    for i, j in cells:
        for _ in range(rng.integers(4)):
            # The beta distribution puts most furniture near the walls.
            x = xs[i] + 0.4 + rng.beta(0.5, 0.5) * (xs[i + 1] - xs[i] - 0.8)
            y = ys[j] + 0.4 + rng.beta(0.5, 0.5) * (ys[j + 1] - ys[j] - 0.8)
            obstacles.append(
                sample_obstacle(rng, transform_route_to_world(axis, x, y), max_size=1.2)
            )
    return obstacles


def _sample_wall_coordinates(rng: Generator, goal: float) -> list[float]:
    """Sample wall coordinates on one axis that enclose 0 and `goal`, with clearance at both."""
    start_clearance, goal_clearance = (
        MIN_START_CLEARANCE + WALL_THICKNESS,
        MIN_GOAL_CLEARANCE + WALL_THICKNESS,
    )
    while True:
        coordinates = [min(0, goal) - rng.uniform(goal_clearance, 3.5)]
        while coordinates[-1] < max(0, goal):
            coordinates.append(coordinates[-1] + rng.uniform(*ROOM_SIZE_RANGE))
        if all(
            abs(coordinate) > start_clearance and abs(coordinate - goal) > goal_clearance
            for coordinate in coordinates
        ):
            return coordinates
