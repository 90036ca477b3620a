"""These tests run the CLI in a subprocess, because it replaces its own process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from latentnav.cli.project_source import switch_to_project_source
from latentnav.project.config.yaml_editor import set_values
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.source_copy import ORIGIN_FILE, hash_source, read_origin


def run_installed(*arguments):
    command = [sys.executable, TEMPLATE_DIRECTORY / "cli.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def edited_project(project):
    module = project / "pipeline/latentnav/cli/evaluate.py"
    module.write_text(module.read_text().replace("Score a policy on", "Edited text on"))
    return project


def test_command_runs_edited_source_and_prints_note(edited_project, monkeypatch):
    monkeypatch.chdir("scenes")
    result = run_installed("evaluate", "--help")
    assert "Usage: latentnav evaluate" in result.stdout
    assert "Edited text" in result.stdout
    assert result.stderr.count("running the project's source") == 1


def test_equal_source_runs_in_the_same_process(project, monkeypatch, capsys):
    monkeypatch.setattr(os, "execv", lambda *_: pytest.fail("the process was replaced"))
    Path("pipeline/latentnav/__pycache__").mkdir()
    Path("pipeline/latentnav/__pycache__/a.pyc").touch()
    Path("pipeline/latentnav/.DS_Store").touch()
    switch_to_project_source(["status"])
    assert capsys.readouterr().err == ""


def test_source_of_another_user_is_skipped_with_warning(edited_project, monkeypatch, capsys):
    monkeypatch.setattr(os, "execv", lambda *_: pytest.fail("the process was replaced"))
    monkeypatch.setattr(os, "geteuid", lambda: edited_project.stat().st_uid + 1)
    switch_to_project_source(["status"])
    assert "the installed source runs" in capsys.readouterr().err


def test_incomplete_source_is_rejected_but_restore_still_runs(project):
    Path("pipeline/latentnav/__init__.py").unlink()
    assert "--update" in run_installed("status").stderr
    assert "No backups" in run_installed("restore").stdout


@pytest.mark.parametrize("origin", [None, "digest of another release"])
def test_source_of_another_release_or_a_clone_is_not_run(edited_project, origin):
    ORIGIN_FILE.unlink()
    if origin:
        ORIGIN_FILE.write_text(origin)
    result = run_installed("evaluate", "--help")
    assert "Score a policy on" in result.stdout
    assert "the installed source runs" in result.stderr


def test_update_records_origin_and_only_warns_about_implausible_setting(project):
    ORIGIN_FILE.unlink()
    params = Path("params.yaml")
    params.write_text(set_values(params.read_text(), {("camera", "position"): "[0, 0, 140]"}))
    result = run_installed("init", ".", "--update", "--preset", "quick")
    assert result.returncode == 0
    assert "Warning: params.yaml: camera.position.2: 140 is outside" in result.stderr
    assert "collect.episodes" in result.stdout
    assert read_origin(project) == hash_source(project / "pipeline/latentnav")
