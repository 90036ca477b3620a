"""Actor networks. Their forward pass returns the deterministic action.

Features are (..., F). Actions are (..., 3) command increments in units of `MAX_INCREMENT`.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from latentnav.rl.modules.encoders import build_mlp
from latentnav.rl.policy.config import PolicyConfig


class Actor(nn.Module):
    """The base class of actors: an MLP whose last layer is initialized to zero."""

    activation: type[nn.Module]
    output_size: int

    def __init__(self, feature_size: int, config: PolicyConfig) -> None:
        super().__init__()
        self.config = config
        hidden_sizes = [config.hidden_size] * config.actor_layers
        self.layers = build_mlp(
            feature_size, *hidden_sizes, self.output_size, activation=self.activation
        )
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def sample_action(self, features: Tensor, action_std: float) -> Tensor:
        """Sample an exploration action with the reparameterization trick.

        Args:
            features: (..., F) features of the latent state.
            action_std: The standard deviation of the noise. An actor that learns its own ignores
                it.
        """
        raise NotImplementedError


class GaussianActor(Actor):
    """PPO's actor. It outputs the mean of a Gaussian whose standard deviation is scheduled."""

    activation, output_size = nn.SiLU, 3
    MAX_MEAN = 2.0  # This exceeds the action limit of 1, so that noisy actions can still saturate.

    def forward(self, features: Tensor) -> Tensor:
        return self.MAX_MEAN * (self.layers(features) / self.MAX_MEAN).tanh()

    def sample_action(self, features: Tensor, action_std: float) -> Tensor:
        mean = self(features)
        return mean + action_std * torch.randn_like(mean)


class SquashedActor(Actor):
    """Dreamer's actor: a tanh-squashed Gaussian with a learned standard deviation.

    The standard deviation is initialized to `config.first_noise`.
    """

    activation, output_size = nn.ELU, 6
    MAX_MEAN = 5.0
    MIN_STD = 1e-4

    def forward(self, features: Tensor) -> Tensor:
        return self._compute_mean_and_std(features)[0].tanh()

    def sample_action(self, features: Tensor, action_std: float) -> Tensor:
        mean, std = self._compute_mean_and_std(features)
        return (mean + std * torch.randn_like(mean)).tanh()

    def _compute_mean_and_std(self, features: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = self.layers(features).chunk(2, -1)
        std_offset = math.log(math.expm1(self.config.first_noise))
        mean = self.MAX_MEAN * (mean / self.MAX_MEAN).tanh()
        return mean, softplus(std + std_offset) + self.MIN_STD


ACTORS: dict[str, type[Actor]] = {"clipped": GaussianActor, "dynamics": SquashedActor}
