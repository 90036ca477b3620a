"""The thesis's world model (section 4.2): Dreamer with direct observations and termination.

The termination head predicts ψ, which parameterizes a Beta distribution (eq. 4.30 to 4.32).
"""

import torch
from torch import Tensor, nn
from torch.distributions import Beta

from latentnav.rl.config import WorldModelConfig
from latentnav.rl.modules.encoders import build_mlp, mask_to_channels
from latentnav.rl.modules.rssm import Gaussian
from latentnav.rl.world_model.base import PredictionPair, compare_goals
from latentnav.rl.world_model.dreamer.model import DreamerModel, DreamerState
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.rewards.terms import compute_fall_likelihood, compute_success_likelihood
from latentnav.task.types import EpisodeProgress, Frames, Observation

# The thesis omits these values. In its figure 5.7, the means stay about 0.08 from 0 and 1.
PSI_MIN, PSI_MAX = 1.0, 12.0
SUCCESS_DECAY = 1.0  # 1/m
FALL_DECAY = 3.0  # 1/rad
GOAL_RADIUS = 0.4  # m
# Signals are clamped this far from 0 and 1. With a smaller margin the optimal ψ is ±1, and the
# many nonterminal frames would permanently saturate the head's tanh.
SIGNAL_MARGIN = 0.05
DIRECT_SIZES = (3, 2, 2)  # command, goal, tilt


def compute_termination_signals(goal: Tensor, tilt: Tensor) -> Tensor:
    """Return (..., 2) smooth likelihoods of failure and success (eq. 4.10 and 4.11).

    Args:
        goal: (..., 2) distance in m and bearing in rad.
        tilt: (..., 2) roll and pitch in rad.
    """
    success = compute_success_likelihood(goal[..., 0], GOAL_RADIUS, SUCCESS_DECAY)
    return torch.stack([compute_fall_likelihood(tilt, FALL_DECAY), success], -1)


def compute_beta_parameters(psi: Tensor) -> tuple[Tensor, Tensor]:
    """Return α and β (eq. 4.32). ψ = -1 concentrates the mass at 0, and ψ = 1 at 1."""
    slope = (PSI_MAX - PSI_MIN) * psi
    return (PSI_MAX + slope).clamp(PSI_MIN, PSI_MAX), (PSI_MAX - slope).clamp(PSI_MIN, PSI_MAX)


def compute_termination_loss(psi: Tensor, signals: Tensor) -> Tensor:
    """Return the negative log-likelihood of (..., 2) `signals`, summed over the last axis."""
    distribution = Beta(*compute_beta_parameters(psi), validate_args=False)
    return -distribution.log_prob(signals.clamp(SIGNAL_MARGIN, 1 - SIGNAL_MARGIN)).sum(-1)


def compute_beta_mode(psi: Tensor) -> Tensor:
    """Return the mode of the Beta distribution, which reaches 0 and 1, unlike the mean."""
    alpha, beta = compute_beta_parameters(psi)
    return (alpha - 1) / (alpha + beta - 2)


class ThesisModel(DreamerModel):
    """A Dreamer model that observes masks, the command, the goal, and roll and pitch."""

    requires_rgb = False
    direct_scale: Tensor

    def __init__(self, config: WorldModelConfig, camera: Camera) -> None:
        super().__init__(config, camera, image_channels=config.thesis.mask_labels)
        direct_size, hidden_size = sum(DIRECT_SIZES), config.recurrent_size
        self.second_posterior = build_mlp(
            self.feature_size + direct_size, hidden_size, 2 * config.latent_size, activation=nn.ELU
        )
        self.direct_head, self.termination_head = self.build_head(direct_size), self.build_head(2)
        scale = torch.tensor(config.thesis.direct_scale)
        self.register_buffer("direct_scale", scale, persistent=False)

    def preprocess_image(self, observation: Observation[Tensor]) -> Tensor:
        return mask_to_channels(observation.mask, self.config.thesis.mask_labels)

    def scale_direct_observations(self, observation: Observation[Tensor]) -> Tensor:
        """Return the (..., 7) scaled command, goal, roll and pitch (eq. 4.5)."""
        parts = [observation.command, observation.goal, observation.tilt]
        return torch.cat(parts, -1) * self.direct_scale

    def encode_observation(self, observation: Observation[Tensor]) -> Tensor:
        return torch.cat(
            [super().encode_observation(observation), self.scale_direct_observations(observation)],
            -1,
        )

    def compute_posterior(self, recurrent: Tensor, embedding: Tensor, sample: bool) -> Gaussian:
        """Filter on the mask (eq. 4.22), and then on the direct observations (eq. 4.23)."""
        image_embedding, direct = embedding.split([self.encoder.output_size, sum(DIRECT_SIZES)], -1)
        image_posterior = self.rssm.compute_posterior(recurrent, image_embedding)
        inputs = [recurrent, image_posterior.sample() if sample else image_posterior.mean, direct]
        return Gaussian.from_output(self.second_posterior(torch.cat(inputs, -1)))

    def predict_termination(self, features: Tensor) -> Tensor:
        return compute_beta_mode(self._predict_psi(features))

    def compute_reconstruction_losses(
        self, features: Tensor, frames: Frames[Tensor], progress: EpisodeProgress[Tensor]
    ) -> dict[str, Tensor]:
        weights = self.config.thesis
        error = self.direct_head(features) - self.scale_direct_observations(frames.observation)
        signals = compute_termination_signals(frames.goal, frames.tilt)
        return super().compute_reconstruction_losses(features, frames, progress) | {
            "direct": weights.direct_weight * 0.5 * error.square().sum(-1),
            "termination": weights.termination_weight
            * compute_termination_loss(self._predict_psi(features), signals),
        }

    def compare_predictions(
        self,
        state: DreamerState,
        start_frames: Frames[Tensor],
        target_frames: Frames[Tensor],
        progress: EpisodeProgress[Tensor],
    ) -> dict[str, PredictionPair]:
        features = self.compute_features(state)
        command, goal, tilt = (self.direct_head(features) / self.direct_scale).split(
            DIRECT_SIZES, -1
        )
        predicted = torch.cat([command, tilt, self.predict_termination(features)], -1)
        target = torch.cat(
            [
                target_frames.command,
                target_frames.tilt,
                compute_termination_signals(target_frames.goal, target_frames.tilt),
            ],
            -1,
        )
        names = ("forward", "left", "turn", "roll_rad", "pitch_rad", "failure", "success")
        return {
            **compare_goals(goal, target_frames.goal),
            **dict(
                zip(names, map(PredictionPair, predicted.T, target.T, strict=True), strict=True)
            ),
            **super().compare_predictions(state, start_frames, target_frames, progress),
        }

    def _predict_psi(self, features: Tensor) -> Tensor:
        return self.termination_head(features).tanh()
