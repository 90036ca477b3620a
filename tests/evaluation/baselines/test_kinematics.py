import numpy as np
import pytest

from helpers.builders import CAMERA, make_scene
from latentnav.evaluation.baselines.kinematics import predict_step_motion, roll_out_plans
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import ramp_command
from latentnav.task.se2 import compose_poses

TARGETS = np.repeat([[0.65, 0, 0], [0.45, 0.1, 0.45], [0.3, -0.4, -0.2]], 6, axis=0)
STEPS = np.full(len(TARGETS), 3)


def run_dead_reckoning():
    """Return the commands that track TARGETS, and the poses that the model predicts for them."""
    commands, poses = [np.zeros(3)], [np.zeros(3)]
    for target in TARGETS.repeat(STEPS, axis=0):
        commands.append(ramp_command(commands[-1], target))
        poses.append(
            compose_poses(poses[-1], predict_step_motion(commands[-2][None], commands[-1][None])[0])
        )
    return np.array(commands[1:]), np.array(poses[1:])


def test_dead_reckoning_tracks_simulated_biped_on_curved_path():
    commands, poses = run_dead_reckoning()
    simulator = Simulator(make_scene(goal_radius=0), CAMERA)
    simulated_poses = np.array([simulator.step(command).pose for command in commands])
    assert np.hypot(*simulated_poses[-1, :2]) > 1.5
    assert poses == pytest.approx(simulated_poses, abs=0.15)


def test_segment_rollout_matches_stepwise_integration():
    [poses] = roll_out_plans(np.zeros(3), np.zeros(3), TARGETS[None], STEPS)
    assert poses == pytest.approx(run_dead_reckoning()[1][2::3], abs=0.03)


def test_rollout_clamps_targets_to_speed_limit():
    targets = np.tile([[[0.65, 0.0, 0.0]], [[5.0, 0.0, 0.0]]], (1, len(STEPS), 1))
    at_limit, above_limit = roll_out_plans(np.zeros(3), np.zeros(3), targets, STEPS)
    assert above_limit == pytest.approx(at_limit)
