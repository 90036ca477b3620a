"""sheeprl's smallest DreamerV3, with short sequences and a high learning rate to suit a CPU."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import torch
from benchmarks.pages import ROOT
from benchmarks.peers.task import (
    ACTION_REPEAT,
    Checkpoint,
    Observation,
    PeerEnv,
    PolicyFunction,
    create_peer_agent_spec,
)
from gymnasium.wrappers import TransformObservation, TransformReward
from hydra import compose, initialize_config_module
from lightning import Fabric
from omegaconf import OmegaConf
from sheeprl.algos.dreamer_v3_5.agent import build_agent
from sheeprl.algos.dreamer_v3_5.utils import prepare_obs
from sheeprl.cli import run
from sheeprl.utils.utils import dotdict

from latentnav.evaluation.agents import AgentSpec
from latentnav.utils.parallel.pool import get_worker_count

IMAGE_SIZE = 32
# Unscaled, a step's reward falls within one of Dreamer's bins, and the mask's loss dominates the
# state's. Unclipped, the cost of a collision teaches it to stand still.
REWARD_SCALE, STATE_SCALE, MIN_REWARD = 10, 5, -10
HYDRA_OVERRIDES = f"""
    exp=dreamer_v3_5 algo=dreamer_v3_5_1M env=gym env.id=latentnav
    env.wrapper._target_=benchmarks.peers.dreamer.create_scaled_env
    ~env.wrapper.id ~env.wrapper.render_mode
    env.num_envs=16 env.sync_env=true env.capture_video=false
    env.screen_size={IMAGE_SIZE} env.grayscale=true
    algo.cnn_keys.encoder=[mask] algo.mlp_keys.encoder=[state]
    algo.per_rank_batch_size=8 algo.per_rank_sequence_length=16 algo.horizon=10
    algo.gamma=0.98 algo.optimizer.lr=1e-3 algo.optimizer.warmup=100
    buffer.size=1000000 buffer.memmap=false buffer.checkpoint=false
    checkpoint.every=2048 checkpoint.keep_last=null metric.log_every=2048
""".split()


def create_scaled_env() -> gymnasium.Env:
    env = PeerEnv(IMAGE_SIZE)
    scaled_env = TransformObservation(env, _scale_observation, env.observation_space)
    return TransformReward(scaled_env, lambda reward: REWARD_SCALE * max(reward, MIN_REWARD))


def _scale_observation(observation: Observation) -> Observation:
    return observation | {"state": STATE_SCALE * observation["state"]}


def train_checkpoints(work_directory: Path, checkpoint_times: Sequence[float]) -> list[Checkpoint]:
    """Train once, and return the last checkpoint before each of `checkpoint_times`, in s."""
    start = time.time()
    with suppress(subprocess.TimeoutExpired):
        command = [sys.executable, "-m", __name__, f"log_root={work_directory}"]
        subprocess.run(command, cwd=ROOT, timeout=checkpoint_times[-1], check=True)
    saved = sorted(
        Checkpoint(file.stat().st_mtime - start, ACTION_REPEAT * int(file.stem.split("_")[1]), file)
        for file in work_directory.rglob("ckpt_*.ckpt")
    )
    complete = [
        checkpoint
        for checkpoint in saved
        if checkpoint.file.stat().st_size >= saved[0].file.stat().st_size
    ]
    reached = (
        [checkpoint for checkpoint in complete if checkpoint.seconds <= deadline]
        for deadline in checkpoint_times
    )
    return sorted({before[-1] for before in reached if before})


def load_agent(file: Path) -> AgentSpec:
    return create_peer_agent_spec(partial(_load_policy, file), IMAGE_SIZE)


def _load_policy(file: Path, env_count: int) -> PolicyFunction:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    fabric = Fabric(accelerator="cpu", devices=1)
    config = dotdict(OmegaConf.to_container(OmegaConf.load(file.parents[1] / "config.yaml")))
    config.env.num_envs = env_count
    saved, space = torch.load(file, weights_only=True), PeerEnv(IMAGE_SIZE).observation_space
    *_, player = build_agent(
        fabric, (3,), True, config, space, saved["world_model"], saved["actor"]
    )
    player.init_states()

    @torch.no_grad()
    def compute_actions(observation: Observation) -> np.ndarray:
        batch = prepare_obs(
            fabric, _scale_observation(observation), cnn_keys=["mask"], num_envs=env_count
        )
        return player.get_actions(batch, greedy=True)[0][0].numpy()

    return compute_actions


if __name__ == "__main__":  # Hydra's own command line fails on Python 3.14
    with initialize_config_module("sheeprl.configs", version_base="1.3"):
        run(
            compose(
                "config", [*HYDRA_OVERRIDES, f"num_threads={get_worker_count()}", *sys.argv[1:]]
            )
        )
