import math

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_scene
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scripted_agents import (
    GoalSeekingAgent,
    NoisyGoalSeekingAgent,
    OrnsteinUhlenbeckNoise,
)
from latentnav.task.types import Outcome

EPISODE_SPECS = [EpisodeSpec(make_scene(), seed) for seed in range(1000)]


@pytest.mark.parametrize(("time_constant", "correlation"), [(1.0, 1 / math.e), (0, 0)])
def test_noise_has_unit_variance_and_configured_autocorrelation(time_constant, correlation):
    noise = OrnsteinUhlenbeckNoise(EPISODE_SPECS, time_constant)
    initial, *_, after_one_second = (noise.step(np.arange(1000)).ravel() for _ in range(5))
    assert after_one_second.var() == pytest.approx(1, abs=0.08)
    assert np.corrcoef(initial, after_one_second)[0, 1] == pytest.approx(correlation, abs=0.05)


def test_noise_is_independent_of_other_episodes():
    single_noise, batch_noise = (
        OrnsteinUhlenbeckNoise(EPISODE_SPECS[2:3], 1),
        OrnsteinUhlenbeckNoise(EPISODE_SPECS[:3], 1),
    )
    for running in ([0, 1, 2], [1, 2], [2]):
        assert (batch_noise.step(np.array(running))[-1] == single_noise.step(np.array([0]))).all()


@pytest.mark.parametrize("agent_factory", [GoalSeekingAgent, NoisyGoalSeekingAgent])
def test_goal_seeking_agents_reach_goals_within_command_limits(agent_factory):
    goals = [(4, 0), (0, 4), (-4, 0), (1, -4)]
    episode_specs = [
        EpisodeSpec(make_scene(goal=goal, time_limit=90), seed) for seed, goal in enumerate(goals)
    ]
    for episode in run_episode_batch(agent_factory, CAMERA, episode_specs):
        assert episode.outcome == Outcome.SUCCESS
        assert abs(np.diff(episode.frames.command, axis=0)).max() <= 0.025 + 1e-6
        assert np.linalg.norm(episode.frames.command, axis=1).max() <= 0.65 + 1e-6


def test_goal_seeking_agent_collides_with_blocking_obstacle():
    [episode] = run_episode_batch(
        GoalSeekingAgent,
        CAMERA,
        [EpisodeSpec(make_scene(goal=(5, 0), obstacles=[make_box(2, 0)]), 0)],
    )
    assert episode.frames.contact.any()
