"""Scene files in `collect.scenes`, from `init` to the stored episodes."""

import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo

from helpers.builders import make_scene
from latentnav.data.store import Store
from latentnav.project import dvc_pipeline
from latentnav.project.config.params_file import load_params
from latentnav.task.scenes.io import write_scenes

SCENE_FILE = Path("scenes/lab.v2.jsonl")


@pytest.mark.slow
def test_collect_uses_scene_file_and_is_stale_only_after_scene_edit(run_cli, project):
    scene = make_scene(id="mine", start=(20, 30, 1), goal=(22, 30), time_limit=1)
    write_scenes(SCENE_FILE, [scene])
    settings = (f"--set=collect.scenes={{{SCENE_FILE}: 1}}", "--set=collect.episodes=20")
    run_cli("retrain", "collect", *settings, "--set=randomisation.sensors.share=0")
    episodes = Store(Path("datasets/r1.zarr")).episodes()
    assert {(episode.scene, *episode.frames.pose[0].round(3)) for episode in episodes} == {
        (scene, 20, 30, 1)
    }

    Path("scenes/lab.png").write_text("a picture")
    assert "up to date" in run_cli("retrain", "collect", "--dry-run")
    write_scenes(SCENE_FILE, [scene, make_scene()])
    assert "scenes changed" in run_cli("retrain", "collect", "--dry-run")


def test_only_collect_stages_depend_on_scenes_directory(project):
    with Repo(str(project)) as repo:
        depends_on_scenes = {
            stage.name: "scenes" in [dependency.def_path for dependency in stage.deps]
            for stage in repo.index.stages
        }
    assert depends_on_scenes == {name: name.startswith("collect") for name in depends_on_scenes}


def test_set_option_adds_scene_file_to_weights(run_cli, project, monkeypatch):
    monkeypatch.setattr(dvc_pipeline, "run_dvc_repro", lambda *_: None)
    before = load_params(Path("params.yaml")).collect.scenes
    write_scenes(SCENE_FILE, [make_scene()])
    run_cli("retrain", "--set", f"collect.scenes.{SCENE_FILE}=2")
    assert load_params(Path("params.yaml")).collect.scenes == before | {str(SCENE_FILE): 2}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("scenes/lob.jsonl", "no such file"),
        ("lab.jsonl", "as in scenes/lab.jsonl"),
        ("scenes/lab", "as in scenes/lab.jsonl"),
        ("scenes/old/lab.jsonl", "directly in scenes/"),
        ("romos", "did you mean 'rooms'"),
    ],
)
def test_invalid_scene_name_is_rejected_before_settings_change(
    run_failing_cli, project, name, cause
):
    before = Path("params.yaml").read_text()
    assert cause in run_failing_cli("retrain", "--set", f"collect.scenes.{name}=2")
    assert Path("params.yaml").read_text() == before


def test_update_creates_scenes_directory_and_keeps_its_files(run_cli, project):
    shutil.rmtree("scenes")
    run_cli("init", ".", "--update")
    assert Path("scenes/.gitkeep").is_file()
    SCENE_FILE.write_text("mine")
    run_cli("init", ".", "--update")
    assert SCENE_FILE.read_text() == "mine"
