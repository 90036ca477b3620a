"""The reconstruction and KL losses of thesis eq. 4.33, or of eq. 3.14 for the Dreamer model."""

import numpy as np
import torch
from torch import Tensor

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.modules.encoders import compute_masked_mean
from latentnav.rl.modules.rssm import Gaussian
from latentnav.rl.world_model.base import WorldModelLoss
from latentnav.rl.world_model.dreamer.model import DreamerModel, DreamerState
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.task.types import EpisodeProgress, Frames


class DreamerModelLoss(WorldModelLoss):
    """Sample sequences from the replay buffer, and compute the weighted losses."""

    def __init__(self, model: DreamerModel, replay_buffer: ReplayBuffer, update_count: int) -> None:
        self._model, self._replay_buffer = model, replay_buffer

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        config, device = self._model.config, self._model.device
        rows, valid = self._replay_buffer.sample_sequences(rng, config.batch_size, config.window)
        frames = to_tensors(self._replay_buffer.get_frames(rows), device)
        progress = to_tensors(self._replay_buffer.get_episode_progress(rows), device)
        return compute_dreamer_losses(
            self._model, frames, progress, torch.from_numpy(valid).to(device)
        )


def compute_dreamer_losses(
    model: DreamerModel, frames: Frames[Tensor], progress: EpisodeProgress[Tensor], valid: Tensor
) -> dict[str, Tensor]:
    """Return the weighted scalar losses by name. "divergence" is the KL loss.

    Args:
        model: A Dreamer or thesis model.
        frames: (B, T) sequences of frames.
        progress: (B, T) episode progress at those frames.
        valid: (B, T) flags that are False for padding after the end of an episode.
    """
    state = model.create_initial_belief(len(valid))._replace(last_command=frames.command[:, 0])
    embeddings, steps = model.encode_observation(frames.observation), []
    for embedding, command in zip(embeddings.unbind(1), frames.command.unbind(1), strict=True):
        recurrent = model.advance_recurrent_state(state, command)
        posterior = model.compute_posterior(recurrent, embedding, sample=True)
        state = DreamerState(recurrent, posterior.sample(), command)
        steps.append((*state, *posterior))
    *fields, mean, std = (torch.stack(field, 1) for field in zip(*steps, strict=True))
    states, config = DreamerState(*fields), model.config

    losses = model.compute_reconstruction_losses(model.compute_features(states), frames, progress)
    kl_divergence = Gaussian(mean, std).compute_kl_divergence(
        model.rssm.compute_prior(states.recurrent)
    )
    # The KL loss. As in Dreamer, the free nats apply to the batch mean.
    kl_loss = compute_masked_mean(kl_divergence, valid).clamp(min=config.free_nats)
    return {name: compute_masked_mean(loss, valid) for name, loss in losses.items()} | {
        "divergence": config.thesis.divergence_weight * kl_loss
    }
