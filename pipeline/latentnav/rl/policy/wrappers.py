"""Wrappers of `LatentDynamics` that add a command response model or a local costmap."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from latentnav.rl.modules.transforms import compute_squared_norms
from latentnav.rl.policy.costmap import Costmap, CostmapPlanner
from latentnav.rl.world_model.filtering import get_device
from latentnav.rl.world_model.hybrid.model import (
    HybridBelief,
    HybridState,
    HybridWorldModel,
    StatePrediction,
)
from latentnav.rl.world_model.latent_dynamics import LatentDynamics, LatentState, TensorRecord
from latentnav.task.command_response import COMMAND_AXES, CommandResponse
from latentnav.task.randomization import GaitRandomizationConfig
from latentnav.task.robot_spec import MAX_SPEED
from latentnav.task.se2 import compose_poses
from latentnav.task.types import Observation

STATIC_SPEED_THRESHOLD = 0.008  # m per step; faster points are excluded from the costmap


class CommandResponseBelief[Belief](NamedTuple):
    """The wrapped model's belief, with the state of the command response model."""

    nominal: Belief
    effective: Tensor  # (B, 3) effective command at the last observation


class CommandResponseState[State](NamedTuple):
    """The wrapped model's state, with the policy's command."""

    nominal: State  # Its `command` is the effective command.
    command: Tensor  # (B, 3) command to which the policy's actions and limits apply


@dataclass(frozen=True)
class CommandResponseWrapper[Belief: TensorRecord, State: LatentState](
    LatentDynamics[CommandResponseBelief[Belief], CommandResponseState[State], StatePrediction]
):
    """Makes a model of the nominal gait respond to commands as a logged robot does.

    It converts the policy's commands to effective commands, which it passes to `nominal`.
    """

    nominal: LatentDynamics[Belief, State, StatePrediction]
    response: CommandResponse

    @property
    def feature_size(self) -> int:
        return self.nominal.feature_size + len(COMMAND_AXES)

    def create_initial_belief(self, batch_size: int) -> CommandResponseBelief[Belief]:
        belief = self.nominal.create_initial_belief(batch_size)
        return CommandResponseBelief(
            belief, torch.zeros(batch_size, len(COMMAND_AXES), device=get_device(belief))
        )

    def observe(
        self, belief: CommandResponseBelief[Belief], observation: Observation[Tensor]
    ) -> CommandResponseBelief[Belief]:
        effective = self.response.update_effective_command(belief.effective, observation.command)
        nominal = self.nominal.observe(belief.nominal, observation._replace(command=effective))
        return CommandResponseBelief(nominal, effective)

    def create_start_state(
        self, belief: CommandResponseBelief[Belief], goal: Tensor, command: Tensor
    ) -> CommandResponseState[State]:
        return CommandResponseState(
            self.nominal.create_start_state(belief.nominal, goal, belief.effective), command
        )

    def wrap_nominal_state(self, nominal: State) -> CommandResponseState[State]:
        """Pair a nominal-gait state with the command that best sustains its effective command."""
        return CommandResponseState(nominal, self.response.invert_steady_state(nominal.command))

    def imagine_step(
        self, state: CommandResponseState[State], command: Tensor
    ) -> CommandResponseState[State]:
        effective = self.response.update_effective_command(state.nominal.command, command)
        return CommandResponseState(self.nominal.imagine_step(state.nominal, effective), command)

    def randomize_gait(
        self, state: CommandResponseState[State], ranges: GaitRandomizationConfig
    ) -> CommandResponseState[State]:
        return state._replace(nominal=self.nominal.randomize_gait(state.nominal, ranges))

    def predict_outcome(self, state: CommandResponseState[State]) -> StatePrediction:
        prediction = self.nominal.predict_outcome(state.nominal)
        features = torch.cat([prediction.features, 2 * state.command / MAX_SPEED], -1)
        return prediction._replace(features=features)

    def compute_features(self, state: CommandResponseState[State]) -> Tensor:
        return self.predict_outcome(state).features


class CostmapBelief(NamedTuple):
    """The hybrid world model's belief, with the local costmap."""

    world: HybridBelief
    costmap: Costmap


class CostmapState(NamedTuple):
    """A latent state with a costmap, which is constant because a rollout has no observations."""

    world: HybridState
    costmap_pose: Tensor  # (B, 3) start pose of the rollout in the costmap frame
    layers: Tensor  # (B, 2, N, N) obstacle layer and excess cost-to-go

    @property
    def command(self) -> Tensor:
        return self.world.command


@dataclass(frozen=True)
class CostmapWrapper(LatentDynamics[CostmapBelief, CostmapState, StatePrediction]):
    """Adds a local costmap to a world model, and the planner's output to its features."""

    world: HybridWorldModel
    planner: CostmapPlanner

    @property
    def feature_size(self) -> int:
        return self.world.feature_size + CostmapPlanner.FEATURE_SIZE

    def create_initial_belief(self, batch_size: int) -> CostmapBelief:
        return CostmapBelief(
            self.world.create_initial_belief(batch_size),
            self.planner.create_empty_costmap(batch_size),
        )

    def update_costmap(
        self, belief: CostmapBelief, observation: Observation[Tensor]
    ) -> CostmapBelief:
        """Update the belief and the obstacle layer as `observe` does, but skip value iteration."""
        observation = observation._replace(mask=self.world.preprocess_mask(observation.mask))
        world_belief, planner = self.world.update_belief(belief.world, observation), self.planner
        motion, _ = self.world.estimate_ego_motion(
            world_belief.recurrent, belief.world.anchor, observation
        )
        costmap = planner.scroll_costmap(belief.costmap, motion)
        points = world_belief.points
        if world_belief.velocities is not None:
            coordinates = points.mT
            is_static = (
                compute_squared_norms(world_belief.velocities.mT) < STATIC_SPEED_THRESHOLD**2
            )
            points = (coordinates * is_static).mT
        costmap = planner.update_obstacle_layer(
            costmap, self.world.memory, points, observation.mask, observation.tilt
        )
        return CostmapBelief(world_belief, costmap)

    def observe(self, belief: CostmapBelief, observation: Observation[Tensor]) -> CostmapBelief:
        world_belief, costmap = self.update_costmap(belief, observation)
        return CostmapBelief(
            world_belief, self.planner.run_value_iteration(costmap, observation.goal)
        )

    def create_start_state(
        self, belief: CostmapBelief, goal: Tensor, command: Tensor
    ) -> CostmapState:
        costmap_pose, *layers = belief.costmap
        return CostmapState(
            self.world.create_start_state(belief.world, goal, command),
            costmap_pose,
            torch.stack(layers, 1),
        )

    def imagine_step(self, state: CostmapState, command: Tensor) -> CostmapState:
        return state._replace(world=self.world.imagine_step(state.world, command))

    def randomize_gait(self, state: CostmapState, ranges: GaitRandomizationConfig) -> CostmapState:
        return state._replace(world=self.world.randomize_gait(state.world, ranges))

    def predict_outcome(self, state: CostmapState) -> StatePrediction:
        prediction = self.world.predict_outcome(state.world)
        pose = compose_poses(state.costmap_pose, state.world.relative_pose)
        planner_output = self.planner.score_headings(
            state.layers, pose, prediction.goal, state.world.predict_dynamic_points()
        )
        features = torch.cat([prediction.features, planner_output.features], -1)
        return prediction._replace(features=features, path_goal=planner_output.path_goal)

    def compute_features(self, state: CostmapState) -> Tensor:
        return self.predict_outcome(state).features
