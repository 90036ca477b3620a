import numpy as np
import pytest
import torch

from helpers import small_models
from helpers.builders import make_scene
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.rl.world_model.hybrid.loss import (
    HybridModelLoss,
    SequenceBatch,
    compute_hybrid_losses,
    mirror_batch,
)
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.schema import Box
from latentnav.task.types import tree_map, tree_stack


def make_batch(frames, observed_steps=None, valid_steps=None):
    batch_size, length = frames.clearance.shape
    steps = torch.arange(length).expand(batch_size, -1)
    points = torch.ones(batch_size, length, 128, 2)
    valid, observed = steps < (valid_steps or length), steps < (observed_steps or length)
    return SequenceBatch(
        to_tensors(frames, "cpu"), valid, observed, points, velocities=0.1 * points
    )


def make_sample_batch(**options):
    return make_batch(
        small_models.make_sample_replay_buffer().get_frames(np.arange(8)[None]), **options
    )


def compute_seeded_losses(model, batch):
    torch.manual_seed(0)
    return compute_hybrid_losses(model, batch)[0]


def test_mirror_batch_matches_mirrored_scene():
    def render_batch(side):
        box = Box(position=(1.5, side * 0.7), yaw=side * 0.4, size=(1, 0.5, 1))
        simulator = Simulator(
            make_scene(goal=(4, side * 2), obstacles=[box]), Camera((0, 0, 1.2), 0.4, 1.9)
        )
        return make_batch(tree_stack([tree_stack([simulator.frame])]))

    flipped = mirror_batch(render_batch(1), torch.tensor([True]))
    tree_map(torch.testing.assert_close, flipped.frames, render_batch(-1).frames)
    assert flipped.points[0, 0, 0].tolist() == [1, -1]
    assert flipped.velocities[0, 0, 0].tolist() == pytest.approx([0.1, -0.1])


def test_open_loop_steps_ignore_masks_and_obstacle_memory():
    model, batch = small_models.make_world_model(), make_sample_batch(observed_steps=3)
    before = compute_seeded_losses(model, batch)
    batch.frames.mask[:, 3:] ^= 1
    batch.points[:, 3:] *= 0.3
    batch.velocities[:, 3:] *= -5
    after = compute_seeded_losses(model, batch)
    assert all(after[name] == before[name] for name in ("motion", "drift", "risk", "ranges"))
    for memory_field in (batch.points, batch.velocities):
        memory_field[:, 2] *= 0.3
        before, after = after, compute_seeded_losses(model, batch)
        assert after["risk"] != before["risk"]


def test_padding_does_not_affect_losses():
    model, batch = small_models.make_world_model(), make_sample_batch(valid_steps=5)
    before = compute_seeded_losses(model, batch)
    batch.frames.motion[:, 5:] = 9
    batch.frames.clearance[:, 5:] = 0
    batch.frames.mask[:, 5:] = 1
    assert compute_seeded_losses(model, batch) == before


def test_every_parameter_receives_gradient():
    model, replay_buffer = (
        small_models.make_world_model(free_nats=0.0),
        small_models.make_sample_replay_buffer().select_episodes([0]),
    )
    loss_function = HybridModelLoss(model, replay_buffer, update_count=1)
    sum(loss_function(0, np.random.default_rng(0)).values()).backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []
