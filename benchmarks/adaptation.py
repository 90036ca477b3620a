"""Measure the effect of retraining on a ten-minute log of a robot slower than the nominal one.

Run `python -m benchmarks.adaptation` after `dvc repro`. It retrains a copy of the project, and
updates benchmarks/results/other.md.
"""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from benchmarks.pages import format_table, format_with_interval, get_commit_hash, report_table
from benchmarks.slow_log import record_slow_robot_bag
from benchmarks.slow_robot import (
    GAINS,
    generate_teleoperated_episodes,
    run_slow_episode,
    set_time_limit,
)
from scmrepo.git import Git

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import Store, write_store
from latentnav.evaluation.agents import AgentSpec, BundleAgent, load_bundle_agent
from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.evaluation.runner import create_episode_specs, generate_suite_scenes
from latentnav.evaluation.statistics import (
    NON_NEGATIVE,
    compute_mean_interval,
    compute_ratio_of_means,
    compute_wilson_interval,
)
from latentnav.project.config.params_file import load_params
from latentnav.project.scaffold import CONFIGURATION_FILES, SOURCE_PATHS
from latentnav.project.stages.context import BUNDLE_DIRECTORY, Round
from latentnav.rl.world_model.factory import load_world_model
from latentnav.rl.world_model.metrics import OPEN_LOOP_STEPS, predict_episode
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.utils.parallel.pool import map_jobs
from latentnav.utils.progress import show_progress

PROJECT_PATHS = (
    *SOURCE_PATHS,
    *CONFIGURATION_FILES,
    "params.yaml",
    "dvc.lock",
    "robots",
    "scenes",
    "datasets",
    "models",
    "reports",
)
SUITES = ("blocked", "clutter")
HELD_OUT_SECONDS = 1200


def write_held_out_store(path: Path, camera: Camera) -> Store:
    """Write episodes that are not in the log, with the simulator's ground-truth labels."""
    return write_store(
        path,
        generate_teleoperated_episodes(camera, HELD_OUT_SECONDS, "held out"),
        {"agent": "operator"},
    )


def compute_motion_errors(checkpoint: Path, held_out: Store) -> dict[str, np.ndarray]:
    """Return each episode's mean ego-motion errors in mm and mrad, up to its first contact."""
    model, replay_buffer = load_world_model(checkpoint)[0], ReplayBuffer.from_stores([held_out])
    if model.response:
        replay_buffer.packed_frames.command[:] = model.response.compute_effective_commands(
            replay_buffer.packed_frames.command, replay_buffer.episode_lengths
        )
    errors: dict[str, list[float]] = {}
    for index in range(len(replay_buffer.episode_starts)):
        episode = replay_buffer.select_episodes(np.array([index]))
        if (contact_free_steps := len(episode.get_rows_until_contact()) - 1) <= OPEN_LOOP_STEPS:
            continue
        predicted = predict_episode(model, episode)
        for steps, pairs in ((1, predicted.one_step), (OPEN_LOOP_STEPS, predicted.open_loop)):
            ahead, left, turn = (
                (pairs[name].predicted - pairs[name].target).numpy()[
                    predicted.steps < contact_free_steps
                ]
                for name in ("ahead_m", "left_m", "turn_rad")
            )
            for name, error in (
                (f"position after {steps * CONTROL_DT:g} s, mm", 1000 * np.hypot(ahead, left)),
                (f"heading after {steps * CONTROL_DT:g} s, mrad", 1000 * abs(turn)),
            ):
                errors.setdefault(name, []).append(error.mean())
    return {name: np.array(values, float) for name, values in errors.items()}


def evaluate_clean_success(bundle: Path, suite: str, episode_count: int) -> np.ndarray:
    """Return the slow robot's clean success per test scene, with time limits scaled to it."""
    scenes = [
        set_time_limit(scene, scene.time_limit / GAINS[0])
        for scene in generate_suite_scenes(suite, episode_count, seed=0)
    ]
    episode_specs = create_episode_specs(scenes, episode_count, seed=0)
    # `SlowSimulator` is already slow, so the bundle's command response must not be applied too.
    agent_spec = load_bundle_agent(bundle)._replace(agent_factory=partial(BundleAgent, bundle))
    results = []
    with show_progress(suite, episode_count) as progress:
        for result in map_jobs(partial(_is_clean_success, agent_spec), episode_specs):
            results.append(result)
            progress.advance()
    return np.array(results)


