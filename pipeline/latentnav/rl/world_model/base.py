"""Base classes of world models and of their training losses."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import torch
from numpy.random import Generator
from torch import Tensor, nn

from latentnav.rl.config import WorldModelConfig
from latentnav.rl.modules.encoders import mask_to_channels
from latentnav.rl.world_model.latent_dynamics import LatentDynamics, LatentState, TensorRecord
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.command_response import CommandResponse
from latentnav.task.randomization import GaitRandomizationConfig
from latentnav.task.se2 import wrap_to_pi
from latentnav.task.types import EpisodeProgress, Frames, Observation


class PredictionPair(NamedTuple):
    """A predicted quantity and its ground truth, with the same shape and unit."""

    predicted: Tensor
    target: Tensor

    @classmethod
    def from_angles(cls, predicted: Tensor, target: Tensor) -> Self:
        """Pair angles in rad, unwrapping `predicted` to within π of the wrapped `target`."""
        return cls(wrap_to_pi(target) + wrap_to_pi(predicted - target), wrap_to_pi(target))


def compare_goals(predicted: Tensor, target: Tensor) -> dict[str, PredictionPair]:
    """Pair (B, 2) predicted and target goals as a distance in m and a bearing in rad."""
    return {
        "distance_m": PredictionPair(predicted[:, 0], target[:, 0]),
        "bearing_rad": PredictionPair.from_angles(predicted[:, 1], target[:, 1]),
    }


class WorldModel[Belief: TensorRecord, State: LatentState, Prediction](
    nn.Module, LatentDynamics[Belief, State, Prediction]
):
    """Latent dynamics with trainable weights, whose predictions can be compared with labels."""

    requires_rgb = False
    # The command response model of a logged robot. The world model stores it but does not apply
    # it: its input commands are already effective commands.
    response: CommandResponse | None = None

    def __init__(self, config: WorldModelConfig, camera: Camera) -> None:
        super().__init__()
        self.config, self.camera = config, camera

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def get_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """Return the optimizer's parameter groups for the base `learning_rate`."""
        return [{"params": list(self.parameters()), "lr": learning_rate}]

    def strip_filter_state(self, belief: Belief) -> Belief:
        """Return `belief` without the fields that only `observe` reads, to save memory."""
        return belief

    def randomize_gait(self, state: State, ranges: GaitRandomizationConfig) -> State:
        """Return `state` unchanged: a model without explicit ego-motion has no gait to perturb."""
        return state

    def preprocess_image(self, observation: Observation[Tensor]) -> Tensor:
        """Return the model's (..., C, 64, 64) input image, with values in [0, 1]."""
        return mask_to_channels(observation.mask, 1)

    @abstractmethod
    def decode_image(self, state: State) -> Tensor:
        """Return the (B, C, 64, 64) reconstruction of `preprocess_image` from `state`."""

    @abstractmethod
    def compare_predictions(
        self,
        state: State,
        start_frames: Frames[Tensor],
        target_frames: Frames[Tensor],
        progress: EpisodeProgress[Tensor],
    ) -> dict[str, PredictionPair]:
        """Pair each predicted quantity with its ground truth, keyed by metric name.

        Args:
            state: The state that was imagined from `start_frames` to `target_frames`.
            start_frames: The last observed frame of each rollout.
            target_frames: The stored frames that `state` predicts.
            progress: The episode progress at `target_frames`.
        """


class WorldModelLoss(ABC):
    """The training objective of a world model, which samples its own batches."""

    @abstractmethod
    def __call__(self, update: int, rng: Generator) -> dict[str, Tensor]:
        """Sample a batch for the update with index `update`, and return weighted losses by name."""

    def state_dict(self) -> dict[str, Any]:
        """Return the state that must be checkpointed for training to resume exactly."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Restore the result of `state_dict`."""
