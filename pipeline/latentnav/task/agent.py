"""The interface between the simulator and the agents that control the robot."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from latentnav.task.scenes.schema import Scene
from latentnav.task.types import Frames


class EpisodeSpec(NamedTuple):
    """The scene of an episode to run, and the seed of all random sampling in it."""

    scene: Scene
    seed: int


class Agent(Protocol):
    """Controls a batch of episodes that advance in lockstep."""

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        """Return the next (B, 3) absolute commands: forward, left and turn, in gait units.

        Args:
            running: (B,) indices of the episodes that have not ended.
            frames: The current frame of each of those episodes. Only a baseline that is declared to
                be privileged may read more than `frames.observation`.
        """


AgentFactory = Callable[[Sequence[EpisodeSpec]], Agent]
"""Creates the agent for a batch of episodes. It must be picklable, for the worker processes."""
