"""Import and export of Minari's HDF5 format.

Each episode is a group `episode_N`, with T + 1 observations for T actions. An export has the
actions and rewards of the Gymnasium environment.
"""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import BaseModel

from latentnav.data.formats import hdf5
from latentnav.data.formats.alignment import RawEpisode, convert_raw_episode
from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    NoteCallback,
    iterate_with_progress,
    translate_read_errors,
)
from latentnav.data.formats.field_mapping import find_columns
from latentnav.data.store import Store
from latentnav.task.ground_truth import restore_true_goal
from latentnav.task.rewards.navigation import RewardInputs, RewardWeights
from latentnav.task.rewards.terms import compute_obstacle_proximity
from latentnav.task.robot_spec import CONTROL_DT, MAX_INCREMENT
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import FIELDS, Episode, Observation, Outcome, get_present_fields
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import read_text, require_version, write_atomically, write_json

MINARI_DATA_FILE = Path("data/main_data.hdf5")
MINARI_METADATA_FILE = Path("data/metadata.json")
MAX_METADATA_BYTES = 100_000_000  # the metadata lists the bounds of every pixel
EXPORT_FORMAT_VERSION = 1  # the version of `ExportMetadata`
MINARI_VERSION = "0.6.0"
CHUNK_ROWS = 256
ACTION_TOLERANCE = 1e-4  # the rounding error of an action computed from float32 commands


class ExportMetadata(BaseModel):
    """The description of an exported store, under the key `latentnav` in Minari's metadata."""

    version: int
    sha256: str
    step_seconds: float
    greatest_label: int
    provenance: dict[str, Any]
    reward: dict[str, float]


def find_minari_files(path: Path) -> list[Path]:
    """Return a list of the dataset's data file, or [] if `path` is not a Minari dataset.

    `path` may be the dataset's directory, its `data` directory or its metadata file.
    """
    directories = (
        [path.parent]
        if path.name == MINARI_METADATA_FILE.name
        else [path / MINARI_DATA_FILE.parent, path]
    )
    for directory in directories:
        if (directory / MINARI_DATA_FILE.name).is_file():
            return [directory / MINARI_DATA_FILE.name]
        if (directory / MINARI_METADATA_FILE.name).is_file():
            raise FormatError(
                f"{directory}: has no {MINARI_DATA_FILE.name}; restore it, or if this is "
                "Minari's Arrow format, save the dataset with data_format='hdf5'"
            )
    return []


def list_episode_names(root: h5py.File) -> list[str]:
    """Return the names of the episode groups in numeric order, or [] if there are none."""
    return hdf5.list_numbered_members(root, "episode")


def read_export_provenance(file: Path) -> dict[str, Any]:
    """Return the provenance of the store that `file` was exported from, or {} for other files."""
    with hdf5.open_hdf5(file) as root:
        export_metadata = _read_export_metadata(file, root)
    return export_metadata.provenance if export_metadata else {}


