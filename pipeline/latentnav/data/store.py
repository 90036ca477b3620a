"""Reading of episode stores: self-describing Zarr groups whose checksums are verified on read."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from latentnav.data.format import (
    EPISODE_FIELDS,
    SHARD_ROWS,
    STORE_FORMAT,
    STORE_VERSION,
    ValueRange,
    combine_hashes,
    serialize_rows,
)
from latentnav.data.legacy import compute_value_range
from latentnav.data.writer import write_episodes
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import (
    FIELDS,
    Episode,
    FieldSpec,
    Outcome,
    create_frames,
    get_present_fields,
)
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import require_version

RESTORE_HINT = "restore it with 'dvc checkout --force', or collect it again with 'dvc repro'"
IMPORTED_STORES_DIRECTORY = Path("datasets/imported")
MAX_SHARD_VALUES = SHARD_ROWS * math.prod(get_present_fields(FIELDS)["rgb"].shape)


def _rechunk_blocks(blocks: Iterator[np.ndarray], lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the concatenated rows of `blocks` in chunks of the given `lengths`."""
    remaining = next(blocks)
    for length in lengths:
        parts = [remaining[:length]]
        while (length := length - len(parts[-1])) and (
            next_block := next(blocks, None)
        ) is not None:
            remaining = next_block
            parts.append(remaining[:length])
        remaining = remaining[len(parts[-1]) :]
        yield np.concatenate(parts)
    for _ in blocks:  # exhaust the iterator, which verifies its checksum at the end
        pass


def get_recovery_hint(path: Path) -> str:
    """Return the instructions for repairing the store at `path`.

    No stage can recreate an imported store, and `dvc repro` may have recorded its damaged state, so
    its .dvc file must be restored too.
    """
    if not path.parent.match(str(IMPORTED_STORES_DIRECTORY)):
        return RESTORE_HINT
    path = IMPORTED_STORES_DIRECTORY / path.name
    return (
        f"run 'git restore {path}.dvc' and 'dvc checkout --force {path}', "
        "or recreate it with 'latentnav data import --force'"
    )


