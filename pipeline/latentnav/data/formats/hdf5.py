"""HDF5 utilities for the Minari, robomimic and D4RL formats."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from latentnav.data.formats.common import translate_read_errors
from latentnav.utils.exceptions import FormatError

HDF5_SUFFIXES = (".hdf5", ".h5", ".hdf")
CACHE_BYTES = 64 * 2**20  # for each array; a compressed chunk may span many episodes


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open `path` for reading. Read errors inside the context become a `FormatError`."""
    with (
        translate_read_errors(path),
        h5py.File(path, "r", rdcc_nbytes=CACHE_BYTES, rdcc_nslots=10007) as root,
    ):
        yield root


def list_numbered_members(group: object, prefix: str) -> list[str]:
    """Return the names `PREFIX_N` in `group` in numeric order, with `demo_2` before `demo_10`."""
    names = group if isinstance(group, h5py.Group) else ()
    matching = (name for name in names if re.fullmatch(rf"{prefix}_\d+", str(name)))
    return sorted(matching, key=lambda name: int(name.rpartition("_")[2]))


def find_arrays(group: h5py.Group, location: str) -> dict[str, h5py.Dataset]:
    """Return every non-scalar dataset below `group` by relative path, without reading it."""
    if not isinstance(group, h5py.Group):
        raise FormatError(f"{location} is an array, not a group of arrays; write the file again")
    names: list[str] = []
    group.visit_links(names.append)
    members = ((str(name), group[name]) for name in names)
    arrays = {
        name: member
        for name, member in members
        if isinstance(member, h5py.Dataset) and member.shape
    }
    for name, array in arrays.items():
        # If the other file is missing, a virtual array reads as zeros, or "no obstacle".
        if array.is_virtual or array.external:
            raise FormatError(
                f"{location}: {name} is stored in another file; copy its values into this one"
            )
    return arrays
