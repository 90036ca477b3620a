"""Streaming of episodes into a new episode store."""

import hashlib
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from latentnav.data.format import (
    CHUNK_ROWS,
    EPISODE_FIELDS,
    SHARD_ROWS,
    STORE_FORMAT,
    STORE_VERSION,
    SummaryAccumulator,
    ValueRange,
    combine_hashes,
    extend_value_range,
    serialize_rows,
)
from latentnav.data.validation import validate_frames
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.types import FIELDS, Episode, FieldSpec, get_present_fields
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import write_atomically


class _ArrayWriter:
    """Appends rows to one Zarr array in whole shards, and tracks their checksum and range."""

    def __init__(self, group: zarr.Group, name: str, field: FieldSpec) -> None:
        self._field = field
        self._pending_blocks: list[np.ndarray] = []
        self._pending_row_count = 0
        self._digest = hashlib.sha256()
        self._value_range: ValueRange | None = None
        self._array = group.create_array(
            name,
            shape=(0, *field.shape),
            dtype=np.dtype(field.dtype),
            chunks=(CHUNK_ROWS, *field.shape),
            shards=(SHARD_ROWS, *field.shape),
            compressors=ZstdCodec(level=3, checksum=True),
            attributes={"unit": field.unit, "meaning": field.meaning},
        )

    def append_rows(self, rows: Any) -> None:
        self._pending_blocks.append(np.asarray(rows, self._field.dtype))
        self._digest.update(serialize_rows(self._pending_blocks[-1]))
        self._pending_row_count += len(rows)
        if self._pending_row_count >= SHARD_ROWS:
            self._flush_rows(self._pending_row_count - self._pending_row_count % SHARD_ROWS)

    def finalize_array(self) -> str:
        """Write the pending rows and the attributes, and return the checksum of all rows."""
        self._flush_rows(self._pending_row_count)
        range_attributes = self._value_range._asdict() if self._value_range else {}
        self._array.update_attributes({"sha256": self._digest.hexdigest(), **range_attributes})
        return self._digest.hexdigest()

    def _flush_rows(self, row_count: int) -> None:
        if row_count:
            rows = np.concatenate(self._pending_blocks)
            self._array.append(rows[:row_count])
            if rows.dtype.kind != "T":
                self._value_range = extend_value_range(self._value_range, rows[:row_count])
            self._pending_blocks, self._pending_row_count = (
                [rows[row_count:]],
                len(rows) - row_count,
            )


def write_episodes(path: Path, episodes: Iterable[Episode], provenance: dict[str, Any]) -> None:
    """Stream episodes into a new store, which appears at `path` only once it is complete.

    Args:
        path: The store's directory.
        episodes: The episodes, which must all have the same fields.
        provenance: A JSON-serializable description of how the episodes were produced.

    Raises:
        FormatError: An episode is invalid, or its fields differ from the first episode's.
    """
    with write_atomically(path) as temporary_path:
        root = zarr.open_group(temporary_path, mode="w-")
        first_episodes = list(islice(episodes := iter(episodes), 1))
        field_names = list(
            get_present_fields(
                first_episodes[0].frames if first_episodes else FIELDS._replace(rgb=None)
            )
        )
        frame_writers = [
            _ArrayWriter(root, f"frames/{name}", getattr(FIELDS, name)) for name in field_names
        ]
        episode_writers = [
            _ArrayWriter(root, f"episodes/{name}", spec) for name, spec in EPISODE_FIELDS.items()
        ]
        summary = SummaryAccumulator(field_names)
        for index, episode in enumerate(chain(first_episodes, episodes)):
            location = f"{path}: episode {index}" + (
                f" ({episode.scene_id})" if episode.scene else ""
            )
            fields = get_present_fields(validate_frames(episode.frames, location))
            if mismatched_fields := sorted(set(field_names) ^ set(fields)):
                raise FormatError(
                    f"{location} and episode 0 do not both have {', '.join(mismatched_fields)}; "
                    "write them to separate stores"
                )
            for array_writer, rows in zip(frame_writers, fields.values(), strict=True):
                array_writer.append_rows(rows)
            scene = episode.scene.model_dump_json() if episode.scene else ""
            record = (episode.steps, episode.outcome.value, scene)
            for array_writer, value in zip(episode_writers, record, strict=True):
                array_writer.append_rows([value])
            summary.add_episode(episode)
        root.attrs.update(
            format=STORE_FORMAT,
            version=STORE_VERSION,
            step_seconds=CONTROL_DT,
            fields=field_names,
            sha256=combine_hashes(
                array_writer.finalize_array() for array_writer in frame_writers + episode_writers
            ),
            summary=summary.get_summary(),
            provenance=provenance,
        )
