"""Create a Lightning trainer from the `training` settings, with one DDP process per device."""

import os
import re
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from rich.console import Console
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from latentnav.rl.config import TrainingConfig
from latentnav.utils.exceptions import DependencyError, OutputError, TrainingError, UserError
from latentnav.utils.parallel.pool import exit_with_parent


def resolve_accelerator(config: TrainingConfig) -> str:
    """Return "cpu" or "cuda". Lightning's own "auto" would also select untested accelerators.

    Raises:
        DependencyError: If `config` requires more CUDA devices than are available.
    """
    cuda_device_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if config.accelerator == "cpu" or (config.accelerator == "auto" and not cuda_device_count):
        return "cpu"
    if not cuda_device_count:
        raise DependencyError(
            "params.yaml: training.accelerator: torch finds no CUDA device; use auto"
        )
    if config.devices > cuda_device_count:
        raise DependencyError(
            f"params.yaml: training.devices: CUDA has only {cuda_device_count} here; lower it"
        )
    return "cuda"


@contextmanager
def open_lightning_trainer(
    config: TrainingConfig, checkpoint_io: CheckpointIO, **options: Any
) -> Iterator[lightning.Trainer]:
    """Yield a Lightning trainer with the given `options`, and translate the failures of its ranks.

    Raises:
        UserError: The same subclass that a rank raised.
        OutputError: If a rank cannot write a file.
        TrainingError: If a rank's process dies.
    """
    # Without an explicit environment, Lightning takes its ranks from SLURM or MPI variables.
    options |= {
        "accelerator": resolve_accelerator(config),
        "plugins": [checkpoint_io, _SingleNodeEnvironment()],
    }
    if options["accelerator"] == "cuda":
        options["deterministic"] = "warn"  # otherwise the summation order depends on thread timing
    if config.devices == 1:
        yield lightning.Trainer(devices=1, **options)
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        strategy = _FileStoreDDPStrategy(Path(temporary_directory, "rendezvous"))
        try:
            yield lightning.Trainer(devices=config.devices, strategy=strategy, **options)
        except ProcessExitedException:
            raise TrainingError(
                "a training process died; if memory ran out, lower training.devices"
            ) from None
        except ProcessRaisedException as error:
            if user_error := _parse_rank_error(str(error)):
                raise user_error from None
            raise
        finally:
            Console(stderr=True).show_cursor()  # a killed rank's progress bar leaves it hidden


def _parse_rank_error(traceback_text: str) -> UserError | None:
    """Rebuild the user error that ended a rank, or return None for any other exception.

    torch passes only the text of a rank's traceback to the parent process, so the exception is
    identified by its class name.
    """
    last_traceback = traceback_text.rpartition("Traceback (most recent call last):\n")[2]
    # Stack frames are indented. The exception line is not, and its message may span lines.
    match = re.search(r"^(?:\S+\.)?(\w+): (.*)", last_traceback, re.MULTILINE | re.DOTALL)
    if match is None:
        return None
    error_types = {error_type.__name__: error_type for error_type in _iter_error_types(UserError)}
    # A rank raises these when it cannot write a checkpoint.
    error_types |= {OSError.__name__: OutputError, PermissionError.__name__: OutputError}
    error_type = error_types.get(match[1])
    # `__new__` sets the message but skips `__init__`, whose parameters vary between subclasses.
    return error_type.__new__(error_type, match[2].strip()) if error_type else None


def _iter_error_types(base: type[UserError]) -> Iterator[type[UserError]]:
    """Yield `base` and all its direct and indirect subclasses."""
    yield base
    for subclass in base.__subclasses__():
        yield from _iter_error_types(subclass)


class _SingleNodeEnvironment(LightningEnvironment):
    """A cluster environment that is always the local machine."""

    @property
    def main_port(self) -> int:
        return 0  # no port is used, and searching for a free one would bind every interface

    def node_rank(self) -> int:
        return 0


class _FileStoreDDPStrategy(DDPStrategy):
    """DDP in child processes. The parent keeps the project lock and receives rank 0's weights."""

    def __init__(self, store_path: Path) -> None:
        # A forked process cannot use CUDA, and is unsafe with Zarr's or autograd's threads. Some
        # heads receive no gradient during the first updates.
        super().__init__(start_method="spawn", find_unused_parameters=True)
        self._store_path = store_path

    def setup_distributed(self) -> None:
        """Rendezvous through a file, because torch's TCP store listens on every interface."""
        exit_with_parent()  # the parent holds the project lock
        loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        self.set_world_ranks()
        torch.distributed.init_process_group(
            self._get_process_group_backend(),
            store=torch.distributed.FileStore(str(self._store_path), self.world_size),
            rank=self.global_rank,
            world_size=self.world_size,
        )
        super().setup_distributed()

    def on_train_start(self) -> None:
        """Restore the default signal handlers.

        With Lightning's handler, a terminated rank exits with status 0 and the parent hangs.
        """
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, signal.SIG_DFL)

    def on_exception(self, exception: BaseException) -> None:
        """Kill all ranks, so that the parent does not release the project lock while one runs."""
        if self.launcher:
            self.launcher.kill(signal.SIGKILL)
        super().on_exception(exception)
