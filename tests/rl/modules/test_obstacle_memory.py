import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from helpers.builders import CAMERA
from latentnav.rl.modules.obstacle_memory import ObstacleMemory, compute_sector_ranges
from latentnav.sim.raycast import cast_mask
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.scenes.schema import Box
from latentnav.task.types import MAX_RANGE

MEMORY = ObstacleMemory(CAMERA, 128)
EMPTY_MEMORY, ZERO_MOTION, FLOOR_MASK = (
    torch.zeros(1, 128, 2),
    torch.zeros(1, 3),
    torch.zeros(1, 64, 64),
)
ZERO_TILT = torch.zeros(1, 2)


def render_mask(obstacle, tilt=(0.0, 0.0)):
    axes = Rotation.from_euler("xy", tilt).as_matrix() @ CAMERA.axes
    mask = cast_mask(
        pack_obstacles([obstacle]), np.array(CAMERA.position), axes, CAMERA.compute_focal_length(64)
    )
    return torch.from_numpy(mask)[None]


def make_points(*points):
    memory = EMPTY_MEMORY.clone()
    memory[0, : len(points)] = torch.tensor(points)
    return memory


def get_sorted_entries(memory):
    return np.array(sorted(point for point in memory[0].tolist() if any(point)))


@pytest.mark.parametrize("tilt", [(0.0, 0.0), (0.15, 0.0), (0.0, 0.15), (-0.1, -0.1)])
@pytest.mark.parametrize("height", [0.3, 2.0])
def test_update_points_locates_wall_at_ground_contact(tilt, height):
    wall = Box(position=(1.1, 0.3), size=(0.2, 1.0, height))
    points = get_sorted_entries(
        MEMORY.update_points(
            EMPTY_MEMORY, ZERO_MOTION, render_mask(wall, tilt), torch.tensor([tilt])
        )
    )
    assert points[:, 0] == pytest.approx(1.0, abs=0.1)
    assert (points[:, 1].min(), points[:, 1].max()) == pytest.approx((-0.2, 0.8), abs=0.1)


def test_update_points_transforms_unobserved_point_by_ego_motion():
    step_and_left_turn = torch.tensor([[1.0, 0.0, math.pi / 2]])
    moved = MEMORY.update_points(
        make_points((3.0, -1.0)), step_and_left_turn, FLOOR_MASK, ZERO_TILT
    )
    assert get_sorted_entries(moved) == pytest.approx(np.array([[-1.0, -2.0]]), abs=1e-6)


def test_update_points_drops_point_observed_as_floor():
    kept = MEMORY.update_points(
        make_points((1.0, 0.0), (-1.0, 0.5)), ZERO_MOTION, FLOOR_MASK, ZERO_TILT
    )
    assert get_sorted_entries(kept).tolist() == [[-1.0, 0.5]]


def test_update_points_keeps_nearest_point_in_range_per_direction():
    points = make_points((-2.0, 0.02), (-1.0, 0.01), (-1.0, 0.01), (-0.1, -MAX_RANGE))
    assert get_sorted_entries(
        MEMORY.update_points(points, ZERO_MOTION, FLOOR_MASK, ZERO_TILT)
    ) == pytest.approx(np.array([[-1, 0.01]]))


def test_update_points_keeps_empty_directions_empty():
    assert not MEMORY.update_points(
        EMPTY_MEMORY, torch.tensor([[0.1, 0.1, 0.1]]), FLOOR_MASK, ZERO_TILT
    ).any()


def test_compute_sector_ranges_orders_sectors_counterclockwise_from_behind():
    points = make_points((4.0, 4.0), (0.0, -1.0), (4.0, 8.0))
    ranges = compute_sector_ranges(points, torch.tensor([[1.0, 0.0, 0.0]]), sector_count=4)
    assert ranges[0].tolist() == pytest.approx([math.sqrt(2), MAX_RANGE, 5.0, MAX_RANGE])


def make_tracks(*rows):
    tracks = torch.zeros(1, 128, 4)
    tracks[0, : len(rows)] = torch.tensor(rows)
    return tracks


