"""Run the ONNX export of the last round's policy, giving a bundle without evaluation metrics.

A bundle's input is an obstacle mask, so a policy that needs RGB is exported as its checkpoint.
"""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from latentnav.data.manifest import get_twist_per_command, open_imported_stores, read_store_manifest
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.project.bundle.builder import (
    MIN_PARITY_FRACTION,
    PARITY_TOLERANCE,
    hash_parity_files,
    write_runtime,
)
from latentnav.project.stages.context import (
    DATASETS_DIRECTORY,
    EXPORT_DIRECTORY,
    EXPORTED_CHECKPOINT_PATH,
    StageContext,
)
from latentnav.rl.export.onnx_export import compute_command_differences, export_onnx
from latentnav.rl.policy.policy import Policy, load_policy
from latentnav.runtime import navigator
from latentnav.runtime.manifest import FORMAT_VERSION, add_checksum
from latentnav.task.command_response import CommandResponse, serialize_response
from latentnav.task.robot_spec import CONTROL_DT, MAX_INCREMENT, MAX_SPEED
from latentnav.task.types import Observation
from latentnav.utils.exceptions import TrainingError
from latentnav.utils.io import write_atomically, write_json

PARITY_EPISODE_COUNT = 8


def run(context: StageContext) -> None:
    torch.set_num_threads(1)
    policy, provenance = load_policy(context.round.policy_path)
    if policy.world.requires_rgb:
        with write_atomically(EXPORT_DIRECTORY) as directory:
            directory.mkdir()
            shutil.copyfile(context.round.policy_path, directory / EXPORTED_CHECKPOINT_PATH.name)
        return
    stores, camera = read_store_manifest(context.round.manifest_path), policy.world.camera
    replay_buffer = ReplayBuffer.from_stores(stores)
    imported = open_imported_stores(context.params.imported)
    all_stores = [*stores, *imported]
    with write_atomically(EXPORT_DIRECTORY) as directory:
        directory.mkdir()
        export_onnx(policy, directory / "policy.onnx")
        manifest = {
            "format_version": FORMAT_VERSION,
            "checksums": write_runtime(directory),
            "step_seconds": CONTROL_DT,
            "limits": {"speed": MAX_SPEED, "increment": MAX_INCREMENT},
            "camera": {"position": camera.position, "pitch": camera.pitch, "fov": camera.fov},
            "velocity_per_command": estimate_velocity_per_command(
                replay_buffer, policy.world.response
            ),
            "twist_per_command": get_twist_per_command(imported)
            or estimate_velocity_per_command(replay_buffer),
            **serialize_response(policy.world.response),
            "provenance": {
                "data": {
                    store.path.relative_to(DATASETS_DIRECTORY).as_posix(): store.sha256
                    for store in all_stores
                },
                "stages": provenance | context.provenance,
            },
        }
        write_json(directory / "manifest.json", add_checksum(manifest))
        manifest["parity"] = check_onnx_parity(policy, directory, replay_buffer)
        write_json(directory / "manifest.json", add_checksum(manifest))


def estimate_velocity_per_command(
    replay_buffer: ReplayBuffer, response: CommandResponse | None = None
) -> list[float]:
    """Return the forward, left (m/s) and turn (rad/s) velocity per unit of command.

    Args:
        replay_buffer: The gains are a least-squares fit to its frames before the first contact.
        response: The command response of a logged robot, whose gains multiply the result.
    """
    frames, rows = replay_buffer.packed_frames, replay_buffer.get_rows_until_contact()
    contact_free_rows = rows[~frames.contact[rows]]
    command = frames.command[contact_free_rows]
    velocity = frames.motion[contact_free_rows] / CONTROL_DT
    gains = (command * velocity).sum(0, float) / np.square(command).sum(0, float).clip(min=1e-9)
    if response:
        gains *= [axis.gain for axis in response.axes]
    return [round(gain, 3) for gain in gains.tolist()]


def check_onnx_parity(
    policy: Policy, directory: Path, replay_buffer: ReplayBuffer
) -> dict[str, Any]:
    """Compare the bundle in `directory` with torch on the last episodes of `replay_buffer`.

    Returns:
        The `parity` section of the manifest.

    Raises:
        TrainingError: The commands agree on less than `MIN_PARITY_FRACTION` of the steps.
    """
    episodes = list(zip(replay_buffer.episode_starts, replay_buffer.episode_lengths, strict=True))
    differences = np.concatenate(
        [
            compute_command_differences(
                policy,
                partial(_step_navigator, navigator.Navigator(directory)),
                replay_buffer.get_frames(start + np.arange(length)).observation,
            )
            for start, length in episodes[-PARITY_EPISODE_COUNT:]
        ]
    )
    matching_fraction = float(np.mean(differences < PARITY_TOLERANCE))
    if matching_fraction < MIN_PARITY_FRACTION:
        raise TrainingError(
            f"the exported graph agrees with torch on only {matching_fraction:.1%} of steps; "
            "check that torch and onnxruntime have their pinned versions"
        )
    return {
        "steps": len(differences),
        "tolerance": PARITY_TOLERANCE,
        "share_within_tolerance": matching_fraction,
        "largest_difference": float(differences.max()),
        "compared": hash_parity_files(directory),
    }


def _step_navigator(
    runtime: navigator.Navigator, observation: Observation[np.ndarray]
) -> np.ndarray:
    runtime.state["command"] = observation.command[None]  # use the recorded command
    return runtime.step(observation.mask, observation.goal, observation.tilt)
