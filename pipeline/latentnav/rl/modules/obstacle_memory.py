"""Obstacle memory: the nearest obstacle point in each direction around the robot.

It is pure geometry, with no trainable weights. Positions are in m, in the robot's frame.

- `points` are (..., P, 2). (0, 0) marks an empty direction, so an all-zero memory is empty.
- `tracks` are (..., P, 4): points followed by their velocities in m per step.
- `places` are (..., 2, N): floor positions in the column layout of `transforms.py`.
- `mask` is a (B, 64, 64) obstacle mask, and `tilt` the (B, 2) roll and pitch in rad.
- `motion` and `travel` are (..., 3) relative poses: x and y in m, and yaw in rad.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from latentnav.rl.modules.transforms import SE2, compute_squared_norms
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.robot_spec import ROBOT_RADIUS
from latentnav.task.se2 import convert_to_polar
from latentnav.task.types import MASK_SIZE, MAX_RANGE

NEAREST_SCAN = 0.2  # m; about where the bottom row of the image meets the floor
TOUCHING = 0.3  # m from below the camera
SCAN_STEPS = 56  # each 6% beyond the last, which is finer than a pixel at every range
UNSEEN, FLOOR = -1.0, 0.0  # what a look at a place finds, unless it is 1 for a masked pixel


class ObstacleMemory(nn.Module):
    """Project obstacle masks onto the floor, and track the resulting points under ego-motion.

    Args:
        camera: The camera that produces the masks.
        directions: P, the number of angular bins. A scan has R = P / 2 rays, in the front half.
    """

    eye: Tensor
    rays: Tensor
    reaches: Tensor
    walks: Tensor
    lens: Tensor
    sight: Tensor
    hinges: Tensor
    strides: Tensor

    def __init__(self, camera: Camera, directions: int) -> None:
        super().__init__()
        self.direction_count = directions
        angles = (torch.arange(directions // 2) + 0.5) * (math.tau / directions) - math.pi / 2
        eye, rays = torch.tensor(camera.position), torch.stack([angles.cos(), angles.sin()], -1)
        reaches = torch.logspace(math.log10(NEAREST_SCAN), math.log10(MAX_RANGE), SCAN_STEPS)
        (ahead, left, up), focal = (
            torch.tensor(camera.axes).T,
            camera.compute_focal_length(MASK_SIZE),
        )
        unit = torch.eye(3)
        constants = {
            "eye": eye,
            "rays": rays,
            "reaches": reaches,
            "walks": (rays.T[..., None] * reaches).flatten(1) + eye[:2, None],
            # From a line of sight to depth * (1, row, column), counted from the image's middle
            "lens": torch.stack([ahead, -focal * up, -focal * left]),
            # From (x, y, 1) on the floor to the line of sight
            "sight": torch.cat([unit[:, :2], -eye[:, None]], 1),
            # The matrices of the cross products with the axes of roll and pitch
            "hinges": torch.linalg.cross(unit[None], unit[:2, None]),
            "strides": torch.tensor([[MASK_SIZE + 2, 1]]),  # of an image with a border
        }
        for name, value in constants.items():
            self.register_buffer(name, value.float(), persistent=False)

    def update_points(self, points: Tensor, motion: Tensor, mask: Tensor, tilt: Tensor) -> Tensor:
        """Apply the ego-motion to `points`, drop those observed as floor, and add the new scan."""
        old = SE2.from_pose(motion).to_local(points.mT)
        old = old * _kept(points.mT, self._look(mask, tilt, old))
        return self._nearest_each_way(
            torch.cat([old, self.scan_to_points(self.compute_scan(mask, tilt)).mT], -1)
        )

    def update_tracks(
        self, tracks: Tensor, motion: Tensor, mask: Tensor, tilt: Tensor, found: Tensor
    ) -> Tensor:
        """Update (B, P, 4) `tracks` like `update_points`, given the (B, R, 4) new tracks `found`.

        An old point that is in view takes the velocity of the new track in its direction.
        """
        axes, (before, velocities) = SE2.from_pose(motion), tracks.mT.split(2, 1)
        places = axes.to_local(before + velocities)
        looks = self._look(mask, tilt, places)
        ray = self.find_nearest_ray(places)[0].expand(-1, 4, -1)
        latest, latest_velocities = found.mT.gather(-1, ray).split(2, 1)
        renewed = (looks > UNSEEN) & _occupied(latest)
        velocities = torch.where(renewed, latest_velocities, axes.rotate_to_local(velocities))
        old = torch.cat([places, velocities], 1) * _kept(before, looks)
        return self._nearest_each_way(torch.cat([old, found.mT], -1))

    def compute_scan(self, mask: Tensor, tilt: Tensor, ground_contact_only: bool = False) -> Tensor:
        """Return the (B, R) range in m to the first masked pixel on each floor ray, or 0 for none.

        Rays start below the camera, because from there an upright obstacle occludes only the floor
        behind it on the same ray. A ray that is masked where it enters the image measures the image
        border instead of a ground contact, and that point would appear to move.
        `ground_contact_only` omits such points, unless they are nearer than `TOUCHING`.
        """
        looks = self._look(mask, tilt, self.walks).view(-1, len(self.rays), SCAN_STEPS)
        first = (looks / self.reaches).amax(-1)  # as a reciprocal; not positive for none
        if ground_contact_only:
            entry = ((looks - UNSEEN).clamp(max=1.0) / self.reaches).amax(-1)
            first = first * ((first < entry) | (first > 1 / TOUCHING))
        half_step = (MAX_RANGE / NEAREST_SCAN) ** (0.5 / (SCAN_STEPS - 1))
        return (first > 0) / (half_step * first.clamp(min=1e-3))

    def scan_to_points(self, scan: Tensor) -> Tensor:
        """Convert (..., R) ranges to (..., R, 2) points, with (0, 0) for a range of 0."""
        ranges = scan[..., None, :]
        return ((self.eye[:2, None] + ranges * self.rays.T) * (ranges > 0)).mT

    def find_nearest_ray(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (..., 1, N) nearest ray indices and ranges in m of `places`."""
        reach, bearing = convert_to_polar(*(places - self.eye[:2, None]).chunk(2, -2))
        ray = ((bearing + math.pi / 2) * (self.direction_count / math.tau)).long()
        return ray.clamp(0, len(self.rays) - 1), reach

    def is_in_view(self, places: Tensor) -> Tensor:
        """Return (..., 1, N) flags for the `places` in the image at zero roll and pitch."""
        depth, offsets = _projected(self.lens @ self.sight, places)
        return offsets.abs().amax(-2, keepdim=True) < MASK_SIZE / 2 * depth

    def is_observed_floor(self, mask: Tensor, tilt: Tensor, places: Tensor) -> Tensor:
        """Return (B, 1, N) flags for the `places` that are in the image and not masked."""
        return self._look(mask, tilt, places) == FLOOR

    def _look(self, mask: Tensor, tilt: Tensor, places: Tensor) -> Tensor:
        """(B, 1, N): UNSEEN, FLOOR or 1, for places on the floor. A negative pixel is UNSEEN."""
        depth, offsets = _projected(self._projection(tilt), places)
        # What is out of view lands on a border around the image.
        image = pad(mask.float().sign(), (1, 1, 1, 1), value=UNSEEN)
        half = MASK_SIZE / 2
        pixels = (offsets / depth.clamp(min=1e-3)).floor_().clamp_(-half - 1, half)
        index = (self.strides @ pixels).add_((half + 1) * self.strides.sum()).long()
        # Clamping the integer gives NaN a valid index.
        return image.flatten(1)[:, None].gather(-1, index.clamp_(0, (MASK_SIZE + 2) ** 2 - 1))

    def _projection(self, tilt: Tensor) -> Tensor:
        """(B, 3, 3) from the floor to the image. Rodrigues' formula undoes the pitch and roll."""
        angles, squares = tilt[..., None, None], self.hinges @ self.hinges
        still = torch.eye(3, device=tilt.device) + squares
        turns = still - angles.sin() * self.hinges - angles.cos() * squares
        return self.lens @ turns[:, 0] @ turns[:, 1] @ self.sight

    def _nearest_each_way(self, columns: Tensor) -> Tensor:
        """From (B, 2 or 4, N) candidates to points or tracks."""
        ranges, bins = _ranges_and_bins(columns[:, :2], self.direction_count)
        ranges = torch.where(ranges > 0, ranges, 2 * MAX_RANGE)  # so that no empty one wins
        wins = ranges == _least_per_bin(ranges, bins, self.direction_count, MAX_RANGE).gather(
            -1, bins
        )
        # Ties go to the lower index. One past the last point stands for "none".
        none = columns.shape[-1]
        order = torch.arange(none, device=columns.device)
        chosen = _least_per_bin(torch.where(wins, order, none), bins, self.direction_count, none)
        return pad(columns, (0, 1)).gather(-1, chosen.expand(-1, columns.shape[1], -1)).mT


