"""Adapt the navigation task to the peer libraries, for training and evaluation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from latentnav.envs.navigation import NavigationEnv
from latentnav.evaluation.agents import AgentSpec
from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import MAX_SPEED, apply_action
from latentnav.task.scenes.sampler import SceneSampler
from latentnav.task.types import MASK_SIZE, Frames, get_present_fields
from latentnav.utils.seeding import derive_seed

SUITES = ("blocked", "clutter")  # equally weighted in training, and used for evaluation
ACTION_REPEAT = 3  # as in latentnav's imagined rollouts
GOAL_DISTANCE_SCALE = 5.0  # m

Observation = dict[str, np.ndarray]
PolicyFunction = Callable[[Observation], np.ndarray]  # maps a batch to a batch of actions


class Checkpoint(NamedTuple):
    seconds: float  # of wall time since the start, collection included
    steps: int  # of the environment, 0.25 s each
    file: Path


def preprocess_observation(observation: Mapping[str, np.ndarray], image_size: int) -> Observation:
    """Pool the mask to a gray image and normalize the rest, for one observation or a batch."""
    pool = MASK_SIZE // image_size
    blocks = (observation["mask"] > 0).reshape(
        *observation["mask"].shape[:-2], 1, image_size, pool, image_size, pool
    )
    distance, bearing = np.split(observation["goal"], 2, -1)
    goal = (distance / GOAL_DISTANCE_SCALE, np.exp(-distance), np.cos(bearing), np.sin(bearing))
    state = np.concatenate(
        [observation["command"] / MAX_SPEED, *goal, 10 * observation["tilt"]], -1
    )
    return {
        "mask": (255 * blocks.mean((-3, -1))).astype(np.uint8),
        "state": state.astype(np.float32),
    }


class PeerEnv(gymnasium.Wrapper):
    """`NavigationEnv` with action repeat. A contact terminates, as in imagined rollouts."""

    def __init__(self, image_size: int) -> None:
        super().__init__(NavigationEnv())
        self._image_size = image_size
        self._scene_sampler = SceneSampler(dict.fromkeys(SUITES, 1), Path())
        self.observation_space = Dict(
            mask=Box(0, 255, (1, image_size, image_size), np.uint8),
            state=Box(-np.inf, np.inf, (9,)),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Any]:
        scene_seed = int(self.np_random.integers(2**63)) if seed is None else seed
        [scene] = self._scene_sampler.sample_scenes(1, partial(derive_seed, scene_seed, "train"))
        observation, info = self.env.reset(seed=seed, options={"scene": scene})
        return preprocess_observation(observation, self._image_size), info

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, Any]:
        total_reward = 0.0
        for _ in range(ACTION_REPEAT):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total_reward += reward
            terminated = terminated or info["contact"]
            if terminated or truncated:
                break
        return (
            preprocess_observation(observation, self._image_size),
            total_reward,
            terminated,
            truncated,
            info,
        )


class PeerAgent:
    """Runs a trained peer on a batch of test episodes, with one recurrent state per episode."""

    def __init__(
        self,
        load_policy: Callable[[int], PolicyFunction],
        image_size: int,
        episode_specs: Sequence[EpisodeSpec],
    ) -> None:
        self._policy, self._image_size, self._step = load_policy(len(episode_specs)), image_size, 0
        self._observation: Observation = {}

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        if self._step % ACTION_REPEAT == 0:
            for name, values in preprocess_observation(
                get_present_fields(frames.observation), self._image_size
            ).items():
                self._observation.setdefault(name, values)[running] = values
            self._actions = self._policy(self._observation)
        self._step += 1
        return apply_action(frames.command, self._actions[running])


def create_peer_agent_spec(
    load_policy: Callable[[int], PolicyFunction], image_size: int
) -> AgentSpec:
    camera = load_params(TEMPLATE_DIRECTORY / "params.yaml").camera.build()
    return AgentSpec(partial(PeerAgent, load_policy, image_size), camera)
