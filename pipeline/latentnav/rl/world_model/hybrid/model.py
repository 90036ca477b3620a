"""The hybrid world model: an RSSM for the learned dynamics, and geometry for obstacles and goal.

`HybridBelief` is the filter state between observations, and `HybridState` the state of an imagined
rollout. `MotionPerturbation` applies domain randomization to the gait in imagination.

Ego-motion and poses are (..., 3): x forward and y left in m, and yaw in rad. Goals are (..., 2):
distance in m and bearing in rad. Commands are (..., 3), in gait units.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from latentnav.rl.config import WorldModelConfig
from latentnav.rl.modules.encoders import (
    THUMBNAIL_SIZE,
    StripEncoder,
    build_mlp,
    despeckle_mask,
    upsample_image,
)
from latentnav.rl.modules.obstacle_memory import ObstacleMemory, compute_sector_clearances
from latentnav.rl.modules.odometry_correction import correct_odometry
from latentnav.rl.modules.rssm import RSSM
from latentnav.rl.modules.scene_flow import SCAN_LAGS, SceneFlowHead
from latentnav.rl.modules.transforms import SE2, compute_squared_norms
from latentnav.rl.world_model.base import PredictionPair, WorldModel, compare_goals
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.randomization import GaitRandomizationConfig
from latentnav.task.rewards.terms import compute_collision_likelihood, compute_obstacle_proximity
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED
from latentnav.task.se2 import (
    compose_poses,
    convert_to_cartesian,
    convert_to_polar,
    transform_to_local,
)
from latentnav.task.types import RANGE_COUNT, EpisodeProgress, Frames, Observation

MOTION_SCALE = 0.05  # m or rad per step
TILT_SCALE = 0.02  # rad
MAX_GOAL_DISTANCE = 10.0  # m; the distance feature saturates here
FLOW_LR_MULTIPLIER = 4  # the scene flow head is small and not recurrent
MAX_DYNAMIC_POINT_COUNT = 40  # per state; one dynamic obstacle has several points
PADDING_POSITION = 100.0  # m; the position of the unused entries among the dynamic points


class MotionPerturbation(NamedTuple):
    """Domain randomization of the gait: a gain, drift, lag and latency for each rollout.

    It perturbs the predicted ego-motion. Perturbing the command instead would reveal the
    perturbation in the RSSM's state, which a policy cannot rely on with a real robot.
    """

    gain: Tensor
    drift: Tensor  # m and rad per step
    lag_weight: Tensor  # the fraction of the previous motion that the first-order lag retains
    latency_weight: Tensor  # the fraction of a step during which the previous command acts
    predicted: Tensor  # the unperturbed motion of the previous step
    motion: Tensor  # the perturbed motion of the previous step

    @classmethod
    def sample_from_ranges(cls, ranges: GaitRandomizationConfig, predicted: Tensor) -> Self:
        """Sample perturbations in `ranges`, at steady state for the (B, 3) `predicted` motion."""
        is_perturbed = torch.rand_like(predicted[:, :1]) < ranges.share
        gain_bounds = predicted.new_tensor(
            [ranges.forward_gain, ranges.left_gain, ranges.turn_gain]
        )
        gain = torch.lerp(gain_bounds[:, 0], gain_bounds[:, 1], torch.rand_like(predicted)).where(
            is_perturbed, 1
        )
        max_drift = CONTROL_DT * predicted.new_tensor(
            [ranges.drift, ranges.drift, ranges.turn_drift]
        )
        drift = is_perturbed * max_drift * (2 * torch.rand_like(predicted) - 1)
        lag, latency = (is_perturbed * torch.rand_like(predicted[:, :2])).split(1, -1)
        lag_weight = torch.exp(-CONTROL_DT / (ranges.lag * lag))
        latency_weight = latency * (ranges.latency / CONTROL_DT)
        return cls(gain, drift, lag_weight, latency_weight, predicted, gain * predicted + drift)

    def step(self, predicted: Tensor) -> Self:
        """Advance one control step, given the model's (B, 3) `predicted` motion for that step."""
        steady_state = self.gain * predicted.lerp(self.predicted, self.latency_weight) + self.drift
        return self._replace(
            predicted=predicted, motion=steady_state.lerp(self.motion, self.lag_weight)
        )


