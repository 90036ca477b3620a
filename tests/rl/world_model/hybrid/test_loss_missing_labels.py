"""Training the hybrid world model and its policy on stores with missing labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from helpers import small_models
from helpers.builders import CAMERA, make_cylinder, make_scene
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import write_store
from latentnav.rl.policy.policy import Policy
from latentnav.rl.policy.ppo import PPOTrainer
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.rl.world_model.hybrid.loss import HybridModelLoss
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.command_response import AxisResponse, CommandResponse
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent

LABEL_FIELDS = ("goal", "pose", "motion", "clearance", "ranges", "contact")


@cache
def simulate_episode():
    dynamic_obstacle = make_cylinder(2, 1, path=((0, 2, 1), (10, 2, -1)))
    return run_episode_batch(
        NoisyGoalSeekingAgent,
        CAMERA,
        [EpisodeSpec(make_scene(obstacles=[dynamic_obstacle], time_limit=5), 0)],
    )[0]


def make_replay_buffer_without(missing_fields, directory):
    frames = simulate_episode().frames._replace(
        **{name: None for name in missing_fields if name != "scene"}
    )
    episode = replace(
        simulate_episode(),
        frames=frames,
        scene=None if "scene" in missing_fields else simulate_episode().scene,
    )
    return ReplayBuffer.from_stores([write_store(directory / "log.zarr", [episode], {})])


def compute_losses(model, replay_buffer):
    torch.manual_seed(0)
    return HybridModelLoss(model, replay_buffer, 1)(0, np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    "missing_fields",
    [*([name] for name in (*LABEL_FIELDS, "scene")), [*LABEL_FIELDS, "scene"]],
    ids="+".join,
)
def test_model_and_policy_train_with_finite_losses(missing_fields, tmp_path):
    model, replay_buffer = (
        small_models.make_world_model(),
        make_replay_buffer_without(missing_fields, tmp_path),
    )
    losses = compute_losses(model, replay_buffer)
    sum(losses.values()).backward()
    assert [name for name, loss in losses.items() if not loss.isfinite()] == []
    assert all(
        weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None
    )
    required_labels = {
        "motion": "motion",
        "drift": "motion",
        "risk": "clearance",
        "ranges": "ranges",
    }
    expected_zero_losses = {
        name for name, label in required_labels.items() if label in missing_fields
    }
    expected_zero_losses |= {"flow"} if {"scene", "pose"} & {*missing_fields} else set()
    assert {name for name, loss in losses.items() if loss == 0} == expected_zero_losses

    model.response = (
        CommandResponse(left=AxisResponse(gain=0.3, lag=0.6)) if len(missing_fields) > 1 else None
    )
    overrides = {"hidden_size": 16, "starts": 16, "decisions": 2, "route_cells": 16}
    policy = Policy(model, small_models.PARAMS.policy.model_copy(update=overrides))
    trainer = PPOTrainer(
        policy, replay_buffer, small_models.PARAMS.reward, TrainingSchedule(1, 1e-3, 1.0), 0
    )
    trainer.fit(small_models.SINGLE_THREAD_CONFIG, "policy")
    assert all(weight.isfinite().all() for weight in policy.parameters())


def test_missing_odometry_does_not_add_drift_loss(tmp_path):
    model, replay_buffer = small_models.make_world_model(), make_replay_buffer_without([], tmp_path)
    model.predict_ego_motion = lambda _, command: (
        torch.zeros_like(command) + torch.tensor([0.05, 0, 0])
    )
    replay_buffer.packed_frames.motion[:] = [0.05, 0, 0]
    replay_buffer.packed_frames.motion[::3] = np.nan
    losses = compute_losses(model, replay_buffer)
    assert (losses["motion"], losses["drift"]) == (0, 0)
