"""Callbacks that record or interrupt training, in a module that child processes can import."""

import os
import signal
from functools import partial

import lightning
import psutil
import torch

from latentnav.cli.main import main
from latentnav.utils.exceptions import UserError


def attach_callback(module, callback, *arguments):
    module.configure_callbacks = partial(callback, *arguments)
    return module


class RankRecorderCallback(lightning.Callback):
    """Save the metrics, weights, socket addresses and device of each rank."""

    def __init__(self, directory):
        self.directory, self.metrics = directory, {}

    def on_train_batch_end(self, trainer, module, metrics, update, _):
        self.metrics[update] = [float(value) for value in metrics.values()]

    def on_train_end(self, trainer, module):
        sockets = psutil.Process().net_connections()
        record = {
            "figures": self.metrics,
            "weights": {name: value.detach().cpu() for name, value in module.named_parameters()},
            "addresses": {connection.laddr.ip for connection in sockets},
            "device": module.device.type,
        }
        torch.save(record, self.directory / f"{trainer.global_rank}.pt")


class FaultInjectionCallback(lightning.Callback):
    """Interrupt the last rank before `update` with `signal_number`, or else with `UserError`."""

    def __init__(self, update, signal_number=None):
        self.update, self.signal_number = update, signal_number

    def on_train_batch_start(self, trainer, module, update, _):
        if update == self.update and trainer.global_rank == trainer.world_size - 1:
            if self.signal_number is None:
                raise UserError("broken off")
            signal.raise_signal(self.signal_number)


def run_stage_with_checkpoints(name):
    """Run a stage with a checkpoint after every update. This is a child process's entry point."""
    os.environ["LATENTNAV_CHECKPOINT_SECONDS"] = "0"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run would ignore it
    main(["stage", name])
