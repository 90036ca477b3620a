"""The thesis's reward function (eq. 4.12 to 4.20)."""

from typing import Any, NamedTuple

import numpy as np

from latentnav.task.rewards import terms
from latentnav.task.types import Array, Episode, EpisodeProgress, Frames, Outcome
from latentnav.utils.schema import NonNegativeFloat, Schema


class ThesisRewardTerms[Array: Any](NamedTuple):
    """The unweighted terms: four dense ones, then three sparse events with values in [0, 1]."""

    distance: Array
    rotation: Array
    velocity: Array
    obstacle: Array
    contact: Array
    success: Array
    failure: Array


def compute_thesis_reward_terms(
    frames: Frames[Array], progress: EpisodeProgress[Array]
) -> ThesisRewardTerms[Array]:
    """Compute the unweighted terms for each of `frames`."""
    remaining_time = terms.compute_remaining_time_fraction(progress.step)
    return ThesisRewardTerms(
        distance=terms.compute_distance_fraction(frames.goal, progress.first_goal),
        rotation=terms.compute_heading_penalty(frames.goal),
        velocity=terms.compute_speed_limit_penalty(frames.command),
        obstacle=terms.compute_obstacle_penalty(frames.clearance),
        contact=frames.contact * 1.0,
        success=progress.succeeded * remaining_time,
        failure=progress.fell * remaining_time,
    )


class ThesisRewardWeights(Schema):
    """The `reward.thesis` section of params.yaml, which documents each key."""

    distance: NonNegativeFloat
    rotation: NonNegativeFloat
    velocity: NonNegativeFloat
    obstacle: NonNegativeFloat
    contact: NonNegativeFloat
    success: NonNegativeFloat
    failure: NonNegativeFloat

    def compute_running_reward(self, reward_terms: ThesisRewardTerms[Array]) -> Array:
        """Return the weighted sum of the non-terminal terms."""
        return (
            reward_terms.distance * self.distance
            + reward_terms.rotation * self.rotation
            + reward_terms.velocity * self.velocity
            + reward_terms.obstacle * self.obstacle
            - reward_terms.contact * self.contact
        )

    def compute_reward(self, reward_terms: ThesisRewardTerms[Array]) -> Array:
        """Return the weighted sum of all terms."""
        terminal_reward = reward_terms.success * self.success - reward_terms.failure * self.failure
        return (
            self.compute_running_reward(reward_terms) + terminal_reward * terms.THESIS_EPISODE_STEPS
        )


# Appendix B of the thesis has no contact term.
APPENDIX_B_WEIGHTS = ThesisRewardWeights(
    distance=1.0, rotation=0.2, velocity=0.35, obstacle=0.25, contact=0, success=1.75, failure=0.85
)


def compute_thesis_return(episode: Episode) -> float:
    """Return the episode's undiscounted sum of rewards, with the weights of appendix B."""
    step = np.arange(episode.steps + 1)
    termination_flags = (
        (step == episode.steps) & (episode.outcome == outcome)
        for outcome in (Outcome.SUCCESS, Outcome.FALL)
    )
    progress = EpisodeProgress(step, episode.frames.goal[:1], *termination_flags)
    reward_terms = compute_thesis_reward_terms(episode.frames, progress)
    return float(APPENDIX_B_WEIGHTS.compute_reward(reward_terms)[1:].sum())
