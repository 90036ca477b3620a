"""Grouping of the files of a split recording by the times of their messages."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from latentnav.data.formats.common import NoteCallback
from latentnav.data.formats.rosbag.bag import open_bag

MAX_SPLIT_GAP = 1.0  # s from the last message of one part to the first of the next
MAX_SPLIT_OVERLAP = 0.1  # s; a recorder does not write its topics in exact order


class _SplitFile(NamedTuple):
    """The time range and topics of one file of a recording."""

    path: Path
    start_ns: int
    end_ns: int
    is_ros2: bool
    topics: frozenset[str]


def group_split_files(paths: Sequence[Path], note: NoteCallback) -> list[list[Path]]:
    """Return each recording's files in time order. Recordings keep their order in `paths`."""
    # `zstd -d` and an interrupted compression leave a file beside its compressed copy.
    paths = [path for path in paths if path.suffix != ".zstd" or path.with_suffix("") not in paths]
    parts = [_read_split_file(path) for path in paths] if len(paths) > 1 else []
    if not any(part.topics for part in parts):
        return [[path] for path in paths]
    recordings: list[list[_SplitFile]] = []
    for part in sorted(parts, key=lambda part: part.start_ns):
        if not part.topics:
            note(f"{part.path}: skipped, since it has no messages")
        elif candidates := [
            recording for recording in recordings if _is_continuation(recording[-1], part)
        ]:
            # Simultaneous recordings of two robots differ only in their paths.
            max(candidates, key=lambda recording: _count_common_prefix(recording[-1], part)).append(
                part
            )
        else:
            recordings.append([part])
    groups = [[part.path for part in recording] for recording in recordings]
    return sorted(groups, key=lambda group: min(map(paths.index, group)))


def _read_split_file(path: Path) -> _SplitFile:
    with open_bag([path]) as bag:
        return _SplitFile(path, bag.start_ns, bag.end_ns, bag.is_ros2, frozenset(bag.topics))


def _is_continuation(previous: _SplitFile, part: _SplitFile) -> bool:
    return (
        previous.is_ros2 == part.is_ros2
        and previous.start_ns < part.start_ns
        and -MAX_SPLIT_OVERLAP <= (part.start_ns - previous.end_ns) / 1e9 <= MAX_SPLIT_GAP
        and 2 * len(previous.topics & part.topics) >= min(len(previous.topics), len(part.topics))
    )


def _count_common_prefix(first: _SplitFile, second: _SplitFile) -> int:
    pairs = zip(str(first.path.absolute()), str(second.path.absolute()), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
