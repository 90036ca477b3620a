"""The policy network, its checkpoints, and the agent that runs it in the simulator.

Data collection and the ONNX export both run `Policy.forward`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from latentnav.rl.modules.encoders import build_mlp
from latentnav.rl.policy.actors import ACTORS
from latentnav.rl.policy.config import PolicyConfig
from latentnav.rl.policy.costmap import CostmapPlanner
from latentnav.rl.policy.wrappers import CommandResponseWrapper, CostmapWrapper
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.factory import (
    build_world_model_from_dict,
    get_world_model_type,
    load_checkpoint,
    save_checkpoint,
    serialize_world_model_config,
)
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.rl.world_model.hybrid.model import HybridWorldModel
from latentnav.rl.world_model.latent_dynamics import LatentDynamics
from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import apply_action
from latentnav.task.scripted_agents import OrnsteinUhlenbeckNoise
from latentnav.task.types import Frames, Observation, tree_assign, tree_index


class Policy(nn.Module):
    """A world model with the actor and critic that were trained in it.

    Attributes:
        world: The world model.
        router: The costmap planner, or None if the policy has no costmap.
    """

    def __init__(self, world_model: WorldModel, config: PolicyConfig) -> None:
        super().__init__()
        self.world, self.config = world_model, config
        has_costmap = config.route_cells and get_world_model_type(world_model).supports_costmap
        self.router = (
            CostmapPlanner(config.route_cells, config.crossing_cost) if has_costmap else None
        )
        feature_size = self.dynamics.feature_size
        self.actor = ACTORS[config.method](feature_size, config)
        hidden_sizes = [config.hidden_size] * config.critic_layers
        self.critic = build_mlp(feature_size, *hidden_sizes, 1, activation=self.actor.activation)

    @property
    def dynamics(self) -> LatentDynamics:
        """The world model inside all of its wrappers, in which the policy acts and imagines."""
        return self.response_wrapper or self.costmap_wrapper or self.world

    @property
    def costmap_wrapper(self) -> CostmapWrapper | None:
        """The world model with a costmap, or None if the policy has no costmap."""
        if self.router is None:
            return None
        # Only the hybrid world model has `supports_costmap`.
        return CostmapWrapper(cast(HybridWorldModel, self.world), self.router)

    @property
    def response_wrapper(self) -> CommandResponseWrapper | None:
        """The outermost wrapper, or None if no command response model applies."""
        if not (self.world.response and get_world_model_type(self.world).supports_response):
            return None
        return CommandResponseWrapper(self.costmap_wrapper or self.world, self.world.response)

    def estimate_value(self, features: Tensor) -> Tensor:
        """Return the critic's (...) value estimates for (..., F) features."""
        return self.critic(features).squeeze(-1)

    def forward[Belief](
        self, observation: Observation[Tensor], belief: Belief, noise: Tensor | float = 0.0
    ) -> tuple[Tensor, Belief]:
        """Run one control step for a batch of B robots.

        Args:
            observation: The current observation, with leading dimension B.
            belief: The previous step's belief, or `dynamics.create_initial_belief(B)`.
            noise: (B, 3) exploration noise to add to the action, in units of `MAX_INCREMENT`.

        Returns:
            The next (B, 3) absolute command, within its limits, and the updated belief.
        """
        dynamics = self.dynamics
        belief = dynamics.observe(belief, observation)
        state = dynamics.create_start_state(belief, observation.goal, observation.command)
        action = self.actor(dynamics.compute_features(state))
        return apply_action(observation.command, action + noise), belief


def save_policy(path: Path, policy: Policy, provenance: dict[str, Any]) -> None:
    """Write a checkpoint with the weights and configs of the policy and its world model."""
    config = {**serialize_world_model_config(policy.world), "policy": policy.config.model_dump()}
    save_checkpoint(path, "policy", policy, config, provenance)


def load_policy(path: Path) -> tuple[Policy, dict[str, Any]]:
    """Read a checkpoint, and return the policy and its provenance."""
    config, weights, provenance = load_checkpoint(path, "policy")
    policy = Policy(build_world_model_from_dict(config), PolicyConfig(**config["policy"]))
    policy.load_state_dict(weights)
    return policy, provenance


class PolicyAgent:
    """An agent that runs a policy checkpoint, with Ornstein-Uhlenbeck exploration noise.

    Args:
        checkpoint_path: A file written by `save_policy`.
        action_std: The noise's standard deviation in units of `MAX_INCREMENT`, or 0 for no noise.
        noise_time_constant: The noise's correlation time in s.
        episode_specs: The episodes of the batch.
    """

    def __init__(
        self,
        checkpoint_path: Path,
        action_std: float,
        noise_time_constant: float,
        episode_specs: Sequence[EpisodeSpec],
    ) -> None:
        # Other workers use the remaining cores, and the thread count would affect rounding.
        torch.set_num_threads(1)
        self._policy, _ = load_policy(checkpoint_path)
        self._beliefs = self._policy.dynamics.create_initial_belief(len(episode_specs))
        self._action_std, self._noise_process = (
            action_std,
            OrnsteinUhlenbeckNoise(episode_specs, noise_time_constant),
        )

    @torch.no_grad()
    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        command, belief = self._policy(
            to_tensors(frames.observation, self._policy.world.device),
            tree_index(self._beliefs, running),
            torch.from_numpy(self._action_std * self._noise_process.step(running)),
        )
        tree_assign(self._beliefs, running, belief)
        return command.numpy()
