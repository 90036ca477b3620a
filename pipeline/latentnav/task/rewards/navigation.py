"""The default reward function, and the `reward` section of params.yaml.

In imagined rollouts with a costmap, its goal is the path goal: path length and initial bearing.
"""

from typing import Any, NamedTuple

from latentnav.task.rewards import terms
from latentnav.task.rewards.thesis import ThesisRewardWeights
from latentnav.task.types import Array
from latentnav.utils.schema import NonNegativeFloat, Schema


class RewardInputs[Array: Any](NamedTuple):
    """The measured or predicted quantities on which the reward depends."""

    goal: Array  # (..., 2) distance in m and bearing in rad
    command: Array  # (..., 3)
    obstacle_proximity: Array  # from 0 to 1
    success: Array  # probability that the episode ends here in success
    failure: Array  # probability that it ends here in failure


class RewardWeights(Schema):
    """The weights of the reward terms, which params.yaml documents. Costs are positive."""

    progress: NonNegativeFloat
    time: NonNegativeFloat
    facing_away: NonNegativeFloat  # heading error
    backwards: NonNegativeFloat
    sideways: NonNegativeFloat
    nearness: NonNegativeFloat  # obstacle proximity
    haste: NonNegativeFloat  # overspeed
    success: NonNegativeFloat
    failure: NonNegativeFloat

    def compute_reward(
        self, previous_goal: Array, inputs: RewardInputs[Array], steps: int = 1
    ) -> Array:
        """Compute the total reward of a transition.

        Args:
            previous_goal: (..., 2) goal before the transition.
            inputs: The quantities after the transition.
            steps: The number of control steps in the transition, which scales the per-step terms.
        """
        step_reward = (
            self.facing_away * terms.compute_heading_penalty(inputs.goal)
            + self.backwards * terms.compute_reverse_penalty(inputs.command)
            + self.sideways * terms.compute_lateral_penalty(inputs.command)
            + self.haste * terms.compute_overspeed_penalty(inputs.command)
            - self.nearness * inputs.obstacle_proximity
            - self.time
        )
        terminal_reward = (
            self.success * inputs.success * (1 - inputs.failure) - self.failure * inputs.failure
        )
        return (
            terms.compute_progress_reward(previous_goal, inputs.goal) * self.progress
            + steps * step_reward
            + terminal_reward
        )


class RewardConfig(RewardWeights):
    """The weights of the default reward, and those of the thesis's reward."""

    thesis: ThesisRewardWeights
