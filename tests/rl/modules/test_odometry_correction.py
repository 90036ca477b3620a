import math

import numpy as np
import pytest
import torch

from latentnav.rl.modules.odometry_correction import correct_odometry
from latentnav.task.se2 import compose_poses, convert_to_polar, transform_to_local

PREDICTED_MOTION = np.array([0.07, 0, 0.02])  # m, m and rad that the model predicts


def simulate_corrected_motions(true_motion, get_goal, step_count=40, predicted=PREDICTED_MOTION):
    """Return the corrected motion of each step but the first, which initializes the goal."""
    pose, goal_estimate, motions = np.zeros(3), torch.zeros(1, 2, 1), []
    for step in range(step_count + 1):
        goal = torch.tensor([convert_to_polar(*transform_to_local(pose, *get_goal(step)))]).float()
        motion, goal_estimate = correct_odometry(
            torch.tensor(predicted)[None].float(), goal_estimate, goal
        )
        pose = compose_poses(pose, true_motion)
        motions.append(motion[0].numpy())
    assert motions[0] == pytest.approx(predicted)
    return np.array(motions[1:])


def test_correct_odometry_preserves_exact_prediction():
    assert (
        abs(
            simulate_corrected_motions(PREDICTED_MOTION, lambda _: (5, -3)) - PREDICTED_MOTION
        ).max()
        < 1e-5
    )


def test_correct_odometry_recovers_slow_drifting_gait():
    true_motion = PREDICTED_MOTION * 0.85 + (0, 0, -0.005)
    motions = simulate_corrected_motions(true_motion, lambda _: (8, 2))
    assert motions[15:].mean(0) == pytest.approx(true_motion, abs=2e-3)  # 0.01 uncorrected


def test_correct_odometry_does_not_accumulate_goal_noise():
    noise = np.random.default_rng(0).normal(0, 0.05, (201, 2))
    straight_motion = np.array([0.07, 0, 0])
    motions = simulate_corrected_motions(
        straight_motion, lambda step: noise[step] + (20, 0), 200, straight_motion
    )
    assert abs((motions - straight_motion).cumsum(0)).max() < 0.1  # a random walk would reach 0.7 m


def test_correct_odometry_ignores_goal_change():
    motions = simulate_corrected_motions(
        PREDICTED_MOTION, lambda step: (5, 0) if step < 10 else (3, 4)
    )
    assert abs(motions - PREDICTED_MOTION).max() < 1e-5


def test_correct_odometry_bounds_error_from_moving_goal():
    errors = abs(
        simulate_corrected_motions(PREDICTED_MOTION, lambda step: (4 + 0.1 * step, 0.15 * step))
        - PREDICTED_MOTION
    )
    assert (errors.max(0) <= 0.3 * PREDICTED_MOTION + (0.0121, 0.0121, 0.0201)).all()


def test_correct_odometry_ignores_nan_goal():
    assert (
        abs(
            simulate_corrected_motions(PREDICTED_MOTION, lambda _: (math.nan, math.nan))
            - PREDICTED_MOTION
        ).max()
        < 1e-7
    )
