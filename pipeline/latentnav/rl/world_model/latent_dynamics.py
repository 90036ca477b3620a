"""The interface through which a policy filters observations and imagines rollouts."""

from abc import abstractmethod
from typing import Any, Protocol

from torch import Tensor

from latentnav.task.randomization import GaitRandomizationConfig
from latentnav.task.types import Observation

type TensorRecord = tuple[Any, ...]  # a named tuple of (B, ...) tensors, which may be nested


class LatentState(Protocol):
    """A `TensorRecord` that is carried through an imagined rollout."""

    @property
    def command(self) -> Tensor:
        """(B, 3) current forward, left and turn command, in gait units."""


class LatentDynamics[Belief: TensorRecord, State: LatentState, Prediction](Protocol):
    """A world model, or a wrapper that adds a costmap or a command response model to one.

    A `Belief` is the filter's state from one observation to the next. A `State` is carried
    through imagination. A `Prediction` holds what the reward function reads from a `State`.
    """

    @property
    @abstractmethod
    def feature_size(self) -> int:
        """F, the length of the vector that `compute_features` returns."""

    @abstractmethod
    def create_initial_belief(self, batch_size: int, /) -> Belief:
        """Return the all-zero belief that precedes an episode's first observation."""

    @abstractmethod
    def observe(self, belief: Belief, observation: Observation[Tensor], /) -> Belief:
        """Run one filter step. It uses the posterior's mean, so it is deterministic."""

    @abstractmethod
    def create_start_state(self, belief: Belief, goal: Tensor, command: Tensor, /) -> State:
        """Return the state at the latest observation.

        Args:
            belief: The result of `observe`.
            goal: (B, 2) distance in m and bearing in rad, in the robot's frame. A model whose
                belief encodes the goal ignores it.
            command: (B, 3) current command, in gait units.
        """

    @abstractmethod
    def imagine_step(self, state: State, command: Tensor, /) -> State:
        """Advance one control step under a (B, 3) absolute command, sampling from the prior."""

    @abstractmethod
    def randomize_gait(self, state: State, ranges: GaitRandomizationConfig, /) -> State:
        """Apply domain randomization: sample a gait perturbation in `ranges` for each rollout."""

    @abstractmethod
    def compute_features(self, state: State, /) -> Tensor:
        """Return the (B, F) input of the actor and the critic."""

    @abstractmethod
    def predict_outcome(self, state: State, /) -> Prediction:
        """Return the features of `state`, with the predictions from which its reward follows."""
