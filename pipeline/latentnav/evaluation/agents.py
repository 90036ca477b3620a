"""Loading of trained policies as agents for evaluation, from a bundle or a checkpoint."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from latentnav.runtime.manifest import read_manifest
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.perturbations import wrap_with_command_response
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.command_response import parse_response
from latentnav.task.types import Frames
from latentnav.utils.exceptions import FormatError


class AgentSpec(NamedTuple):
    """An agent factory and the camera that its agents expect."""

    agent_factory: AgentFactory
    camera: Camera


class BundleAgent:
    """Controls each episode with a `Navigator`, the same code that runs on the robot."""

    def __init__(self, bundle_directory: Path, episode_specs: Sequence[EpisodeSpec]) -> None:
        navigator = Navigator(bundle_directory)
        # Shallow copies share one ONNX Runtime session but keep separate recurrent states.
        self._navigators = [copy(navigator) for _ in episode_specs]

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        observations = zip(running, frames.mask, frames.goal, frames.tilt, strict=True)
        return np.array(
            [self._navigators[i].step(*observation) for i, *observation in observations]
        )


def load_bundle_agent(bundle_directory: Path) -> AgentSpec:
    """Load a bundle with the camera and the command response that it was trained for."""
    try:
        manifest = read_manifest(bundle_directory)
    except ValueError as error:
        raise FormatError(str(error)) from None
    response = parse_response(manifest, str(bundle_directory / "manifest.json"))
    try:
        camera = TypeAdapter(Camera).validate_python(manifest.get("camera"))
    except ValidationError:
        raise FormatError(
            f"{bundle_directory}: camera in manifest.json is damaged; copy the bundle again"
        ) from None
    return AgentSpec(
        wrap_with_command_response(partial(BundleAgent, bundle_directory), response), camera
    )


def load_checkpoint_agent(path: Path) -> AgentSpec:
    """Load a policy checkpoint, to be run in PyTorch without exploration noise."""
    from latentnav.rl.policy.policy import PolicyAgent, load_policy
    from latentnav.rl.world_model.factory import reject_incompatible_checkpoint

    with reject_incompatible_checkpoint(path):
        world_model = load_policy(path)[0].world
    return AgentSpec(
        wrap_with_command_response(partial(PolicyAgent, path, 0.0, 0.0), world_model.response),
        world_model.camera,
    )
