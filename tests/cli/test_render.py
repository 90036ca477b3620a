import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.builders import make_box, make_cylinder, make_scene
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.task.scenes.io import write_scenes


@pytest.fixture(autouse=True)
def _write_scene_file(_use_empty_directory):
    obstacles = [make_box(2, 0), make_cylinder(1, 1, path=[(0, 1, 1), (2, 1, 2)])]
    write_scenes(Path("mine.jsonl"), [make_scene(time_limit=2, obstacles=obstacles)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png", "use .gif or .mp4"),
        ("a.gif --scenes mine.jsonl --episode 1", "mine.jsonl: no scene 1"),
        ("a.gif --scenes mine.jsonl --suite traps", "give only one"),
        ("a.gif --suite cluter", "did you mean 'clutter'?"),
        ("a.gif --speed nan", "--speed"),
    ],
)
def test_render_rejects_invalid_input(run_failing_cli, arguments, message):
    assert message in run_failing_cli("render", *arguments.split())


def test_render_without_opengl_names_package_to_install(run_failing_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco.egl", None)
    monkeypatch.setattr(sys, "platform", "linux")
    message = run_failing_cli("render", "a.gif", "--policy", "blind", "--scenes", "mine.jsonl")
    assert "rendering needs OpenGL" in message
    assert "apt install libegl1" in message


@pytest.mark.slow
def test_gif_shows_robot_dynamic_obstacle_and_mask_with_correct_timing():
    # A subprocess keeps this OpenGL context from displacing the RGB camera's.
    options = ("--policy", "blind", "--scenes", "mine.jsonl", "--fps", "4", "--width", "320")
    command = [sys.executable, TEMPLATE_DIRECTORY / "cli.py", "render", "a.gif", *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if "needs OpenGL" in result.stderr:
        pytest.skip(result.stderr)
    assert "timeout in 2 s" in result.stdout, result.stderr
    with Image.open("a.gif") as gif:
        red, _, blue = np.moveaxis(np.asarray(gif.convert("RGB"), int), -1, 0)
        milliseconds = [gif.seek(i) or gif.info["duration"] for i in range(gif.n_frames)]
    assert milliseconds == [250] * 4 + [1250]
    assert (blue - red > 100)[60:120, 140:180].sum() > 50  # the robot, in the middle
    assert (red - blue > 100).sum() > 50  # the dynamic obstacle
    assert 0.05 < (red > 200)[5:69, 7:71].mean() < 0.6  # the mask
