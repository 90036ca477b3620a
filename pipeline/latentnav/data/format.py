"""The episode store format: its constants, checksums, value ranges and summary.

The writer and the reader share these definitions. A store is a Zarr 3 group with one array
`frames/NAME` for each frame field and one array `episodes/NAME` for each of `EPISODE_FIELDS`.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from latentnav.task.types import Episode, FieldSpec, Outcome

STORE_FORMAT = "latentnav episodes"
STORE_VERSION = 2
CHUNK_ROWS = 512
SHARD_ROWS = 16 * CHUNK_ROWS

EPISODE_FIELDS = {
    "steps": FieldSpec((), "int32", "steps", "one fewer than the episode's frames"),
    "outcome": FieldSpec((), "T", "", "success, fall or timeout"),
    "scene": FieldSpec((), "T", "", "the scene, as a line of a scene file; empty in a log"),
}


def serialize_rows(rows: np.ndarray) -> bytes:
    """Return the bytes to hash: one line for each string, or the raw values of a numeric array."""
    return (
        "".join(f"{row}\n" for row in rows).encode() if rows.dtype.kind == "T" else rows.tobytes()
    )


def combine_hashes(hashes: Iterable[str]) -> str:
    """Return a store's SHA-256 checksum from the hexadecimal checksums of its arrays, in order."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


class ValueRange(NamedTuple):
    """The minimum and maximum of a field. The names are keys of the array's attributes.

    A vector of 2 or 3 components has one value per component. Any other field has a single value.
    """

    least: list[float]
    greatest: list[float]


def extend_value_range(value_range: ValueRange | None, rows: np.ndarray) -> ValueRange | None:
    """Return `value_range` extended to cover the (N, ...) `rows`. None is the empty range."""
    if not len(rows):
        return value_range
    values = rows if rows.shape[1:] in ((2,), (3,)) else rows.reshape(-1, 1)
    bounds = np.array([values.min(0), values.max(0), *(value_range or ())], float)
    return ValueRange(bounds.min(0).tolist(), bounds.max(0).tolist())


class SummaryAccumulator:
    """Accumulates a store's `summary` attribute from episodes with the fields `field_names`."""

    def __init__(self, field_names: Collection[str]) -> None:
        self._has_contact_field = "contact" in field_names
        self._outcome_counts: Counter[str] = Counter()
        self._step_count = self._contact_episode_count = 0

    def add_episode(self, episode: Episode) -> None:
        self._outcome_counts[episode.outcome] += 1
        self._step_count += episode.steps
        self._contact_episode_count += self._has_contact_field and any(episode.frames.contact)

    def get_summary(self) -> dict[str, Any]:
        """Return the totals. `episodes_with_contact` is None if there is no `contact` field."""
        return {
            "episodes": self._outcome_counts.total(),
            "steps": self._step_count,
            "outcomes": {outcome.value: self._outcome_counts[outcome] for outcome in Outcome},
            "episodes_with_contact": self._contact_episode_count
            if self._has_contact_field
            else None,
        }