def scan_tracks(mask, velocity=(0.0, 0.0)):
    points = MEMORY.scan_to_points(MEMORY.compute_scan(mask, ZERO_TILT))
    return torch.cat([points, torch.tensor(velocity).expand_as(points)], -1)


def test_update_tracks_extrapolates_unobserved_track_and_rotates_velocity():
    step_and_left_turn = torch.tensor([[1.0, 0.0, math.pi / 2]])
    tracks = make_tracks((3.0, -1.0, 0.1, -0.2))
    moved = MEMORY.update_tracks(
        tracks, step_and_left_turn, FLOOR_MASK, ZERO_TILT, scan_tracks(FLOOR_MASK, (0.3, 0.3))
    )
    assert get_sorted_entries(moved) == pytest.approx(
        np.array([[-1.2, -2.1, -0.2, -0.1]]), abs=1e-6
    )


def test_update_tracks_drops_track_that_moves_onto_observed_floor():
    tracks = make_tracks((-0.1, 0.0, 1.0, 0.0))
    assert not MEMORY.update_tracks(
        tracks, ZERO_MOTION, FLOOR_MASK, ZERO_TILT, scan_tracks(FLOOR_MASK)
    ).any()


def test_update_tracks_refreshes_velocity_of_visible_track():
    new_tracks = scan_tracks(render_mask(Box(position=(2.1, 0), size=(0.2, 2, 1))), (0.0, 0.05))
    tracks = make_tracks((1.0, 0.0, 0.0, 0.0), (-1.0, 0.0, 0.0, 0.0))
    behind, ahead, *_ = get_sorted_entries(
        MEMORY.update_tracks(tracks, ZERO_MOTION, 1 - FLOOR_MASK, ZERO_TILT, new_tracks)
    )
    assert behind.tolist() == [-1, 0, 0, 0]
    assert ahead == pytest.approx([1, 0, 0, 0.05])


@pytest.mark.parametrize("seed", range(5))
def test_update_tracks_matches_update_points_for_static_tracks(seed):
    torch.manual_seed(seed)
    points, motion = 2 * torch.randn(1, 128, 2), 0.2 * torch.randn(1, 3)
    mask = render_mask(Box(position=(1.5, 0.3 * seed), size=(0.5, 1, 1)))
    tracks = MEMORY.update_tracks(
        torch.cat([points, EMPTY_MEMORY], -1), motion, mask, ZERO_TILT, scan_tracks(mask)
    )
    expected = MEMORY.update_points(points, motion, mask, ZERO_TILT)
    torch.testing.assert_close(tracks, torch.cat([expected, EMPTY_MEMORY], -1))


def test_compute_scan_omits_points_without_visible_ground_contact():
    """A wall beside the robot enters the image at the border, far from its ground contact."""
    wall = Box(position=(0, 0.7), size=(8, 0.2, 2))
    points = get_sorted_entries(
        MEMORY.scan_to_points(
            MEMORY.compute_scan(render_mask(wall), ZERO_TILT, ground_contact_only=True)
        )
    )
    near = points[points[:, 0] < 2]
    assert len(near) > 5
    assert near[:, 1] == pytest.approx(0.6, abs=0.1)
    # With no ground contact in view, only the bottom image border is near enough to be kept.
    assert 0 < MEMORY.compute_scan(1 - FLOOR_MASK, ZERO_TILT, ground_contact_only=True).max() < 0.3


def test_find_nearest_ray_inverts_scan_to_points():
    ranges = torch.linspace(0.5, 4, len(MEMORY.rays))
    ray_indices, distances = MEMORY.find_nearest_ray(MEMORY.scan_to_points(ranges).mT)
    assert ray_indices[0].tolist() == list(range(len(ranges)))
    torch.testing.assert_close(distances[0], ranges)


def test_is_in_view_matches_observed_floor_at_zero_tilt():
    positions = 3 * torch.randn(1, 2, 500, generator=torch.Generator().manual_seed(0))
    in_view = MEMORY.is_in_view(positions)
    assert 50 < in_view.sum() < 250
    assert torch.equal(in_view, MEMORY.is_observed_floor(FLOOR_MASK, ZERO_TILT, positions))
