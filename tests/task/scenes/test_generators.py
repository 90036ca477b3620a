"""Tests of the training scene generators, on the scenes that they produce."""

import math

import numpy as np
import pytest
from scipy import ndimage

from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.suites import SUITES, generate_scene

CELL_SIZE = 0.04  # m


def generate_scenes(name, count=20):
    return [generate_scene(name, seed) for seed in range(count)]


def compute_region_labels(scene, radius):
    """Flood-fill the free space of a disc, and return the start, goal and exterior labels."""
    x, y = np.mgrid[-16:16:CELL_SIZE, -16:16:CELL_SIZE]
    free = np.ones(x.shape, bool)
    for obstacle in scene.obstacles:
        bounding_radius = (
            obstacle.radius if obstacle.shape == "cylinder" else math.hypot(*obstacle.size[:2])
        )
        window = tuple(
            slice(
                max(int((coordinate + 15 - bounding_radius) / CELL_SIZE), 0),
                int((coordinate + 17 + bounding_radius) / CELL_SIZE),
            )
            for coordinate in obstacle.position
        )
        offset = x[window] + 1j * y[window] - complex(*obstacle.position)
        if obstacle.shape == "cylinder":
            free[window] &= abs(offset) > obstacle.radius + radius
        else:
            local, (length, width, _) = offset * np.exp(-1j * obstacle.yaw), obstacle.size
            excess = abs(local.real) - length / 2, abs(local.imag) - width / 2
            free[window] &= np.hypot(*np.maximum(excess, 0)) > radius
    labels = ndimage.label(free, np.ones((3, 3)))[0]
    points = ((0, 0), scene.goal, (-16, -16))
    return [labels[round((a + 16) / CELL_SIZE), round((b + 16) / CELL_SIZE)] for a, b in points]


@pytest.mark.parametrize("name", SUITES)
def test_scenes_have_bounded_obstacle_count_and_time_limit(name):
    assert all(
        len(scene.obstacles) <= 150 and scene.time_limit <= 120 for scene in generate_scenes(name)
    )


@pytest.mark.parametrize("name", ["corridors", "doorways", "rooms", "thicket"])
def test_goal_is_reachable_by_flood_fill(name):
    for scene in generate_scenes(name, 5):
        start, goal, _ = compute_region_labels(scene, 0.33)
        assert start == goal != 0


def test_corridor_is_enclosed():
    for scene in generate_scenes("corridors", 8):
        start, _, outside = compute_region_labels(scene, 0.1)
        assert start != outside


def test_rooms_include_enclosed_and_open_starts():
    region_labels = (compute_region_labels(scene, 0.25) for scene in generate_scenes("rooms", 6))
    assert {start == outside for start, _, outside in region_labels} == {True, False}


def test_doorways_have_one_or_two_doors_within_width_range():
    counts = set()
    for scene in generate_scenes("doorways"):
        walls = [
            obstacle
            for obstacle in scene.obstacles
            if obstacle.shape == "box" and obstacle.size[1] < 0.2
        ]
        door_widths = [
            math.dist(a.position, b.position) - (a.size[0] + b.size[0]) / 2
            for a, b in zip(walls[::2], walls[1::2], strict=False)
            if math.isclose(a.yaw, b.yaw)
        ]
        assert all(0.8 <= width <= 1.3 for width in door_widths)
        counts.add(len(door_widths))
    assert counts == {1, 2}


def test_low_suite_contains_only_low_or_thin_obstacles():
    for solids in (pack_obstacles(scene.obstacles) for scene in generate_scenes("low")):
        assert ((solids["height"] <= 0.3) | (solids["half_width"] <= 0.05)).all()


def test_thicket_posts_lie_inside_lane_within_width_range():
    for scene in generate_scenes("thicket"):
        left_axis = np.array([-scene.goal[1], scene.goal[0]]) / math.hypot(*scene.goal)
        walls, posts = (
            np.array([obstacle.position for obstacle in scene.obstacles if obstacle.shape == shape])
            @ left_axis
            for shape in ("box", "cylinder")
        )
        assert 3.5 <= np.ptp(walls) - 0.12 <= 6
        assert walls.min() < posts.min() < posts.max() < walls.max()


def test_crowd_obstacles_respect_speed_range_and_start_clearance():
    for scene in generate_scenes("crowd"):
        paths = [np.array(obstacle.path) for obstacle in scene.obstacles if obstacle.path]
        segments = np.vstack([np.diff(path, axis=0) for path in paths])
        speeds = np.hypot(segments[:, 1], segments[:, 2]) / segments[:, 0]
        assert 4 <= len(paths) <= 7
        assert 0.04 <= speeds.min() <= speeds.max() <= 0.25
        for time in np.arange(0, 8, 0.3):
            assert compute_obstacle_distance(pack_obstacles(scene.obstacles, time), 0, 0) > 0.9


def test_crowd_obstacles_cover_all_headings_and_behaviors():
    quadrants, behaviors = set(), set()
    for scene in generate_scenes("crowd"):
        for path in (np.array(obstacle.path) for obstacle in scene.obstacles if obstacle.path):
            headings = np.angle(np.diff(path[:, 1] + 1j * path[:, 2]) / complex(*scene.goal))
            quadrants.add(round(headings[0] / (math.pi / 2)) % 4)
            behaviors.add(
                "stops" if path[-1, 0] < 90 else "turns" if np.ptp(headings) > 0.1 else "continues"
            )
    assert (quadrants, behaviors) == ({0, 1, 2, 3}, {"stops", "turns", "continues"})
