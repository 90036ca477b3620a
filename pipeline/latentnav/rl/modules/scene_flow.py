"""Scene flow: the velocity of each visible obstacle point, learned from a few seconds of scans.

A posed scan is (..., R + 3): the range in m along each of R rays (0 for no return), followed by
the x, y and yaw at which the scan was taken, according to the model's own odometry.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from latentnav.rl.modules.encoders import build_mlp
from latentnav.rl.modules.obstacle_memory import ObstacleMemory
from latentnav.rl.modules.transforms import SE2, compute_squared_norms
from latentnav.task.types import MAX_RANGE

SCAN_LAGS = (0, 4, 9, 18)  # the age in steps of each scan that is compared
LATERAL_OFFSETS = (-0.5, -0.25, -0.1, 0.0, 0.1, 0.25, 0.5)  # m, perpendicular to the ray
OBJECT_SIZE = 0.45  # m; the scale of the neighborhood that is assumed to move rigidly
VELOCITY_SCALE = 0.03  # m per step
HIDDEN_SIZE = 48


class SceneFlowPrediction(NamedTuple):
    """The predicted motion of the point on each ray of the latest scan."""

    logit: Tensor  # (..., R) logit of the probability that the point moves
    velocity: Tensor  # (..., R, 2) m per step if it moves, in the robot's frame

    def gate_velocity(self) -> Tensor:
        """Return the velocity, scaled to exactly 0 where motion is unlikely, to prevent drift."""
        return (self.velocity.mT * (4 * self.logit[..., None, :].sigmoid() - 1.5).clamp(0, 1)).mT


class SceneFlowHead(nn.Module):
    """A PointNet-style network that pools per-point features over spatial neighborhoods."""

    lags: Tensor
    sidesteps: Tensor

    def __init__(self, recurrent_size: int) -> None:
        super().__init__()
        self.register_buffer("lags", torch.tensor(SCAN_LAGS), persistent=False)
        self.register_buffer("sidesteps", torch.tensor(LATERAL_OFFSETS), persistent=False)
        self.point = build_mlp(
            len(SCAN_LAGS) * (len(LATERAL_OFFSETS) + 7) + 3, HIDDEN_SIZE, HIDDEN_SIZE
        )
        self.context = nn.Linear(recurrent_size, HIDDEN_SIZE)
        self.whole = build_mlp(3 * HIDDEN_SIZE, HIDDEN_SIZE, HIDDEN_SIZE, 3)
        nn.init.constant_(self.whole[-1].get_parameter("bias")[:1], -3)  # initially static

    def forward(
        self, memory: ObstacleMemory, posed_scans: Tensor, recurrent: Tensor
    ) -> SceneFlowPrediction:
        """Predict the scene flow of the latest scan.

        Args:
            memory: Provides the scan geometry.
            posed_scans: (B, len(SCAN_LAGS), R + 3), latest first.
            recurrent: (B, `recurrent_size`) deterministic state of the RSSM.
        """
        features, neighbor_weights = self._compute_point_features(memory, posed_scans)
        embeddings = nn.functional.silu(
            _apply_pointwise(self.point, features) + self.context(recurrent)[:, None]
        )
        narrow_weights = neighbor_weights.square().square()
        pooled = [
            weights @ embeddings / (weights.sum(-1, keepdim=True) + 1e-3)
            for weights in (neighbor_weights, narrow_weights)
        ]
        logit, radial_speed, tangential_speed = _apply_pointwise(
            self.whole, torch.cat([embeddings, *pooled], -1)
        ).mT.chunk(3, 1)
        radial_axis, tangential_axis = VELOCITY_SCALE * _get_ray_axes(memory)
        return SceneFlowPrediction(
            logit.squeeze(1), (radial_speed * radial_axis + tangential_speed * tangential_axis).mT
        )

    @torch.no_grad()
    def _compute_point_features(
        self, memory: ObstacleMemory, posed_scans: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (B, R, F) point features and (B, R, R) neighbor weights.

        Intermediate tensors have the shape (B, lags, channels, R).
        """
        ranges, ray_axes = posed_scans[:, :, None, :-3], _get_ray_axes(memory)
        (radial_axis, tangential_axis), has_return = ray_axes, (ranges > 0).float()
        points, scan_frames = (
            memory.eye[:2, None] + ranges * radial_axis,
            SE2.from_pose(posed_scans[..., -3:]),
        )
        # The robot's current pose in the frame of each scan
        current_frame = SE2(
            scan_frames.rotate_to_local(scan_frames.rotation[:, :1]),
            scan_frames.to_local(scan_frames.origin[:, :1]),
        )
        latest_points, past_points = points[:, :1], current_frame.to_local(points)

        probe_points = (
            latest_points[..., None, :] + self.sidesteps[:, None] * tangential_axis[:, None]
        ).flatten(-2)
        probe_scores, past_scores, in_view = _compute_free_space_scores(
            memory, ranges, current_frame.to_world(probe_points), past_points
        )

        # The centroid of each point's neighborhood in each scan, and its change in occupancy
        weights = _compute_neighbor_weights(past_points)
        attributes = torch.cat(
            [torch.ones_like(past_scores), past_points, past_scores.relu(), (-past_scores).relu()],
            2,
        )
        mass, moment, changes = ((attributes * ranges) @ weights).split([1, 2, 2], 2)
        total = mass + 1e-3
        shift = (((moment - mass * latest_points) / total)[:, :, None] * (ray_axes / 0.15)).sum(-2)
        shift = shift - (self.lags > 0)[:, None, None] * shift[:, :1]
        has_any_return = has_return.amax(-1, keepdim=True).expand_as(in_view)
        scan_features = [
            2 * probe_scores,
            shift,
            total.log1p(),
            3 * changes / total,
            in_view,
            has_any_return,
        ]
        position_features = [ranges[:, 0] / 2, radial_axis.expand(len(posed_scans), -1, -1)]
        features = torch.cat([torch.cat(scan_features, 2).flatten(1, 2), *position_features], 1)
        return features.mT, weights[:, 0] * has_return[:, 0]


