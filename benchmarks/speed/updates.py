"""Compare each training loop's FLOP rate with this CPU's peak matrix multiplication rate."""

import time
from pathlib import Path
from typing import Any

import torch
from benchmarks.devices import TRAINER_NAMES, UpdateTimer, collect_replay_buffer, create_trainer
from benchmarks.pages import ROOT, format_table
from torch.utils.flop_counter import FlopCounterMode

from latentnav.project.config.params_file import ParamsEditor

UPDATE_COUNTS = {"default": 30, "thesis-a": 30, "thesis-a-exact": 3}
MATRIX_SIZE = 1024  # of the matrices that measure the CPU's rate


class FlopCounter(UpdateTimer):
    """Counts the operations of the last update, which is not timed because counting is slow."""

    def __init__(self) -> None:
        super().__init__()
        self.operations = FlopCounterMode(display=False)

    def on_train_batch_start(self, _: Any, trainer: Any, update: int, *__: Any) -> None:
        super().on_train_batch_start()
        if update == trainer.update_count - 1:
            self.operations.__enter__()

    def on_train_end(self, *_: Any) -> None:
        self.operations.__exit__(None, None, None)


def measure_updates(_: Path) -> str:
    rows = []
    for preset, count in UPDATE_COUNTS.items():
        editor = ParamsEditor(ROOT / "params.yaml")
        if preset != "default":
            editor.apply_preset(preset)
        editor.apply_assignment("training.accelerator=cpu")
        params = editor.get_params()
        replay_buffer, peak_flops = (
            collect_replay_buffer(params),
            _measure_peak_flops(params.training.threads),
        )
        for name in TRAINER_NAMES:
            counter = FlopCounter()
            seconds = counter.time_updates(
                create_trainer(name, params, replay_buffer, count), params
            )
            flop_count = counter.operations.get_total_flops()
            utilization = f"{flop_count / seconds / peak_flops:.0%} of {peak_flops / 1e9:.0f}"
            rows.append(
                [f"`{preset}`", name, f"{seconds:.3g}", f"{flop_count / 1e9:,.1f}", utilization]
            )
    header = ["Settings", "Loop", "Seconds per update", "GFLOP", "Fraction of peak GFLOP/s"]
    return format_table(header, rows)


def _measure_peak_flops(threads: int) -> float:
    torch.set_num_threads(threads)
    matrix, min_seconds = torch.randn(MATRIX_SIZE, MATRIX_SIZE), float("inf")
    for _ in range(30):
        start = time.perf_counter()
        matrix @ matrix
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return 2 * MATRIX_SIZE**3 / min_seconds
