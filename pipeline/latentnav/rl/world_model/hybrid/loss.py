"""The hybrid world model's losses: ego-motion, risk, reconstruction, scene flow and KL loss."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import smooth_l1_loss

from latentnav.data.replay_buffer import ReplayBuffer, SequenceIndices
from latentnav.rl.config import WorldModelConfig
from latentnav.rl.modules.encoders import compute_masked_mean, downsample_image
from latentnav.rl.modules.rssm import Gaussian
from latentnav.rl.world_model.base import WorldModelLoss
from latentnav.rl.world_model.hybrid.flow_loss import (
    CachedFilterStates,
    FlowLoss,
    cache_filter_states,
)
from latentnav.rl.world_model.hybrid.model import (
    MOTION_SCALE,
    HybridState,
    HybridWorldModel,
    normalize_tilt,
)
from latentnav.task.rewards.terms import compute_collision_likelihood, compute_obstacle_proximity
from latentnav.task.se2 import compose_poses
from latentnav.task.types import Frames, tree_index, tree_map

# The obstacle memory depends on the learned ego-motion, so the risk and scene flow heads start
# training only when the filter states are cached, after this fraction of the updates.
CACHE_START_FRACTION = 0.2
# Filtering a frame costs as much as several training passes over it. Training therefore uses a
# subset of the episodes, sized so that each frame is sampled about SAMPLES_PER_FRAME times.
SAMPLES_PER_FRAME = 5
MIN_FRAME_COUNT = 2000
TILT_DROPOUT_PROBABILITY = 0.5  # per sequence; prevents reliance on the simulated gait's sway
SWAY_GAIN = 6.0  # scales small changes of roll and pitch above the latent noise
DRIFT_SCALE = 0.1  # m or rad
# The keys are columns of the learning curve. "divergence" is the KL loss.
LOSS_WEIGHTS = {"motion": 60, "risk": 40, "ranges": 30, "mask": 30, "divergence": 1, "flow": 5}


class SequenceBatch(NamedTuple):
    """A batch of frame sequences. Every tensor has the leading dimensions (B, T)."""

    frames: Frames[Tensor]
    valid: Tensor  # False for padding after the end of an episode
    observed: Tensor  # False from the step at which a sequence becomes open-loop
    points: Tensor | None = None  # the obstacle memory after each frame
    velocities: Tensor | None = None


class HybridModelLoss(WorldModelLoss):
    """Sample and augment sequences from the replay buffer, and compute the weighted losses."""

    def __init__(
        self, model: HybridWorldModel, replay_buffer: ReplayBuffer, update_count: int
    ) -> None:
        sample_count = update_count * model.config.batch_size * model.config.window
        replay_buffer = replay_buffer.subsample_episodes(
            max(sample_count // SAMPLES_PER_FRAME, MIN_FRAME_COUNT)
        )
        self._model, self._replay_buffer = model, replay_buffer
        self._cache_update_index = int(CACHE_START_FRACTION * update_count)
        self._cached_states: CachedFilterStates | None = None
        self._cache_weights: dict[str, Tensor] = {}
        self._flow_loss = FlowLoss(model, model.flow, replay_buffer) if model.flow else None

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        model, config = self._model, self._model.config
        if update == self._cache_update_index:
            self._cache_filter_states(model)
        sequences = self._replay_buffer.sample_sequences(rng, config.batch_size, config.window)
        flip = torch.from_numpy(rng.random(config.batch_size) < 0.5).to(model.device)
        host_batch = self._load_batch(sequences, rng)
        batch = mirror_batch(self._prepare_batch(host_batch, sequences), flip)
        losses, recurrent = compute_hybrid_losses(model, batch)
        if self._flow_loss:
            losses["flow"] = recurrent.new_zeros(())
        if self._flow_loss and self._cached_states and self._cached_states.posed_scan is not None:
            eligible = _get_contact_free_mask(host_batch) & host_batch.observed
            frame_indices = self._flow_loss.sample_frames(
                sequences.rows.ravel(), eligible.numpy().ravel(), rng
            )
            losses["flow"] = self._flow_loss.compute_loss(
                self._cached_states.posed_scan,
                sequences.rows.ravel()[frame_indices],
                flip[frame_indices // config.window],
                recurrent.flatten(0, 1)[frame_indices],
            )
        hybrid_config = config.surroundings
        weights = LOSS_WEIGHTS | {
            "drift": hybrid_config.drift_weight,
            "sway": hybrid_config.sway_weight,
        }
        return {name: weights[name] * loss for name, loss in losses.items()}

    def state_dict(self) -> dict[str, Any]:
        """Return the weights behind the cached filter states, which are too big to save."""
        return self._cache_weights

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state:
            snapshot = deepcopy(self._model)
            snapshot.load_state_dict(state)
            self._cache_filter_states(snapshot)

    def _cache_filter_states(self, model: HybridWorldModel) -> None:
        self._cached_states = cache_filter_states(model, self._replay_buffer)
        self._cache_weights = {name: values.clone() for name, values in model.state_dict().items()}

    def _load_batch(self, sequences: SequenceIndices, rng: np.random.Generator) -> SequenceBatch:
        """Load sequences on the CPU, and sample their tilt dropout and open-loop start steps."""
        (batch_size, length), config = sequences.rows.shape, self._model.config.surroundings
        frames = self._replay_buffer.get_frames(sequences.rows)
        frames.tilt[rng.random(batch_size) < TILT_DROPOUT_PROBABILITY] = 0
        is_open_loop = rng.random(batch_size) < config.blind_share
        observed_lengths = np.where(
            is_open_loop, rng.integers(1, length // 2 + 1, batch_size), length
        )
        observed = np.arange(length) < observed_lengths[:, None]
        flags = map(torch.from_numpy, (sequences.valid, observed))
        tensors: Any = tree_map(torch.from_numpy, frames)
        return SequenceBatch(tensors, *flags)

    def _prepare_batch(
        self, host_batch: SequenceBatch, sequences: SequenceIndices
    ) -> SequenceBatch:
        """Move the batch to the model's device, preprocess its masks, and add the cached states."""
        batch = tree_map(partial(Tensor.to, device=self._model.device), host_batch)
        mask = self._model.preprocess_mask(batch.frames.mask)
        batch = batch._replace(frames=batch.frames._replace(mask=mask))
        if self._cached_states is None:
            return batch
        points, velocities, _ = tree_map(
            Tensor.float, tree_index(self._cached_states, sequences.rows)
        )
        return batch._replace(points=points, velocities=velocities)