class HybridBelief(NamedTuple):
    """The filter state, all zeros at the start of an episode. Field names are ONNX input names."""

    recurrent: Tensor
    latent: Tensor
    points: Tensor  # (B, P, 2) obstacle memory in m, in the robot's frame
    velocities: Tensor | None = None  # (B, P, 2) m per step; None without scene flow
    sweeps: Tensor | None = None  # (B, T, R + 3) history of posed scans, latest first
    anchor: Tensor | None = None  # (B, 2, 1) goal estimate for odometry correction

    def select_dynamic_points(self) -> Tensor | None:
        """Return the (B, N, 4) positions and velocities of the nearest moving points, if any."""
        if self.velocities is None:
            return None
        velocities = self.velocities.mT
        positions = torch.where(
            compute_squared_norms(velocities) > 0, self.points.mT, PADDING_POSITION
        )
        point_count = min(MAX_DYNAMIC_POINT_COUNT, positions.shape[-1])
        nearest_indices = compute_squared_norms(positions).topk(point_count, largest=False).indices
        return (
            torch.cat([positions, velocities], 1).gather(-1, nearest_indices.expand(-1, 4, -1)).mT
        )


class HybridState(NamedTuple):
    """A belief, and the motion that has been imagined since the last observation.

    `points`, `velocities`, `dynamic_points` and `goal` stay in the frame of the last observation.
    They are transformed by `relative_pose` only when they are read.
    """

    recurrent: Tensor
    latent: Tensor
    points: Tensor
    goal: Tensor
    command: Tensor
    relative_pose: Tensor
    velocities: Tensor | None
    step_count: Tensor  # (B, 1, 1) since the last observation
    dynamic_points: Tensor | None = None  # from `HybridBelief.select_dynamic_points`
    motion_perturbation: MotionPerturbation | None = None

    def predict_dynamic_points(self) -> Tensor | None:
        """Return (B, N, 4) extrapolated positions and velocities, in the robot's current frame."""
        if self.dynamic_points is None:
            return None
        robot_frame = SE2.from_pose(self.relative_pose)
        positions, velocities = self.dynamic_points.mT.contiguous().split(2, 1)
        positions = robot_frame.to_local(torch.addcmul(positions, velocities, self.step_count))
        return torch.cat([positions, robot_frame.rotate_to_local(velocities)], 1).mT

    def predict_points(self) -> Tensor:
        """Return the (B, P, 2) extrapolated points, in the frame of the last observation."""
        if self.velocities is None:
            return self.points
        return torch.addcmul(self.points, self.velocities, self.step_count)

    def predict_goal(self) -> Tensor:
        """Return the (B, 2) goal distance and bearing, in the robot's current frame."""
        goal = convert_to_cartesian(*self.goal.chunk(2, -1))
        return torch.cat(
            convert_to_polar(*transform_to_local(self.relative_pose[..., None, :], *goal)), -1
        )


class StatePrediction(NamedTuple):
    """The policy's (B, F) input features, and the inputs of the navigation reward."""

    features: Tensor
    goal: Tensor
    path_goal: Tensor  # path length and initial bearing; equal to `goal` without a costmap
    obstacle_proximity: Tensor
    collision: Tensor


