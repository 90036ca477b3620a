"""Scripted agents that ignore the obstacle mask, and temporally correlated exploration noise."""

import math
from collections.abc import Sequence

import numpy as np

from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, apply_action, ramp_command
from latentnav.task.se2 import wrap_to_pi
from latentnav.task.types import Frames

TURN_GAIN = 0.6  # command per rad; a higher gain overshoots, because the command is rate-limited


class OrnsteinUhlenbeckNoise:
    """An independent three-dimensional, unit-variance Ornstein-Uhlenbeck process per episode.

    Exploration needs correlated noise, because white noise on the increments would average out in
    the command.

    Args:
        episode_specs: The episodes, each of which seeds its own process.
        time_constant: The correlation time in s, or 0 for white noise.
    """

    def __init__(self, episode_specs: Sequence[EpisodeSpec], time_constant: float) -> None:
        self._rngs = [np.random.default_rng(spec.seed) for spec in episode_specs]
        self._decay = math.exp(-CONTROL_DT / time_constant) if time_constant else 0.0
        self._value = self._sample_white_noise(np.arange(len(episode_specs)))

    def step(self, running: np.ndarray) -> np.ndarray:
        """Advance the episodes with the (B,) indices `running`, and return their (B, 3) noise."""
        innovation = math.sqrt(1 - self._decay**2) * self._sample_white_noise(running)
        self._value[running] = self._decay * self._value[running] + innovation
        return self._value[running]

    def _sample_white_noise(self, indices: np.ndarray) -> np.ndarray:
        return np.array([self._rngs[i].standard_normal(3, np.float32) for i in indices])


def compute_goal_seeking_command(bearing: np.ndarray) -> np.ndarray:
    """Return the (B, 3) command that turns toward (B,) bearings in rad.

    The forward component uses the speed that turning leaves, scaled by the cosine of the bearing.
    """
    turn = np.clip(TURN_GAIN * bearing, -MAX_SPEED, MAX_SPEED)
    forward = np.sqrt(np.maximum(MAX_SPEED**2 - turn**2, 0)) * np.maximum(np.cos(bearing), 0)
    return np.stack([forward, np.zeros_like(turn), turn], axis=-1)


class GoalSeekingAgent:
    """Walks straight toward the goal."""

    def __init__(self, episode_specs: Sequence[EpisodeSpec]) -> None:
        pass

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        return ramp_command(frames.command, compute_goal_seeking_command(frames.goal[:, 1]))


class RandomAgent:
    """Samples each action uniformly, as the thesis does before it has a policy."""

    def __init__(self, episode_specs: Sequence[EpisodeSpec]) -> None:
        self._rngs = [np.random.default_rng(spec.seed) for spec in episode_specs]

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        actions = [self._rngs[i].uniform(-1, 1, 3) for i in running]
        return apply_action(frames.command, np.array(actions))


class NoisyGoalSeekingAgent:
    """Seeks the goal with noisy speed, lateral velocity and heading, for the first round's data."""

    def __init__(self, episode_specs: Sequence[EpisodeSpec]) -> None:
        self._noise_process = OrnsteinUhlenbeckNoise(episode_specs, time_constant=5.0)

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        speed_noise, lateral_noise, heading_noise = self._noise_process.step(running).T
        target = compute_goal_seeking_command(wrap_to_pi(frames.goal[:, 1] + 0.6 * heading_noise))
        target[:, 0] += 0.35 * np.minimum(speed_noise, 0.3)
        target[:, 1] = 0.25 * lateral_noise
        return ramp_command(frames.command, target)