def _apply_pointwise(layers: nn.Module, points: Tensor) -> Tensor:
    """Apply `layers` to one flat batch of points, so ONNX Runtime need not reshape per layer."""
    return layers(points.flatten(0, 1)).unflatten(0, points.shape[:2])


def _get_ray_axes(memory: ObstacleMemory) -> Tensor:
    """Return (2, 2, R) unit vectors: along each ray, and perpendicular to it on the left."""
    cos, sin = memory.rays.T
    return torch.stack([cos, sin, -sin, cos]).view(2, 2, -1)


def _compute_neighbor_weights(positions: Tensor) -> Tensor:
    """Weight each scan's points against the latest's: 1 at distance 0, 0 beyond 3 object sizes."""
    squared_norms, k = compute_squared_norms(positions), 1 / (3 * OBJECT_SIZE) ** 2
    terms = torch.cat([positions, squared_norms, torch.ones_like(squared_norms)], -2)
    # 1 - k |p - q|² is a bilinear form in the terms of p and those of q.
    form = terms.new_tensor([[2 * k, 0, 0, 0], [0, 2 * k, 0, 0], [0, 0, 0, -k], [0, 0, -k, 1]])
    return (terms.mT @ (form @ terms[:, :1])).relu_().square_().square_()


def _compute_free_space_scores(
    memory: ObstacleMemory, ranges: Tensor, probe_points: Tensor, past_points: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Score positions from -1 (occluded) to 1 (free space) in a scan, or 0 if out of view.

    Returns:
        The scores of `probe_points`, which flank the latest points, in each scan; the scores of
        each scan's `past_points` in the latest scan; and whether each scan had the latest points
        in view.
    """
    positions, ray_count, offset_count = (
        torch.cat([probe_points, past_points], -1),
        ranges.shape[-1],
        len(LATERAL_OFFSETS),
    )
    (ray_indices, distances), in_view = (
        memory.find_nearest_ray(positions),
        memory.is_in_view(positions).float(),
    )
    free_ranges = torch.where(ranges > 0, ranges, MAX_RANGE)
    probe_rays, past_rays = ray_indices.split(offset_count * ray_count, -1)
    measured_ranges = [
        free_ranges.gather(-1, probe_rays),
        free_ranges[:, :1].expand_as(free_ranges).gather(-1, past_rays),
    ]
    scores = (
        (torch.cat(measured_ranges, -1) - distances) / (0.2 + 0.08 * distances)
    ).tanh() * in_view
    probe_scores, past_scores = (
        scores.squeeze(2).unflatten(2, (-1, ray_count)).split(offset_count, 2)
    )
    return (
        probe_scores,
        past_scores,
        in_view.narrow(-1, LATERAL_OFFSETS.index(0) * ray_count, ray_count),
    )
