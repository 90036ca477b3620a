import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from latentnav.sim.rgb_camera import create_gl_context
from latentnav.sim.simulator import Simulator
from latentnav.utils.exceptions import DependencyError

RGB_CAMERA = replace(CAMERA, colour=True)


def render_first_frame(seed=0, **scene_overrides):
    try:
        return Simulator(make_scene(**scene_overrides), RGB_CAMERA, seed).frame
    except DependencyError as error:
        pytest.skip(str(error))


def test_rendered_obstacles_align_with_mask():
    hidden_goal = {"goal": (-5, 0)}
    frame = render_first_frame(
        obstacles=[make_box(2, 0.8, (1.5, 0.4, 1), yaw=0.6), make_cylinder(1.5, -0.8)],
        **hidden_goal,
    )
    background = render_first_frame(
        obstacles=[make_box(-3, 0), make_cylinder(-2, 2)], **hidden_goal
    ).rgb
    changed = (frame.rgb != background).any(-1)
    assert (changed & (frame.mask > 0)).sum() > 0.93 * (changed | (frame.mask > 0)).sum() > 300


@pytest.mark.parametrize(("side", "expected_columns"), [(1, range(0, 31)), (-1, range(32, 64))])
def test_goal_marker_is_red_and_absent_from_mask(side, expected_columns):
    frame = render_first_frame(goal=(4, 2 * side))
    red_columns = np.flatnonzero(((frame.rgb[..., 0] > 100) & (frame.rgb[..., 1] < 20)).any(0))
    assert len(red_columns)
    assert set(red_columns) <= set(expected_columns)
    assert not frame.mask.any()


def test_seed_determines_appearance():
    assert (render_first_frame(seed=1).rgb == render_first_frame(seed=1).rgb).all()
    assert (
        abs(
            render_first_frame(seed=1).rgb[40:].mean((0, 1))
            - render_first_frame(seed=2).rgb[40:].mean((0, 1))
        ).max()
        > 10
    )


def test_missing_opengl_raises_dependency_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco.egl", None)
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(DependencyError, match=r"camera\.colour.*libegl1"):
        create_gl_context("camera.colour")


def test_default_camera_does_not_import_opengl():
    script = (
        "from helpers import builders; from latentnav.sim.simulator import Simulator;"
        "Simulator(builders.make_scene(), builders.CAMERA); print('OpenGL.EGL' in sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {script}"]
    )
    assert output.strip() == b"False"
