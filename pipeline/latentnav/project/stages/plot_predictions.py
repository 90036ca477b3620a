"""Plot the last world model's predictions and the ground truth for one held-out episode."""

import numpy as np
import torch

from latentnav.data.manifest import read_store_manifest
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.evaluation.visualization.predictions import plot_predictions
from latentnav.project.stages.context import PREDICTIONS_PLOT_PATH, StageContext
from latentnav.rl.world_model.factory import load_world_model
from latentnav.rl.world_model.metrics import OPEN_LOOP_STEPS, predict_episode
from latentnav.task.types import Outcome
from latentnav.utils.exceptions import ConfigError


def run(context: StageContext) -> None:
    torch.set_num_threads(1)
    model, _ = load_world_model(context.round.world_model_path)
    _, held_out = ReplayBuffer.from_stores(
        read_store_manifest(context.round.manifest_path)
    ).split_held_out()
    long_episodes = np.flatnonzero(held_out.episode_lengths > 2 * OPEN_LOOP_STEPS)
    if not len(long_episodes):
        raise ConfigError("no held-out episode is long enough to draw; raise collect.episodes")
    successes = long_episodes[held_out.outcomes[long_episodes] == Outcome.SUCCESS.value]
    selected = (successes if len(successes) else long_episodes)[-1:]
    plot_predictions(
        PREDICTIONS_PLOT_PATH, predict_episode(model, held_out.select_episodes(selected))
    )
