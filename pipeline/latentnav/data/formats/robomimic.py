"""Import of robomimic's HDF5, which has a group `data/demo_N` for each episode.

Row t holds an observation, the action taken after it, and in `next_obs` the observation that
followed. `dones` may mark success or merely the last row, depending on how the file was made.
"""

import json
from dataclasses import replace
from pathlib import Path

import h5py

from latentnav.data.formats import hdf5
from latentnav.data.formats.alignment import RawEpisode, convert_raw_episode
from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    NoteCallback,
    iterate_with_progress,
)
from latentnav.data.formats.downsampling import MAX_RATE, STORE_RATE
from latentnav.data.formats.field_mapping import (
    find_columns,
    find_next_columns,
    require_same_length,
)
from latentnav.utils.exceptions import FormatError


def list_demo_names(root: h5py.File) -> list[str]:
    """Return the names of the episode groups in numeric order, or [] if there are none."""
    return hdf5.list_numbered_members(root.get("data"), "demo")


def read_robomimic_episodes(
    files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield the episodes of `files`. Without `options.rate`, each file's control rate is used."""
    for file in files:
        with hdf5.open_hdf5(file) as root:
            file_options = replace(options, rate=options.rate or _read_control_rate(root, file))
            for name in iterate_with_progress(list_demo_names(root), "episodes"):
                location = f"{file}: {name}"
                arrays = hdf5.find_arrays(root["data"][name], location)
                columns = find_columns(arrays, options, location)
                next_columns = find_next_columns(arrays, columns)
                require_same_length([columns["mask"], *next_columns.values()], location)
                yield from convert_raw_episode(
                    RawEpisode(location, columns, next_columns), file_options, note
                )


def _read_control_rate(root: h5py.File, file: Path) -> float | None:
    """Return `env_kwargs.control_freq` in Hz from the JSON attribute `env_args`, if it is set."""
    hint = "give the number of rows per second with --rate"
    try:
        env_args = json.loads(root["data"].attrs.get("env_args", "{}"))
        rate = (env_args.get("env_kwargs") or {}).get("control_freq")
    except ValueError, TypeError, AttributeError:
        raise FormatError(f"{file}: data/env_args is not a valid JSON object; {hint}") from None
    if rate is None:
        return None
    if not isinstance(rate, int | float) or not STORE_RATE <= rate <= MAX_RATE:
        raise FormatError(
            f"{file}: control_freq is {rate!r:.40}, but only {STORE_RATE:g} to {MAX_RATE} Hz can "
            f"be downsampled to a store's rate; if it is wrong, {hint}"
        )
    return rate
