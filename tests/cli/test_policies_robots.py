"""The `robot` section and `--robot`, in everything that simulates."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.builders import make_box, make_scene
from helpers.disc_robot import GAIT, make_puck_mjcf, write_puck
from latentnav.cli.policies import resolve_policy
from latentnav.data.store import Store
from latentnav.envs.navigation import NavigationEnv
from latentnav.project.config.params_file import ParamsEditor, load_params
from latentnav.project.dvc_pipeline import read_stages
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stage_runner import write_params
from latentnav.project.stages import evaluate, evaluate_baselines
from latentnav.project.stages.context import BUNDLE_DIRECTORY, EXPORT_DIRECTORY, Round, StageContext
from latentnav.runtime.manifest import add_checksum
from latentnav.task.scenes.io import write_scenes

PUCK = ("robots/puck.xml", "robots/gait.py:Slide")
MARKER_GAIT = f"open('ran', 'w').close()\n{GAIT}"  # creates a file when it is executed
WALL_SCENE = make_scene(obstacles=[make_box(1, 0, size=(0.2, 4, 2))], time_limit=8)


def select_puck_robot(project, *settings):
    editor = ParamsEditor(project / "params.yaml")
    for setting in (f"robot.model={PUCK[0]}", f"robot.gait={PUCK[1]}", *settings):
        editor.apply_assignment(setting)
    write_params(project, editor.get_text())


@pytest.fixture
def evaluate_outcome(run_cli):
    """Return a function that drives into a wall, where the biped falls and a puck only stops."""

    def run_evaluation(*options):
        write_scenes(Path("s.jsonl"), [WALL_SCENE])
        run_cli("evaluate", "--policy=blind", "--scenes=s.jsonl", "--json=out.json", *options)
        return json.loads(Path("out.json").read_text())["episodes"][0]["outcome"]

    return run_evaluation


def test_evaluate_uses_robot_option_before_project_robot(evaluate_outcome, project, monkeypatch):
    write_puck(project / "robots")
    assert (evaluate_outcome(), evaluate_outcome("--robot", *PUCK)) == ("fall", "timeout")
    select_puck_robot(project)
    monkeypatch.chdir("scenes")
    assert (evaluate_outcome(), evaluate_outcome("--robot", "biped", "biped")) == (
        "timeout",
        "fall",
    )


def test_bundle_provenance_never_executes_gait(run_cli, project, capsys):
    write_puck(project / "robots", gait=MARKER_GAIT)
    shutil.copytree(TEMPLATE_DIRECTORY / BUNDLE_DIRECTORY, "external")
    manifest = json.loads(Path("external/manifest.json").read_text())
    names = {"robot.model": PUCK[0], "robot.gait": PUCK[1]}
    manifest["provenance"]["stages"]["collect"]["parameters"] |= names
    Path("external/manifest.json").write_text(json.dumps(add_checksum(manifest)))
    run_cli("evaluate", "--policy=external", "--episodes=1")
    assert not Path("ran").exists()

    resolve_policy("external")
    assert re.search(r"trained on 'puck', and drives .*biped\.xml", capsys.readouterr().err)


@pytest.mark.parametrize("stage", [evaluate, evaluate_baselines])
def test_evaluation_stages_simulate_project_robot(project, stage):
    write_puck(project / "robots", gait=GAIT + "        raise OSError('gait called')\n")
    select_puck_robot(project, "evaluate.episodes=1", "baselines.episodes=1")
    shutil.copytree(TEMPLATE_DIRECTORY / BUNDLE_DIRECTORY, EXPORT_DIRECTORY)
    with pytest.raises(ValueError, match="OSError: gait called"):
        stage.run(StageContext(load_params(project / "params.yaml"), Round("r1"), None, {}))


def test_env_resolves_robot_relative_to_params(project, monkeypatch):
    write_puck(project / "robots")
    select_puck_robot(project)
    monkeypatch.chdir(project.parent)
    env = NavigationEnv(params=project / "params.yaml")
    env.reset(seed=0)
    assert env.simulator.model.body("puck").mass == 5


def test_only_simulating_stages_depend_on_robot(project):
    for stage in read_stages(project).values():
        simulates = any(path.name == "simulator.py" for path in stage.inputs)
        assert (Path("robots") in stage.inputs) == ("robot.gait" in stage.parameters) == simulates


@pytest.mark.slow
def test_collect_uses_robot_and_is_stale_after_gait_edit(run_cli, project):
    write_puck(project / "robots")
    write_scenes(Path("scenes/short.jsonl"), [make_scene(time_limit=2)])
    select_puck_robot(project, "collect.scenes={scenes/short.jsonl: 1}", "collect.episodes=20")
    run_cli("retrain", "collect", "--set=randomisation.sensors.share=0")
    tilts = [episode.frames.tilt for episode in Store(Path("datasets/r1.zarr")).episodes()]
    assert np.abs(tilts).max() < 0.005  # the biped sways ten times as much
    assert "up to date" in run_cli("retrain", "collect", "--dry-run")
    Path("robots/gait.py").write_text(GAIT.replace("100", "90"))
    assert "robots changed" in run_cli("retrain", "collect", "--dry-run")


@pytest.mark.slow
def test_render_draws_custom_robot(run_cli):
    lamp = '<light pos="0 0 3"/><body mocap="true"/><body><joint/><geom size=".01" contype="0" '
    red = '<default><geom rgba="1 0 0 1" group="3"/></default>'
    write_puck(Path("robots"), make_puck_mjcf(red, lamp + 'conaffinity="0"/></body>'))
    write_scenes(Path("s.jsonl"), [make_scene(start=(5, 5, 0), goal=(9, 5), time_limit=1)])
    run_cli(
        "render", "a.gif", "--policy=blind", "--scenes=s.jsonl", "--width=256", "--robot", *PUCK
    )
    red, green, _ = np.moveaxis(np.array(Image.open("a.gif").convert("RGB"), int), -1, 0)
    assert np.argwhere(red - green > 100)[:, 1].mean() == pytest.approx(128, abs=10)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("robot.model=g1.xml", "robot.model: 'g1.xml' is neither biped nor a file in robots/"),
        ("robot.model=robots/../g1.xml", "nor a file in robots/"),
        ("robot.gait=robots/gait.py", "robot.gait: 'robots/gait.py' names no gait"),
        ("robot.gait=/home/me/gait.py:Walk", "nor a file in robots/"),
    ],
)
def test_retrain_rejects_robot_outside_robots_directory(run_failing_cli, project, setting, cause):
    assert cause in run_failing_cli("retrain", "--set", setting)


def test_update_adds_robot_section_and_directory(run_cli, run_failing_cli, project):
    text = Path("params.yaml").read_text()
    Path("params.yaml").write_text(re.sub(r"\nrobot:.*\n(  .*\n)+", "", text))
    shutil.rmtree("robots")
    assert "init . --update" in run_failing_cli("evaluate", "--policy=blind")
    run_cli("init", ".", "--update")
    assert load_params(Path("params.yaml")).robot.model == "biped"
    assert Path("robots/.gitkeep").is_file()
