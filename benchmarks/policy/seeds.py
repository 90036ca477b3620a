"""Train and evaluate the default pipeline with other training seeds."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.pages import ROOT, get_commit_hash
from benchmarks.projects import read_training_budget, retrain_project

from latentnav.evaluation.agents import AgentSpec, load_checkpoint_agent
from latentnav.evaluation.metrics import summarize_metrics
from latentnav.evaluation.report.results import parse_episode_log
from latentnav.evaluation.runner import evaluate_suites, generate_suite_scenes
from latentnav.project.config.params_file import load_params
from latentnav.project.stages.context import POLICY_EPISODES_PATH, Round
from latentnav.utils.parallel.pool import get_worker_count

LAST_ROUND = Round(load_params(ROOT / "params.yaml").rounds.last)
LAST_STAGE = f"policy_again@{LAST_ROUND.name}"
SEEDS = (1, 2)  # in addition to the committed policy's seed 0
SUITES = {"thesis": 100, "blocked": 100, "clutter": 300, "traps": 100, "moving": 200, "rough": 100}


def evaluate_test_suites(agent_spec: AgentSpec, suites: dict[str, int]) -> dict[str, Any]:
    """Return each suite's metrics on the first `suites[name]` test scenes of `evaluate`."""
    scenes = {suite: generate_suite_scenes(suite, count, 0) for suite, count in suites.items()}
    results = evaluate_suites(*agent_spec, scenes, 0, "episodes")
    return {suite: summarize_metrics(scores, len(scores)) for suite, scores in results.items()}


def train_other_seeds(work_directory: Path) -> dict[str, Any]:
    projects = {seed: work_directory / f"seed-{seed}" for seed in SEEDS}
    with ThreadPoolExecutor(get_worker_count()) as pool:
        list(
            pool.map(
                lambda seed: retrain_project(projects[seed], LAST_STAGE, "--set", f"seed={seed}"),
                SEEDS,
            )
        )
    return {
        str(seed): read_training_budget(project)
        | {
            "suites": evaluate_test_suites(
                load_checkpoint_agent(project / LAST_ROUND.policy_path), SUITES
            )
        }
        for seed, project in projects.items()
    }


def summarize_committed_seed() -> dict[str, Any]:
    """Summarize seed 0 from the episodes that the `evaluate` stage has logged."""
    entries = parse_episode_log((ROOT / POLICY_EPISODES_PATH).read_bytes())
    suites = {
        suite: summarize_metrics(
            [entry.to_metrics() for entry in entries if entry.suite == suite][:count], count
        )
        for suite, count in SUITES.items()
    }
    return {"commit": get_commit_hash(), "suites": suites}
