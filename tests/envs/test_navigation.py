import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import latentnav.envs  # noqa: F401
from helpers.builders import make_box, make_scene
from latentnav.task.scenes.io import write_scenes


@pytest.fixture
def env():
    return gymnasium.make("LatentNav-v0")


@pytest.mark.filterwarnings("error::UserWarning")
def test_env_passes_gymnasium_checker(env):
    check_env(env.unwrapped)
    assert set(env.reset(seed=0)[0]) == {"mask", "command", "goal", "tilt"}


@pytest.mark.parametrize(
    ("scene", "outcome", "terminated", "truncated"),
    [
        (make_scene(goal=(1, 0)), "success", True, False),
        (make_scene(obstacles=[make_box(1.5, 0)]), "fall", True, False),
        (make_scene(time_limit=1), "timeout", False, True),
    ],
)
def test_step_truncates_only_on_timeout(env, scene, outcome, terminated, truncated):
    _, info = env.reset(seed=0, options={"scene": scene})
    while "outcome" not in info:
        observation, reward, *done_flags, info = env.step(np.array([1, 0, 0], np.float32))
        assert observation in env.observation_space
    assert (info["outcome"], done_flags) == (outcome, [terminated, truncated])
    assert (reward > 0.5, reward < -0.5) == (outcome == "success", outcome == "fall")


def test_reset_samples_scenes_from_file(tmp_path):
    write_scenes(tmp_path / "two.jsonl", [make_scene(goal=(2, 0)), make_scene(goal=(7, 0))])
    env = gymnasium.make("LatentNav-v0", scenes=tmp_path / "two.jsonl")
    assert {env.reset(seed=seed)[0]["goal"][0] for seed in range(10)} == {2, 7}


@pytest.mark.parametrize("action", [[0, 0], [math.nan, 0, 0]])
def test_step_rejects_malformed_action(env, action):
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.unwrapped.step(action)


def test_sensor_noise_affects_observation_but_not_reward(env):
    def run_steps(perturbations):
        env.reset(seed=0, options={"scene": make_scene(flaws=perturbations)})
        steps = [env.step(np.array([1, 0, 0], np.float32)) for _ in range(10)]
        assert all(step[0] in env.observation_space for step in steps)
        return np.array([(observation["goal"][0], reward) for observation, reward, *_ in steps]).T

    (distances, rewards), (noisy_distances, noisy_rewards) = (
        run_steps(None),
        run_steps({"goal_noise": 0.3, "speckle": 0.1}),
    )
    assert abs(noisy_distances - distances).max() > 0.1
    assert noisy_rewards == pytest.approx(rewards, abs=1e-4)