def compute_sector_ranges(points: Tensor, travel: Tensor, sector_count: int) -> Tensor:
    """Return (..., S) minimum ranges in m from the pose `travel`, counterclockwise from behind."""
    places = points.mT.contiguous()
    ranges, bins = _ranges_and_bins(SE2.from_pose(travel).to_local(places), sector_count)
    ranges = torch.where(_occupied(places), ranges, MAX_RANGE)
    return _least_per_bin(ranges, bins, sector_count, MAX_RANGE).squeeze(-2)


def compute_sector_clearances(points: Tensor, travel: Tensor, sectors: int) -> Tensor:
    """Return (..., S + 1) clearances in m from the footprint: each sector's, then the minimum."""
    ranges = compute_sector_ranges(points, travel, sectors)
    return torch.cat([ranges, ranges.amin(-1, keepdim=True)], -1) - ROBOT_RADIUS


def _projected(projection: Tensor, places: Tensor) -> tuple[Tensor, ...]:
    """Each place's depth, and that times its row and column from the middle of the image."""
    linear, constant = projection.split([2, 1], -1)
    return (linear @ places).add_(constant).split([1, 2], -2)


def _occupied(places: Tensor) -> Tensor:
    return compute_squared_norms(places) > 0


def _kept(places: Tensor, looks: Tensor) -> Tensor:
    """A point is remembered until its place is seen to be floor."""
    return _occupied(places) * (looks - FLOOR).abs()


def _ranges_and_bins(places: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    ranges, bearings = convert_to_polar(*places.chunk(2, -2))
    # Clamping the integer, not the float, also gives NaN a valid index.
    index = ((bearings + math.pi) * (bins / math.tau)).long().clamp(0, bins - 1)
    return ranges, index


def _least_per_bin(values: Tensor, bins: Tensor, count: int, empty: float) -> Tensor:
    return values.new_full((*values.shape[:-1], count), empty).scatter_reduce(
        -1, bins, values, "amin"
    )
