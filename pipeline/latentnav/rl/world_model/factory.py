"""The registry of world model types, keyed by `world_model.kind`, and model checkpoints.

A checkpoint holds the weights, the settings that define the network, and provenance. Loading a
checkpoint never executes code from it.
"""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from pydantic import ValidationError
from torch import nn

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.config import WorldModelConfig
from latentnav.rl.training.checkpointing import read_tensors, write_tensors
from latentnav.rl.world_model.base import WorldModel, WorldModelLoss
from latentnav.rl.world_model.dreamer.loss import DreamerModelLoss
from latentnav.rl.world_model.dreamer.model import DreamerModel
from latentnav.rl.world_model.dreamer.thesis import ThesisModel
from latentnav.rl.world_model.hybrid.loss import HybridModelLoss
from latentnav.rl.world_model.hybrid.model import HybridWorldModel
from latentnav.rl.world_model.legacy import reject_unreleased_version, upgrade_checkpoint_config
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.command_response import parse_response, serialize_response
from latentnav.utils.exceptions import FormatError, UserError
from latentnav.utils.io import require_version

CHECKPOINT_VERSION = 3

type RewardName = Literal["navigation", "thesis"]


@dataclass(frozen=True)
class WorldModelType[Model: WorldModel]:
    """Everything that training chooses by the type of world model.

    Attributes:
        model: Builds the network, with random weights.
        objective: Builds the loss from the model, the replay buffer and the update count.
        reward: The reward of imagined rollouts. For "navigation", `predict_outcome` must return
            a `StatePrediction`, and for "thesis" a `ThesisPrediction`. It is a name so that
            training a world model does not depend on the policy's source.
        required_fields: Optional store fields without which the model cannot be trained.
        supports_costmap: Whether `policy.route_cells` applies. Requires a `HybridWorldModel`.
        supports_response: Whether the policy can act through a logged robot's command response
            model. Requires the "navigation" reward.
    """

    model: Callable[[WorldModelConfig, Camera], Model]
    objective: Callable[[Model, ReplayBuffer, int], WorldModelLoss]
    reward: RewardName
    required_fields: tuple[str, ...] = ()
    supports_costmap: bool = False
    supports_response: bool = False


WORLD_MODEL_TYPES: dict[str, WorldModelType[Any]] = {
    "surroundings": WorldModelType[HybridWorldModel](
        HybridWorldModel,
        HybridModelLoss,
        reward="navigation",
        supports_costmap=True,
        supports_response=True,
    ),
    "thesis": WorldModelType[ThesisModel](
        ThesisModel, DreamerModelLoss, reward="thesis", required_fields=("goal",)
    ),
    "dreamer": WorldModelType[DreamerModel](
        DreamerModel, DreamerModelLoss, reward="thesis", required_fields=("goal", "rgb")
    ),
}


def get_world_model_type(model: WorldModel) -> WorldModelType[WorldModel]:
    """Return the registry entry of `model`."""
    return WORLD_MODEL_TYPES[model.config.kind]


def create_world_model(config: WorldModelConfig, camera: Camera) -> WorldModel:
    """Build the world model that `config.kind` names, with random weights."""
    return WORLD_MODEL_TYPES[config.kind].model(config, camera)


class Checkpoint(NamedTuple):
    """The contents of a checkpoint file. The field names are the stored keys."""

    settings: dict[str, Any]
    weights: dict[str, torch.Tensor]
    provenance: dict[str, Any]


def save_checkpoint(
    path: Path, kind: str, module: nn.Module, settings: dict[str, Any], provenance: dict[str, Any]
) -> None:
    """Write the weights of `module` to `path` atomically.

    Args:
        path: The checkpoint file.
        kind: The checkpoint type, such as "world model", which `load_checkpoint` verifies.
        module: The network, on any device.
        settings: The plain data from which the network can be rebuilt.
        provenance: Plain data that records how the weights were trained.
    """
    weights = {name: values.cpu() for name, values in module.state_dict().items()}
    content = Checkpoint(settings, weights, provenance)._asdict()
    write_tensors(path, {"format": f"latentnav {kind}", "version": CHECKPOINT_VERSION, **content})


def load_checkpoint(path: Path, kind: str) -> Checkpoint:
    """Read a checkpoint of type `kind`, and upgrade its settings to the current format version.

    Raises:
        FormatError: If the file is missing, damaged, or of another type or an unsupported version.
    """
    try:
        content = read_tensors(path)
    except FileNotFoundError, IsADirectoryError:
        raise FormatError(f"{path}: no such checkpoint; fetch it or run 'dvc repro'") from None
    if content is None:
        raise FormatError(f"{path}: damaged, or not a checkpoint; run 'dvc checkout --force'")
    if not isinstance(content, dict) or content.get("format") != f"latentnav {kind}":
        raise FormatError(f"{path}: not a latentnav {kind} checkpoint")
    require_version(path, content.get("version"), CHECKPOINT_VERSION)
    reject_unreleased_version(path, content["version"])
    try:
        upgrade_checkpoint_config(content["settings"], content["version"])
        WorldModelConfig.parse(content["settings"]["world_model"], "world_model")
        return Checkpoint(*(content[field] for field in Checkpoint._fields))
    except UserError, KeyError:
        raise FormatError(f"{path}: its settings do not fit this source; run 'dvc repro'") from None


@contextmanager
def reject_incompatible_checkpoint(path: Path) -> Iterator[None]:
    """Raise `FormatError` if the model built in the block does not fit the checkpoint at `path`."""
    try:
        yield
    except (RuntimeError, ValidationError) as error:
        if isinstance(error, RuntimeError) and "loading state_dict" not in str(error):
            raise
        detail = textwrap.shorten(str(error).partition("\n")[2], 200)
        raise FormatError(
            f"{path}: does not fit the network that this source builds ({detail}); "
            "run the command in the project that trained it, or retrain with 'latentnav retrain'"
        ) from None


def serialize_world_model_config(model: WorldModel) -> dict[str, Any]:
    """Return the config, camera and command response model of `model` as plain data."""
    settings = {"world_model": model.config.model_dump(), "camera": asdict(model.camera)}
    return settings | serialize_response(model.response)


def build_world_model_from_dict(settings: dict[str, Any]) -> WorldModel:
    """Build a model with random weights from the result of `serialize_world_model_config`."""
    model = create_world_model(
        WorldModelConfig(**settings["world_model"]), Camera(**settings["camera"])
    )
    model.response = parse_response(settings, "checkpoint")
    return model


def save_world_model(path: Path, model: WorldModel, provenance: dict[str, Any]) -> None:
    """Write `model` and its `provenance` to a checkpoint at `path`."""
    save_checkpoint(path, "world model", model, serialize_world_model_config(model), provenance)


def load_world_model(path: Path) -> tuple[WorldModel, dict[str, Any]]:
    """Return the world model in the checkpoint at `path`, on the CPU, and its provenance."""
    checkpoint = load_checkpoint(path, "world model")
    with reject_incompatible_checkpoint(path):
        model = build_world_model_from_dict(checkpoint.settings)
        model.load_state_dict(checkpoint.weights)
    return model, checkpoint.provenance
