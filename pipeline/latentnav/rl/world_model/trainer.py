"""Train a world model on the episodes of a replay buffer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.training.trainer import BaseTrainer
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.factory import get_world_model_type
from latentnav.utils.seeding import derive_seed

MIN_CYCLE_LENGTH = 20  # updates; OneCycleLR divides by zero on a shorter warm-up


class WorldModelTrainer(BaseTrainer):
    """Minimize the sum of a world model's losses with Adam and gradient norm clipping.

    Args:
        model: The model, which is trained in place.
        replay_buffer: The training episodes.
        update_count: The number of optimizer steps.
        learning_rate: The learning rate, which is the peak rate if `one_cycle` is set.
        seed: The root seed for batch sampling and latent noise.
    """

    def __init__(
        self,
        model: WorldModel,
        replay_buffer: ReplayBuffer,
        update_count: int,
        learning_rate: float,
        seed: int,
    ) -> None:
        super().__init__(update_count, seed)
        self.model, self.learning_rate = model, learning_rate
        self._objective = get_world_model_type(model).objective(model, replay_buffer, update_count)

    def training_step(self, update: int) -> dict[str, Tensor]:
        rng = np.random.default_rng(derive_seed(self.seed, self.global_rank, update))
        losses = self._objective(update, rng)
        loss = torch.stack(list(losses.values())).sum()
        return {"loss": loss, **{name: value.detach() for name, value in losses.items()}}

    def get_rank_state(self) -> dict[str, Any]:
        return self._objective.state_dict()

    def load_rank_state(self, state: dict[str, Any]) -> None:
        self._objective.load_state_dict(state)

    def configure_optimizers(self) -> Any:
        groups = self.model.get_parameter_groups(self.learning_rate)
        optimizer = torch.optim.Adam(groups, fused=True)
        if not self.model.config.one_cycle:
            return optimizer
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer,
            [group["lr"] for group in groups],
            max(self.update_count, MIN_CYCLE_LENGTH),
            pct_start=0.1,
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        max_grad_norm = self.model.config.max_gradient
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), max_grad_norm, foreach=True)
