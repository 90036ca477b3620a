"""Time inspection, export, import and training on a store of ten times the pipeline's data.

Run `python -m benchmarks.datasets` on an idle machine, after `dvc repro`. It updates
benchmarks/results/other.md. The store repeats the collected episodes, which does not reduce its
size, because each chunk of 512 frames is compressed independently.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import wraps
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import click
from benchmarks.pages import format_table, report_table

from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.scaffold import create_project
from latentnav.project.stages.context import Round

STORE_PATH = Path("datasets/large.zarr")
WORK_DIRECTORY = Path("benchmarks/work")
SHOW_RUN_COUNT = 5

Row = tuple[str, str, str]  # the quantity, its measured value and its target


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


def build_large_store(manifest_path: Path, target: Path, size_factor: float) -> dict[str, Any]:
    from latentnav.data.manifest import read_store_manifest
    from latentnav.data.store import write_store
    from latentnav.project.datasets.inspection import summarize_store
    from latentnav.task.types import Episode
    from latentnav.utils.progress import show_progress

    stores = read_store_manifest(manifest_path)
    episode_count = round(size_factor * sum(store.summary["episodes"] for store in stores))

    def iter_episodes() -> Iterator[Episode]:
        repeated_episodes = chain.from_iterable(
            store.iter_episodes() for store in chain.from_iterable(repeat(stores))
        )
        with show_progress("building", episode_count) as progress:
            for episode in islice(repeated_episodes, episode_count):
                yield episode
                progress.advance()

    return summarize_store(target.stem, write_store(target, iter_episodes(), stores[-1].provenance))


def remove_range_attributes(store: Path) -> None:
    """Remove each array's min and max attributes, which the first release did not write."""
    import zarr

    for _, array in zarr.open_group(store / "frames", mode="r+").arrays():
        del array.attrs["least"], array.attrs["greatest"]


def run_data_command(project: Path, *arguments: object) -> ResourceUsage:
    """Run `latentnav data …` in a subprocess, so that the time includes Python's startup."""
    command = [sys.executable, TEMPLATE_DIRECTORY / "cli.py", "data", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"'data {arguments[0]}' failed, as shown above")
    unit = 1 if sys.platform == "darwin" else 1024
    return ResourceUsage(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def measure_commands(project: Path) -> Iterator[Row]:
    def time_show() -> str:
        seconds = (
            run_data_command(project, "show", STORE_PATH.stem).seconds
            for _ in range(SHOW_RUN_COUNT)
        )
        return f"{statistics.median(seconds):.2f} s"

    yield "`data show`", time_show(), "under 1 s"
    for arguments, target in (
        (("verify", STORE_PATH.stem), ""),
        (("export", STORE_PATH.stem, "exported"), "under 1,000 MB"),
        (("import", "exported"), "under 1,000 MB"),
    ):
        cost = run_data_command(project, *arguments)
        yield f"`data {arguments[0]}`", f"{cost.megabytes:.0f} MB, {cost.seconds:.0f} s", target
    remove_range_attributes(project / STORE_PATH)
    yield "`data show`, with no ranges recorded", time_show(), "under 1 s"


def measure_training(store: Path, updates: int | None) -> Iterator[Row]:
    """Train the first round's world model, and time every call that fetches its data."""
    from latentnav.data.replay_buffer import ReplayBuffer
    from latentnav.data.store import Store
    from latentnav.rl.world_model.factory import create_world_model
    from latentnav.rl.world_model.trainer import WorldModelTrainer

    fetch_durations: list[float] = []

    def wrap_with_timer(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call_and_time(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments)
            fetch_durations.append(time.perf_counter() - start)
            return result

        return call_and_time

    class TimedReplayBuffer(ReplayBuffer):
        sample_sequences = wrap_with_timer(ReplayBuffer.sample_sequences)
        get_frames = wrap_with_timer(ReplayBuffer.get_frames)

    params = load_params(Path("params.yaml"))
    config = params.world_model
    updates = updates or config.updates
    model = create_world_model(config, params.camera.build())
    start = time.perf_counter()
    replay_buffer, _ = TimedReplayBuffer.from_stores([Store(store)]).split_held_out()
    loaded = time.perf_counter()
    trainer = WorldModelTrainer(model, replay_buffer, updates, config.learning_rate, params.seed)
    trainer.fit(params.training, "world model")
    load_seconds, fit_seconds, fetch_seconds = (
        loaded - start,
        time.perf_counter() - loaded,
        sum(fetch_durations),
    )
    yield f"Training, {updates} updates", f"{fit_seconds:.0f} s", ""
    yield "Fraction of it spent fetching frames", f"{fetch_seconds / fit_seconds:.1%}", "under 5%"
    yield "Loading and checking the store first", f"{load_seconds:.0f} s", ""
    yield (
        "Fraction of both spent on data",
        f"{(load_seconds + fetch_seconds) / (load_seconds + fit_seconds):.1%}",
        "",
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--times",
    "size_factor",
    type=click.FloatRange(0.01),
    default=10,
    help="The store's size, as a multiple of the pipeline's data.",
)
@click.option("--updates", type=click.IntRange(1), help="[default: world_model.updates]")
@click.option(
    "--manifest",
    "manifest_path",
    type=Path,
    help="The stores to repeat.  [default: the last round's]",
)
def main(size_factor: float, updates: int | None, manifest_path: Path | None) -> None:
    manifest_path = (
        manifest_path or Round(load_params(Path("params.yaml")).rounds.last).manifest_path
    )
    WORK_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        create_project(project := Path(directory).resolve(), preset=None)
        # A child's peak memory counts its parent's, so this process stays small until training.
        with ProcessPoolExecutor(1) as pool:
            store = pool.submit(
                build_large_store, manifest_path, project / STORE_PATH, size_factor
            ).result()
        size = f"{store['episodes']:,} episodes, {store['steps']:,} steps"
        rows = [
            ("Store", f"{size}, {store['bytes'] / 1e6:.0f} MB", ""),
            ("Bytes per step", f"{store['bytes'] / store['steps']:.0f}", "under 300"),
            *measure_commands(project),
            *measure_training(project / STORE_PATH, updates),
        ]
    table = format_table(["", "Measured", "Target"], [list(row) for row in rows])
    report_table("other.md", "large-stores", table)


if __name__ == "__main__":
    main()
