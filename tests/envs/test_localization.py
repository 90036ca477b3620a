import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from latentnav.localization import policy_io
from latentnav.localization.rollout import run_task_episodes
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.utils.exceptions import ConfigError

ENV_NAMES = [
    "Speed",
    "SpeedWaypoints",
    "Steps",
    "StepsBlurred",
    "LandmarksGoal",
    "LandmarksRoundTrip",
]


def make_env(name, **settings):
    return gymnasium.make(f"latentnav.envs:LatentNav{name}-v0", **settings).unwrapped


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ENV_NAMES)
def test_env_passes_gymnasium_checker(name):
    check_env(make_env(name))


@pytest.mark.parametrize("name", ENV_NAMES)
def test_episode_cost_matches_batch_and_rewards_match_paper(name):
    env = make_env(name) if "Landmarks" in name else make_env(name, arrival_reward=100)
    _, _, policy = policy_io.load_task_policy(
        TEMPLATE_DIRECTORY / policy_io.LOCALIZATION_MODELS_DIRECTORY, env.task.name, "learned"
    )
    observation, _ = env.reset(options={"episode": 7})
    rewards, costs, terminated = [], [0], False
    while not terminated:
        action = policy.actions[policy.select_actions(observation)[0]]
        observation, reward, terminated, truncated, info = env.step(env.task.actions.index(action))
        assert observation in env.observation_space
        assert not truncated
        rewards.append(reward)
        costs.append(info["cost"])
    assert costs[-1] == run_task_episodes(env.task, policy, np.array([6, 7, 8]))["cost"][1]
    if env.task.unit == "s":
        assert rewards == pytest.approx([*-np.diff(costs[:-1]), 100])
    else:
        assert rewards == [0] * (len(rewards) - 1) + [-costs[-1]]


def test_step_truncates_at_time_limit():
    env = make_env("Steps", time_limit=2)
    env.reset(seed=0)
    assert env.step(0)[1:4] == (-2.5, False, True)


def test_episode_without_landmarks_terminates_on_first_step():
    env = make_env("LandmarksGoal", sensor_range=1e-6)
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(1)
    assert terminated
    assert reward == -info["cost"] < 0


def test_env_rejects_invalid_setting_or_action():
    with pytest.raises(ConfigError, match="capacity"):
        make_env("LandmarksGoal", capasity=5)
    env = make_env("Speed")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="not 5"):
        env.step(5)
