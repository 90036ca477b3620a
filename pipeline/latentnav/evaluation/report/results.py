"""The report's result sections: suite metrics, worst failures and the localization tasks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from latentnav.evaluation.comparison import compute_rate_difference
from latentnav.evaluation.episode_log import (
    POLICY_METHOD,
    EpisodeLogEntry,
    compute_failure_severity,
    compute_final_goal_distance,
)
from latentnav.evaluation.metrics import EpisodeMetrics, summarize_metrics
from latentnav.evaluation.report.common import ReportInputs, apply_report_style, encode_svg_uri
from latentnav.evaluation.visualization.trajectories import (
    FAILURE_COLOR,
    ScoredEpisode,
    draw_trajectory,
)
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.schema import Scene
from latentnav.task.scenes.suites import SUITES

REPORTED_METRICS = ("clean_success", "contact", "fall", "timeout", "steps")
LEARNED_ROLE = "learned"
ROLES = (LEARNED_ROLE, "tuned-baseline", "paper-baseline", "bound")


class Estimate(NamedTuple):
    """A point estimate and its confidence interval."""

    value: float
    interval: tuple[float, float] | None  # 95%

    @classmethod
    def from_values(cls, value: float, interval: Sequence[float] | None) -> Estimate:
        return cls(float(value), (float(interval[0]), float(interval[1])) if interval else None)


class SuccessDifference(NamedTuple):
    """The policy's clean success rate minus a baseline's, on the scenes that both ran."""

    difference: Estimate
    scene_count: int


class ResultRow(NamedTuple):
    """The metrics of one method on one suite."""

    episodes: int
    estimates: dict[str, Estimate]
    success_difference: SuccessDifference | None = None


def parse_episode_log(content: bytes) -> list[EpisodeLogEntry]:
    return [EpisodeLogEntry.model_validate_json(line) for line in content.splitlines()]


def read_results(
    inputs: ReportInputs,
    evaluation_directory: Path,
    policy_entries: list[EpisodeLogEntry],
    baseline_entries: list[EpisodeLogEntry],
) -> dict[str, dict[str, ResultRow]]:
    """Return result rows by suite and then by method, with the policy first."""
    suites: dict[str, dict[str, ResultRow]] = defaultdict(dict)
    for file in inputs.list_metrics_files(evaluation_directory, "evaluate"):
        if file.stem in SUITES and (row := inputs.read_json(file, "evaluate", _parse_result_row)):
            suites[file.stem][POLICY_METHOD] = row
    groups: dict[tuple[str, str], list[EpisodeLogEntry]] = defaultdict(list)
    for entry in baseline_entries:
        groups[entry.suite, entry.method].append(entry)
    for (suite, method), entries in groups.items():
        summary = summarize_metrics([entry.to_metrics() for entry in entries], len(entries))
        suites[suite][method] = _parse_result_row(summary)._replace(
            success_difference=compute_success_difference(policy_entries, entries)
        )
    if policy_entries and baseline_entries and policy_entries[0].seed != baseline_entries[0].seed:
        inputs.missing.append(
            "the policy and the baselines ran on different scenes; run 'dvc repro'"
        )
    return {name: suites[name] for name in (*SUITES, *suites) if name in suites}


def compute_success_difference(
    policy_entries: list[EpisodeLogEntry], baseline_entries: list[EpisodeLogEntry]
) -> SuccessDifference | None:
    """Pair episodes by suite, seed and scene, and compare them. Return None if none pair up."""
    policy_successes = {
        (entry.suite, entry.seed, entry.scene): entry.to_metrics().clean_success
        for entry in policy_entries
    }
    pairs = [
        (policy_successes[key], entry.to_metrics().clean_success)
        for entry in baseline_entries
        if (key := (entry.suite, entry.seed, entry.scene)) in policy_successes
    ]
    return (
        SuccessDifference(Estimate.from_values(*compute_rate_difference(pairs)), len(pairs))
        if pairs
        else None
    )


def _parse_result_row(summary: dict[str, Any]) -> ResultRow:
    estimates = {
        name: Estimate.from_values(summary[name], summary["intervals"][name])
        for name in REPORTED_METRICS
    }
    return ResultRow(int(summary["episodes"]), estimates)


class Failure(NamedTuple):
    """A failed episode and its top-down plot."""

    metrics: EpisodeMetrics
    duration: float  # s
    goal_distance: float  # m, at the end of the episode
    image_uri: str


def draw_worst_failures(entries: list[EpisodeLogEntry]) -> list[Failure]:
    """Plot the logged failures of all suites, ordered from worst to least severe."""
    episodes: list[ScoredEpisode] = [
        (entry.walk.scene, entry.to_metrics()) for entry in entries if entry.walk
    ]
    episodes.sort(key=lambda episode: compute_failure_severity(*episode), reverse=True)
    return [
        Failure(
            metrics,
            metrics.steps * CONTROL_DT,
            compute_final_goal_distance(scene, metrics),
            _draw_failure(scene, metrics),
        )
        for scene, metrics in episodes
    ]


def shift_scene_time(scene: Scene, time: float) -> Scene:
    """Return a copy of the scene whose time 0 corresponds to `time`, in s, in the original."""
    obstacles = tuple(
        obstacle.model_copy(update={"path": tuple((t - time, x, y) for t, x, y in obstacle.path)})
        for obstacle in scene.obstacles
    )
    return scene.model_copy(update={"obstacles": obstacles, "goal": scene.get_goal_position(time)})


@apply_report_style
def _draw_failure(scene: Scene, metrics: EpisodeMetrics) -> str:
    figure = Figure(figsize=(2.9, 2.9))
    axes = figure.add_axes((0.1, 0.09, 0.88, 0.88))
    draw_trajectory(axes, shift_scene_time(scene, metrics.steps * CONTROL_DT), metrics)
    axes.plot(
        *metrics.trajectory[-1], "X", color=FAILURE_COLOR, markeredgecolor="white", markersize=9
    )
    axes.set_title("")
    return encode_svg_uri(figure)


class MethodResult(NamedTuple):
    name: str
    cost: Estimate
    cost_reduction: Estimate | None  # achieved by the learned policy, relative to this cost


class TaskResult(NamedTuple):
    episodes: int
    unit: str
    methods: dict[str, MethodResult]  # by role


def read_tasks(
    inputs: ReportInputs, metrics_directory: Path, models_directory: Path
) -> dict[str, TaskResult]:
    """Read each localization task's costs from its metrics, and intervals from its manifest."""
    tasks = {}
    for file in inputs.list_metrics_files(metrics_directory, "localize"):
        stage, manifest = f"localize@{file.stem}", models_directory / file.stem / "manifest.json"
        if task := inputs.read_json(file, stage, _parse_task_metrics):
            tasks[file.stem] = (
                inputs.read_json(manifest, stage, partial(_add_manifest_details, task)) or task
            )
    return tasks


def _parse_task_metrics(metrics: dict[str, Any]) -> TaskResult:
    methods = {}
    for role in ROLES:
        key = role.replace("-", "_")
        gain = metrics.get(f"gain_over_{key}")
        cost_reduction = None if gain is None else Estimate.from_values(gain, None)
        methods[role] = MethodResult("", Estimate.from_values(metrics[key], None), cost_reduction)
    return TaskResult(int(metrics["episodes"]), "", methods)


def _add_manifest_details(task: TaskResult, manifest: dict[str, Any]) -> TaskResult:
    names, evaluation = manifest["roles"], manifest["evaluation"]
    methods = {
        role: MethodResult(
            names[role],
            Estimate.from_values(cost.value, evaluation[names[role]]["interval"]),
            cost_reduction
            and Estimate.from_values(
                cost_reduction.value, evaluation[names[LEARNED_ROLE]][role]["interval"]
            ),
        )
        for role, (_, cost, cost_reduction) in task.methods.items()
    }
    return TaskResult(task.episodes, manifest["unit"], methods)
