"""Prediction errors of a world model on held-out episodes (thesis section 5.3)."""

from typing import Any, NamedTuple

import numpy as np
import torch

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.world_model.base import PredictionPair, WorldModel
from latentnav.rl.world_model.filtering import compute_beliefs, select_beliefs, to_tensors

OPEN_LOOP_STEPS = 16
MAX_SAMPLE_COUNT = 2000
IMAGE_METRIC_KEY = "image"

PredictionPairs = dict[str, PredictionPair]


class EpisodePredictions(NamedTuple):
    """Predictions of the frames `steps` of one episode, at horizons of 1 and `OPEN_LOOP_STEPS`."""

    steps: np.ndarray
    one_step: PredictionPairs
    open_loop: PredictionPairs


@torch.no_grad()
def compute_prediction_errors(
    model: WorldModel, held_out: ReplayBuffer
) -> dict[str, dict[str, float]]:
    """Return mean absolute errors (eq. 5.1), keyed by horizon and then by quantity.

    The horizons are "one_step" and "open_loop" (`OPEN_LOOP_STEPS` steps, 4 s). Target frames are
    sampled uniformly from `held_out`, up to the first contact of each episode.
    """
    beliefs, errors = compute_beliefs(model, held_out), {}
    target_rows = held_out.get_rows_until_contact()
    for name, horizon in (("one_step", 1), ("open_loop", OPEN_LOOP_STEPS)):
        eligible_rows = target_rows[held_out.get_episode_progress(target_rows).step >= horizon]
        rows = np.random.default_rng(0).permutation(eligible_rows)[:MAX_SAMPLE_COUNT] - horizon
        errors[name] = {
            quantity: round((pair.predicted - pair.target).abs().mean().item(), 5)
            for quantity, pair in _predict_open_loop(
                model, held_out, beliefs, rows, horizon
            ).items()
        }
    return errors


@torch.no_grad()
def predict_episode(model: WorldModel, episode: ReplayBuffer) -> EpisodePredictions:
    """Predict the frames of `episode`, a buffer of one episode longer than `OPEN_LOOP_STEPS`."""
    beliefs = compute_beliefs(model, episode)
    steps = np.arange(OPEN_LOOP_STEPS, episode.episode_lengths[0])
    one_step, open_loop = (
        _predict_open_loop(
            model, episode, beliefs, episode.episode_starts[0] + steps - horizon, horizon
        )
        for horizon in (1, OPEN_LOOP_STEPS)
    )
    return EpisodePredictions(steps, one_step, open_loop)


def _predict_open_loop(
    model: WorldModel, replay_buffer: ReplayBuffer, beliefs: Any, rows: np.ndarray, horizon: int
) -> PredictionPairs:
    """Imagine `horizon` steps from `rows` under the recorded commands, and pair with the labels."""
    torch.manual_seed(0)
    start_frames, target_frames = (
        to_tensors(replay_buffer.get_frames(frame_rows), model.device)
        for frame_rows in (rows, rows + horizon)
    )
    state = model.create_start_state(
        select_beliefs(beliefs, rows), start_frames.goal, start_frames.command
    )
    for step in range(1, horizon + 1):
        command = torch.from_numpy(replay_buffer.packed_frames.command[rows + step]).to(
            model.device
        )
        state = model.imagine_step(state, command)
    progress = to_tensors(replay_buffer.get_episode_progress(rows + horizon), model.device)
    image = PredictionPair(
        model.decode_image(state), model.preprocess_image(target_frames.observation)
    )
    return {
        IMAGE_METRIC_KEY: image,
        **model.compare_predictions(state, start_frames, target_frames, progress),
    }
