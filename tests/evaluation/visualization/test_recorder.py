import mujoco
import numpy as np
import pytest

from helpers.builders import CAMERA, make_scene
from latentnav.evaluation.agents import AgentSpec
from latentnav.evaluation.runner import create_episode_specs, generate_suite_scenes
from latentnav.evaluation.visualization.recorder import record_episode
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scripted_agents import GoalSeekingAgent


def test_recording_matches_evaluated_episode_and_samples_between_frames():
    episode_spec = EpisodeSpec(make_scene(time_limit=2), 3)
    recording = record_episode(AgentSpec(GoalSeekingAgent, CAMERA), episode_spec)
    assert mujoco.get_mjcb_control() is None
    (episode,) = run_episode_batch(GoalSeekingAgent, CAMERA, [episode_spec])
    np.testing.assert_array_equal(recording.episode.frames.pose, episode.frames.pose)
    positions = recording.qpos[recording.sample_ticks(0.25), :2]
    np.testing.assert_allclose(positions, episode.frames.pose[:, :2], atol=0.005)
    assert recording.times[recording.sample_ticks(0.7)] == pytest.approx([0, 0.7, 1.4, 1.99])


def test_recording_of_fall_ends_before_trunk_sinks_through_floor():
    (episode_spec,) = create_episode_specs(generate_suite_scenes("moving", 1, 0), 1, 0)
    recording = record_episode(AgentSpec(GoalSeekingAgent, CAMERA), episode_spec)
    assert recording.episode.outcome == "fall"
    assert 0.1 < recording.qpos[:, 2].min() < 0.5