def _is_clean_success(agent_spec: AgentSpec, episode_spec: EpisodeSpec) -> bool:
    return EpisodeMetrics.from_episode(run_slow_episode(*agent_spec, episode_spec)).clean_success


def copy_project(project: Path, project_copy: Path) -> None:
    for name in PROJECT_PATHS:
        (project_copy / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (project / name).is_dir() else shutil.copy)(
            project / name, project_copy / name
        )
    Git.init(str(project_copy)).close()
    # DVC would run a stage again if its outputs were not in the copy's cache.
    _run_python(project_copy, "-m", "dvc", "commit", "--force", "--quiet")


def _run_python(project: Path, *arguments: str | Path) -> None:
    if subprocess.run([sys.executable, *arguments], cwd=project, check=False).returncode:
        raise click.ClickException(f"{project}: the step above failed")


def _format_error_row(name: str, before: np.ndarray, after: np.ndarray) -> list[object]:
    means = (
        format_with_interval(
            errors.mean(), compute_mean_interval(errors, len(errors), NON_NEGATIVE), ".1f"
        )
        for errors in (before, after)
    )
    return [
        f"Error in {name}",
        len(before),
        *means,
        format_with_interval(*compute_ratio_of_means(after, before), ".2f"),
    ]


def _format_success_row(suite: str, before: np.ndarray, after: np.ndarray) -> list[object]:
    cells = []
    for successes in (before, after):
        interval = compute_wilson_interval(successes.mean(), len(successes))
        percentages = [100 * bound for bound in interval]
        cells.append(format_with_interval(100 * successes.mean(), percentages, ".1f"))
    return [f"Clean success on `{suite}`, %", len(before), *cells, ""]


@click.command()
@click.option("--project", type=Path, default=".", help="A trained project, which is only read.")
@click.option(
    "--work",
    "work_directory",
    type=Path,
    default="benchmarks/work/adaptation",
    help="A new directory.",
)
@click.option(
    "--episodes", "episode_count", type=click.IntRange(1), default=200, help="Episodes per suite."
)
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A retraining setting."
)
def main(
    project: Path, work_directory: Path, episode_count: int, assignments: Sequence[str]
) -> None:
    """Log the slow robot, import the bag into a copy of the project, retrain, and compare."""
    torch.set_num_threads(1)
    params = load_params(project / "params.yaml")
    camera, checkpoint = params.camera.build(), Round(params.rounds.last).world_model_path
    if params.imported or not (project / checkpoint).exists():
        raise click.ClickException(f"{project}: train it first, with no imported stores")
    if work_directory.exists():
        raise click.ClickException(f"{work_directory}: left by an earlier run; remove it")
    options = "".join(f", with `--set {assignment}`" for assignment in assignments)
    caption = f"On commit `{get_commit_hash(project)}`{options}."
    project_copy = work_directory / "project"
    copy_project(project, project_copy)
    bag = record_slow_robot_bag(work_directory / "slow.bag", camera)
    held_out = write_held_out_store(work_directory / "held-out.zarr", camera)
    _run_python(project_copy, "cli.py", "data", "import", bag.resolve(), "--name", "slow")
    set_options = (f"--set={assignment}" for assignment in ("imported=[slow]", *assignments))
    _run_python(project_copy, "cli.py", "retrain", "package", *set_options)

    before, after = (
        compute_motion_errors(directory / checkpoint, held_out)
        for directory in (project, project_copy)
    )
    rows = [_format_error_row(name, before[name], after[name]) for name in before]
    for suite in SUITES:
        pair = (
            evaluate_clean_success(directory / BUNDLE_DIRECTORY, suite, episode_count)
            for directory in (project, project_copy)
        )
        rows.append(_format_success_row(suite, *pair))
    table = format_table(["", "Episodes", "Before", "After", "Ratio"], rows)
    report_table("other.md", "adaptation", table, caption)


if __name__ == "__main__":
    main()
