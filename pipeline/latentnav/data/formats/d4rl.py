"""Import of D4RL-style HDF5: concatenated episodes, with a flag on the last row of each.

Row t holds an observation, the action taken after it, and the flags of the step that follows.
"""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from latentnav.data.formats import hdf5
from latentnav.data.formats.alignment import RawEpisode, convert_raw_episode
from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    NoteCallback,
    iterate_with_progress,
)
from latentnav.data.formats.episode_boundaries import END_FLAGS, read_flags
from latentnav.data.formats.field_mapping import (
    Columns,
    find_columns,
    find_next_columns,
    require_same_length,
)
from latentnav.utils.exceptions import FormatError

RESET_INDICATORS = {"timeout", "done", "first", "pose", "motion"}  # flags, or fields that jump
OBSERVATION_TOLERANCE = 0.01  # between an observation and its copy in the next observations


def read_d4rl_episodes(
    files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield the episodes of D4RL-style HDF5 `files`."""
    for file in files:
        with hdf5.open_hdf5(file) as root:
            raw_episodes = split_episodes(hdf5.find_arrays(root, str(file)), options, str(file))
            require_detectable_resets(raw_episodes, options, str(file))
            for raw_episode in iterate_with_progress(raw_episodes, "episodes"):
                yield from convert_raw_episode(raw_episode, options, note)


def split_episodes(
    arrays: Mapping[str, Any], options: DatasetImportOptions, location: str, **alignment: Any
) -> list[RawEpisode]:
    """Split concatenated arrays into episodes. Rows after the last flag form a final episode.

    Args:
        arrays: Arrays of equal length, by path.
        options: The options of `data import`.
        location: The file, for error messages.
        **alignment: `action_leads` and `flags_lead` of each `RawEpisode`.
    """
    columns = find_columns(arrays, options, location)
    next_columns = find_next_columns(arrays, columns)
    require_same_length([*columns.values(), *next_columns.values()], location)
    starts = [[0, len(columns["mask"])]]
    for role in columns.keys() & {*END_FLAGS, "first"}:
        starts.append(
            (np.flatnonzero(read_flags(columns, role, location)) + (role != "first")).tolist()
        )
    flagged = set().union(*starts)
    unflagged = set(_find_discontinuities(columns, next_columns)) - flagged
    if unflagged and "timeout" in columns and not options.split_at_jumps:
        raise FormatError(
            f"{location}: row {min(unflagged)} is not the next observation of the row before it, "
            "but no flag ends an episode there; if a flag is late or missing, give "
            "--split-at-jumps"
        )
    spans = list(pairwise(sorted(flagged | unflagged)))
    return [
        RawEpisode(
            f"{location}: episode {index} (from row {start})" if len(spans) > 1 else location,
            _slice_columns(columns, start, stop),
            _slice_columns(next_columns, start, stop),
            **alignment,
        )
        for index, (start, stop) in enumerate(spans)
    ]


def require_detectable_resets(
    raw_episodes: list[RawEpisode], options: DatasetImportOptions, location: str
) -> None:
    """Reject concatenated episodes if no array could reveal a reset after a timeout."""
    if not raw_episodes or "timeout" in options.names:
        return
    if not (raw_episodes[0].next_columns or raw_episodes[0].columns.keys() & RESET_INDICATORS):
        raise FormatError(
            f"{location} has no timeouts, next observations or poses, so its episode boundaries "
            "are unknown; name the flags with --map timeout=NAME, or give --map timeout= if no "
            "episode before the last one timed out"
        )


def _find_discontinuities(columns: Columns, next_columns: Columns) -> list[int]:
    """Return the indices of the rows that differ from the previous row's next observation."""
    starts = []
    for name in next_columns.keys() & {"command", "goal", "tilt", "pose"}:
        observations, next_observations = columns[name].read_rows(), next_columns[name].read_rows()
        if (
            observations.shape == next_observations.shape
            and observations.ndim == 2
            and observations.dtype.kind == next_observations.dtype.kind == "f"
        ):
            starts += (
                np.flatnonzero(
                    (abs(observations[1:] - next_observations[:-1]) > OBSERVATION_TOLERANCE).any(1)
                )
                + 1
            ).tolist()
    return starts


def _slice_columns(columns: Columns, start: int, stop: int) -> Columns:
    return {role: column[start:stop] for role, column in columns.items()}
