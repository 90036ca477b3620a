"""Time CLI commands in subprocesses, including Python's startup and all child processes."""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

STAGE_START_PATTERN = re.compile(r"Running stage '(.+)'")
STARTUP_LABEL = "before the first stage"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # peak total RSS of all processes, which counts shared pages in each


def time_command(project: Path, *arguments: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "cli.py", *arguments]
    subprocess.run(command, cwd=project, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure_stage_costs(project: Path, *arguments: str) -> dict[str, Cost]:
    """Run `latentnav retrain`. A stage's cost includes DVC's work up to the start of the next."""
    command = [sys.executable, "cli.py", "retrain", *arguments]
    start_times, memory_samples = {STARTUP_LABEL: time.perf_counter()}, [(0.0, 0)]
    with psutil.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        threading.Thread(target=_sample_memory, args=(process, memory_samples), daemon=True).start()
        for line in process.stdout:
            print(line, end="", flush=True)
            if stage := STAGE_START_PATTERN.match(line):
                start_times[stage[1]] = time.perf_counter()
    if process.returncode:
        sys.exit(f"{project}: the pipeline failed, as shown above")
    end_times = [*list(start_times.values())[1:], time.perf_counter()]
    return {
        name: Cost(
            end - start,
            max(
                (size for timestamp, size in memory_samples if start <= timestamp <= end), default=0
            )
            / 1e9,
        )
        for (name, start), end in zip(start_times.items(), end_times, strict=True)
    }


def sum_costs(costs: dict[str, Cost]) -> Cost:
    seconds, gigabytes = zip(*costs.values(), strict=True)
    return Cost(sum(seconds), max(gigabytes))


def _sample_memory(process: psutil.Popen, memory_samples: list[tuple[float, int]]) -> None:
    while process.returncode is None:
        with suppress(psutil.Error):  # a process has just exited
            processes = [process, *process.children(recursive=True)]
            memory_samples.append(
                (time.perf_counter(), sum(member.memory_info().rss for member in processes))
            )
        time.sleep(0.5)
