import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from helpers.builders import CAMERA, make_scene
from latentnav.sim.biped import VELOCITY_PER_COMMAND, compute_euler_angles, solve_leg_ik
from latentnav.sim.model_builder import build_scene_spec
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import ramp_command
from latentnav.task.types import Outcome

MODEL = build_scene_spec(make_scene()).compile()


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_compute_euler_angles_returns_right_handed_roll_pitch_yaw(roll, pitch, yaw):
    quaternion = Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_quat(scalar_first=True)
    assert compute_euler_angles(np.r_[0, 0, 0, quaternion]) == pytest.approx(
        (roll, pitch, yaw), abs=1e-9
    )


@given(st.floats(-0.15, 0.15), st.floats(-0.1, 0.1), st.floats(0.45, 0.63), st.floats(-0.5, 0.5))
def test_solve_leg_ik_reaches_target_with_level_foot(x, y, depth, yaw):
    data = mujoco.MjData(MODEL)
    data.qpos[7:] = 2 * solve_leg_ik(x, y, depth, yaw)
    mujoco.mj_kinematics(MODEL, data)
    for side in ("left", "right"):
        hip, foot = data.body(f"{side}_thigh"), data.body(f"{side}_foot")
        assert foot.xpos - hip.xpos == pytest.approx([x, y, -depth], abs=1e-9)
        assert foot.xmat == pytest.approx(Rotation.from_euler("z", yaw).as_matrix().ravel())


@pytest.mark.parametrize("command", [*0.65 * np.eye(3), *-0.65 * np.eye(3), [0.3, 0, 0], [0, 0, 0]])
def test_biped_walks_at_nominal_velocity(command):
    simulator = Simulator(make_scene(goal_radius=0), CAMERA)
    motions = [simulator.step(command).motion for _ in range(52)]
    nominal = np.multiply(command, VELOCITY_PER_COMMAND)
    assert nominal == pytest.approx(np.multiply(command, (0.30, 0.12, 0.5)) / 0.65)
    assert np.mean(motions[12:], axis=0) / 0.25 == pytest.approx(nominal, abs=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_biped_does_not_fall_under_two_minutes_of_random_commands(seed):
    simulator = Simulator(make_scene(goal_radius=0, time_limit=120), CAMERA, seed)
    for target in np.random.default_rng(seed).uniform(-1, 1, (16, 3)).repeat(30, axis=0):
        frame = simulator.step(ramp_command(simulator.frame.command, target))
        assert abs(frame.tilt).sum() < 0.3
    assert simulator.outcome == Outcome.TIMEOUT
