"""Tests of `status`, `retrain` and `restore` on a stub pipeline that DVC has recorded."""

import re
import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo

from latentnav.project import dvc_pipeline
from latentnav.project.config.params_file import ParamsEditor, load_params
from latentnav.project.config.yaml_editor import set_value
from latentnav.utils.io import hash_files, write_json

PIPELINE = """\
stages:
  collect: {cmd: unused, params: [seed], deps: [pipeline/latentnav/utils], outs: [store]}
  policy: {cmd: unused, params: [policy], deps: [store, cli.py], outs: [model]}
  package: {cmd: unused, deps: [model], outs: [bundle]}
"""


def set_setting(assignment):
    editor = ParamsEditor(Path("params.yaml"))
    editor.apply_assignment(assignment)
    Path("params.yaml").write_text(editor.get_text())


def parse_stale_stages(output):
    return dict(re.findall(r"(?m)^(\S+) +stale +(.+)", output))


@pytest.fixture
def committed_project(project):
    Path("dvc.yaml").write_text(PIPELINE)
    for name in ("store", "model", "bundle"):
        Path(name).write_text(name)
    set_setting("policy.learning_rate=0.002")
    with Repo(str(project)) as repo:
        repo.commit(force=True)
    return project


@pytest.fixture
def repro_calls(monkeypatch):
    """Replace `dvc repro` with a stub, and return the arguments of its calls."""
    calls = []
    monkeypatch.setattr(
        dvc_pipeline, "run_dvc_repro", lambda root, *arguments: calls.append(arguments)
    )
    return calls


def test_status_of_new_project_reports_no_run(run_cli, project):
    reasons = parse_stale_stages(run_cli("status"))
    assert {"collect", "package"} < set(reasons)
    assert set(reasons.values()) == {"has never run"}


def test_status_is_up_to_date_from_subdirectory(run_cli, committed_project, monkeypatch):
    monkeypatch.chdir("pipeline")
    assert run_cli("status").count("up to date") == 3


def test_status_reports_parameter_change_and_stale_upstream(run_cli, committed_project):
    set_setting("policy.learning_rate=6e-4")
    assert parse_stale_stages(run_cli("status")) == {
        "policy": "policy.learning_rate: 0.002 -> 0.0006",
        "package": "upstream policy is stale",
    }


@pytest.mark.parametrize("directory", [".", "pipeline"])
def test_status_names_edited_or_missing_file(run_cli, committed_project, monkeypatch, directory):
    Path("pipeline/latentnav/utils/seeding.py").write_text("edited")
    Path("cli.py").write_text("edited")
    Path("bundle").unlink()
    monkeypatch.chdir(directory)
    assert parse_stale_stages(run_cli("status")) == {
        "collect": "pipeline/latentnav/utils changed (last edited: seeding.py)",
        "policy": "cli.py changed",
        "package": "bundle is missing",
    }


def test_status_rejects_invalid_settings(run_failing_cli, project):
    Path("params.yaml").write_text("sead: 1")
    assert "did you mean 'seed'?" in run_failing_cli("status")


def test_status_without_git_suggests_no_scm(run_failing_cli, project):
    shutil.rmtree(".git")
    assert "core.no_scm" in run_failing_cli("status")


def test_retrain_keeps_settings_while_dvc_is_running(
    run_failing_cli, committed_project, monkeypatch
):
    monkeypatch.setattr("dvc.lock.DEFAULT_TIMEOUT", 0)
    before = Path("params.yaml").read_bytes()
    with Repo(str(committed_project)) as repo, repo.lock:
        assert "DVC is running" in run_failing_cli("retrain", "--set", "seed=12345")
    assert Path("params.yaml").read_bytes() == before


