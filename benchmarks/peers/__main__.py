"""Train latentnav, PPO and DreamerV3 in turn on the same cores, and compare their learning curves.

It needs an idle machine, about 90 minutes, and the packages in benchmarks/peers/requirements.txt.
It updates benchmarks/results/speed.md. A method that has already been trained in `--work` is only
evaluated.
"""

import json
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from benchmarks.pages import RESULTS_DIRECTORY, ROOT, get_commit_hash
from benchmarks.peers.page import write_page
from benchmarks.peers.task import SUITES
from benchmarks.policy.seeds import evaluate_test_suites

from latentnav.utils.io import write_json
from latentnav.utils.parallel.pool import get_worker_count

PEER_RESULTS_DIRECTORY = RESULTS_DIRECTORY / "peers"
METHODS = {"ours": "latentnav", "ppo": "PPO", "dreamer": "DreamerV3"}
CHECKPOINT_FRACTIONS = (1 / 30, 1 / 10, 1 / 5, 3 / 10, 1 / 2, 3 / 4, 1)  # of --minutes


def train_or_load_run(
    method: ModuleType, directory: Path, minutes: float, commit: str
) -> dict[str, Any]:
    record_path = directory / "training.json"
    if not directory.exists():
        directory.mkdir(parents=True)
        checkpoint_times = [60 * minutes * fraction for fraction in CHECKPOINT_FRACTIONS]
        points = [
            {"seconds": round(seconds), "steps": steps, "file": str(file.relative_to(directory))}
            for seconds, steps, file in method.train_checkpoints(directory, checkpoint_times)
        ]
        if not points:
            raise click.ClickException(f"{directory}: no policy was saved in time; raise --minutes")
        run = {"commit": commit, "cores": get_worker_count(), "minutes": minutes, "points": points}
        write_json(record_path, run)
    if not record_path.exists():
        raise click.ClickException(f"{directory}: left by a run that did not end; remove it")
    result = json.loads(record_path.read_bytes())
    if result["minutes"] != minutes:
        raise click.ClickException(
            f"{directory}: a run of {result['minutes']:g} minutes; remove it"
        )
    return result


@click.command(help=__doc__)
@click.option(
    "--work",
    "work_directory",
    type=Path,
    default=ROOT / "benchmarks/work/peers",
    help="Keeps the runs.",
)
@click.option("--only", type=click.Choice(METHODS), multiple=True, help="Run only this method.")
@click.option("--minutes", type=click.FloatRange(0.1), default=30, help="Training time per peer.")
@click.option("--episodes", type=click.IntRange(1), default=200, help="Per suite and checkpoint.")
def main(work_directory: Path, only: tuple[str, ...], minutes: float, episodes: int) -> None:
    commit = get_commit_hash()  # before any result is written
    for name in only or METHODS:
        method, directory = (
            import_module(f"benchmarks.peers.{name}"),
            work_directory.resolve() / name,
        )
        result = train_or_load_run(method, directory, minutes, commit)
        for point in result["points"]:
            agent_spec = method.load_agent(directory / point.pop("file"))
            point["suites"] = evaluate_test_suites(agent_spec, dict.fromkeys(SUITES, episodes))
        write_json(PEER_RESULTS_DIRECTORY / f"{name}.json", result)
    files = {title: PEER_RESULTS_DIRECTORY / f"{name}.json" for name, title in METHODS.items()}
    write_page(
        {title: json.loads(file.read_bytes()) for title, file in files.items() if file.exists()}
    )


if __name__ == "__main__":
    main()
