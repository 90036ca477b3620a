"""The recurrent state-space model (RSSM): a GRU, and a Gaussian latent with prior and posterior."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from latentnav.rl.modules.encoders import build_mlp

MIN_STD = 0.1


class Gaussian(NamedTuple):
    """A diagonal Gaussian distribution over the last axis."""

    mean: Tensor
    std: Tensor

    @classmethod
    def from_output(cls, output: Tensor) -> Self:
        """Split a (..., 2 * N) network output into a mean and a std of at least `MIN_STD`."""
        mean, raw_std = output.chunk(2, dim=-1)
        return cls(mean, softplus(raw_std) + MIN_STD)

    def sample(self) -> Tensor:
        """Draw a differentiable sample by the reparameterization trick."""
        return torch.addcmul(self.mean, self.std, torch.randn_like(self.mean))

    def detach(self) -> Gaussian:
        return Gaussian(self.mean.detach(), self.std.detach())

    def compute_kl_divergence(self, other: Gaussian) -> Tensor:
        """Return KL(self ‖ other) in nats, summed over the last axis, for the KL loss."""
        std_ratio = self.std / other.std
        mean_difference = (self.mean - other.mean) / other.std
        return (0.5 * (std_ratio.square() + mean_difference.square() - 1) - std_ratio.log()).sum(-1)


class RSSM(nn.Module):
    """The transition, prior and posterior networks. The caller passes the state explicitly.

    Args:
        recurrent_size: The size of the deterministic state, `recurrent`.
        latent_size: The size of the stochastic state, `latent`.
        control_size: The size of the action input, `control`.
        embedding_size: The size of an encoded observation, `embedding`.
        activation: The activation of the hidden layers.
    """

    def __init__(
        self,
        recurrent_size: int,
        latent_size: int,
        control_size: int,
        embedding_size: int,
        activation: type[nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__()
        self.inlet = nn.Sequential(
            nn.Linear(latent_size + control_size, recurrent_size), activation()
        )
        self.cell = nn.GRUCell(recurrent_size, recurrent_size)
        self.prior_head = build_mlp(
            recurrent_size, recurrent_size, 2 * latent_size, activation=activation
        )
        self.posterior_head = build_mlp(
            recurrent_size + embedding_size, recurrent_size, 2 * latent_size, activation=activation
        )

    def advance_recurrent_state(self, recurrent: Tensor, latent: Tensor, control: Tensor) -> Tensor:
        """Return the next (B, `recurrent_size`) deterministic state."""
        return self.cell(self.inlet(torch.cat([latent, control], -1)), recurrent)

    def compute_prior(self, recurrent: Tensor) -> Gaussian:
        """Return the distribution of the stochastic state before the observation."""
        return Gaussian.from_output(self.prior_head(recurrent))

    def compute_posterior(self, recurrent: Tensor, embedding: Tensor) -> Gaussian:
        """Return the distribution of the stochastic state given the observation's `embedding`."""
        return Gaussian.from_output(self.posterior_head(torch.cat([recurrent, embedding], -1)))
