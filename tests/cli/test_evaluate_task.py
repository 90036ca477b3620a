import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest

from latentnav.localization.policy_io import LOCALIZATION_MODELS_DIRECTORY
from latentnav.project.paths import TEMPLATE_DIRECTORY


@pytest.fixture(autouse=True)
def _copy_models(tmp_path):
    shutil.copytree(
        TEMPLATE_DIRECTORY / LOCALIZATION_MODELS_DIRECTORY, tmp_path / LOCALIZATION_MODELS_DIRECTORY
    )


@pytest.fixture
def evaluate_task(run_cli):
    def run_evaluation(task, policy, episodes=20, seed=3):
        options = ("--task", task, "--policy", policy, "--episodes", episodes, "--seed", seed)
        assert "95% interval" in run_cli("evaluate", *options, "--json", "out.json")
        return json.loads(Path("out.json").read_bytes())

    return run_evaluation


@pytest.mark.parametrize("task", ["speed", "steps", "landmarks-goal", "landmarks-round-trip"])
@pytest.mark.slow
def test_all_roles_run_same_episodes_and_report_costs(evaluate_task, task):
    results = [
        evaluate_task(task, role) for role in ("learned", "paper-baseline", "tuned-baseline")
    ]
    assert (
        len({tuple(episode["scene"] for episode in result["episodes"]) for result in results}) == 1
    )
    assert len({result["summary"]["policy"] for result in results}) == 3
    for result in results:
        costs, summary = [episode["cost"] for episode in result["episodes"]], result["summary"]
        assert len(costs) == summary["episodes"] == 20
        assert summary["cost"] == pytest.approx(fmean(costs), abs=1e-4)
        assert summary["intervals"]["cost"][0] < summary["cost"] < summary["intervals"]["cost"][1]


def test_method_name_selects_policy_and_seed_determines_episodes(evaluate_task):
    named = evaluate_task("steps-blurred", "dual-mode")
    assert named == evaluate_task("steps-blurred", "paper-baseline")
    assert (
        named["episodes"][:1] == evaluate_task("steps-blurred", "dual-mode", episodes=1)["episodes"]
    )
    assert named != evaluate_task("steps-blurred", "dual-mode", seed=4)


def test_privileged_bound_has_lower_cost_than_constant_speed(evaluate_task):
    bound, constant_speed = (
        evaluate_task("speed", policy)["summary"] for policy in ("bound", "constant-speed")
    )
    assert bound["cost"] < 9.2 < constant_speed["cost"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task sped", "did you mean 'speed'?"),
        ("--task speed --policy lerned", "did you mean 'learned'?"),
        ("--task speed --policy m-first", "choose from learned"),
        ("--task speed --suite thesis", "--task"),
    ],
)
def test_evaluate_task_rejects_invalid_options(run_failing_cli, arguments, message):
    assert message in run_failing_cli("evaluate", *arguments.split())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", None, "latentnav retrain localize@steps"),
        ("manifest.json", "[]", "manifest.json: damaged"),
        ("manifest.json", '{"format_version": 2}', "format version 2"),
        ("search.json", "{", "search.json: not a usable policy"),
        (
            "search.json",
            LOCALIZATION_MODELS_DIRECTORY / "speed/search.json",
            "a policy for another task",
        ),
    ],
)
def test_evaluate_task_rejects_missing_or_damaged_file(run_failing_cli, name, content, message):
    file = LOCALIZATION_MODELS_DIRECTORY / "steps" / name
    file.unlink()
    if content:
        file.write_text(content.read_text() if isinstance(content, Path) else content)
    assert message in run_failing_cli("evaluate", "--task", "steps", "--policy", "search")
