"""TD(λ) returns and the PPO loss, as pure functions of (T, B) tensors."""

import torch
from torch import Tensor

PPO_CLIP_RANGE = 0.2


def compute_lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, td_lambda: float
) -> Tensor:
    """Compute the (T, B) TD(λ) targets.

    Args:
        rewards: (T, B) reward of each step.
        discounts: (T, B) discount factor γ times the probability that the episode continues.
        next_values: (T, B) value estimate of the state after each step.
        td_lambda: 0 gives one-step targets, and 1 gives Monte Carlo returns with a final bootstrap.
    """
    returns = [next_values[-1]]
    for step in reversed(range(len(rewards))):
        bootstrap_value = torch.lerp(next_values[step], returns[-1], td_lambda)
        returns.append(rewards[step] + discounts[step] * bootstrap_value)
    return torch.stack(returns[:0:-1])


def compute_continuation_weights(continues: Tensor) -> Tensor:
    """Return the (T, B) probability that the episode is still running at the start of each step."""
    return torch.cat([torch.ones_like(continues[:1]), continues[:-1]]).cumprod(0)


def compute_likelihood_ratio(action: Tensor, mean: Tensor, old_mean: Tensor, std: float) -> Tensor:
    """Return the (...) density ratio N(action; mean, std) / N(action; old_mean, std).

    `action`, `mean` and `old_mean` are (..., 3).
    """
    return (((action - old_mean).square() - (action - mean).square()).sum(-1) / (2 * std**2)).exp()


def compute_ppo_loss(ratio: Tensor, advantage: Tensor) -> Tensor:
    """Return the elementwise clipped surrogate loss of PPO (Schulman et al.), to be minimized."""
    return -torch.minimum(
        ratio * advantage, ratio.clamp(1 - PPO_CLIP_RANGE, 1 + PPO_CLIP_RANGE) * advantage
    )
