"""Time the interactive CLI commands in this checkout."""

from pathlib import Path
from statistics import median

from benchmarks.pages import ROOT, format_table
from benchmarks.speed.running import time_command

RUN_COUNT = 3
TARGET_SECONDS = {
    "--help": "0.3",
    "status": "2",
    "retrain --dry-run": "–",
    "data list": "–",
    "data show r1": "1",
    "data verify r1": "–",
    "evaluate --episodes 1": "–",
    "evaluate --task speed --episodes 2000": "–",
}


def measure_commands(_: Path) -> str:
    rows = [
        [
            f"`{command}`",
            f"{median(time_command(ROOT, *command.split()) for _ in range(RUN_COUNT)):.2f}",
            target,
        ]
        for command, target in TARGET_SECONDS.items()
    ]
    return format_table(["`latentnav`", f"Seconds, median of {RUN_COUNT}", "Target"], rows)
