"""Measure the pipeline, CLI, trainers and simulator, and update benchmarks/results/speed.md.

Run `dvc repro` first. It needs an idle machine, and about 50 minutes on two cores.
"""

import tempfile
from importlib import import_module
from pathlib import Path

import click
from benchmarks.pages import get_commit_hash, report_table

# The table NAME is the result of `measure_NAME` in its module.
MODULES = {
    "commands": "commands",
    "repro": "pipelines",
    "quick": "pipelines",
    "episodes": "pipelines",
    "rounds": "pipelines",
    "collection": "simulator",
    "obstacles": "simulator",
    "updates": "updates",
}


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(MODULES), multiple=True, help="Measure only this table.")
@click.option(
    "--work",
    "work_directory",
    type=Path,
    help="Keeps the projects.  [default: a temporary directory]",
)
def main(only: tuple[str, ...], work_directory: Path | None) -> None:
    commit = get_commit_hash()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in only or MODULES:
            measure = getattr(import_module(f"benchmarks.speed.{MODULES[name]}"), f"measure_{name}")
            table = measure((work_directory or Path(temporary_directory)).resolve())
            report_table("speed.md", name, table, f"On commit `{commit}`.")


if __name__ == "__main__":
    main()
