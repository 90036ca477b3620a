"""The input of both training stages: the simulated stores so far, then the imported stores."""

from typing import NamedTuple

import numpy as np

from latentnav.data.legacy import add_robot_defaults
from latentnav.data.manifest import (
    get_rosbag_import_options,
    get_twist_per_command,
    open_imported_stores,
    read_store_manifest,
)
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import Store
from latentnav.project.stages.context import StageContext
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.factory import get_world_model_type
from latentnav.rl.world_model.system_id import (
    REMOVE_IMPORT_HINT,
    identify_command_response,
    is_simulated,
)
from latentnav.task.command_response import CommandResponse
from latentnav.utils.exceptions import ConfigError


class TrainingData(NamedTuple):
    """The training stores, and a replay buffer that holds all their episodes."""

    simulated: list[Store]
    imported: list[Store]
    replay: ReplayBuffer

    def split_held_out(self) -> tuple[ReplayBuffer, ReplayBuffer]:
        """Return the training episodes and the held-out episodes.

        Only simulated episodes are held out. The prediction errors need their labels, and remain
        comparable when a store is imported.
        """
        _, held_out = self.replay.select_episodes(~self.replay.is_imported).split_held_out()
        return self.replay.select_episodes(
            ~np.isin(self.replay.episode_starts, held_out.episode_starts)
        ), held_out


def load_training_data(context: StageContext, model: WorldModel) -> TrainingData:
    """Load the stores into a replay buffer.

    If `model` has a command response, the commands of real robot logs are replaced with
    effective commands, so that every episode has the dynamics of the nominal gait.
    """
    simulated, imported = _open_training_stores(context, model)
    replay = ReplayBuffer.from_stores(simulated, imported)
    if model.response:
        is_logged_store = [False] * len(simulated) + [not is_simulated(store) for store in imported]
        is_logged_episode = np.repeat(
            is_logged_store, [store.summary["episodes"] for store in (*simulated, *imported)]
        )
        is_logged_row = np.repeat(is_logged_episode, replay.episode_lengths)
        commands = replay.packed_frames.command
        commands[is_logged_row] = model.response.compute_effective_commands(
            commands[is_logged_row], replay.episode_lengths[is_logged_episode]
        )
    return TrainingData(simulated, imported, replay)


def find_command_response(context: StageContext, model: WorldModel) -> CommandResponse | None:
    """Run system identification on the imported stores, if `model` supports its result."""
    if not get_world_model_type(model).supports_response:
        return None
    return identify_command_response(*_open_training_stores(context, model), log_message=print)


def _open_training_stores(
    context: StageContext, model: WorldModel
) -> tuple[list[Store], list[Store]]:
    simulated = read_store_manifest(context.round.manifest_path)
    imported = open_imported_stores(context.params.imported)
    for store in imported:
        require_compatible_store(store, model)
        if not is_simulated(store):
            continue
        store_robot, project_robot = _get_robot_name(store), _get_robot_name(simulated[0])
        if store_robot != project_robot:
            raise ConfigError(
                f"{store.path}: was simulated with the robot {store_robot}, not {project_robot}; "
                f"collect it again with this robot, {REMOVE_IMPORT_HINT}"
            )
    get_twist_per_command(imported)  # raises now what `export` would raise after training
    return simulated, imported


def _get_robot_name(store: Store) -> str:
    """Return the names of the MJCF model and the gait with which `store` was simulated."""
    parameters = store.provenance.get("stages", {}).get("collect", {}).get("parameters", {})
    return " ".join(add_robot_defaults(parameters)[key] for key in ("robot.model", "robot.gait"))


def require_compatible_store(store: Store, model: WorldModel) -> None:
    """Raise `ConfigError` if `store` lacks a field that `model` needs or has another camera."""
    required_fields = get_world_model_type(model).required_fields
    if missing_fields := [name for name in required_fields if name not in store.field_names]:
        raise ConfigError(
            f"{store.path}: has no {' or '.join(missing_fields)}, "
            f"which the {model.config.kind} model needs; "
            f"set world_model.kind to surroundings, {REMOVE_IMPORT_HINT}"
        )
    model_camera = {
        key: np.array(getattr(model.camera, key)).tolist() for key in ("position", "pitch", "fov")
    }
    if import_options := get_rosbag_import_options(store.provenance):
        # Only a camera file records the position of the real camera.
        has_position = bool(import_options.get("camera_file"))
        for key in ("pitch", "fov", "position") if has_position else ("pitch", "fov"):
            if (value := import_options["camera"][key]) != model_camera[key]:
                raise ConfigError(
                    f"{store.path}: its masks were made for a camera.{key} of {value}, "
                    f"not {model_camera[key]}; import the log again, {REMOVE_IMPORT_HINT}"
                )
    for stage in store.provenance.get("stages", {}).values():
        for key, expected in model_camera.items():
            if (value := stage.get("parameters", {}).get(f"camera.{key}", expected)) != expected:
                raise ConfigError(
                    f"{store.path}: was simulated with a camera.{key} of {value}, not {expected}; "
                    f"collect it again with this camera, {REMOVE_IMPORT_HINT}"
                )
