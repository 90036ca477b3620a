"""Dynamics backpropagation, the algorithm of Dreamer and the thesis (`policy.method: dynamics`)."""

from torch import Tensor

from latentnav.rl.policy.imagination import ImaginedRollout
from latentnav.rl.policy.returns import compute_continuation_weights
from latentnav.rl.policy.trainer import PolicyTrainer


class DynamicsBackpropTrainer(PolicyTrainer):
    """Trains the actor by backpropagating λ-returns through the world model."""

    def update_policy(self, action_std: float) -> tuple[ImaginedRollout, Tensor]:
        policy, rollout = self.policy, self.imagine_rollout(action_std)
        # The actor loss backpropagates through the critic but must not update it.
        policy.critic.requires_grad_(False)
        returns = self.compute_returns(rollout, policy.estimate_value(rollout.features))
        policy.critic.requires_grad_(True)
        weights = compute_continuation_weights(policy.config.discount * rollout.continues.detach())

        # Thesis eq. 4.34. Its models A, B and C differ only in these two weights.
        failure_weight, success_weight = policy.config.termination_weights
        termination_reward = failure_weight * rollout.failures + success_weight * rollout.successes
        actor_loss = -(weights * (returns + termination_reward)).mean()

        value_error = policy.estimate_value(rollout.features[:-1].detach()) - returns.detach()
        value_loss = (weights * 0.5 * value_error.square()).mean()
        self.step_optimizer(actor_loss, value_loss)
        return rollout, value_loss
