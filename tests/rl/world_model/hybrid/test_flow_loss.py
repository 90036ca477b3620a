from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import small_models
from helpers.builders import CAMERA, make_box, make_cylinder
from helpers.kinematic_episodes import (
    compute_final_belief,
    make_kinematic_episode,
    use_identity_motion,
)
from latentnav.rl.modules.scene_flow import SCAN_LAGS
from latentnav.rl.world_model.hybrid.flow_loss import FlowLoss, cache_filter_states
from latentnav.rl.world_model.hybrid.loss import HybridModelLoss
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.se2 import compose_poses

FRAME_COUNT = max(SCAN_LAGS) + 8
SPEED = 0.05  # m per step


def make_crossing_obstacle(x, y, side):
    """Return a cylinder that reaches (x, y) in the last frame, moving left if `side` is 1."""
    step_count = FRAME_COUNT - 1
    return make_cylinder(
        0, 0, 0.25, path=[(0, x, y - side * SPEED * step_count), (CONTROL_DT * step_count, x, y)]
    )


def compute_flow_loss(model, episodes, rows, flip):
    replay_buffer = small_models.make_replay_buffer(episodes)
    recurrent = torch.zeros(len(rows), model.config.recurrent_size)
    flow_loss, flips = FlowLoss(model, model.flow, replay_buffer), torch.full((len(rows),), flip)
    return flow_loss.compute_loss(
        cache_filter_states(model, replay_buffer).posed_scan, rows, flips, recurrent
    )


def test_mirrored_sample_matches_mirrored_scene():
    def compute_gradient(side, flip):
        """Return the loss gradient. `side` mirrors the camera's trajectory, not the trunk's."""
        camera_poses = np.linspace((0, 0, 0), (0.6, side * 0.2, side * 0.4), FRAME_COUNT)
        poses = compose_poses(
            camera_poses, np.tile([-CAMERA.position[0], -CAMERA.position[1], 0], (FRAME_COUNT, 1))
        )
        obstacles = [
            make_crossing_obstacle(2, side * 0.7, side),
            make_box(2.5, -side * 0.9, (0.5, 0.5, 1)),
        ]
        model = use_identity_motion(small_models.make_world_model())
        compute_flow_loss(
            model,
            [make_kinematic_episode(obstacles, poses)],
            np.arange(max(SCAN_LAGS), FRAME_COUNT),
            flip,
        ).backward()
        return torch.cat([weight.grad.flatten() for weight in model.flow.parameters()])

    mirrored, expected, unmirrored = (
        compute_gradient(1, True),
        compute_gradient(-1, False),
        compute_gradient(1, False),
    )
    assert (mirrored - expected).norm() < 1e-3 * (unmirrored - expected).norm()


@pytest.mark.parametrize("step", [2, FRAME_COUNT - 1])
def test_training_input_matches_inference_input(step):
    model, head_inputs = use_identity_motion(small_models.make_world_model()), []
    poses = np.linspace((0, 0, 0), (0.5, 0, 0.3), FRAME_COUNT)
    earlier, episode = (
        make_kinematic_episode([make_box(2, 0)], poses),
        make_kinematic_episode([make_crossing_obstacle(2, 0, 1)], poses[: step + 1]),
    )
    model.flow.register_forward_pre_hook(lambda _, arguments: head_inputs.append(arguments[1]))
    compute_final_belief(model, episode)
    inference_input = head_inputs[-1]
    compute_flow_loss(model, [earlier, episode], np.array([FRAME_COUNT + step]), flip=False)
    torch.testing.assert_close(head_inputs[-1], inference_input)


def test_sample_frames_selects_only_eligible_simulated_frames():
    model, simulated = (
        small_models.make_world_model(),
        make_kinematic_episode([make_crossing_obstacle(2, 0, 1)], [(0, 0, 0)] * 3),
    )
    replay_buffer = small_models.make_replay_buffer([replace(simulated, scene=None), simulated])
    rows, eligible = np.array([5, 0, 4, 3, 2]), np.array([True, True, False, True, True])
    indices = FlowLoss(model, model.flow, replay_buffer).sample_frames(
        rows, eligible, np.random.default_rng(0)
    )
    assert sorted(rows[indices]) == [3, 5]


def test_flow_loss_is_zero_without_simulated_episodes():
    log = replace(make_kinematic_episode([make_box(2, 0)], [(0, 0, 0)] * 3), scene=None)
    loss_function = HybridModelLoss(
        small_models.make_world_model(), small_models.make_replay_buffer([log]), update_count=1
    )
    losses = loss_function(0, np.random.default_rng(0))
    assert losses["flow"] == 0
    assert sum(losses.values()).isfinite()


@pytest.mark.slow
def test_head_learns_crossing_direction_and_zero_velocity_for_static_obstacles():
    model, rng = use_identity_motion(small_models.make_world_model()), np.random.default_rng(0)

    def make_episode_with_obstacle(obstacle):
        return make_kinematic_episode(
            [obstacle], np.linspace((0, 0, 0), rng.uniform(-0.3, 0.3, 3), FRAME_COUNT)
        )

    positions = rng.uniform((1.3, -0.8), (2.8, 0.8), (24, 2))
    # All obstacles move left, so rightward motion can only be learned from mirrored samples.
    episodes = [
        make_episode_with_obstacle(make_crossing_obstacle(*position, 1))
        for position in positions[:12]
    ]
    replay_buffer = small_models.make_replay_buffer(
        episodes
        + [
            make_episode_with_obstacle(make_cylinder(*position, 0.25))
            for position in positions[12:]
        ]
    )
    flow_loss = FlowLoss(model, model.flow, replay_buffer)
    posed_scans = cache_filter_states(model, replay_buffer).posed_scan
    model.advance_recurrent_state = lambda recurrent, *_: 0 * recurrent
    optimizer = torch.optim.Adam(model.flow.parameters(), 5e-3)
    for _ in range(400):
        rows, flip = rng.integers(len(posed_scans), size=24), torch.from_numpy(rng.random(24) < 0.5)
        optimizer.zero_grad()
        flow_loss.compute_loss(
            posed_scans, rows, flip, model.create_initial_belief(24).recurrent
        ).backward()
        optimizer.step()

    def predict_velocities(obstacle):
        belief = compute_final_belief(
            model,
            make_kinematic_episode([obstacle], np.linspace((0, 0, 0), (0.2, 0, 0), FRAME_COUNT)),
        )
        return belief.velocities[belief.points.any(-1)]

    for side in (-1, 1):
        learned = predict_velocities(make_crossing_obstacle(2, 0.1, side)).median(0).values
        assert learned.tolist() == pytest.approx([0, side * SPEED], abs=SPEED / 3)
    static_velocities = torch.cat(
        [predict_velocities(make_cylinder(2, y, 0.25)) for y in (-0.5, 0.1, 0.6)]
    )
    assert (static_velocities == 0).all(-1).float().mean() > 0.8
