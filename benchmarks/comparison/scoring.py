"""Evaluate every method on the same test scenes."""

import json
from contextlib import chdir
from itertools import compress
from pathlib import Path
from typing import Any

from benchmarks.comparison.training import PRESETS
from benchmarks.pages import ROOT
from benchmarks.projects import read_training_budget
from dvc.utils.serialize import load_yaml

from latentnav.cli.policies import resolve_policy
from latentnav.data.manifest import read_store_manifest
from latentnav.evaluation.comparison import compare_agents, compute_length_ratio
from latentnav.evaluation.metrics import EpisodeMetrics, summarize_metrics
from latentnav.evaluation.runner import evaluate_agent, generate_suite_scenes
from latentnav.project.config.schema import FIRST_ROUND
from latentnav.project.stages.context import BUNDLE_DIRECTORY, Round

SUITES = {
    "thesis": ("blind", "astar", "mppi", *PRESETS, "default"),
    "blocked": ("blind", "astar", "mppi", *PRESETS, "plan", "default"),
    "clutter": ("astar", "mppi", "thesis-c", "default"),
}
EPISODE_COUNT, SEED = 300, 0
REDUCED_EPISODE_COUNT = 100  # for the planner, which is slow, and for rounds before the last


def evaluate_methods(work_directory: Path) -> dict[str, Any]:
    projects = {"default": ROOT, **{preset: work_directory / preset for preset in PRESETS}}
    policies = {name: name for name in ("blind", "astar", "mppi", "plan")}
    policies |= {
        preset: str(work_directory / preset / _read_rounds(work_directory / preset)[-1].policy_path)
        for preset in PRESETS
    }
    policies["default"] = str(ROOT / BUNDLE_DIRECTORY)
    suites = {}
    for suite, names in SUITES.items():
        counts = {
            name: REDUCED_EPISODE_COUNT if name == "plan" else EPISODE_COUNT for name in names
        }
        scores = {
            name: _evaluate_policy(policies[name], suite, counts[name], name) for name in names
        }
        is_goal_ahead = [
            scene.goal[0] > 0 for scene in generate_suite_scenes(suite, EPISODE_COUNT, SEED)
        ]
        suites[suite] = {
            name: summarize_metrics(metrics, len(metrics))
            | compare_agents(metrics, scores["default"], scores["astar"])
            | _compare_on_goals_ahead(metrics, scores["astar"], is_goal_ahead)
            for name, metrics in scores.items()
        }
    return {
        "suites": suites,
        "rounds": {
            name: _evaluate_rounds(project, name, suites["thesis"][name])
            for name, project in projects.items()
        },
        "budgets": {preset: read_training_budget(work_directory / preset) for preset in PRESETS},
    }


def _compare_on_goals_ahead(
    metrics: list[EpisodeMetrics], astar: list[EpisodeMetrics], is_goal_ahead: list[bool]
) -> dict[str, Any]:
    """Compare path lengths where the goal starts ahead, since `astar` can walk backward."""
    ratio, interval = compute_length_ratio(
        *(list(compress(values[: len(metrics)], is_goal_ahead)) for values in (metrics, astar))
    )
    return {"ahead_ratio": ratio, "ahead_ratio_interval": interval}


def _evaluate_policy(policy: str, suite: str, episodes: int, name: str) -> list[EpisodeMetrics]:
    with chdir(ROOT):
        agent_spec = resolve_policy(policy)
    return evaluate_agent(
        agent_spec, generate_suite_scenes(suite, episodes, SEED), episodes, SEED, f"{name} {suite}"
    )


def _read_rounds(project: Path) -> list[Round]:
    later = load_yaml(project / "params.yaml")["rounds"]["later"]
    return [Round(name) for name in (FIRST_ROUND, *later)]


def _evaluate_rounds(
    project: Path, name: str, last_summary: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return each round's metrics on `thesis` scenes, its data size and its model's errors."""
    rounds = _read_rounds(project)
    earlier = [
        _evaluate_policy(str(project / round_.policy_path), "thesis", REDUCED_EPISODE_COUNT, name)
        for round_ in rounds[:-1]
    ]
    summaries = [
        *(summarize_metrics(scores, REDUCED_EPISODE_COUNT) for scores in earlier),
        last_summary,
    ]
    return [
        {
            "training_steps": sum(
                store.summary["steps"]
                for store in read_store_manifest(project / round_.manifest_path)
            ),
            "errors": json.loads((project / round_.metrics_path).read_bytes()),
            **summary,
        }
        for round_, summary in zip(rounds, summaries, strict=True)
    ]
