"""Train the thesis's models, evaluate all methods, and update benchmarks/results/comparison.md.

Run `dvc repro` first, then `python -m benchmarks.comparison`. It takes about 40 minutes on two
cores. Each preset becomes a DVC project under `--work`, which must be new.
"""

import json
from pathlib import Path

import click
from benchmarks.comparison.page import write_page
from benchmarks.comparison.scoring import evaluate_methods
from benchmarks.comparison.training import train_presets
from benchmarks.pages import RESULTS_DIRECTORY, ROOT, get_commit_hash

from latentnav.utils.io import write_json

RESULTS_PATH = RESULTS_DIRECTORY / "comparison.json"
STEPS = ("train", "score", "write")


@click.command(help=__doc__)
@click.option(
    "--work",
    "work_directory",
    type=click.Path(path_type=Path),
    default=ROOT / "benchmarks/work/comparison",
)
@click.option("--only", type=click.Choice(STEPS), help="Run only this step.")
def main(work_directory: Path, only: str | None) -> None:
    if only in (None, "train"):
        if work_directory.exists():
            raise click.ClickException(
                f"{work_directory} exists; remove it, or give another --work"
            )
        train_presets(work_directory.resolve())
    if only in (None, "score"):
        write_json(
            RESULTS_PATH,
            {"commit": get_commit_hash(), **evaluate_methods(work_directory.resolve())},
        )
    if only in (None, "write"):
        write_page(json.loads(RESULTS_PATH.read_bytes()), work_directory)


if __name__ == "__main__":
    main()
