"""The actor-critic training loop that PPO and dynamics backpropagation have in common."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.policy.imagination import ImaginedRollout, create_rollout_generator
from latentnav.rl.policy.policy import Policy
from latentnav.rl.policy.returns import compute_lambda_returns
from latentnav.rl.policy.start_states import (
    CostmapStartStateSampler,
    StartStateSampler,
    UniformStartStateSampler,
)
from latentnav.rl.training.trainer import BaseTrainer
from latentnav.task.randomization import GaitRandomizationConfig
from latentnav.task.rewards.navigation import RewardConfig


class TrainingSchedule(NamedTuple):
    """The hyperparameters that differ between training rounds."""

    update_count: int
    learning_rate: float
    initial_action_std: float
    gait_randomization: GaitRandomizationConfig | None = None  # None disables domain randomization


class PolicyTrainer(BaseTrainer):
    """Trains a policy's actor and critic on rollouts imagined by its frozen world model.

    The learning rate and the action noise decay linearly. A subclass implements `update_policy`.

    Args:
        policy: The policy to train in place.
        replay_buffer: The episodes from which start states are sampled.
        reward_config: The weights of the reward terms.
        schedule: The update count, initial hyperparameters and domain randomization ranges.
        seed: The seed of all sampling during training.
    """

    def __init__(
        self,
        policy: Policy,
        replay_buffer: ReplayBuffer,
        reward_config: RewardConfig,
        schedule: TrainingSchedule,
        seed: int,
    ) -> None:
        super().__init__(schedule.update_count, seed)
        self.automatic_optimization = False
        self.policy = policy
        self.replay_buffer, self.schedule = replay_buffer, schedule
        self.rollout_generator = create_rollout_generator(
            policy.world, policy.dynamics, policy.config, reward_config
        )
        policy.world.requires_grad_(False)

    @cached_property
    def start_state_sampler(self) -> StartStateSampler:
        """The sampler, created lazily so that Lightning has moved the model to its device."""
        if wrapper := self.policy.costmap_wrapper:
            return CostmapStartStateSampler(
                wrapper, self.replay_buffer, self.update_count * self.policy.config.starts
            )
        return UniformStartStateSampler(self.policy.world, self.replay_buffer)

    def get_rank_state(self) -> dict[str, Any]:
        return self.start_state_sampler.state_dict()

    def load_rank_state(self, state: dict[str, Any]) -> None:
        self.start_state_sampler.load_state_dict(state)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        parameters = [*self.policy.actor.parameters(), *self.policy.critic.parameters()]
        return torch.optim.Adam(parameters, self.schedule.learning_rate, fused=True)

    def training_step(self, update: int) -> dict[str, Tensor]:
        config, schedule, progress = self.policy.config, self.schedule, update / self.update_count
        learning_rate = schedule.learning_rate * (1 - progress * (1 - config.last_rate_share))
        self.trainer.optimizers[0].param_groups[0]["lr"] = learning_rate
        initial_std = schedule.initial_action_std
        action_std = initial_std + progress * (config.last_noise - initial_std)
        rollout, value_loss = self.update_policy(action_std)
        step_values = {
            "return": rollout.rewards,
            "success": rollout.successes,
            "failure": rollout.failures,
        }
        metrics = {
            name: (rollout.continuation_weights * values).sum(0).mean()
            for name, values in step_values.items()
        }
        metrics["value_loss"] = value_loss
        return {name: value.detach() for name, value in metrics.items()}

    def update_policy(self, action_std: float) -> tuple[ImaginedRollout, Tensor]:
        """Train on one batch of rollouts, and return the rollouts and the value loss."""
        raise NotImplementedError

    def imagine_rollout(self, action_std: float) -> ImaginedRollout:
        """Sample start states, apply domain randomization, and unroll the stochastic actor."""
        config, actor = self.policy.config, self.policy.actor
        states = self.start_state_sampler.sample_states(config.starts, config.new_goal_share)
        if wrapper := self.policy.response_wrapper:
            states = wrapper.wrap_nominal_state(states)
        if self.schedule.gait_randomization:
            states = self.policy.dynamics.randomize_gait(states, self.schedule.gait_randomization)
        return self.rollout_generator.imagine_rollout(
            states, lambda _, features: actor.sample_action(features.detach(), action_std)
        )

    def compute_returns(self, rollout: ImaginedRollout, values: Tensor) -> Tensor:
        """Compute the (T, B) λ-returns of `rollout` from its (T + 1, B) value estimates."""
        config = self.policy.config
        discounts = config.discount * rollout.continues
        return compute_lambda_returns(rollout.rewards, discounts, values[1:], config.trace_decay)

    def step_optimizer(self, actor_loss: Tensor, value_loss: Tensor) -> None:
        """Take one gradient step on both networks, clipping their gradient norms separately.

        Neither loss may have a gradient with respect to the other network's parameters.
        """
        optimizer, policy = self.trainer.optimizers[0], self.policy
        optimizer.zero_grad()
        # Use a single backward pass, because DDP averages the gradients after each one.
        self.manual_backward(actor_loss + value_loss)
        for network in (policy.actor, policy.critic):
            max_grad_norm = policy.config.max_gradient
            torch.nn.utils.clip_grad_norm_(network.parameters(), max_grad_norm, foreach=True)
        optimizer.step()
