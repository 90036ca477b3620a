"""Test the G1 example without the files that it downloads."""

import runpy
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from latentnav.project.paths import TEMPLATE_DIRECTORY

EXAMPLE_DIRECTORY = TEMPLATE_DIRECTORY / "examples/g1"


def test_compute_observation_orders_terms_alphabetically():
    gait = runpy.run_path(str(EXAMPLE_DIRECTORY / "gait.py"))
    links = '<body><joint/><geom size="1"/></body>' * 29
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><body><freejoint/><geom size="1"/>{links}</body></worldbody></mujoco>'
    )
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    walk, pelvis = gait["Walk"](model, data, 0), Rotation.from_euler("ZYX", (2, 0.3, -0.2))
    joint_offsets, data.qvel = rng.normal(size=29), rng.normal(size=35)
    data.qpos[3:7], data.qpos[7:] = pelvis.as_quat(scalar_first=True), data.qpos[7:] + joint_offsets
    phases = 2 * np.pi * walk._initial_phase + np.array([0, np.pi])
    terms = {
        "projected_gravity": pelvis.inv().apply((0, 0, -1)),
        "base_ang_vel": data.qvel[3:6] / 4,
        "command_lin_vel": (0.1, 0.2),
        "command_ang_vel": (0.3,),
        "dof_pos": joint_offsets,
        "dof_vel": data.qvel[6:] / 20,
        "actions": np.zeros(29),
        "sin_phase": np.sin(phases),
        "cos_phase": np.cos(phases),
    }
    expected = np.concatenate([terms[name] for name in sorted(terms)])
    assert walk._compute_observation(np.array([0.1, 0.2, 0.3])) == pytest.approx(expected, abs=1e-6)


def test_fetch_rejects_existing_directory(tmp_path):
    command = [sys.executable, EXAMPLE_DIRECTORY / "fetch.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: {tmp_path}: already exists")
