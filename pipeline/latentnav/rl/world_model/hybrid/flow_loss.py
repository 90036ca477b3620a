"""The scene flow loss, its dynamic obstacle labels, and the cached filter states that it reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import smooth_l1_loss

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.modules.encoders import compute_masked_mean
from latentnav.rl.modules.scene_flow import SCAN_LAGS, VELOCITY_SCALE, SceneFlowHead
from latentnav.rl.world_model.filtering import assemble_rows, filter_episodes
from latentnav.rl.world_model.hybrid.model import HybridBelief, HybridWorldModel
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.scenes.schema import Scene, interpolate_path
from latentnav.task.se2 import compose_poses, transform_to_local

LABELED_OBSTACLE_COUNT = 6  # the nearest ones in each frame
OBSTACLE_LABEL_SIZE = 5  # x, y, their change per step, and the radius
FLOW_BATCH_SIZE = 96  # per update
# Raises the sampling priority of frames with a dynamic obstacle, to about half of each batch.
DYNAMIC_FRAME_SAMPLING_BIAS = 0.15
MIN_DYNAMIC_SPEED = 0.004  # m per step; slower points are labeled static


def compute_dynamic_obstacle_labels(scene: Scene, poses: np.ndarray) -> np.ndarray:
    """Label the nearest dynamic obstacles in each frame of an episode.

    Args:
        scene: The episode's scene.
        poses: (T, 3) robot poses in the scene's frame, from the episode's first step.

    Returns:
        (T, LABELED_OBSTACLE_COUNT, 5) in m, in the robot's frame: x, y, their change in the last
        step, and the radius of the bounding circle. Padding rows have a radius of 0.
    """
    obstacles = [obstacle for obstacle in scene.obstacles if obstacle.path]
    labels = np.zeros(
        (len(poses), max(len(obstacles), LABELED_OBSTACLE_COUNT), OBSTACLE_LABEL_SIZE), np.float32
    )
    times = CONTROL_DT * np.arange(len(poses))
    for index, (dynamic_obstacle, geometry) in enumerate(
        zip(obstacles, pack_obstacles(obstacles), strict=True)
    ):
        current, previous = (
            np.stack(
                transform_to_local(poses, *interpolate_path(dynamic_obstacle.path, query_times)), -1
            )
            for query_times in (times, times - CONTROL_DT)
        )
        radius = np.hypot(
            geometry["half_length"], 0 if geometry["round"] else geometry["half_width"]
        )
        labels[:, index] = np.column_stack(
            [current, current - previous, np.full(len(poses), radius)]
        )
    distances = np.where(labels[..., 4] > 0, np.hypot(labels[..., 0], labels[..., 1]), np.inf)
    return np.take_along_axis(
        labels, distances.argsort(1, kind="stable")[:, :LABELED_OBSTACLE_COUNT, None], 1
    )


class CachedFilterStates(NamedTuple):
    """The filter's output for each replay buffer row. Without scene flow, only `points` is set."""

    points: Tensor
    velocities: Tensor | None
    posed_scan: Tensor | None


def cache_filter_states(model: HybridWorldModel, replay_buffer: ReplayBuffer) -> CachedFilterStates:
    """Filter every episode, and keep the inputs of the risk and scene flow heads for each frame."""

    def select_cached_fields(belief: HybridBelief) -> CachedFilterStates:
        if belief.sweeps is None or belief.velocities is None:
            return CachedFilterStates(belief.points.half(), None, None)
        return CachedFilterStates(
            belief.points.half(), belief.velocities.half(), belief.sweeps[:, 0]
        )

    beliefs = filter_episodes(model.observe, model.create_initial_belief(1), replay_buffer)
    return assemble_rows(
        ((rows, select_cached_fields(belief)) for rows, belief in beliefs),
        len(replay_buffer.packed_frames.command),
    )


