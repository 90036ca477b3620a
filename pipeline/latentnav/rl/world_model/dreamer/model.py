"""Dreamer's world model (thesis section 3.2), whose latent state also encodes the goal."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from latentnav.rl.config import WorldModelConfig
from latentnav.rl.modules.conv import ConvDecoder, ConvEncoder, ThumbnailDecoder
from latentnav.rl.modules.encoders import StripEncoder, build_mlp, rgb_to_channels, upsample_image
from latentnav.rl.modules.rssm import RSSM, Gaussian
from latentnav.rl.world_model.base import PredictionPair, WorldModel
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.rewards.thesis import (
    APPENDIX_B_WEIGHTS,
    ThesisRewardTerms,
    compute_thesis_reward_terms,
)
from latentnav.task.robot_spec import MAX_INCREMENT
from latentnav.task.types import EpisodeProgress, Frames, Observation

CONTINUOUS_TERM_COUNT = 4  # the leading fields of `ThesisRewardTerms`; the rest are events
CONTACT_TERM_INDEX = ThesisRewardTerms._fields.index("contact")
EVENT_LOGIT_BIAS = -6.0  # events have large rewards, so their initial probability must be low


class DreamerState(NamedTuple):
    """Both the belief and the imagined state. `last_command` turns commands into increments."""

    recurrent: Tensor
    latent: Tensor
    last_command: Tensor

    @property
    def command(self) -> Tensor:
        """The current command. The field has another name because "command" is an ONNX input."""
        return self.last_command


class ThesisPrediction(NamedTuple):
    """The inputs of the thesis's reward."""

    features: Tensor  # (B, F)
    reward_terms: ThesisRewardTerms[Tensor]  # each (B,)
    termination: Tensor  # (B, 2) probabilities of failure and of success


