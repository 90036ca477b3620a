"""Small models and datasets for the training tests."""

from functools import cache

import numpy as np
import torch

from helpers.builders import CAMERA, make_episode
from latentnav.data.replay_buffer import ReplayBuffer, pack_masks
from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stages.train_policy import POLICY_TRAINERS
from latentnav.rl.config import TrainingConfig
from latentnav.rl.policy.policy import Policy
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.rl.world_model.factory import create_world_model
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent
from latentnav.task.types import tree_map

PARAMS = load_params(TEMPLATE_DIRECTORY / "params.yaml")
SINGLE_THREAD_CONFIG = TrainingConfig(accelerator="cpu", devices=1, threads=1)
TRAINER_VARIANTS = [  # arguments of `make_tiny_trainer`
    {"kind": "surroundings"},
    {"kind": "thesis"},
    {"kind": "dreamer"},
    {"method": "clipped"},
    {"method": "clipped", "route_cells": 0},
    {"method": "dynamics", "kind": "thesis"},
]

torch.set_num_threads(1)


def make_world_model(**changes):
    torch.manual_seed(0)
    small_config = {"batch_size": 8, "window": 8, "recurrent_size": 24, "hidden_size": 32}
    return create_world_model(PARAMS.world_model.model_copy(update=small_config | changes), CAMERA)


def make_policy(kind="surroundings", **changes):
    small_config = {"hidden_size": 32, "starts": 64, "decisions": 6, "route_cells": 16}
    return Policy(
        make_world_model(kind=kind), PARAMS.policy.model_copy(update=small_config | changes)
    )


def make_ideal_policy(**changes):
    """Return a policy whose world model tracks commands exactly and predicts no risk."""
    policy = make_policy(**changes)
    policy.world.predict_ego_motion = lambda _, command: command * torch.tensor([0.12, 0.05, 0.2])
    torch.nn.init.constant_(policy.world.risk_head[-1].bias, -20)
    return policy


@cache
def collect_sample_episodes():
    return run_episode_batch(
        NoisyGoalSeekingAgent,
        CAMERA,
        [EpisodeSpec(generate_scene("clutter", i), i) for i in range(6)],
    )


def make_sample_replay_buffer():
    return make_replay_buffer(collect_sample_episodes())


def make_noise_episodes(count=2, steps=5, **fields):
    """Return random episodes without tilt or contact, so every frame is a valid start state."""
    safe_fields = {"tilt": np.zeros((steps + 1, 2)), "contact": np.zeros(steps + 1)}
    return [make_episode(steps, seed, **safe_fields, **fields) for seed in range(count)]


def make_tiny_trainer(updates, kind="surroundings", **policy):
    """Return a minimal world model trainer, or a policy trainer if `method` is given."""
    replay_buffer = make_replay_buffer(
        make_noise_episodes(rgb=np.random.default_rng(0).integers(256, size=(6, 64, 64, 3)))
    )
    if not policy:
        return WorldModelTrainer(
            make_world_model(kind=kind, batch_size=2, window=4),
            replay_buffer,
            updates,
            1e-2,
            seed=0,
        )
    tiny_policy = make_policy(kind, starts=16, decisions=2, hold=1, **policy)
    schedule = TrainingSchedule(updates, 1e-2, 0.9, PARAMS.randomisation.gait)
    return POLICY_TRAINERS[policy["method"]](
        tiny_policy, replay_buffer, PARAMS.reward, schedule, seed=0
    )


def assert_same_result(first, second):
    assert first.curve == second.curve
    weights = (dict(trainer.named_parameters()) for trainer in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def make_replay_buffer(episodes):
    frames = tree_map(lambda *parts: np.concatenate(parts), *(e.frames for e in episodes))
    lengths = np.array([episode.steps + 1 for episode in episodes])
    packed = frames._replace(mask=pack_masks([frames.mask]))
    outcomes = np.array([episode.outcome.value for episode in episodes])
    scenes = np.array([e.scene.model_dump_json() if e.scene else "" for e in episodes], "T")
    return ReplayBuffer(
        packed, np.cumsum(lengths) - lengths, lengths, outcomes, scenes, scenes == ""
    )
