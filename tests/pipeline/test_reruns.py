import ctypes.util
import json
import re

import pytest

from latentnav.project.config.params_file import load_params
from latentnav.project.stages.context import BUNDLE_DIRECTORY, EVALUATION_DIRECTORY

pytestmark = pytest.mark.slow


def test_second_repro_runs_no_stage(wheel_project):
    output = wheel_project.run_dvc("repro")
    assert wheel_project.parse_executed_stages(output) == []
    assert "up to date" in output


def test_user_file_in_datasets_is_kept_and_git_ignores_large_outputs(wheel_project):
    assert (wheel_project.directory / "datasets/notes.txt").read_text() == "mine"
    untracked_files = wheel_project.run(
        "git", "ls-files", "--others", "--exclude-standard"
    ).splitlines()
    assert [name for name in untracked_files if name.startswith("datasets/")] == [
        "datasets/notes.txt"
    ]
    models = {name.split("/")[1] for name in untracked_files if name.startswith("models/")}
    assert models == {"bundle", "localization"}


def test_dvc_shows_the_metrics_and_the_plots(trained_project):
    metrics = trained_project.run_dvc("metrics", "show")
    assert "clean_success" in metrics
    assert "reports/world_model_r2.json" in metrics
    assert "gain_over_tuned_baseline" in metrics
    trained_project.run_dvc("plots", "show")
    page = (trained_project.directory / "dvc_plots/index.html").read_text()
    for name in ("world_model_r1", "policy_r2", "trajectories"):
        assert name in page


def test_reward_parameter_makes_only_policy_and_later_stages_stale(trained_project):
    reward = load_params(trained_project.directory / "params.yaml").reward
    trained_project.edit_params(f"reward.failure={reward.failure + 1}")
    stale = set(json.loads(trained_project.run_dvc("status", "--json")))
    assert {"policy", "policy_again@r2"} <= stale
    assert not {"collect", "world_model", "baselines", "localize@speed"} & stale


def test_retrain_with_a_policy_parameter_runs_only_the_policy_target(trained_project):
    output = trained_project.run("latentnav", "retrain", "policy", "--set", "policy.updates=3")
    assert trained_project.parse_executed_stages(output) == ["policy"]
    assert "No metric moved." in output
    assert load_params(trained_project.directory / "params.yaml").policy.updates == 3
    status = trained_project.run("latentnav", "status")
    assert re.search(r"^policy +up to date", status, re.MULTILINE)
    assert re.search(r"^collect_again@r2 +stale +models/policy_r1.ckpt", status, re.MULTILINE)


def test_retrain_with_an_evaluation_parameter_skips_training_and_prints_metric_changes(
    trained_project,
):
    before = load_params(trained_project.directory / "params.yaml").evaluate
    episodes, suite = before.episodes + 1, before.suites[0]
    user_files = [
        trained_project.directory / name / "mine.json"
        for name in (BUNDLE_DIRECTORY, EVALUATION_DIRECTORY)
    ]
    for file in user_files:
        file.write_text("mine")
    output = trained_project.run("latentnav", "retrain", "--set", f"evaluate.episodes={episodes}")
    assert [file.read_text() for file in user_files] == ["mine", "mine"]
    assert "previous models/bundle back, run 'latentnav restore 2'" in output
    assert trained_project.parse_executed_stages(output) == ["evaluate", "package", "report"]
    assert re.search(rf"{suite}.episodes +{before.episodes} +{episodes} +\+1\n", output)
    manifest = json.loads((trained_project.directory / "models/bundle/manifest.json").read_bytes())
    assert manifest["evaluation"][suite]["episodes"] == episodes


def test_evaluate_accepts_a_checkpoint_and_the_cem_planner(trained_project):
    def evaluate_policy(policy):
        trained_project.run(
            "latentnav", "evaluate", "--policy", policy, "--episodes", "1", "--json", "out"
        )
        return json.loads((trained_project.directory / "out").read_bytes())["episodes"]

    (bundle,), (checkpoint,) = (
        evaluate_policy("models/bundle"),
        evaluate_policy("models/policy_r2.ckpt"),
    )
    assert checkpoint["steps"] == pytest.approx(bundle["steps"], abs=3)
    assert evaluate_policy("plan")[0]["scene"] == bundle["scene"]


def test_dreamer_is_evaluated_but_not_packaged(trained_project):
    if not ctypes.util.find_library("EGL"):
        pytest.skip("needs OpenGL")
    manifest = trained_project.directory / "models/bundle/manifest.json"
    before, update_counts = manifest.read_bytes(), ("world_model.updates=3", "policy.updates=2")
    assignments = (
        *update_counts,
        "collect.episodes=22",
        "evaluate.episodes=1",
        "evaluate.suites=[thesis]",
    )
    options = (
        "--preset",
        "dreamer",
        "--rounds",
        "1",
        *(f"--set={assignment}" for assignment in assignments),
    )
    assert "not packaged" in trained_project.run("latentnav", "retrain", *options)
    assert (
        json.loads((trained_project.directory / "reports/evaluation/thesis.json").read_bytes())[
            "episodes"
        ]
        == 1
    )
    assert manifest.read_bytes() == before
    assert "it is not packaged" in (trained_project.directory / "reports/report.html").read_text()


def test_force_reruns_only_the_named_stage(trained_project):
    output = trained_project.run("latentnav", "retrain", "package", "--force")
    assert trained_project.parse_executed_stages(output) == ["package"]


def test_localization_parameter_reruns_only_its_task_and_the_report(trained_project):
    trained_project.edit_params("localization.steps.stand_seconds=0.8")
    (notes := trained_project.directory / "models/localization/steps/blurred/notes.txt").write_text(
        "mine"
    )
    output = trained_project.run_dvc("repro")
    assert trained_project.parse_executed_stages(output) == ["localize@steps", "report"]
    assert "previous models/localization/steps back, run 'latentnav restore 1'" in output
    assert notes.read_text() == "mine"