class DreamerModel(WorldModel[DreamerState, DreamerState, ThesisPrediction]):
    """An RSSM with an image encoder, an image decoder and a reward head."""

    requires_rgb = True

    def __init__(self, config: WorldModelConfig, camera: Camera, image_channels: int = 3) -> None:
        super().__init__(config, camera)
        self.encoder: ConvEncoder | StripEncoder
        self.decoder: ConvDecoder | ThumbnailDecoder
        if channels := config.thesis.channels:
            self.encoder = ConvEncoder(image_channels, channels)
            self.decoder = ConvDecoder(self.feature_size, image_channels, channels)
        else:
            self.encoder = StripEncoder(image_channels, config.hidden_size)
            self.decoder = ThumbnailDecoder(self.feature_size, image_channels, config.hidden_size)
        sizes = (config.recurrent_size, config.latent_size)
        self.rssm = RSSM(
            *sizes, control_size=3, embedding_size=self.encoder.output_size, activation=nn.ELU
        )
        self.reward_head = self.build_head(len(ThesisRewardTerms._fields))

    @property
    def feature_size(self) -> int:
        return self.config.recurrent_size + self.config.latent_size

    def build_head(self, output_size: int) -> nn.Sequential:
        """Build an MLP from the state features to `output_size` values."""
        hidden_size = self.config.hidden_size
        return build_mlp(
            self.feature_size, hidden_size, hidden_size, output_size, activation=nn.ELU
        )

    def create_initial_belief(self, batch_size: int) -> DreamerState:
        sizes = (self.config.recurrent_size, self.config.latent_size, 3)
        return DreamerState(*(torch.zeros(batch_size, size, device=self.device) for size in sizes))

    def observe(self, belief: DreamerState, observation: Observation[Tensor]) -> DreamerState:
        recurrent = self.advance_recurrent_state(belief, observation.command)
        posterior = self.compute_posterior(
            recurrent, self.encode_observation(observation), sample=False
        )
        return DreamerState(recurrent, posterior.mean, observation.command)

    def create_start_state(
        self, belief: DreamerState, goal: Tensor, command: Tensor
    ) -> DreamerState:
        return belief._replace(last_command=command)

    def imagine_step(self, state: DreamerState, command: Tensor) -> DreamerState:
        recurrent = self.advance_recurrent_state(state, command)
        return DreamerState(recurrent, self.rssm.compute_prior(recurrent).sample(), command)

    def compute_features(self, state: DreamerState) -> Tensor:
        return torch.cat([state.recurrent, state.latent], -1)

    def predict_outcome(self, state: DreamerState) -> ThesisPrediction:
        features = self.compute_features(state)
        return ThesisPrediction(
            features, self.predict_reward_terms(features), self.predict_termination(features)
        )

    def preprocess_image(self, observation: Observation[Tensor]) -> Tensor:
        if observation.rgb is None:
            raise ValueError("the dreamer model needs frames from a color camera")
        return rgb_to_channels(observation.rgb)

    def decode_image(self, state: DreamerState) -> Tensor:
        return upsample_image(self.decoder(self.compute_features(state))).clamp(0, 1)

    def compare_predictions(
        self,
        state: DreamerState,
        start_frames: Frames[Tensor],
        target_frames: Frames[Tensor],
        progress: EpisodeProgress[Tensor],
    ) -> dict[str, PredictionPair]:
        terms = (
            self.predict_reward_terms(self.compute_features(state)),
            compute_thesis_reward_terms(target_frames, progress),
        )
        return {"reward": PredictionPair(*map(APPENDIX_B_WEIGHTS.compute_running_reward, terms))}

    def advance_recurrent_state(self, state: DreamerState, command: Tensor) -> Tensor:
        """Return the next deterministic state. The action is the increment to (B, 3) `command`."""
        action = (command - state.command) / MAX_INCREMENT
        return self.rssm.advance_recurrent_state(state.recurrent, state.latent, action)

    def encode_observation(self, observation: Observation[Tensor]) -> Tensor:
        """Return the (..., E) embedding of `observation`."""
        return self.encoder(self.preprocess_image(observation))

    def compute_posterior(self, recurrent: Tensor, embedding: Tensor, sample: bool) -> Gaussian:
        """Return the posterior. `sample` applies to a subclass's intermediate latent, if any."""
        return self.rssm.compute_posterior(recurrent, embedding)

    def predict_reward_terms(self, features: Tensor) -> ThesisRewardTerms[Tensor]:
        """Predict the reward terms from (..., F) `features`, with events as probabilities."""
        continuous, event_logits = self._compute_reward_outputs(features)
        return ThesisRewardTerms(*continuous.unbind(-1), *event_logits.sigmoid().unbind(-1))

    def predict_termination(self, features: Tensor) -> Tensor:
        """Return (..., 2) probabilities of failure and success, which are always 0 for Dreamer."""
        return features.new_zeros((*features.shape[:-1], 2))

    def compute_reconstruction_losses(
        self, features: Tensor, frames: Frames[Tensor], progress: EpisodeProgress[Tensor]
    ) -> dict[str, Tensor]:
        """Return each head's weighted (B, T) negative log-likelihood, from (B, T, F) `features`."""
        continuous, event_logits = self._compute_reward_outputs(features)
        terms = torch.stack(compute_thesis_reward_terms(frames, progress), -1)
        # A log without clearance labels has no reliable contact labels either.
        terms[..., CONTACT_TERM_INDEX].masked_fill_(frames.clearance.isnan(), torch.nan)
        is_labeled, terms = ~terms.isnan(), terms.nan_to_num()
        errors = [
            0.5 * (continuous - terms[..., :CONTINUOUS_TERM_COUNT]).square(),
            cross_entropy(event_logits, terms[..., CONTINUOUS_TERM_COUNT:], reduction="none"),
        ]
        reward = (torch.cat(errors, -1) * is_labeled).sum(-1)
        return {
            "image": self.decoder.compute_loss(features, self.preprocess_image(frames.observation)),
            "reward": self.config.thesis.reward_weight * reward,
        }

    def _compute_reward_outputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.reward_head(features)
        return outputs[..., :CONTINUOUS_TERM_COUNT], outputs[
            ..., CONTINUOUS_TERM_COUNT:
        ] + EVENT_LOGIT_BIAS