def mirror_batch(batch: SequenceBatch, flip: Tensor) -> SequenceBatch:
    """Mirror left and right in the sequences for which the (B,) boolean `flip` is set."""

    def apply_signs(tensor: Tensor, *factors: float) -> Tensor:
        return tensor * tensor.new_tensor(factors)

    def select_sequences(original: Tensor, mirrored: Tensor) -> Tensor:
        return torch.cat([original, mirrored]).index_select(0, indices)  # `where` is slow on uint8

    frames = batch.frames
    indices = torch.arange(len(flip), device=flip.device) + len(flip) * flip
    mirrored = frames._replace(
        mask=frames.mask.flip(-1),
        command=apply_signs(frames.command, 1, -1, -1),
        goal=apply_signs(frames.goal, 1, -1),
        tilt=apply_signs(frames.tilt, -1, 1),
        pose=apply_signs(frames.pose, 1, -1, -1),
        motion=apply_signs(frames.motion, 1, -1, -1),
        ranges=frames.ranges.flip(-1).roll(1, -1),
    )
    points, velocities = (
        None if tensor is None else apply_signs(tensor, 1, -1)
        for tensor in (batch.points, batch.velocities)
    )
    return tree_map(
        select_sequences,
        batch,
        batch._replace(frames=mirrored, points=points, velocities=velocities),
    )


def compute_hybrid_losses(
    model: HybridWorldModel, batch: SequenceBatch
) -> tuple[dict[str, Tensor], Tensor]:
    """Return the unweighted scalar losses by name, and the RSSM's (B, T, H) recurrent states."""
    frames = batch.frames
    image = frames.mask.clamp(max=1).float()
    recurrent, latent, prior, posterior = _unroll_rssm(
        model, batch, model.encode_observation(image, frames.tilt)
    )
    motion = model.predict_ego_motion(recurrent, frames.command)
    rssm_state = torch.cat([recurrent, latent], -1)

    # A contact ends an imagined episode, so the frames after the first contact are excluded.
    until_contact = batch.valid & (frames.contact.cumsum(1) == frames.contact)
    motion_error = partial(smooth_l1_loss, beta=0.3)
    # The gait's sway masks a small per-step bias, but cancels in the cumulative error.
    drift = (motion - frames.motion).nan_to_num().cumsum(1) / DRIFT_SCALE
    thumbnails = downsample_image(image).flatten(2)
    losses = {
        "motion": _compute_masked_loss(
            motion_error,
            motion / MOTION_SCALE,
            frames.motion / MOTION_SCALE,
            _get_contact_free_mask(batch),
        ),
        "drift": _compute_masked_loss(
            motion_error, drift, 0 * frames.motion, _get_contact_free_mask(batch)
        ),
        # Supervising two latents with roll and pitch makes the model learn the gait's phase.
        "sway": _compute_masked_loss(
            smooth_l1_loss,
            posterior.mean[..., :2],
            SWAY_GAIN * normalize_tilt(frames.tilt),
            until_contact & batch.observed,
        ),
        "risk": motion.new_zeros(()),
        "ranges": _compute_masked_loss(
            cross_entropy,
            model.ranges_head(rssm_state),
            torch.exp(-frames.ranges.float() / 2),
            until_contact,
        ),
        "mask": _compute_masked_loss(
            cross_entropy, model.mask_head(rssm_state), thumbnails, until_contact
        ),
    }
    if batch.points is not None:
        state = _build_imagined_states(batch, batch.points, recurrent, latent, motion.detach())
        risks = torch.stack(
            [
                compute_obstacle_proximity(frames.clearance),
                compute_collision_likelihood(frames.clearance),
            ],
            -1,
        )
        losses["risk"] = _compute_masked_loss(
            cross_entropy, model.risk_head(model.compute_risk_features(state)), risks, until_contact
        )
    kl_loss = compute_kl_loss(prior, posterior, model.config)
    losses["divergence"] = compute_masked_mean(kl_loss, until_contact & batch.observed)
    return losses, recurrent


