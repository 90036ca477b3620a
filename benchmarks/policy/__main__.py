"""Train the default policy with other seeds, and with each of its components ablated.

Run `dvc repro` first, then `python -m benchmarks.policy`. It takes about an hour on two cores,
and updates benchmarks/results/policy.md.
"""

import json
from pathlib import Path
from typing import Any

import click
from benchmarks.pages import RESULTS_DIRECTORY, ROOT, get_commit_hash
from benchmarks.policy.ablations import ABLATIONS, run_ablations
from benchmarks.policy.page import write_page
from benchmarks.policy.seeds import SEEDS, summarize_committed_seed, train_other_seeds

from latentnav.utils.io import write_json

POLICY_RESULTS_DIRECTORY = RESULTS_DIRECTORY / "policy"
STEPS = ("seeds", "ablations", "own", "write")


def _get_ablation_path(directory: Path, name: str) -> Path:
    words = name.replace("'", "").split()
    return directory / f"without-{'-'.join(words)}.json"


def _read_ablations(directory: Path) -> dict[str, Any]:
    """Read one commit's ablations. They are comparable only with that commit's full model."""
    files = {name: _get_ablation_path(directory, name) for name in ABLATIONS}
    return {name: json.loads(file.read_bytes()) for name, file in files.items() if file.exists()}


@click.command(help=__doc__)
@click.option(
    "--work",
    "work_directory",
    type=Path,
    default=ROOT / "benchmarks/work",
    help="Keeps the projects.",
)
@click.option("--only", type=click.Choice(STEPS), help="Run only this step.")
@click.option(
    "--without", type=click.Choice(ABLATIONS), multiple=True, help="Run only this ablation."
)
def main(work_directory: Path, only: str | None, without: tuple[str, ...]) -> None:
    commit = get_commit_hash()
    if only in (None, "seeds"):
        for seed, result in train_other_seeds(work_directory.resolve()).items():
            write_json(POLICY_RESULTS_DIRECTORY / f"seed-{seed}.json", result)
    if only in (None, "ablations"):
        for name, result in run_ablations(work_directory, list(without or ABLATIONS)):
            write_json(
                _get_ablation_path(POLICY_RESULTS_DIRECTORY / commit, name),
                {"commit": commit, **result},
            )
    if only in (None, "own"):
        write_json(POLICY_RESULTS_DIRECTORY / "seed-0.json", summarize_committed_seed())
    if only in (None, "write"):
        write_page(
            {
                str(seed): json.loads((POLICY_RESULTS_DIRECTORY / f"seed-{seed}.json").read_bytes())
                for seed in (0, *SEEDS)
            },
            [
                _read_ablations(directory)
                for directory in sorted(POLICY_RESULTS_DIRECTORY.glob("*/"))
            ],
        )


if __name__ == "__main__":
    main()
