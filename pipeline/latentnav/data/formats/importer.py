"""Import of external datasets into a store. This is the only module that detects formats."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import h5py

from latentnav.data.formats import d4rl, dreamer, hdf5, minari, robomimic
from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    FormatReader,
    NoteCallback,
)
from latentnav.data.formats.episode_boundaries import DATASET_HINTS, LOG_HINTS, split_at_jumps
from latentnav.data.formats.rosbag import reader as rosbag_reader
from latentnav.data.formats.rosbag.bag import BAG_METADATA_FILE, is_bag
from latentnav.data.manifest import get_rosbag_import_options
from latentnav.data.plausibility import require_plausible_motion
from latentnav.data.store import IMPORTED_STORES_DIRECTORY, Store, write_store
from latentnav.utils.exceptions import ConfigError, FormatError
from latentnav.utils.io import hash_file, hash_files

SUPPORTED_FORMATS = "Minari, D4RL-style or robomimic HDF5, Dreamer .npz, or ROS .bag or .mcap"
DATASET_OPTIONS = ("angles", "goal_format", "command_scale", "rate")  # invalid for ROS logs


def list_import_files(path: Path) -> list[Path]:
    """Return the files, or ROS 2 recording directories, that the argument `path` refers to."""
    if not path.exists():
        raise FormatError(f"{path}: no such file; check the path")
    if matches := minari.find_minari_files(path):
        return matches
    if path.name == BAG_METADATA_FILE:
        return [path.parent]
    if path.name.endswith(".bag.active"):
        raise FormatError(
            f"{path}: an unfinished bag; run 'rosbag reindex' on it, and rename it to .bag"
        )
    if path.is_file() or is_bag(path):
        return [path]
    if path.suffix == ".zarr":
        raise FormatError(
            f"{path}: a store needs no import; copy it into {IMPORTED_STORES_DIRECTORY}/"
        )
    entries = sorted(path.glob("[!.]*"))
    if matches := [entry for entry in entries if entry.suffix.lower() == ".npz"] or list(
        filter(is_bag, entries)
    ):
        return matches
    raise FormatError(
        f"{path}: holds no dataset that can be imported; name {SUPPORTED_FORMATS} files"
    )


def select_reader(file: Path) -> FormatReader:
    """Return the reader for `file`, detected from its suffix and contents."""
    if is_bag(file):
        return FormatReader("ROS", rosbag_reader.read_bag_episodes)
    if file.suffix.lower() == ".npz":
        return FormatReader(
            "D4RL-style .npz" if dreamer.is_d4rl_npz(file) else "Dreamer",
            dreamer.read_dreamer_episodes,
        )
    if file.suffix.lower() in hdf5.HDF5_SUFFIXES or h5py.is_hdf5(file):
        with hdf5.open_hdf5(file) as root:
            if minari.list_episode_names(root):
                return FormatReader(
                    "Minari", minari.read_minari_episodes, minari.read_export_provenance
                )
            if robomimic.list_demo_names(root):
                return FormatReader("robomimic", robomimic.read_robomimic_episodes)
            return FormatReader("D4RL-style", d4rl.read_d4rl_episodes)
    raise FormatError(f"{file}: not in a format that can be imported; use {SUPPORTED_FORMATS}")


def import_store(
    paths: Sequence[Path], store_path: Path, options: DatasetImportOptions
) -> tuple[Store, list[str]]:
    """Convert datasets of one format into a new store.

    Args:
        paths: The source files or directories.
        store_path: The directory of the new store.
        options: The options of `data import`.

    Returns:
        The store, and notes for the user on what was converted or omitted.
    """
    matches = (file for path in paths for file in list_import_files(path))
    files = list({file.resolve(): file for file in matches}.values())
    reader = select_reader(files[0])
    for file in files[1:]:
        if (other_reader := select_reader(file)).name != reader.name:
            raise FormatError(
                f"{file}: {other_reader.name}, but {files[0]} is {reader.name}; import them "
                "separately"
            )
    for name in DATASET_OPTIONS if options.log else ():
        if getattr(options, name):
            option = f"--{name.replace('_', '-')}"
            raise ConfigError(f"{files[0]}: {option} does not apply to a ROS log; omit it")
    notes: dict[str, None] = {}
    with closing(reader.read_episodes(files, options, notes.setdefault)) as converted:
        episodes = _validate_episodes(converted, files, options, notes.setdefault)
        if (first_episode := next(episodes, None)) is None:
            raise FormatError(
                f"{files[0]}: holds no episodes; check that it was written completely"
            )
        source_provenance = reader.read_provenance(files[0]) if len(files) == 1 else {}
        recorded_options = asdict(options, dict_factory=_replace_paths_with_names)
        # An exported log keeps its camera, which training checks against params.yaml.
        if source_provenance:
            recorded_options["log"] = get_rosbag_import_options(source_provenance)
        provenance = {
            "agent": f"{reader.name} import",
            **source_provenance,
            "imported": {
                "format": reader.name,
                "files": [{"name": file.name, "sha256": _hash_source(file)} for file in files],
                "options": {key: value for key, value in recorded_options.items() if value},
            },
        }
        store = write_store(store_path, chain([first_episode], episodes), provenance)
    return store, list(notes)


def _validate_episodes(
    episodes: EpisodeGenerator, files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield only plausible episodes. A ROS log has no flags, so it is always split at jumps."""
    source = f"{files[0]}" + (f" to {files[-1].name}" if len(files) > 1 else "")
    hints = LOG_HINTS if options.log else DATASET_HINTS
    should_split = options.split_at_jumps or options.log is not None
    split_count = 0
    for index, episode in enumerate(episodes):
        location = f"{source}: episode {index}"
        require_plausible_motion(episode.frames, episode.scene, location, hints, should_split)
        if not should_split:
            yield episode
            continue
        segments = list(split_at_jumps(episode))
        split_count += len(segments) - 1
        for segment in segments:
            require_plausible_motion(segment.frames, segment.scene, location, hints)
            yield segment
    if split_count:
        note(f"episodes were split at {split_count} jump{'s' * (split_count > 1)}")


def _replace_paths_with_names(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `fields` as a JSON-serializable dictionary, with file names in place of paths."""
    return {key: value.name if isinstance(value, Path) else value for key, value in fields}


def _hash_source(path: Path) -> str:
    return hash_files([path], path) if path.is_dir() else hash_file(path)