def compute_kl_loss(prior: Gaussian, posterior: Gaussian, config: WorldModelConfig) -> Tensor:
    """Return the (B, T) KL loss in nats, with KL balancing and free nats.

    The dynamics term trains the prior, and the representation term regularizes the posterior.
    """
    dynamics = posterior.detach().compute_kl_divergence(prior).clamp(min=config.free_nats)
    representation = posterior.compute_kl_divergence(prior.detach()).clamp(min=config.free_nats)
    weights = config.surroundings
    return weights.prior_weight * dynamics + weights.posterior_weight * representation


def _get_contact_free_mask(batch: SequenceBatch) -> Tensor:
    """Return (B, T) flags for the valid frames that precede a sequence's first contact."""
    return batch.valid & (batch.frames.contact.cumsum(1) == 0)


def _compute_masked_loss(
    loss_function: Callable[..., Tensor], predicted: Tensor, target: Tensor, mask: Tensor
) -> Tensor:
    """Average the loss of (B, T, N) predictions over `mask`, skipping NaN (missing) labels."""
    errors = loss_function(predicted, target.nan_to_num(), reduction="none").mean(-1)
    return compute_masked_mean(errors, mask & ~target.isnan().any(-1))


def _unroll_rssm(
    model: HybridWorldModel, batch: SequenceBatch, embeddings: Tensor
) -> tuple[Tensor, Tensor, Gaussian, Gaussian]:
    """Sample from the posterior at observed steps, and from the prior at open-loop steps."""
    recurrent, latent, *_ = model.create_initial_belief(len(embeddings))
    steps = []
    for embedding, command, observed in zip(
        embeddings.unbind(1), batch.frames.command.unbind(1), batch.observed.unbind(1), strict=True
    ):
        recurrent = model.advance_recurrent_state(recurrent, latent, command)
        prior = model.rssm.compute_prior(recurrent)
        posterior = model.rssm.compute_posterior(recurrent, embedding)
        pairs = zip(posterior, prior, strict=True)
        latent = Gaussian(*(torch.where(observed[:, None], *pair) for pair in pairs)).sample()
        steps.append((recurrent, latent, *prior, *posterior))
    recurrent, latent, *moments = (torch.stack(field, 1) for field in zip(*steps, strict=True))
    return recurrent, latent, Gaussian(*moments[:2]), Gaussian(*moments[2:])


def _build_imagined_states(
    batch: SequenceBatch, points: Tensor, recurrent: Tensor, latent: Tensor, motion: Tensor
) -> HybridState:
    """Combine each step's last observed obstacle memory with the predicted motion since then."""
    open_loop_motion = motion * ~batch.observed[..., None]
    relative_poses = [open_loop_motion[:, 0]]
    for step in open_loop_motion.unbind(1)[1:]:
        relative_poses.append(compose_poses(relative_poses[-1], step))
    last_observed = (
        torch.arange(len(motion), device=motion.device)[:, None],
        batch.observed.cumsum(1) - 1,
    )
    return HybridState(
        recurrent,
        latent,
        points[last_observed],
        batch.frames.goal,
        batch.frames.command,
        relative_pose=torch.stack(relative_poses, 1),
        velocities=None if batch.velocities is None else batch.velocities[last_observed],
        step_count=(~batch.observed).cumsum(1).float()[..., None, None],
    )