def test_dry_run_lists_stale_stages_and_changes_nothing(run_cli, committed_project, repro_calls):
    files = [Path(name) for name in ("params.yaml", "dvc.lock", "model")]
    before = hash_files(files, Path())
    output = run_cli("retrain", "policy", "--set", "policy.learning_rate=0.01", "--dry-run")
    assert parse_stale_stages(output) == {"policy": "policy.learning_rate: 0.002 -> 0.01"}
    assert (hash_files(files, Path()), repro_calls) == (before, [])


def test_retrain_applies_preset_then_rounds_then_assignments(
    run_cli, committed_project, repro_calls
):
    comments = re.findall("#.*", Path("params.yaml").read_text())
    run_cli("retrain", "--set", "policy.updates=7", "--preset", "quick", "--rounds", 4)
    params = load_params(Path("params.yaml"))
    assert (params.policy.updates, params.rounds.last, repro_calls) == (7, "r4", [()])
    assert re.findall("#.*", Path("params.yaml").read_text()) == comments


def test_rounds_option_repairs_section_that_dvc_cannot_read(run_cli, project, repro_calls):
    params = Path("params.yaml")
    params.write_text(set_value(params.read_text(), ("rounds",), "{later: {r2: null}}"))
    assert "policy_again@r2" in parse_stale_stages(run_cli("retrain", "--rounds", 2))
    assert load_params(params).rounds.last == "r2"


def test_force_updates_upstream_without_forcing_it(run_cli, committed_project, repro_calls):
    assert parse_stale_stages(run_cli("retrain", "policy", "--force")) == {"policy": "forced"}
    assert repro_calls == [("collect",), ("--force", "--single-item", "policy")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set policy.updatse=1", "did you mean 'updates'?"),
        ("--set policy.learning_rate=-1", "policy.learning_rate"),
        ("--preset fast", "unknown preset 'fast'"),
        ("polcy", "did you mean 'policy'?"),
    ],
)
def test_failed_retrain_keeps_settings(run_failing_cli, project, repro_calls, arguments, message):
    before = Path("params.yaml").read_bytes()
    assert message in run_failing_cli("retrain", "--set", "seed=12345", *arguments.split())
    assert (Path("params.yaml").read_bytes(), repro_calls) == (before, [])


def test_preset_lists_replaced_values_and_restore_reverts_file(
    run_cli, committed_project, repro_calls
):
    set_setting("policy.updates=777")
    expected = Path("params.yaml").read_bytes()
    output = run_cli("retrain", "--preset", "quick")
    assert re.search(r"policy.updates +777 +20\n", output)
    assert "latentnav restore 1" in output
    Path("params.yaml").write_text("broken: [")
    assert "params.yaml" in run_cli("restore")
    run_cli("restore", 1)
    assert Path("params.yaml").read_bytes() == expected
    Path("params.yaml").unlink()
    run_cli("restore", 1)
    assert Path("params.yaml").read_bytes() == expected


def test_unchanged_settings_create_no_backup(run_cli, committed_project, repro_calls):
    run_cli("retrain", "--set", "seed=0")
    assert "No backups" in run_cli("restore")


def test_retrain_reports_bundle_score_drop_without_metrics_change(
    run_cli, committed_project, monkeypatch
):
    def write_manifest(clean_success):
        evaluation = {"blocked": {"clean_success": clean_success}}
        write_json(Path("models/bundle/manifest.json"), {"evaluation": evaluation})

    write_manifest(1.0)
    monkeypatch.setattr(dvc_pipeline, "run_dvc_repro", lambda *_: write_manifest(0.25))
    output = run_cli("retrain")
    assert re.search(r"bundle.blocked.clean_success +1 +0.25 +-0.75", output)
    assert "dropped from 100.0% to 25.0%" in output


def test_status_normalizes_empty_imported_list(run_cli, project):
    params, expected = Path("params.yaml"), Path("params.yaml").read_text()
    params.write_text(expected.replace("imported: []", "imported:   "))
    assert "collect" in parse_stale_stages(run_cli("status"))
    assert params.read_text() == expected
