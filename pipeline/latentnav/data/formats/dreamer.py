"""Import of Dreamer's .npz replay files, in which a row's flags describe its own observation.

Versions 1 and 2 write a file for each episode, with the action that led into each observation.
Version 3 writes chunks of many episodes, with the action taken after each observation.
"""

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from latentnav.data.formats.alignment import convert_raw_episode
from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    NoteCallback,
    iterate_with_progress,
    translate_read_errors,
)
from latentnav.data.formats.d4rl import require_detectable_resets, split_episodes
from latentnav.data.formats.field_mapping import NEXT_PREFIX
from latentnav.task.types import REQUIRED_FIELDS
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import validate_npz_size

DREAMER_V3_KEYS = {"stepid", "reset"}
# Names that Dreamer never writes. They mark D4RL-style arrays that were saved with NumPy.
D4RL_KEYS = {"terminals", "timeouts", "terminations", "truncations", "dones"}


def is_d4rl_npz(file: Path) -> bool:
    """Return whether the .npz `file` holds D4RL-style arrays instead of a Dreamer replay."""
    with translate_read_errors(file), ZipFile(file) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    has_d4rl_keys = bool(D4RL_KEYS & names) or any(name.startswith(NEXT_PREFIX) for name in names)
    return has_d4rl_keys and "is_first" not in names


def read_dreamer_episodes(
    files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield the episodes of .npz `files`, in Dreamer's or D4RL's layout."""
    for file in iterate_with_progress(files, "files"):
        with translate_read_errors(file):
            arrays = _read_arrays(file, options, note)
            is_d4rl = is_d4rl_npz(file)
            action_leads = not is_d4rl and not DREAMER_V3_KEYS & arrays.keys()
            raw_episodes = split_episodes(
                arrays, options, str(file), action_leads=action_leads, flags_lead=not is_d4rl
            )
        if is_d4rl:
            require_detectable_resets(raw_episodes, options, str(file))
        for raw_episode in raw_episodes:
            yield from convert_raw_episode(raw_episode, options, note)


def _read_arrays(
    file: Path, options: DatasetImportOptions, note: NoteCallback
) -> dict[str, np.ndarray]:
    """Read every non-scalar array. Pickled arrays are skipped, since they could run code."""
    arrays = {}
    with ZipFile(file) as archive:
        validate_npz_size(file, archive, "split it, or use HDF5")
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            name = member.removesuffix(".npy")
            try:
                with archive.open(member) as content:
                    arrays[name] = np.lib.format.read_array(content, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                if name in (*REQUIRED_FIELDS, *options.names.values()):
                    raise FormatError(
                        f"{file}: {name} is pickled, and reading it could run code; "
                        "save it as an array of numbers"
                    ) from None
                note(f"{name} was omitted, since it is pickled")
    return {name: array for name, array in arrays.items() if array.ndim}
