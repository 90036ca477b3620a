from pathlib import Path

import pytest
import yaml

from latentnav.project import dvc_pipeline
from latentnav.project.dvc_file import generate_dvc_yaml, update_dvc_yaml
from latentnav.project.stage_table import STAGES
from latentnav.utils.backups import BACKUP_DIRECTORY
from latentnav.utils.exceptions import FormatError

DVC_FILE = Path("dvc.yaml")
EXTRA_MODULE = "pipeline/latentnav/extra.py"
USER_STAGE = "  upload:  # my stage\n    cmd: 'echo done'\n    deps: [pipeline/absent.py]\n"


def add_import():
    Path(EXTRA_MODULE).touch()
    path = Path("pipeline", *STAGES["predictions"].module.split(".")).with_suffix(".py")
    path.write_text(path.read_text() + "from latentnav import extra\n")


def list_dependent_stages():
    stages = yaml.safe_load(DVC_FILE.read_text())["stages"]
    return [
        name for name, stage in stages.items() if EXTRA_MODULE in stage.get("do", stage)["deps"]
    ]


@pytest.mark.parametrize("command", ["sync", "status", "retrain"])
def test_command_declares_a_new_import(run_cli, project, monkeypatch, command):
    monkeypatch.setattr(dvc_pipeline, "run_dvc_repro", lambda *arguments: None)
    DVC_FILE.write_text(DVC_FILE.read_text(), newline="\r\n")  # as git checks it out on Windows
    add_import()
    run_cli(command)
    assert list_dependent_stages() == ["predictions"]
    assert DVC_FILE.read_text() == generate_dvc_yaml(project)


def test_sync_updates_source_dependencies_and_keeps_manual_edits(run_cli, project):
    DVC_FILE.write_text(original := generate_dvc_yaml(project) + USER_STAGE)
    add_import()
    assert "manual edits" in run_cli("sync")
    assert list_dependent_stages() == ["predictions"]
    Path(EXTRA_MODULE).unlink()
    run_cli("sync")
    assert DVC_FILE.read_text() == original


def test_sync_force_replaces_an_invalid_file_after_a_backup(run_cli, project):
    DVC_FILE.write_text("<<<<<<< HEAD")
    run_cli("sync", "--force")
    assert DVC_FILE.read_text() == generate_dvc_yaml(project)
    assert [path.read_text() for path in BACKUP_DIRECTORY.rglob("dvc.yaml")] == ["<<<<<<< HEAD"]


@pytest.mark.parametrize("text", ["", "stages: [", "stages: [a]", "stages: {collect: 1}"])
def test_update_dvc_yaml_rejects_an_invalid_file(tmp_path, text):
    with pytest.raises(FormatError, match=r"dvc\.yaml: not a valid pipeline .* sync --force"):
        update_dvc_yaml(tmp_path, text)


def test_status_truncates_a_long_list_of_changed_files(run_cli, project):
    paths = [Path(f"input_{index}") for index in range(dvc_pipeline.MAX_LISTED_FILES + 2)]
    stage = {"cmd": "unused", "deps": list(map(str, paths)), "outs": ["result"]}
    DVC_FILE.write_text(yaml.safe_dump({"stages": {"upload": stage}}))
    for path in (*paths, Path("result")):
        path.touch()
    with dvc_pipeline.open_repository(project) as repo:
        repo.commit(force=True)
    for path in paths:
        path.write_text("edited")
    output = run_cli("status")
    assert output.count(" changed") == dvc_pipeline.MAX_LISTED_FILES
    assert "and 2 more" in output
