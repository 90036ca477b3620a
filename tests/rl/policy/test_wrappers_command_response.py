from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from helpers.builders import CAMERA, make_scene
from helpers.small_models import (
    make_ideal_policy,
    make_policy,
)
from helpers.stub_bundles import LIMITS
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import write_store
from latentnav.evaluation.agents import BundleAgent, load_bundle_agent, load_checkpoint_agent
from latentnav.project.stages.export import estimate_velocity_per_command
from latentnav.rl.export.onnx_export import export_onnx
from latentnav.rl.policy.policy import Policy, save_policy
from latentnav.rl.world_model.factory import serialize_world_model_config
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.sim.perturbations import wrap_with_command_response
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.command_response import AxisResponse, CommandResponse, serialize_response
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent
from latentnav.utils.io import hash_file, write_json

SLOW_RESPONSE = CommandResponse(
    forward=AxisResponse(gain=0.6, lag=0.5),
    left=AxisResponse(gain=0.3),
    turn=AxisResponse(drift=0.1, lag=1),
)
EPISODE_SPECS = [EpisodeSpec(make_scene(time_limit=2), 0), EpisodeSpec(make_scene(time_limit=4), 1)]


def make_slow_policy(**overrides):
    nominal = make_ideal_policy(**overrides)
    nominal.world.response = SLOW_RESPONSE
    policy = Policy(nominal.world, nominal.config)
    torch.nn.init.normal_(policy.actor.layers[-1].weight, std=0.5)
    return policy


def test_policy_without_response_has_no_wrapper_or_checkpoint_entry():
    policy = make_policy(route_cells=0)
    assert policy.dynamics is policy.world
    assert list(serialize_world_model_config(policy.world)) == ["world_model", "camera"]


def test_imagined_motion_follows_command_response():
    dynamics = make_slow_policy(route_cells=0).dynamics
    state = dynamics.create_start_state(
        dynamics.create_initial_belief(1), torch.ones(1, 2), torch.zeros(1, 3)
    )
    command = torch.tensor([[0.5, 0, -0.1]])  # The turn component cancels the drift.
    for _ in range(8):
        state = dynamics.imagine_step(state, command)
    expected_distance = sum(0.12 * 0.3 * (1 - np.exp(-step / 2)) for step in range(1, 9))
    assert state.nominal.relative_pose[0].tolist() == pytest.approx(
        [expected_distance, 0, 0], abs=1e-6
    )
    torch.testing.assert_close(dynamics.compute_features(state)[:, -3:], 2 * command / 0.65)


def test_believed_effective_command_matches_simulated_command():
    policy, believed_commands = make_slow_policy(route_cells=0), []

    class RecordingAgent:
        belief = policy.dynamics.create_initial_belief(1)

        def act(self, _, frames):
            with torch.no_grad():
                command, self.belief = policy(to_tensors(frames.observation, "cpu"), self.belief)
            believed_commands.append(self.belief.effective[0].numpy())
            return command.numpy()

    (episode,) = run_episode_batch(
        wrap_with_command_response(lambda _: RecordingAgent(), SLOW_RESPONSE),
        CAMERA,
        EPISODE_SPECS[1:],
    )
    assert np.array(believed_commands[1:]) == pytest.approx(episode.frames.command[1:-1], abs=1e-6)


@pytest.mark.slow
def test_bundle_and_checkpoint_produce_same_commands_with_response(tmp_path):
    policy = make_slow_policy(route_cells=16)
    del policy.world.predict_ego_motion  # A checkpoint contains only the learned ego-motion model.
    save_policy(tmp_path / "policy.ckpt", policy, {})
    export_onnx(policy, tmp_path / "policy.onnx")
    checksums = {"policy.onnx": hash_file(tmp_path / "policy.onnx")}
    manifest = {"format_version": 1, "checksums": checksums, "limits": LIMITS}
    manifest |= {"camera": vars(CAMERA)}
    write_json(tmp_path / "manifest.json", manifest | serialize_response(SLOW_RESPONSE))

    def collect_commands(agent_factory):
        return np.concatenate(
            [
                episode.frames.command
                for episode in run_episode_batch(agent_factory, CAMERA, EPISODE_SPECS)
            ]
        )

    bundle_commands = collect_commands(load_bundle_agent(tmp_path).agent_factory)
    checkpoint_commands = collect_commands(
        load_checkpoint_agent(tmp_path / "policy.ckpt").agent_factory
    )
    assert bundle_commands == pytest.approx(checkpoint_commands, abs=1e-4)
    assert abs(bundle_commands - collect_commands(partial(BundleAgent, tmp_path))).max() > 0.02


def test_estimate_velocity_per_command_applies_response_gains(tmp_path):
    (episode,) = run_episode_batch(NoisyGoalSeekingAgent, CAMERA, EPISODE_SPECS[1:])
    frames = episode.frames
    frames = frames._replace(motion=frames.command * np.float32([0.5, 0.2, 0.8]) / 4)
    store = write_store(tmp_path / "a.zarr", [replace(episode, frames=frames)], {})
    assert estimate_velocity_per_command(ReplayBuffer.from_stores([store]), SLOW_RESPONSE) == [
        0.3,
        0.06,
        0.8,
    ]