def read_minari_episodes(
    files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield the episodes of Minari `files`. An export's scenes are restored."""
    for file in files:
        with hdf5.open_hdf5(file) as root:
            export_metadata = _read_export_metadata(file, root)
            has_labels = (
                export_metadata and export_metadata.greatest_label > 1 and not options.masks
            )
            file_options = replace(options, masks="labels") if has_labels else options
            for name in iterate_with_progress(list_episode_names(root), "episodes"):
                location, group = f"{file}: {name}", root[name]
                columns = find_columns(hdf5.find_arrays(group, location), options, location)
                attributes = dict(group.attrs) if export_metadata else {}
                with translate_read_errors(f"{location}: scene"):
                    scene = (
                        Scene.model_validate_json(attributes["scene"])
                        if "scene" in attributes
                        else None
                    )
                raw_episode = RawEpisode(
                    location, columns, scene=scene, is_exported=bool(export_metadata)
                )
                for episode in convert_raw_episode(raw_episode, file_options, note):
                    if not episode.steps and "outcome" in attributes:  # no steps, so no flags
                        episode = replace(episode, outcome=Outcome(attributes["outcome"]))
                    yield episode


def _read_export_metadata(file: Path, root: h5py.File) -> ExportMetadata | None:
    """Validate Minari's metadata, and return its `latentnav` entry if it has one.

    `env_spec` names code to import, so it is never used.
    """
    metadata_path = file.with_name(MINARI_METADATA_FILE.name)
    source = (
        metadata_path if file.name == MINARI_DATA_FILE.name and metadata_path.is_file() else file
    )
    with translate_read_errors(source):
        embedded_json = root.attrs.get("metadata", "{}")
        metadata = dict(
            json.loads(embedded_json if source == file else read_text(source, MAX_METADATA_BYTES))
        )
        if not str(release := metadata.get("minari_version", "0.")).lstrip("~=<>").startswith("0."):
            raise FormatError(
                f"{source}: from Minari {release}, but this reads 0.x; upgrade latentnav"
            )
        episode_count = len(list_episode_names(root))
        if (declared_count := int(metadata.get("total_episodes", episode_count))) != episode_count:
            raise FormatError(
                f"{file}: has {episode_count} episodes, but its metadata says {declared_count}; "
                "copy or write it again"
            )
        if "latentnav" not in metadata:
            return None
        require_version(source, metadata["latentnav"]["version"], EXPORT_FORMAT_VERSION)
        return ExportMetadata.model_validate(metadata["latentnav"])


def is_single_file(output_path: Path) -> bool:
    """Return whether an export to `output_path` is one HDF5 file instead of a directory."""
    return output_path.suffix.lower() in hdf5.HDF5_SUFFIXES


def export_store(store: Store, output_path: Path, weights: RewardWeights) -> None:
    """Export `store` as a Minari dataset.

    Args:
        store: The source.
        output_path: The dataset's directory, or only its data file if the suffix is HDF5's.
        weights: The weights from which the rewards are computed.
    """
    with write_atomically(output_path) as temporary_path:
        file = temporary_path if is_single_file(output_path) else temporary_path / MINARI_DATA_FILE
        file.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(file, "w") as root:
            action_bound = 1.0
            indices = iterate_with_progress(range(store.summary["episodes"]), "episodes")
            for index, episode in zip(indices, store.iter_episodes(), strict=True):
                actions = _compute_actions(episode)
                action_bound = max(action_bound, float(abs(actions).max(initial=0)))
                arrays = {"actions": actions, **_build_episode_arrays(episode, weights)}
                _write_episode(root.create_group(f"episode_{index}"), index, episode, arrays)
            metadata = _build_metadata(
                store,
                output_path.stem if file == temporary_path else output_path.name,
                action_bound,
                weights,
            )
            root.attrs["metadata"] = json.dumps(metadata)  # makes the file self-contained
        if file != temporary_path:
            size_mb = round(file.stat().st_size / 1e6, 1)
            write_json(temporary_path / MINARI_METADATA_FILE, metadata | {"dataset_size": size_mb})


def _compute_actions(episode: Episode) -> np.ndarray:
    """Return (T, 3) command increments in units of `MAX_INCREMENT`. Only logs exceed ±1."""
    actions = np.diff(episode.frames.command, axis=0) / MAX_INCREMENT
    return np.where(abs(actions) < 1 + ACTION_TOLERANCE, actions.clip(-1, 1), actions)


def _build_episode_arrays(episode: Episode, weights: RewardWeights) -> dict[str, np.ndarray]:
    fields = get_present_fields(episode.frames)
    is_last = np.arange(episode.steps + 1) == episode.steps
    succeeded, fell, timed_out = (
        is_last & (episode.outcome == outcome)
        for outcome in (Outcome.SUCCESS, Outcome.FALL, Outcome.TIMEOUT)
    )
    # A reward term is 0 if the store lacks its field.
    goal = get_present_fields(restore_true_goal(episode).frames).get(
        "goal", np.zeros((len(is_last), 2))
    )
    reward_inputs = RewardInputs(
        goal=goal[1:],
        command=fields["command"][1:],
        obstacle_proximity=compute_obstacle_proximity(
            fields.get("clearance", np.full(len(is_last), np.inf))[1:]
        ),
        success=succeeded[1:].astype(float),
        failure=(fell | fields.get("contact", False))[1:].astype(float),
    )
    return {
        **{
            f"observations/{name}": rows
            for name, rows in fields.items()
            if name in Observation._fields
        },
        **{
            f"infos/{name}": rows
            for name, rows in fields.items()
            if name not in Observation._fields
        },
        "infos/success": succeeded,
        "rewards": weights.compute_reward(goal[:-1], reward_inputs),
        "terminations": (succeeded | fell)[1:],
        "truncations": timed_out[1:],
    }


def _write_episode(
    group: h5py.Group, index: int, episode: Episode, arrays: dict[str, np.ndarray]
) -> None:
    group.attrs.update(id=index, total_steps=episode.steps, outcome=episode.outcome.value)
    if episode.scene:
        group.attrs["scene"] = episode.scene.model_dump_json()
    for name, rows in arrays.items():
        chunks = (min(len(rows), CHUNK_ROWS), *rows.shape[1:])
        storage_options = {"chunks": chunks, "compression": "gzip", "fletcher32": True}
        group.create_dataset(name, data=rows, **(storage_options if len(rows) else {}))


def _build_metadata(
    store: Store, name: str, action_bound: float, weights: RewardWeights
) -> dict[str, Any]:
    mask_range = store.get_value_range("mask")
    max_label = max(int(mask_range.greatest[0]), 1) if mask_range else 1
    limits = {"mask": (0, max_label), "rgb": (0, 255)}
    spaces = {
        name: _build_box_space(field.shape, field.dtype, *limits.get(name, (-math.inf, math.inf)))
        for name, field in FIELDS._asdict().items()
        if name in Observation._fields and name in store.field_names
    }
    export_metadata = ExportMetadata(
        version=EXPORT_FORMAT_VERSION,
        sha256=store.sha256,
        step_seconds=CONTROL_DT,
        greatest_label=max_label,
        provenance=store.provenance,
        reward={key: getattr(weights, key) for key in RewardWeights.model_fields},
    )
    name = re.sub(r"[^-\w]", "_", name)
    return {
        "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
        "description": "A walking robot's episodes of mapless navigation, from latentnav.",
        "minari_version": MINARI_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": store.summary["episodes"],
        "total_steps": store.summary["steps"],
        "observation_space": json.dumps({"type": "Dict", "subspaces": spaces}),
        "action_space": json.dumps(_build_box_space((3,), "float32", -action_bound, action_bound)),
        "latentnav": export_metadata.model_dump(),
    }


def _build_box_space(shape: tuple[int, ...], dtype: str, low: float, high: float) -> dict[str, Any]:
    """Return a Gymnasium `Box` space in Minari's JSON serialization."""
    low, high = (np.full(shape, limit).tolist() for limit in (low, high))
    return {"type": "Box", "dtype": dtype, "shape": shape, "low": low, "high": high}