class HybridWorldModel(WorldModel[HybridBelief, HybridState, StatePrediction]):
    """An RSSM that predicts ego-motion and collision risk, with a geometric obstacle memory."""

    def __init__(self, config: WorldModelConfig, camera: Camera) -> None:
        super().__init__(config, camera)
        recurrent_size, hidden_size = config.recurrent_size, config.hidden_size
        rssm_state_size = recurrent_size + config.latent_size
        clearance_size = 2 * (config.surroundings.sectors + 1)
        self._feature_size = rssm_state_size + clearance_size + 4 + 3

        self.encoder = StripEncoder(1, hidden_size)
        self.rssm = RSSM(
            recurrent_size, config.latent_size, control_size=3, embedding_size=hidden_size + 2
        )
        with torch.no_grad():  # scale up the two tilt inputs, which the image inputs outnumber
            self.rssm.posterior_head[0].get_parameter("weight")[:, -2:] *= 20
        self.memory = ObstacleMemory(camera, config.surroundings.directions)
        self.motion_head = build_mlp(recurrent_size + 3, hidden_size // 2, 3)
        self.risk_head = build_mlp(
            rssm_state_size + clearance_size, hidden_size, hidden_size // 2, 2
        )
        self.ranges_head = build_mlp(rssm_state_size, hidden_size, RANGE_COUNT)
        self.mask_head = build_mlp(rssm_state_size, hidden_size, THUMBNAIL_SIZE**2)
        self.flow = SceneFlowHead(recurrent_size) if config.surroundings.flow else None

    @property
    def feature_size(self) -> int:
        return self._feature_size

    def create_initial_belief(self, batch_size: int) -> HybridBelief:
        zeros, config = self.memory.eye.new_zeros, self.config
        points = zeros(batch_size, config.surroundings.directions, 2)
        rssm_state = zeros(batch_size, config.recurrent_size), zeros(batch_size, config.latent_size)
        anchor = zeros(batch_size, 2, 1) if config.surroundings.anchor else None
        belief = HybridBelief(*rssm_state, points, anchor=anchor)
        if self.flow is None:
            return belief
        sweeps = zeros(batch_size, max(SCAN_LAGS) + 1, len(self.memory.rays) + 3)
        return belief._replace(velocities=torch.zeros_like(points), sweeps=sweeps)

    def observe(self, belief: HybridBelief, observation: Observation[Tensor]) -> HybridBelief:
        return self.update_belief(
            belief, observation._replace(mask=self.preprocess_mask(observation.mask))
        )

    def preprocess_mask(self, mask: Tensor) -> Tensor:
        """Despeckle (..., 64, 64) masks if the config enables it."""
        return despeckle_mask(mask) if self.config.surroundings.despeckle else mask

    def update_belief(self, belief: HybridBelief, observation: Observation[Tensor]) -> HybridBelief:
        """Run `observe` on an observation whose mask has already passed `preprocess_mask`."""
        mask, command, tilt = observation.mask, observation.command, observation.tilt
        recurrent = self.advance_recurrent_state(belief.recurrent, belief.latent, command)
        latent = self.rssm.compute_posterior(recurrent, self.encode_observation(mask, tilt)).mean
        motion, anchor = self.estimate_ego_motion(recurrent, belief.anchor, observation)
        memory = self.memory
        points = belief.points if self.config.surroundings.remember else 0 * belief.points
        if self.flow is None or belief.sweeps is None or belief.velocities is None:
            points = memory.update_points(points, motion, mask, tilt)
            return HybridBelief(recurrent, latent, points, anchor=anchor)

        scan = memory.compute_scan(mask, tilt, ground_contact_only=True)
        pose = compose_poses(belief.sweeps[:, 0, -3:], motion)
        sweeps = torch.cat([torch.cat([scan, pose], -1)[:, None], belief.sweeps[:, :-1]], 1)
        scene_flow = self.flow(memory, sweeps.index_select(1, self.flow.lags), recurrent)
        velocities = scene_flow.gate_velocity()
        new_tracks = torch.cat([memory.scan_to_points(scan).mT, velocities.mT], 1).mT
        tracks = torch.cat([points.mT, belief.velocities.mT], 1).mT
        points, velocities = memory.update_tracks(tracks, motion, mask, tilt, new_tracks).mT.split(
            2, 1
        )
        return HybridBelief(recurrent, latent, points.mT, velocities.mT, sweeps, anchor)

    def estimate_ego_motion(
        self, recurrent: Tensor, goal_estimate: Tensor | None, observation: Observation[Tensor]
    ) -> tuple[Tensor, Tensor | None]:
        """Return the corrected ego-motion of the observed step, and the next goal estimate.

        A `goal_estimate` of None disables odometry correction.
        """
        motion = self.predict_ego_motion(recurrent, observation.command)
        if goal_estimate is None:
            return motion, None
        return correct_odometry(motion, goal_estimate, observation.goal)

    def get_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        flow_parameters = list(self.flow.parameters()) if self.flow else []
        other_parameters = [
            parameter
            for parameter in self.parameters()
            if not any(parameter is p for p in flow_parameters)
        ]
        return [
            {"params": other_parameters, "lr": learning_rate},
            {"params": flow_parameters, "lr": FLOW_LR_MULTIPLIER * learning_rate},
        ]

    def strip_filter_state(self, belief: HybridBelief) -> HybridBelief:
        return belief._replace(sweeps=None, anchor=None)

    def create_start_state(
        self, belief: HybridBelief, goal: Tensor, command: Tensor
    ) -> HybridState:
        relative_pose = torch.zeros_like(command)
        step_count = relative_pose[:, :1, None]
        return HybridState(
            *belief[:3],
            goal,
            command,
            relative_pose,
            belief.velocities,
            step_count,
            belief.select_dynamic_points(),
        )

    def imagine_step(self, state: HybridState, command: Tensor) -> HybridState:
        recurrent = self.advance_recurrent_state(state.recurrent, state.latent, command)
        motion = self.predict_ego_motion(recurrent, command)
        perturbation = state.motion_perturbation.step(motion) if state.motion_perturbation else None
        return state._replace(
            recurrent=recurrent,
            latent=self.rssm.compute_prior(recurrent).sample(),
            command=command,
            relative_pose=compose_poses(
                state.relative_pose, perturbation.motion if perturbation else motion
            ),
            step_count=state.step_count + 1,
            motion_perturbation=perturbation,
        )

    def randomize_gait(self, state: HybridState, ranges: GaitRandomizationConfig) -> HybridState:
        motion = self.predict_ego_motion(state.recurrent, state.command)
        return state._replace(
            motion_perturbation=MotionPerturbation.sample_from_ranges(ranges, motion)
        )

    def compute_features(self, state: HybridState) -> Tensor:
        return self.predict_outcome(state).features

    def decode_image(self, state: HybridState) -> Tensor:
        return upsample_image(self.compute_mask_logits(state).sigmoid())

    def compare_predictions(
        self,
        state: HybridState,
        start_frames: Frames[Tensor],
        target_frames: Frames[Tensor],
        _: EpisodeProgress[Tensor],
    ) -> dict[str, PredictionPair]:
        forward, left = transform_to_local(
            start_frames.pose, target_frames.pose[:, 0], target_frames.pose[:, 1]
        )
        prediction = self.predict_outcome(state)
        return {
            "ahead_m": PredictionPair(state.relative_pose[:, 0], forward),
            "left_m": PredictionPair(state.relative_pose[:, 1], left),
            "turn_rad": PredictionPair.from_angles(
                state.relative_pose[:, 2], target_frames.pose[:, 2] - start_frames.pose[:, 2]
            ),
            **compare_goals(prediction.goal, target_frames.goal),
            "nearness": PredictionPair(
                prediction.obstacle_proximity, compute_obstacle_proximity(target_frames.clearance)
            ),
            "collision": PredictionPair(
                prediction.collision, compute_collision_likelihood(target_frames.clearance)
            ),
        }

    def compute_mask_logits(self, state: HybridState) -> Tensor:
        """Return the (B, 1, 16, 16) logits of the downsampled obstacle mask."""
        logits = self.mask_head(torch.cat([state.recurrent, state.latent], -1))
        return logits.unflatten(-1, (1, THUMBNAIL_SIZE, THUMBNAIL_SIZE))

    def predict_outcome(self, state: HybridState) -> StatePrediction:
        risk_features, goal = self.compute_risk_features(state), state.predict_goal()
        risks = self.risk_head(risk_features).sigmoid().unbind(-1)
        return StatePrediction(
            _append_task_features(risk_features, goal, state.command), goal, goal, *risks
        )

    def compute_risk_features(self, state: HybridState) -> Tensor:
        """Return the RSSM state and the sector clearances at two length scales, but no goal."""
        config = self.config.surroundings
        clearances = compute_sector_clearances(
            state.predict_points(), state.relative_pose, config.sectors
        )
        near, far = 2 * torch.exp(clearances / -0.4), torch.exp(clearances / -2.0)
        rssm_state = config.latent_gain * torch.cat([state.recurrent, state.latent], -1)
        return torch.cat([rssm_state, near, far], -1)

    def encode_observation(self, mask: Tensor, tilt: Tensor) -> Tensor:
        """Embed (..., 64, 64) masks and (..., 2) roll and pitch as (..., `hidden_size` + 2)."""
        return torch.cat([self.encoder((mask > 0).float().unsqueeze(-3)), normalize_tilt(tilt)], -1)

    def advance_recurrent_state(self, recurrent: Tensor, latent: Tensor, command: Tensor) -> Tensor:
        """Return the RSSM's next deterministic state under the absolute `command`."""
        return self.rssm.advance_recurrent_state(recurrent, latent, command / MAX_SPEED)

    def predict_ego_motion(self, recurrent: Tensor, command: Tensor) -> Tensor:
        """Return the (..., 3) ego-motion of the step that led to `recurrent` under `command`."""
        return MOTION_SCALE * self.motion_head(torch.cat([recurrent, command / MAX_SPEED], -1))


def normalize_tilt(tilt: Tensor) -> Tensor:
    """Squash roll and pitch in rad to (-1, 1), on the scale at which walking varies them."""
    return torch.tanh(tilt / TILT_SCALE)


def _append_task_features(risk_features: Tensor, goal: Tensor, command: Tensor) -> Tensor:
    distance, bearing = goal.chunk(2, -1)
    scaled_distance = distance.clamp(max=MAX_GOAL_DISTANCE) / (MAX_GOAL_DISTANCE / 2)
    goal_features = [2 * bearing.cos(), 2 * bearing.sin(), scaled_distance, 2 * (-distance).exp()]
    return torch.cat([risk_features, *goal_features, command / (MAX_SPEED / 2)], -1)