class FlowLoss:
    """The loss of the scene flow head. Only simulated episodes have labels, from their scenes."""

    def __init__(
        self, model: HybridWorldModel, flow: SceneFlowHead, replay_buffer: ReplayBuffer
    ) -> None:
        self._memory, self._flow, self._replay_buffer = model.memory, flow, replay_buffer
        self._obstacle_labels = np.zeros(
            (len(replay_buffer.packed_frames.command), LABELED_OBSTACLE_COUNT, OBSTACLE_LABEL_SIZE),
            np.float16,
        )
        self._is_labeled = np.zeros(len(self._obstacle_labels), bool)
        for start, length, scene in zip(
            replay_buffer.episode_starts,
            replay_buffer.episode_lengths,
            replay_buffer.scenes,
            strict=True,
        ):
            rows = slice(start, start + length)
            poses = replay_buffer.packed_frames.pose[rows]
            self._is_labeled[rows] = is_labeled = bool(scene) and np.isfinite(poses).all()
            if is_labeled and '"path":[[' in scene:  # avoids parsing static scenes
                self._obstacle_labels[rows] = compute_dynamic_obstacle_labels(
                    Scene.model_validate_json(scene), poses
                )
        x, y, *_, radius = np.moveaxis(self._obstacle_labels.astype(np.float32), -1, 0)
        in_view = (abs(y) < 1.5 * x + 0.5) & (np.hypot(x, y) < 4)  # roughly, in m
        self._has_dynamic_obstacle = np.asarray(((radius > 0) & in_view).any(-1))

    def sample_frames(
        self, rows: np.ndarray, eligible: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample indices into `rows` of `eligible`, labeled frames, favoring dynamic obstacles."""
        candidates = np.flatnonzero(eligible & self._is_labeled[rows])
        priorities = rng.random(len(candidates)) * (
            1 + DYNAMIC_FRAME_SAMPLING_BIAS * self._has_dynamic_obstacle[rows[candidates]]
        )
        return candidates[np.argsort(-priorities)[:FLOW_BATCH_SIZE]]

    def compute_loss(
        self, all_posed_scans: Tensor, rows: np.ndarray, flip: Tensor, recurrent: Tensor
    ) -> Tensor:
        """Return the scalar sum of the motion classification and velocity regression losses.

        Args:
            all_posed_scans: (N, R + 3) posed scan of every row of the replay buffer.
            rows: (B,) rows to train on.
            flip: (B,) flags for the rows to mirror.
            recurrent: (B, H) RSSM states at `rows`, computed from the mirrored inputs.
        """
        lags = np.array(SCAN_LAGS)
        in_episode = torch.from_numpy(
            self._replay_buffer.get_episode_progress(rows).step[:, None] >= lags
        )
        posed_scans = all_posed_scans[np.maximum(rows[:, None] - lags, 0)] * in_episode[
            ..., None
        ].to(all_posed_scans)
        has_return, target = (
            posed_scans[:, 0, :-3] > 0,
            self._compute_target_velocities(posed_scans[:, 0, :-3], rows),
        )
        mirror = flip[:, None, None]
        posed_scans = torch.where(mirror, self._mirror_scans(posed_scans), posed_scans)
        has_return = torch.where(flip[:, None], has_return.flip(-1), has_return)
        target = torch.where(mirror, target.flip(1) * target.new_tensor([1, -1]), target)

        logit, velocity = self._flow(self._memory, posed_scans, recurrent)
        is_dynamic = target.norm(dim=-1) > MIN_DYNAMIC_SPEED
        weights = has_return / (1 + posed_scans[:, 0, :-3].square() / 4)  # emphasize near points
        classification_loss = cross_entropy(logit, is_dynamic.float(), reduction="none")
        velocity_loss = smooth_l1_loss(
            velocity / VELOCITY_SCALE, target / VELOCITY_SCALE, reduction="none", beta=0.2
        )
        return 4 * compute_masked_mean(classification_loss, weights) + compute_masked_mean(
            velocity_loss.sum(-1), weights * is_dynamic
        )

    def _compute_target_velocities(self, scan: Tensor, rows: np.ndarray) -> Tensor:
        """Give each point the velocity of the obstacle it lies on, within the scan's error."""
        obstacles = torch.from_numpy(self._obstacle_labels[rows]).to(scan)
        distances = (
            torch.cdist(self._memory.scan_to_points(scan), obstacles[..., :2])
            - obstacles[:, None, :, 4]
        )
        min_distance, nearest_index = distances.masked_fill(
            obstacles[:, None, :, 4] == 0, torch.inf
        ).min(-1)
        velocities = obstacles[..., 2:4].take_along_dim(nearest_index[..., None], dim=1)
        return velocities * (min_distance < 0.06 + 0.02 * scan.square())[..., None]

    def _mirror_scans(self, posed_scans: Tensor) -> Tensor:
        """Mirror posed scans, shifting each pose to compensate for the camera's lateral offset."""
        poses = posed_scans[..., -3:] * posed_scans.new_tensor([1, -1, -1])
        camera_offset = posed_scans.new_tensor([0, -2, 0]) * self._memory.eye
        return torch.cat(
            [posed_scans[..., :-3].flip(-1), compose_poses(poses, camera_offset.expand_as(poses))],
            -1,
        )
