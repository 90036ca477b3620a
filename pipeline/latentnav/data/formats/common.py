"""The import options, the reader interface and the utilities that all formats share."""

import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.task.se2 import transform_to_local, wrap_to_pi
from latentnav.task.types import Episode, Outcome
from latentnav.utils.exceptions import FormatError, UserError
from latentnav.utils.progress import show_progress

MIN_PROGRESS_TOTAL = 20  # episodes or files; fewer finish too quickly to need a progress bar
_READ_ERRORS = (
    *(OSError, ValueError, LookupError, TypeError, RuntimeError, EOFError, MemoryError),
    *(BadZipFile, zlib.error, SyntaxError, TokenError),
)


@dataclass(frozen=True)
class DatasetImportOptions:
    """The options of `data import`. The field names are keys of a store's provenance.

    Attributes:
        names: The source array or topic for each field (`--map`). An empty name omits the field.
        actions: How actions are converted to commands (`--actions`).
        masks: "labels" or "grey", or None to infer the mask type from the values.
        ending: The outcome of an episode whose end flag is ambiguous.
        log: The options of a ROS log, or None for any other format.
        angles: "degrees" or "radians" by field name, or under the key "all".
        goal_format: "polar", "robot" or "world".
        command_scale: The source's forward, left and turn values for a command of 1.
        rate: The source's row rate in Hz.
        split_at_jumps: Whether to split episodes at discontinuities instead of rejecting them.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    actions: str | None = None
    masks: str | None = None
    ending: str | None = None
    log: LogConfig | None = None
    angles: Mapping[str, str] = field(default_factory=dict)
    goal_format: str | None = None
    command_scale: tuple[float, float, float] | None = None
    rate: float | None = None
    split_at_jumps: bool = False


# Reports to the user what was converted or omitted. A repeated note is shown once.
NoteCallback = Callable[[str], None]
EpisodeGenerator = Generator[Episode]


class FormatReader(NamedTuple):
    """The functions that read one dataset format.

    Attributes:
        name: The format's name in messages and provenance.
        read_episodes: Yields the episodes of a list of files. It shows its own progress, and raises
            a `UserError` that names the file.
        read_provenance: Returns the provenance that a file records, if any.
    """

    name: str
    read_episodes: Callable[[list[Path], DatasetImportOptions, NoteCallback], EpisodeGenerator]
    read_provenance: Callable[[Path], dict[str, Any]] = lambda path: {}


@contextmanager
def translate_read_errors(location: object) -> Iterator[None]:
    """Convert the exceptions of file parsers into a `FormatError` that names `location`."""
    try:
        yield
    except UserError, PermissionError:
        raise
    except _READ_ERRORS as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise FormatError(
            f"{location}: damaged or truncated ({cause}); copy or write it again"
        ) from None


@contextmanager
def count_progress(
    description: str, total: int, min_total: int = MIN_PROGRESS_TOTAL
) -> Iterator[Callable[[], None]]:
    """Yield a callback to call after each item. Below `min_total` items, no progress is shown."""
    if total < min_total:
        yield lambda: None
        return
    with show_progress(description, total) as bar:
        yield bar.advance


def iterate_with_progress[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    """Yield `items` while showing a progress bar."""
    with count_progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance()


def compute_odometry(poses: np.ndarray, previous_pose: np.ndarray) -> np.ndarray:
    """Return the (N, 3) forward, left and yaw displacements, each in the previous pose's frame.

    Args:
        poses: (N, 3) x and y in m and yaw in rad, in a fixed frame.
        previous_pose: The pose that precedes `poses[0]`.
    """
    previous_poses = np.vstack([previous_pose, poses[:-1]])
    forward, left = transform_to_local(previous_poses, poses[:, 0], poses[:, 1])
    return np.stack([forward, left, wrap_to_pi(poses[:, 2] - previous_poses[:, 2])], axis=-1)


def split_long_episode(
    frame_count: int, max_steps: int, outcome: Outcome
) -> Iterator[tuple[slice, Outcome]]:
    """Yield the frame slice and the outcome of each segment of at most `max_steps` steps.

    Consecutive segments share a frame, so no step is lost. All but the last end as timeouts.
    """
    step_count = frame_count - 1
    for start, stop in pairwise([*range(0, max(step_count, 1), max_steps), step_count]):
        yield slice(start, stop + 1), outcome if stop == step_count else Outcome.TIMEOUT
