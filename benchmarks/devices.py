"""Time an update of each trainer under the `training` settings, and compare two runs.

python -m benchmarks.devices [--preset thesis-a-exact] [--updates 40] [--set training.threads=8]
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import write_store
from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.config.schema import Params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stages.train_policy import POLICY_TRAINERS
from latentnav.rl.policy.policy import Policy
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.rl.training.distributed import resolve_accelerator
from latentnav.rl.training.trainer import BaseTrainer
from latentnav.rl.world_model.factory import create_world_model
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent

EPISODE_COUNT = 8
TRAINER_NAMES = ("world model", "policy")


class UpdateTimer(lightning.Callback):
    """Records when updates start. Each ends by reading its metrics, which syncs the device."""

    def __init__(self) -> None:
        self.start_times: list[float] = []

    def on_train_batch_start(self, *_: Any) -> None:
        self.start_times.append(time.perf_counter())

    def time_updates(self, trainer: BaseTrainer, params: Params) -> float:
        """Train, and return the median update time in s over the second half, except the last."""
        trainer.configure_callbacks = lambda: self
        trainer.fit(params.training, "timing")
        return float(np.median(np.diff(self.start_times[trainer.update_count // 2 :])))


def create_trainer(
    name: str, params: Params, replay_buffer: ReplayBuffer, updates: int
) -> BaseTrainer:
    torch.manual_seed(0)
    world_model, policy_config = (
        create_world_model(params.world_model, params.camera.build()),
        params.policy,
    )
    if name == "world model":
        return WorldModelTrainer(
            world_model, replay_buffer, updates, params.world_model.learning_rate, seed=0
        )
    schedule = TrainingSchedule(
        updates, policy_config.learning_rate, policy_config.first_noise, params.randomisation.gait
    )
    return POLICY_TRAINERS[policy_config.method](
        Policy(world_model, policy_config), replay_buffer, params.reward, schedule, seed=0
    )


def collect_replay_buffer(params: Params) -> ReplayBuffer:
    episode_specs = [
        EpisodeSpec(generate_scene("moving", seed), seed) for seed in range(EPISODE_COUNT)
    ]
    episodes = run_episode_batch(NoisyGoalSeekingAgent, params.camera.build(), episode_specs)
    with tempfile.TemporaryDirectory() as directory:
        return ReplayBuffer.from_stores([write_store(Path(directory, "timing.zarr"), episodes, {})])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset")
    parser.add_argument("--updates", type=int, default=40)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options, editor = parser.parse_args(), ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    if options.preset:
        editor.apply_preset(options.preset)
    for assignment in options.set:
        editor.apply_assignment(assignment)
    params = editor.get_params()

    replay_buffer = collect_replay_buffer(params)
    for name in TRAINER_NAMES:
        trainers = [create_trainer(name, params, replay_buffer, options.updates) for _ in range(2)]
        milliseconds = " and ".join(
            f"{1000 * UpdateTimer().time_updates(trainer, params):.0f}" for trainer in trainers
        )
        has_equal_weights = all(
            map(torch.equal, *(trainer.parameters() for trainer in trainers), strict=True)
        )
        device = resolve_accelerator(params.training)
        print(
            f"{name} on {device}: {milliseconds} ms per update; equal weights: {has_equal_weights}",
            flush=True,
        )


if __name__ == "__main__":
    main()
