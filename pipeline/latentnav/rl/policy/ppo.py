"""Proximal policy optimization (PPO) on imagined rollouts (`policy.method: clipped`).

PPO is the default algorithm. It needs no gradients from the world model.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from latentnav.rl.policy.imagination import ImaginedRollout
from latentnav.rl.policy.returns import compute_likelihood_ratio, compute_ppo_loss
from latentnav.rl.policy.trainer import PolicyTrainer
from latentnav.task.types import tree_index

# Generating rollouts costs more than a gradient step, so each batch is used for many steps.
PPO_EPOCH_COUNT = 2
MINIBATCH_COUNT = 16


class PPOBatch(NamedTuple):
    """Imagined transitions, flattened to one leading dimension of T * B.

    `means` holds the action means of the behavior policy. `weights` holds the continuation weights,
    normalized to a mean of 1.
    """

    features: Tensor
    means: Tensor
    actions: Tensor
    returns: Tensor
    advantages: Tensor
    weights: Tensor


class PPOTrainer(PolicyTrainer):
    """Trains the actor with PPO's clipped surrogate loss, and the critic on λ-returns."""

    def update_policy(self, action_std: float) -> tuple[ImaginedRollout, Tensor]:
        with torch.no_grad():
            rollout = self.imagine_rollout(action_std)
            batch = self._build_batch(rollout)
        value_losses = [
            self._train_on_minibatch(tree_index(batch, indices), action_std)
            for _ in range(PPO_EPOCH_COUNT)
            for indices in torch.randperm(len(batch.returns), device=self.device).chunk(
                MINIBATCH_COUNT
            )
        ]
        return rollout, torch.stack(value_losses).mean()

    def _build_batch(self, rollout: ImaginedRollout) -> PPOBatch:
        """Compute λ-returns and normalized advantages, and flatten the rollout."""
        values = self.policy.estimate_value(rollout.features)
        features, continuation_weights = rollout.features[:-1], rollout.continuation_weights
        returns = self.compute_returns(rollout, values)
        weights, advantages = (
            continuation_weights / continuation_weights.mean(),
            returns - values[:-1],
        )
        advantages = advantages - (weights * advantages).mean()
        advantages = advantages / ((weights * advantages.square()).mean().sqrt() + 1e-6)
        fields = (
            features,
            self.policy.actor(features),
            rollout.actions,
            returns,
            advantages,
            weights,
        )
        return PPOBatch(*(field.flatten(0, 1) for field in fields))

    def _train_on_minibatch(self, batch: PPOBatch, action_std: float) -> Tensor:
        """Take one gradient step, and return the value loss."""
        mean = self.policy.actor(batch.features)
        ratio = compute_likelihood_ratio(batch.actions, mean, batch.means, action_std)
        actor_loss = (batch.weights * compute_ppo_loss(ratio, batch.advantages)).mean()
        value_error = self.policy.estimate_value(batch.features) - batch.returns
        value_loss = (batch.weights * value_error.square()).mean()
        self.step_optimizer(actor_loss, value_loss)
        return value_loss.detach()