class Store:
    """A read-only episode store. Every array that is read is verified against its checksum.

    Args:
        path: The store's directory.
        recovery_hint: The instructions in errors about damage. The default is
            `get_recovery_hint(path)`.

    Attributes:
        sha256: The checksum of all arrays.
        summary: The episode, step and outcome counts.
        provenance: How the episodes were collected or imported.
        field_names: The frame fields that the store has.
        missing_fields: The frame fields that it lacks, not counting `rgb`.
        array_names: The paths of its arrays, such as `frames/mask` and `episodes/steps`.

    Raises:
        FormatError: The store is missing or damaged.
    """

    def __init__(self, path: Path, recovery_hint: str | None = None) -> None:
        self.path, self.recovery_hint = path, recovery_hint or get_recovery_hint(path)
        if not (path / "zarr.json").is_file():
            raise FormatError(f"{path}: no episode store here; fetch it or run 'dvc repro'")
        with self._translate_read_errors("zarr.json"):
            self._root = zarr.open_group(path, mode="r", zarr_format=3, use_consolidated=False)
        attributes: dict[str, Any] = self._root.attrs.asdict()
        if attributes.get("format") != STORE_FORMAT:
            raise FormatError(f"{path}: a Zarr group, but not a latentnav episode store")
        require_version(path, attributes.get("version"), STORE_VERSION)
        with self._translate_read_errors("zarr.json"):
            self.sha256: str = attributes["sha256"]
            self.summary: dict[str, Any] = attributes["summary"]
            self.provenance: dict[str, Any] = attributes["provenance"]
            self.field_names: list[str] = attributes["fields"]
            if unknown_fields := set(self.field_names) - set(
                FIELDS._fields
            ):  # names are used as paths
                raise ValueError(f"unknown field {str(unknown_fields.pop())[:60]!r}")
        self.missing_fields = [
            name for name in FIELDS._fields if name not in (*self.field_names, "rgb")
        ]
        self.array_names = [f"frames/{name}" for name in self.field_names]
        self.array_names += [f"episodes/{name}" for name in EPISODE_FIELDS]
        # An array copied from another store matches its own checksum, but not the combined one.
        hashes = (str(self._open_array(name).attrs.get("sha256")) for name in self.array_names)
        if combine_hashes(hashes) != self.sha256:
            raise FormatError(f"{path}: its arrays do not match its checksum; {self.recovery_hint}")

    def get_fields(self) -> dict[str, FieldSpec]:
        """Return the specification of each frame field, from the store's own metadata."""
        arrays = {name: self._open_array(f"frames/{name}") for name in self.field_names}
        return {
            name: FieldSpec(
                array.shape[1:],
                array.dtype.name,
                str(array.attrs["unit"]),
                str(array.attrs["meaning"]),
            )
            for name, array in arrays.items()
        }

    def get_value_range(self, field: str) -> ValueRange | None:
        """Return the range of a frame field, or None if the store is empty.

        The range is read from the array's attributes. If they lack it, the whole array is scanned.
        """
        attributes: dict[str, Any] = self._open_array(f"frames/{field}").attrs.asdict()
        if all(key in attributes for key in ValueRange._fields):
            return ValueRange(*(attributes[key] for key in ValueRange._fields))
        return compute_value_range(self.iter_blocks(f"frames/{field}"))

    def iter_blocks(self, name: str) -> Iterator[np.ndarray]:
        """Yield the rows of an array such as `frames/mask`, one shard at a time.

        The checksum is verified after the last block, so the caller must exhaust the iterator.
        """
        array, digest = self._open_array(name), hashlib.sha256()
        for start in range(0, max(array.shape[0], 1), SHARD_ROWS):
            with self._translate_read_errors(name):
                rows = np.asarray(array[start : start + SHARD_ROWS])
            digest.update(serialize_rows(rows))
            yield rows
        # Zarr reads a missing shard as zeros, which in a mask would mean "no obstacle".
        if digest.hexdigest() != array.attrs.get("sha256"):
            cause = f"{name} does not match its checksum"
            if missing_shard := self._find_missing_shard(name):
                cause += f", and its shard {missing_shard} is absent"
            raise FormatError(f"{self.path}: {cause}; {self.recovery_hint}")

    def iter_filled_blocks(self, name: str) -> Iterator[np.ndarray]:
        """Iterate like `iter_blocks`, but fill a missing field with NaN, or False if Boolean."""
        if name in self.array_names:
            return self.iter_blocks(name)
        if name == "frames/rgb":
            raise FormatError(f"{self.path}: has no color images; exclude it from RGB training")
        field = getattr(FIELDS, name.removeprefix("frames/"))
        shape = (self._open_array("frames/command").shape[0], *field.shape)
        return iter([np.full(shape, False if field.dtype == "bool" else np.nan, field.dtype)])

    def verify_checksums(self) -> None:
        """Read all arrays in constant memory, and raise a `FormatError` if any is damaged."""
        for name in self.array_names:
            for _ in self.iter_blocks(name):
                pass

    def read(self, name: str) -> np.ndarray:
        """Return a whole array, such as `frames/goal` or `episodes/steps`."""
        return np.concatenate(list(self.iter_blocks(name)))

    def episodes(self) -> list[Episode]:
        """Load all episodes, at about 4.3 kB per frame. Missing fields and scenes are None."""
        return list(self._decode_episodes())

    def iter_episodes(self) -> Iterator[Episode]:
        """Yield the episodes in order, holding one shard of each array in memory."""
        # Verify first, since a caller that stops early would never reach the checksums.
        self.verify_checksums()
        yield from self._decode_episodes()

    def _decode_episodes(self) -> Iterator[Episode]:
        lengths = self.read("episodes/steps") + 1
        fields = (
            _rechunk_blocks(self.iter_blocks(f"frames/{name}"), lengths)
            for name in self.field_names
        )
        string_columns = (
            chain.from_iterable(self.iter_blocks(f"episodes/{name}"))
            for name in ("scene", "outcome")
        )
        # `strict=True` also exhausts every iterator, which then verifies its checksum.
        for scene, outcome, *rows in zip(*string_columns, *fields, strict=True):
            frames = create_frames(**dict(zip(self.field_names, rows, strict=True)))
            with self._translate_read_errors("episodes/outcome"):
                parsed_outcome = Outcome(outcome)
            with self._translate_read_errors("episodes/scene"):
                parsed_scene = Scene.parse(json.loads(scene), "") if scene else None
            yield Episode(parsed_scene, frames, parsed_outcome)

    def _find_missing_shard(self, name: str) -> str | None:
        """Return the key of the first missing shard. Zarr also omits valid all-zero shards."""
        array = self._open_array(name)
        starts = range(0, array.shape[0], SHARD_ROWS)
        keys = (f"c/{start // SHARD_ROWS}" + "/0" * (array.ndim - 1) for start in starts)
        return next((key for key in keys if not (self.path / name / key).is_file()), None)

    def _open_array(self, name: str) -> zarr.Array:
        # Zarr 2's metadata could name the pickle codec, which runs code. Zarr 3 has no such codec.
        with self._translate_read_errors(name):
            array = zarr.open_array(self.path / name, mode="r", zarr_format=3)
            for shape in ((SHARD_ROWS, *array.shape[1:]), array.chunks, array.shards or ()):
                if math.prod(shape) > MAX_SHARD_VALUES:
                    raise ValueError(f"blocks of shape {shape} are too large")
            return array

    @contextmanager
    def _translate_read_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, RuntimeError, OSError) as error:
            raise FormatError(
                f"{self.path}: {name} is damaged ({error}); {self.recovery_hint}"
            ) from None


def write_store(path: Path, episodes: Iterable[Episode], provenance: dict[str, Any]) -> Store:
    """Write a new store with `write_episodes`, and open it."""
    write_episodes(path, episodes, provenance)
    return Store(path)
