"""`latentnav evaluate`: scoring of a navigation policy, or of a localization task's policy."""

import json
import math
from pathlib import Path
from typing import Any

import click

from latentnav.cli.common import print_table
from latentnav.cli.outputs import (
    IMAGE_SUFFIXES,
    OUTPUT_FILE,
    OutputType,
    define_media_type,
    force_option,
    validate_output,
)
from latentnav.cli.policies import (
    list_policy_inputs,
    resolve_policy,
    resolve_robot,
    robot_option,
    warn_if_stale,
)
from latentnav.utils.exceptions import ConfigError

TASK_EPISODE_COUNT = 2000
SUITE_EPISODE_COUNT = 300
MEAN_METRICS = ("steps", "thesis_return")  # the other metrics are rates


def _is_evaluation_file(path: Path) -> bool:
    with path.open("rb") as file:
        if b'"summary"' not in file.read(64):  # avoids parsing a large unrelated file
            return False
    try:
        content = json.loads(path.read_bytes())
        return set(content) == {"summary", "episodes"} and "intervals" in content["summary"]
    except ValueError, TypeError:
        return False


EVALUATION_FILE = OutputType("evaluation file", matches=_is_evaluation_file)
TRAJECTORY_PLOT = define_media_type("trajectory plot", IMAGE_SUFFIXES)


@click.command()
@click.option(
    "--policy",
    metavar="P",
    help="A bundle directory, a policy's .ckpt, blind, astar, mppi or plan.  "
    "[default: models/bundle]",
)
@click.option(
    "--task",
    metavar="T",
    help="Score speed, speed-waypoints, steps, steps-blurred, landmarks-goal or "
    "landmarks-round-trip instead. P is then 'learned' (the default), 'paper-baseline', "
    "'tuned-baseline' or a method's name.",
)
@robot_option
@click.option("--suite", metavar="NAME", help="Generate scenes of this suite.  [default: blocked]")
@click.option("--scenes", "scene_file", type=click.Path(path_type=Path), help="Use a scene file.")
@click.option(
    "--episodes",
    "episode_count",
    type=click.IntRange(1, 1_000_000),
    help=f"Episode count.  [default: {SUITE_EPISODE_COUNT} for a suite, one per scene of a file, "
    f"or {TASK_EPISODE_COUNT} for a task]",
)
@click.option("--seed", type=int, default=0, help="Seed of the scenes and the gait phase.")
@click.option("--json", "json_file", type=OUTPUT_FILE, help="Write the summary and every episode.")
@click.option(
    "--plot", "plot_file", type=OUTPUT_FILE, help="Plot sample trajectories in this image."
)
@force_option
def evaluate(
    policy: str | None,
    task: str | None,
    robot_names: tuple[str, str] | None,
    suite: str | None,
    scene_file: Path | None,
    episode_count: int | None,
    seed: int,
    json_file: Path | None,
    plot_file: Path | None,
    force: bool,
) -> None:
    """Score a policy on the simulated robot."""
    from latentnav.evaluation.metrics import summarize_metrics
    from latentnav.evaluation.runner import evaluate_agent, generate_suite_scenes
    from latentnav.task.scenes.io import read_scenes
    from latentnav.utils.io import write_json

    if suite and scene_file:
        raise ConfigError("--suite and --scenes both choose the scenes; give only one")
    if json_file and plot_file and json_file.resolve() == plot_file.resolve():
        raise ConfigError(f"{json_file}: given to both --json and --plot; name two files")
    inputs = [scene_file, *list_policy_inputs(policy, robot_names)]
    for path, output_type in ((json_file, EVALUATION_FILE), (plot_file, TRAJECTORY_PLOT)):
        if path:
            validate_output(path, output_type, inputs=inputs, force=force)
    if task is not None:
        if suite or scene_file or plot_file:
            raise ConfigError("--suite, --scenes and --plot are for the biped; omit them or --task")
        if robot_names:
            raise ConfigError("--task defines its own robot; omit --robot")
        _evaluate_task(task, policy, episode_count, seed, json_file)
        return
    robot = resolve_robot(robot_names)
    agent_spec = resolve_policy(policy, robot)
    name = scene_file.name if scene_file else suite or "blocked"
    if scene_file:
        scenes = read_scenes(scene_file)[:episode_count]
    else:
        scenes = generate_suite_scenes(name, episode_count or SUITE_EPISODE_COUNT, seed)
    episode_metrics = evaluate_agent(
        agent_spec, scenes, episode_count or len(scenes), seed, name, robot
    )

    summary = summarize_metrics(episode_metrics, len(scenes))
    click.echo(f"{len(episode_metrics)} episodes on {len(scenes)} scenes of {name}\n")
    print_table(("metric", "value", "95% interval"), _format_summary_rows(summary))
    if json_file:
        write_json(
            json_file,
            {"summary": summary, "episodes": [metrics.to_dict() for metrics in episode_metrics]},
        )
    if plot_file:
        from latentnav.evaluation.visualization.trajectories import plot_trajectories

        plot_trajectories(plot_file, {name: list(zip(scenes, episode_metrics, strict=False))})
        TRAJECTORY_PLOT.mark_file(plot_file)


