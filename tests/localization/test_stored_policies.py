"""Tests of the committed policies in models/localization, the example and the benchmark."""

import json
import os
import re
import subprocess
import sys

import pytest

from latentnav.evaluation.statistics import run_paired_t_test
from latentnav.localization import policy_io
from latentnav.localization.rollout import generate_episode_seeds, run_task_episodes
from latentnav.localization.tasks import BASE_TASK_BY_VARIANT, TASKS
from latentnav.localization.training import get_learners
from latentnav.project.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY

MODELS_DIRECTORY = TEMPLATE_DIRECTORY / policy_io.LOCALIZATION_MODELS_DIRECTORY
LIST_IMPORTS_SCRIPT = """
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
before = set(sys.modules)
from policy import load
for file in Path(sys.argv[1]).parent.rglob("*.json"):
    if file.name != "manifest.json":
        policy = load(file)
        assert policy.act(**dict.fromkeys(policy.features, 1.0)) in policy.actions
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def run_python(*arguments):
    environment = {"PYTHONPATH": str(PACKAGE_DIRECTORY.parent), "LATENTNAV_WORKERS": "1"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(
        command, cwd=TEMPLATE_DIRECTORY, env=os.environ | environment, text=True
    )


def compute_costs(name, method, seeds):
    task, _, policy = policy_io.load_task_policy(MODELS_DIRECTORY, name, method)
    return run_task_episodes(task, policy, seeds)["cost"]


@pytest.mark.parametrize("name", TASKS)
def test_learned_policies_outperform_paper_baseline_on_new_episodes(name, create_task):
    seeds = generate_episode_seeds("test", 150, "shipped")
    baseline = compute_costs(name, "paper-baseline", seeds)
    for method in get_learners(create_task(name)):
        assert run_paired_t_test(compute_costs(name, method, seeds), baseline).interval[1] < 0, (
            method
        )


def test_stored_policy_reproduces_reported_metrics(localization_config):
    metrics = json.loads((TEMPLATE_DIRECTORY / "reports/localization/steps.json").read_bytes())
    seeds = generate_episode_seeds(
        "test", metrics["episodes"], localization_config.trials.test_seed
    )
    assert compute_costs("steps", "learned", seeds).mean() == pytest.approx(
        metrics["learned"], rel=1e-3
    )


def test_stored_policies_are_small_and_require_only_numpy():
    runtime = (PACKAGE_DIRECTORY / "localization/policy.py").read_bytes()
    for name in TASKS.keys() - BASE_TASK_BY_VARIANT.keys():
        assert (MODELS_DIRECTORY / name / "policy.py").read_bytes() == runtime
    assert (
        max(file.stat().st_size for file in MODELS_DIRECTORY.rglob("*.json")) + len(runtime)
        < 50_000
    )
    assert set(run_python("-c", LIST_IMPORTS_SCRIPT, MODELS_DIRECTORY / "speed").split()) == {
        "numpy",
        "policy",
    }


@pytest.mark.slow
def test_example_reaches_both_goals():
    speed_task_error, landmark_task_error = re.findall(
        r"([\d.]+) m from the goal", run_python("examples/localization.py")
    )
    assert float(speed_task_error) < 0.4
    assert float(landmark_task_error) < 3


@pytest.mark.slow
def test_benchmark_writes_all_plots_and_commit_hash(tmp_path):
    run_python("-m", "benchmarks.localization", "--runs=2", "--scale=0.002", "--out", tmp_path)
    page = (tmp_path / "README.md").read_text()
    plot_names = re.findall(r"\((figure_\w+\.png)\)", page)
    assert re.search(r"on commit `\S*`", page)
    assert len(plot_names) == 6
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in plot_names)
