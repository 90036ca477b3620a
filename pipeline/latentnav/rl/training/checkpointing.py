"""Safe reading and writing of torch files, and periodic checkpoints from which training resumes."""

import io
import math
import os
import pickle
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from latentnav.utils.exceptions import ConfigError
from latentnav.utils.io import write_atomically

DEFAULT_CHECKPOINT_INTERVAL = 20  # s
CORRUPT_FILE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    EOFError,
    RuntimeError,
    ValueError,
)


def read_tensors(path: Path) -> Any:
    """Load a torch file onto the CPU without executing code from it.

    Returns:
        The content, or None if the file is corrupt or holds more than tensors and plain data.
    """
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch.load does not verify the checksums
                return None
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
        except (*CORRUPT_FILE_ERRORS, OSError):
            return None


def write_tensors(path: Path, content: object) -> None:
    """Write `content` to a torch file atomically.

    It is serialized in memory first, because torch's writer reports a full disk as an internal
    error instead of an `OSError`.
    """
    torch.save(content, buffer := io.BytesIO())
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue())


class UpdateIndexLoader:
    """A data loader of update indices. Unlike a `range`, it resumes from a Lightning checkpoint."""

    def __init__(self, update_count: int) -> None:
        self._update_count, self._next_index = update_count, 0

    def __len__(self) -> int:
        return self._update_count

    def __iter__(self) -> Iterator[int]:
        while self._next_index < self._update_count:
            self._next_index += 1
            yield self._next_index - 1

    def state_dict(self) -> dict[str, int]:
        return {"done": self._next_index}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._next_index = state["done"]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Checkpoint I/O that replaces the previous file only when the new one is complete."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_tensors(Path(path), checkpoint)


class PeriodicCheckpointCallback(lightning.Callback):
    """Overwrite one checkpoint in `directory` every `LATENTNAV_CHECKPOINT_SECONDS` seconds."""

    def __init__(self, directory: Path, accelerator: str) -> None:
        # Another accelerator or library version rounds differently or stores other state.
        versions = f"torch-{torch.__version__}-lightning-{lightning.__version__}"
        self._path = directory / f"{accelerator}-{versions}.ckpt"
        self._interval_seconds = _get_checkpoint_interval()

    def find_last_checkpoint(self) -> Path | None:
        """Return the path of the checkpoint to resume from, or None if it is missing or corrupt."""
        if not self._path.exists():
            return None
        if isinstance(content := read_tensors(self._path), dict) and "loops" in content:
            return self._path
        print(f"{self._path} is damaged, so training starts again", file=sys.stderr)
        return None

    def on_train_start(self, *_: Any) -> None:
        self._next_save_time = time.monotonic() + self._interval_seconds

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _: Any, __: Any, update: int, ___: int
    ) -> None:
        # Broadcast rank 0's decision, because saving is a collective operation.
        if trainer.strategy.broadcast(
            time.monotonic() >= self._next_save_time and not trainer.is_last_batch
        ):
            trainer.save_checkpoint(self._path, weights_only=False)  # includes optimizer state
            self._next_save_time = time.monotonic() + self._interval_seconds


def _get_checkpoint_interval() -> float:
    setting = os.environ.get("LATENTNAV_CHECKPOINT_SECONDS") or DEFAULT_CHECKPOINT_INTERVAL
    try:
        seconds = float(setting)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ConfigError(f"LATENTNAV_CHECKPOINT_SECONDS is '{setting}'; set it to a number from 0")
    return seconds
