"""Stable-Baselines3's PPO, with small dense networks, which suit a CPU better than its default."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from benchmarks.peers.task import (
    ACTION_REPEAT,
    Checkpoint,
    Observation,
    PeerEnv,
    PolicyFunction,
    create_peer_agent_spec,
)
from gymnasium.spaces import Dict
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from latentnav.evaluation.agents import AgentSpec

IMAGE_SIZE = 16
MASK_FEATURE_COUNT = 64
ENV_COUNT = 32
ROLLOUT_STEPS = 128
DISCOUNT = 0.98
LEARNING_RATE = 1e-3
# The initial and final bound on the normalized reward. With the library's default of 10, a
# collision outweighs progress so much that PPO learns to stand still.
REWARD_CLIP_SCHEDULE = (2, 4)


class FeatureExtractor(BaseFeaturesExtractor):
    def __init__(self, space: Dict) -> None:
        super().__init__(space, MASK_FEATURE_COUNT + space["state"].shape[0])
        self.mask = torch.nn.Linear(IMAGE_SIZE * IMAGE_SIZE, MASK_FEATURE_COUNT)

    def forward(self, observation: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.cat(
            [self.mask(observation["mask"].flatten(1)).relu(), observation["state"]], -1
        )


def train_checkpoints(work_directory: Path, checkpoint_times: Sequence[float]) -> list[Checkpoint]:
    """Train once with a decaying learning rate, and save at each of `checkpoint_times`, in s."""
    start, checkpoints = time.monotonic(), []
    torch.set_num_threads(1)  # the environments' processes use both cores
    warm_up_env = PeerEnv(IMAGE_SIZE)
    warm_up_env.reset(seed=0)
    warm_up_env.step(warm_up_env.action_space.sample())  # the forks inherit the compiled simulator
    envs = SubprocVecEnv([partial(PeerEnv, IMAGE_SIZE)] * ENV_COUNT, start_method="fork")
    normalized_envs = VecNormalize(VecMonitor(envs), norm_obs=False, gamma=DISCOUNT)

    def interpolate_schedule(first: float, last: float) -> float:
        return float(np.interp(time.monotonic() - start, (0, checkpoint_times[-1]), (first, last)))

    model = PPO(
        "MultiInputPolicy",
        normalized_envs,
        learning_rate=lambda _: interpolate_schedule(LEARNING_RATE, LEARNING_RATE / 20),
        n_steps=ROLLOUT_STEPS,
        batch_size=256,
        n_epochs=5,
        gamma=DISCOUNT,
        gae_lambda=0.9,
        policy_kwargs={
            "features_extractor_class": FeatureExtractor,
            "net_arch": [128, 128],
            "log_std_init": -0.5,
        },
        seed=0,
        device="cpu",
        verbose=1,
    )
    try:
        for deadline in checkpoint_times:
            while time.monotonic() - start < deadline:
                normalized_envs.clip_reward = interpolate_schedule(*REWARD_CLIP_SCHEDULE)
                model.learn(ENV_COUNT * ROLLOUT_STEPS, reset_num_timesteps=False)
            model.save(
                file := work_directory / f"{deadline:g}.zip",
                exclude=["learning_rate", "lr_schedule"],
            )
            checkpoints.append(
                Checkpoint(time.monotonic() - start, ACTION_REPEAT * model.num_timesteps, file)
            )
    finally:
        envs.close()
    return checkpoints


def load_agent(file: Path) -> AgentSpec:
    return create_peer_agent_spec(partial(_load_policy, file), IMAGE_SIZE)


def _load_policy(file: Path, _: int) -> PolicyFunction:
    torch.set_num_threads(1)
    model = PPO.load(file, device="cpu", custom_objects={"learning_rate": 0.0})

    def compute_actions(observation: Observation) -> np.ndarray:
        return model.predict(observation, deterministic=True)[0]

    return compute_actions
