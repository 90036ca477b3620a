"""Repeat the experiments of Hornung et al.: `python -m benchmarks.localization`."""

import os
import platform
from pathlib import Path

import click
from benchmarks.localization import known_map, slam
from benchmarks.localization.page import Page
from benchmarks.localization.training_runs import Budget
from benchmarks.pages import ROOT, get_commit_hash

from latentnav.project.config.params_file import load_params
from latentnav.utils.io import hash_files


@click.command(context_settings={"show_default": True})
@click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=ROOT / "benchmarks/results/localization",
    help="The output directory for README.md and the plots.",
)
@click.option("--runs", type=click.IntRange(2), default=10, help="Training runs of each learner.")
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies the training and test episodes.",
)
def main(output_directory: Path, runs: int, scale: float) -> None:
    """Repeat figures 7-9 and 12-14. The defaults take 12 to 30 CPU-minutes."""
    commit, source_hash = (
        get_commit_hash(),
        hash_files([ROOT / "pipeline/latentnav/localization"], ROOT),
    )
    budget = Budget(load_params(ROOT / "params.yaml").localization, runs, scale)
    page = Page()
    for experiment in (*known_map.EXPERIMENTS, *slam.EXPERIMENTS):
        experiment(page, budget)
    page.write_files(
        output_directory,
        f"`python -m benchmarks.localization --runs {runs} --scale {scale:g}` wrote this on commit "
        f"`{commit}` (source of `localization`: `{source_hash[:12]}`), "
        f"in {sum(os.times()[:4]):.0f} CPU seconds on {platform.machine()}. Brackets and bars are "
        "95% intervals. A gain is the fraction of a baseline's cost that is saved, "
        "and p is from a two-sided paired t-test.",
    )
    click.echo(f"Wrote {output_directory / 'README.md'} on commit {commit}")


if __name__ == "__main__":
    main()