def _format_summary_rows(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    rows = []
    for name, interval in summary["intervals"].items():
        format_value = "{:.1f}".format if name in MEAN_METRICS else "{:.1%}".format
        interval_text = " to ".join(map(format_value, interval or ()))
        rows.append((name.replace("_", " "), format_value(summary[name]), interval_text))
    return rows


def _evaluate_task(
    name: str, method: str | None, episode_count: int | None, seed: int, json_file: Path | None
) -> None:
    """Score the policy `method` on the localization task `name`, and print the metrics.

    One `seed` gives every policy the same episodes, which allows paired comparisons.
    """
    from latentnav.evaluation.comparison import COST_DECIMALS, summarize_costs
    from latentnav.evaluation.statistics import compute_wilson_interval
    from latentnav.localization import policy_io
    from latentnav.localization.baselines import LEARNED_ROLE
    from latentnav.localization.rollout import generate_episode_seeds, run_task_episodes
    from latentnav.project.paths import find_project_root
    from latentnav.utils.io import write_json

    models_directory = (find_project_root() or Path()) / policy_io.LOCALIZATION_MODELS_DIRECTORY
    task, method, policy = policy_io.load_task_policy(
        models_directory, name, method or LEARNED_ROLE
    )
    directory = models_directory / policy_io.get_task_directory(name)
    manifest = json.loads((directory / "manifest.json").read_text(encoding="utf-8-sig"))
    warn_if_stale(directory, manifest.get("provenance", {}))
    results = run_task_episodes(
        task, policy, generate_episode_seeds("test", episode_count or TASK_EPISODE_COUNT, seed)
    )

    costs = summarize_costs(results["cost"], getattr(task.settings, "time_limit", math.inf))
    rates = {
        "success": float(results["arrived"].mean()),
        "contact": float(results["contact"].mean()),
    }
    metrics = {"cost": costs["cost"], **rates}
    intervals = {"cost": costs["interval"]} | {
        metric: [
            round(bound, COST_DECIMALS) for bound in compute_wilson_interval(rate, len(results))
        ]
        for metric, rate in rates.items()
    }
    click.echo(f"{len(results)} episodes of {name} with {method}\n")
    rows = []
    for metric, value in metrics.items():
        format_value = ("{:.1%}" if metric in rates else f"{{:.3f}} {task.unit}").format
        rows.append(
            (metric, format_value(value), " to ".join(map(format_value, intervals[metric] or ())))
        )
    print_table(("metric", "value", "95% interval"), rows)
    if json_file:
        metadata = {"task": name, "policy": method, "unit": task.unit, "episodes": len(results)}
        records = [
            {
                "scene": f"{name}-{result['seed']:016x}",
                "outcome": "success" if result["arrived"] else "timeout",
                "contact": bool(result["contact"]),
                "steps": int(result["moves"]),
                "cost": round(float(result["cost"]), COST_DECIMALS),
            }
            for result in results
        ]
        summary = metadata | metrics | {"intervals": intervals}
        write_json(json_file, {"summary": summary, "episodes": records})
