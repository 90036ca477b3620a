import math

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_episode, make_scene
from latentnav.sim.perturbations import PerturbationModel
from latentnav.sim.simulator import Simulator
from latentnav.task.ground_truth import restore_true_goal
from latentnav.task.randomization import Perturbations
from latentnav.task.robot_spec import ramp_command
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.se2 import convert_to_cartesian
from latentnav.task.types import Episode, Outcome, tree_index, tree_stack

FORWARD = np.array([0.6, 0, 0], np.float32)


def sample_perturbed_frames(perturbations, mask, frame_count=400):
    frame = tree_index(make_episode(0).frames, 0)._replace(
        mask=mask.astype(np.uint8), goal=np.array([3, 0], np.float32), tilt=np.zeros(2, np.float32)
    )
    model = PerturbationModel(perturbations, seed=0)
    return tree_stack([model.perturb_observation(frame) for _ in range(frame_count)])


def run_episode(scene, target=FORWARD, seed=0):
    simulator = Simulator(scene, CAMERA, seed)
    frames = [simulator.frame]
    while simulator.outcome is None:
        frames.append(simulator.step(ramp_command(frames[-1].command, np.array(target))))
    return simulator.outcome, tree_stack(frames)


def test_command_lag_reaches_63_percent_after_one_time_constant():
    model = PerturbationModel(Perturbations(gain=(0.5, 1, 1), lag=0.75), seed=0)
    *_, third_command = (model.perturb_command(FORWARD) for _ in range(3))
    assert third_command == pytest.approx([0.3 * (1 - 1 / math.e), 0, 0])


def test_command_latency_blends_previous_and_current_commands():
    model = PerturbationModel(Perturbations(latency=0.1, drift=(0, 0.02, 0)), seed=0)
    assert model.perturb_command(FORWARD) == pytest.approx([0.36, 0.02, 0])
    assert model.perturb_command(0 * FORWARD) == pytest.approx([0.24, 0.02, 0])


@pytest.mark.parametrize("label", [0, 1, 7])
def test_speckle_flips_free_and_obstacle_pixels_with_given_probability(label):
    masks = sample_perturbed_frames(Perturbations(speckle=0.002), np.full((64, 64), label)).mask
    assert np.mean((masks > 0) != (label > 0)) == pytest.approx(0.002, rel=0.06)


def test_patch_dropout_removes_whole_patches_with_given_probability():
    masks = sample_perturbed_frames(Perturbations(holes=0.1), np.ones((64, 64))).mask
    patches = masks.reshape(-1, 16, 4, 16, 4).mean((2, 4))
    assert set(np.unique(patches)) == {0, 1}
    assert patches.mean() == pytest.approx(0.9, abs=0.005)


def test_dropped_frame_repeats_previous_mask():
    masks = sample_perturbed_frames(
        Perturbations(speckle=0.1, dropped_frames=0.25), np.zeros((64, 64))
    ).mask
    assert (masks[1:] == masks[:-1]).all((1, 2)).mean() == pytest.approx(0.25, abs=0.06)


def test_goal_and_tilt_noise_are_unbiased_with_given_std():
    frames = sample_perturbed_frames(
        Perturbations(goal_noise=0.05, tilt_noise=0.01), np.zeros((64, 64)), 2000
    )
    positions = np.stack(convert_to_cartesian(*frames.goal.T), -1)
    assert positions.mean(0) == pytest.approx([3, 0], abs=0.005)
    assert positions.std(0) == pytest.approx([0.05, 0.05], rel=0.06)
    assert frames.tilt.std(0) == pytest.approx([0.01, 0.01], rel=0.06)


def test_camera_pitch_error_shifts_obstacle_up_in_mask():
    def find_obstacle_bottom_row(perturbations):
        mask = Simulator(
            make_scene(obstacles=[make_box(2.5, 0)], flaws=perturbations), CAMERA
        ).frame.mask
        return np.flatnonzero(mask[:, 32]).max()

    pitched_row = find_obstacle_bottom_row(Perturbations(camera_pitch=0.18))
    assert find_obstacle_bottom_row(None) - pitched_row == 4  # 0.18 rad at 22.4 pixels per radian


def test_default_perturbations_do_not_change_frames():
    unperturbed, zero_perturbed = (
        run_episode(make_scene(time_limit=3, flaws=perturbations))[1]
        for perturbations in (None, Perturbations())
    )
    for field in ("mask", "command", "goal", "tilt", "pose"):
        np.testing.assert_allclose(
            getattr(zero_perturbed, field), getattr(unperturbed, field), atol=1e-5
        )


def test_frames_hold_requested_command_and_success_uses_ground_truth():
    outcome, frames = run_episode(
        make_scene(flaws=Perturbations(gain=(0.7, 1, 1), goal_noise=0.5, tilt_noise=0.5))
    )
    goal_distances = np.hypot(*(frames.pose[-2:, :2] - (3, 0)).T)
    assert outcome == Outcome.SUCCESS
    assert goal_distances[0] > 0.4 > goal_distances[1]
    assert frames.command[-1] == pytest.approx(FORWARD)


def test_rough_suite_has_documented_drift_and_gains():
    def measure_velocity(perturbations, target):
        frames = run_episode(make_scene(goal=(50, 0), time_limit=30, flaws=perturbations), target)[
            1
        ]
        return frames.motion[-80:].mean(0) / 0.25

    rough = generate_scene("rough", 0).flaws
    drift = measure_velocity(rough, (0, 0, 0)) - measure_velocity(None, (0, 0, 0))
    assert (math.hypot(*drift[:2]), abs(drift[2])) == pytest.approx((0.01, 0.02), rel=0.3)
    without_drift = rough.model_copy(update={"drift": (0, 0, 0)})
    for axis, expected_gain in enumerate((0.85, 0.4, 0.85)):
        target = 0.6 * np.eye(3)[axis]
        ratio = measure_velocity(without_drift, target)[axis] / measure_velocity(None, target)[axis]
        assert ratio == pytest.approx(expected_gain, abs=0.05)


def test_restore_true_goal_removes_goal_noise():
    path = [(0, 3, 0), (3, 1, 2)]
    exact, noisy = (
        make_scene(time_limit=3, goal_path=path, flaws=perturbations)
        for perturbations in (None, Perturbations(goal_noise=0.3))
    )
    (outcome, frames), expected = (
        run_episode(noisy, (0.4, 0, 0.4)),
        run_episode(exact, (0.4, 0, 0.4))[1],
    )
    restored = restore_true_goal(Episode(noisy, frames, outcome))
    np.testing.assert_allclose(restored.frames.goal, expected.goal, atol=1e-4)
