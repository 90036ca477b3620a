"""Imagined rollouts: trajectories and rewards that a world model predicts for a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from latentnav.rl.policy.config import PolicyConfig
from latentnav.rl.policy.returns import compute_continuation_weights
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.dreamer.model import ThesisPrediction
from latentnav.rl.world_model.factory import RewardName, get_world_model_type
from latentnav.rl.world_model.hybrid.model import StatePrediction
from latentnav.rl.world_model.latent_dynamics import LatentDynamics, LatentState
from latentnav.task.rewards.navigation import RewardConfig, RewardInputs
from latentnav.task.rewards.terms import compute_success_likelihood
from latentnav.task.robot_spec import apply_action

SUCCESS_DECAY = 10.0  # 1/m


class ImaginedStep(NamedTuple):
    """The result of one action in a batch of B rollouts.

    `reward` is (B,). `success`, `failure` and `continues` are (B,) probabilities.
    """

    features: Tensor
    path_goal: Tensor | None  # (B, 2) path length and bearing, if the reward uses them
    reward: Tensor
    success: Tensor
    failure: Tensor
    continues: Tensor


class ImaginedRollout(NamedTuple):
    """A batch of B rollouts of T actions each.

    `actions` is (T, B, 3). The later fields are (T, B), as defined in `ImaginedStep`.
    """

    features: Tensor  # (T + 1, B, F): before each action, and after the last
    actions: Tensor
    rewards: Tensor
    successes: Tensor
    failures: Tensor
    continues: Tensor

    @property
    def continuation_weights(self) -> Tensor:
        """The (T, B) probability that the episode has not terminated before each step."""
        return compute_continuation_weights(self.continues)


@dataclass(frozen=True)
class RolloutGenerator[State: LatentState, Prediction](ABC):
    """Unrolls latent dynamics. A subclass defines the reward and the termination condition."""

    dynamics: LatentDynamics[Any, State, Prediction]  # Rollouts do not use the belief type.
    config: PolicyConfig
    weights: RewardConfig

    def imagine_rollout(
        self, state: State, select_action: Callable[[int, Tensor], Tensor]
    ) -> ImaginedRollout:
        """Imagine `config.decisions` actions from a batch of start states.

        Each action is repeated for `config.hold` control steps, because a single command increment
        has little effect.

        Args:
            state: B start states.
            select_action: Maps the step index and (B, F) features to (B, 3) actions.
        """
        steps, actions = [self.evaluate_state(state, None)], []
        for step_index in range(self.config.decisions):
            actions.append(select_action(step_index, steps[-1].features))
            for _ in range(self.config.hold):
                state = self.dynamics.imagine_step(state, apply_action(state.command, actions[-1]))
            steps.append(self.evaluate_state(state, steps[-1].path_goal))
        features, _, *results = zip(*steps, strict=True)
        return ImaginedRollout(
            torch.stack(features),
            torch.stack(actions),
            *(torch.stack(field[1:]) for field in results),
        )

    @abstractmethod
    def evaluate_state(self, state: State, previous_goal: Tensor | None) -> ImaginedStep:
        """Compute the features, reward and termination probabilities of a batch of states.

        Args:
            state: B latent states.
            previous_goal: The previous step's `path_goal`. It is None at the start of a rollout,
                where the reward is discarded.
        """


class NavigationImagination[State: LatentState](RolloutGenerator[State, StatePrediction]):
    """Rollouts with the default reward, and soft termination on arrival or collision."""

    def evaluate_state(self, state: State, previous_goal: Tensor | None) -> ImaginedStep:
        prediction, config = self.dynamics.predict_outcome(state), self.config
        success = compute_success_likelihood(
            prediction.goal[:, 0], config.arrival_radius, SUCCESS_DECAY
        )
        failure = prediction.collision**config.collision_power
        reward_inputs = RewardInputs(
            prediction.path_goal, state.command, prediction.obstacle_proximity, success, failure
        )
        reward = self.weights.compute_reward(
            prediction.path_goal if previous_goal is None else previous_goal,
            reward_inputs,
            steps=config.hold,
        )
        return ImaginedStep(
            prediction.features,
            prediction.path_goal,
            reward,
            success,
            failure,
            (1 - success) * (1 - failure),
        )


class ThesisImagination[State: LatentState](RolloutGenerator[State, ThesisPrediction]):
    """Rollouts with the thesis's reward, which end when a termination signal passes its threshold.

    The terminal reward terms also cause soft termination, so that neither is collected twice.
    """

    def evaluate_state(self, state: State, previous_goal: Tensor | None) -> ImaginedStep:
        features, terms, signals = self.dynamics.predict_outcome(state)
        continue_probability, action_repeat = (
            (1 - terms.success) * (1 - terms.failure),
            self.config.hold,
        )
        reward = self.weights.thesis.compute_reward(terms) * sum(
            continue_probability**step for step in range(action_repeat)
        )
        continues = continue_probability**action_repeat * (
            signals < self.config.termination_threshold
        ).all(-1)
        failure, success = signals.unbind(-1)
        return ImaginedStep(features, None, reward, success, failure, continues)


IMAGINATION_BY_REWARD: dict[RewardName, type[RolloutGenerator]] = {
    "navigation": NavigationImagination,
    "thesis": ThesisImagination,
}


def create_rollout_generator(
    world_model: WorldModel, dynamics: LatentDynamics, config: PolicyConfig, weights: RewardConfig
) -> RolloutGenerator:
    """Build the rollout generator with the reward registered for the type of `world_model`.

    Args:
        world_model: The unwrapped world model.
        dynamics: `world_model` itself, or a wrapper of it, in which the rollouts run.
        config: The horizon, the action repeat and the termination thresholds.
        weights: The weights of the reward terms.
    """
    return IMAGINATION_BY_REWARD[get_world_model_type(world_model).reward](
        dynamics, config, weights
    )
