"""Planning in the world model without an actor, by the cross-entropy method (CEM).

The algorithm is PlaNet's (thesis section 3.1).
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from latentnav.rl.policy.config import PolicyConfig
from latentnav.rl.policy.imagination import create_rollout_generator
from latentnav.rl.world_model.factory import load_world_model
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.task.agent import EpisodeSpec
from latentnav.task.rewards.navigation import RewardConfig
from latentnav.task.robot_spec import apply_action
from latentnav.task.types import Frames, tree_assign, tree_index, tree_map

PLANNING_HORIZON, ACTION_REPEAT = 10, 4  # A plan covers 10 s and is recomputed every second.
CANDIDATE_COUNT, ELITE_COUNT, ITERATION_COUNT = 96, 10, 3


def optimize_with_cem(score_candidates: Callable[[Tensor], Tensor], mean: Tensor) -> Tensor:
    """Optimize action sequences with the cross-entropy method.

    Args:
        score_candidates: Maps (B, C, T, 3) candidate actions to (B, C) scores. Higher is better.
        mean: (B, T, 3) initial mean of the sampling distribution.

    Returns:
        The (B, T, 3) mean of the last iteration's elites.
    """
    mean, std = mean[:, None], torch.ones_like(mean[:, None])
    for _ in range(ITERATION_COUNT):
        noise = torch.randn(len(mean), CANDIDATE_COUNT, *mean.shape[2:])
        candidates = (mean + std * noise).clamp(-1, 1)
        elite_indices = score_candidates(candidates).topk(ELITE_COUNT).indices
        elites = candidates.take_along_dim(elite_indices[..., None, None], dim=1)
        std, mean = torch.std_mean(elites, dim=1, keepdim=True)
    return mean[:, 0]


class CEMPlanner:
    """A model-predictive agent that needs only a world model checkpoint.

    Each optimization is warm-started from the previous plan.
    """

    def __init__(
        self,
        checkpoint_path: Path,
        policy: PolicyConfig,
        reward: RewardConfig,
        episode_specs: Sequence[EpisodeSpec],
    ) -> None:
        torch.set_num_threads(1)  # Other worker processes use the remaining cores.
        self._world_model, _ = load_world_model(checkpoint_path)
        config = policy.model_copy(update={"decisions": PLANNING_HORIZON, "hold": ACTION_REPEAT})
        self._rollout_generator = create_rollout_generator(
            self._world_model, self._world_model, config, reward
        )
        self._beliefs = self._world_model.create_initial_belief(len(episode_specs))
        self._plans, self._step_count = torch.zeros(len(episode_specs), PLANNING_HORIZON, 3), 0
        torch.manual_seed(episode_specs[0].seed)

    @torch.no_grad()
    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        observation = to_tensors(frames.observation, self._world_model.device)
        belief = self._world_model.observe(tree_index(self._beliefs, running), observation)
        tree_assign(self._beliefs, running, belief)
        if self._step_count % ACTION_REPEAT == 0:
            state = self._world_model.create_start_state(
                belief, observation.goal, observation.command
            )
            repeated_states = tree_map(
                lambda field: field.repeat_interleave(CANDIDATE_COUNT, 0), state
            )
            shifted_plans = torch.nn.functional.pad(self._plans[running, 1:], (0, 0, 0, 1))
            self._plans[running] = optimize_with_cem(
                lambda candidates: self._score_candidates(repeated_states, candidates),
                shifted_plans,
            )
        self._step_count += 1
        return apply_action(observation.command, self._plans[running, 0]).numpy()

    def _score_candidates(self, states: object, candidates: Tensor) -> Tensor:
        """Return the (B, C) imagined returns of (B, C, T, 3) candidate actions."""
        actions = candidates.flatten(0, 1)
        rollout = self._rollout_generator.imagine_rollout(states, lambda step, _: actions[:, step])
        return (rollout.continuation_weights * rollout.rewards).sum(0).view(candidates.shape[:2])
