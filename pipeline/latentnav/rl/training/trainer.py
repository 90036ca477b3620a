"""The training loop of world models and policies: a fixed number of seeded, resumable updates."""

import logging
import math
import sys
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

import lightning
import torch
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor

from latentnav.rl.config import TrainingConfig
from latentnav.rl.training.checkpointing import (
    AtomicCheckpointIO,
    PeriodicCheckpointCallback,
    UpdateIndexLoader,
)
from latentnav.rl.training.distributed import open_lightning_trainer, resolve_accelerator
from latentnav.utils.exceptions import TrainingError
from latentnav.utils.progress import ProgressBar, show_progress
from latentnav.utils.seeding import derive_seed

CURVE_POINT_COUNT = 50

Curve = list[dict[str, float]]


class BaseTrainer(lightning.LightningModule):
    """A Lightning module whose batch is the update index, and whose step returns named metrics.

    Args:
        update_count: The number of calls to `training_step`.
        seed: The root seed. Each update derives its seed from this, the rank and its index.
    """

    def __init__(self, update_count: int, seed: int) -> None:
        super().__init__()
        self.update_count, self.seed = update_count, seed
        self.curve: Curve = []
        self._pending_metrics: dict[str, list[float]] = {}  # since the last curve point
        self._resumed_rank_state: dict[str, Any] | None = None

    def training_step(self, update: int) -> Mapping[str, Tensor]:
        """Run the update with index `update`, and return its scalar metrics by name."""
        raise NotImplementedError

    def get_rank_state(self) -> dict[str, Any]:
        """Return this rank's state between updates, excluding weights, optimizer and curve."""
        raise NotImplementedError

    def load_rank_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `get_rank_state`."""
        raise NotImplementedError

    def fit(
        self, config: TrainingConfig, description: str, checkpoint_directory: Path | None = None
    ) -> Curve:
        """Train, and return the learning curve: up to `CURVE_POINT_COUNT` rows of mean metrics.

        Args:
            config: The devices and threads to use.
            description: The label of the progress bar.
            checkpoint_directory: The directory in which to save checkpoints and from which to
                resume. It must be specific to the settings, the data and the initial weights.

        Raises:
            TrainingError: If training diverges or is terminated.
        """
        checkpointer = (
            PeriodicCheckpointCallback(checkpoint_directory, resolve_accelerator(config))
            if checkpoint_directory
            else None
        )
        metrics_callback = _SeedAndMetricsCallback(config.threads, description)
        options = {
            "max_epochs": 1,
            "callbacks": [metrics_callback, checkpointer] if checkpointer else [metrics_callback],
            "logger": False,
            "enable_checkpointing": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
        }
        checkpoint_path = checkpointer.find_last_checkpoint() if checkpointer else None
        with warnings.catch_warnings():
            metrics_callback.setup()
            with open_lightning_trainer(config, AtomicCheckpointIO(), **options) as trainer:
                try:
                    trainer.fit(
                        self,
                        UpdateIndexLoader(self.update_count),
                        ckpt_path=checkpoint_path,
                        weights_only=True,
                    )
                except SIGTERMException:
                    # Lightning would exit with 0, and DVC would record the stage as done.
                    raise TrainingError("training was terminated; run it again to finish") from None
        # No loss is computed after the last optimizer step, so check the weights directly.
        if not all(weights.isfinite().all() for weights in self.parameters()):
            raise _create_divergence_error("a weight is not finite after the last update")
        return self.curve

    def record_metrics(self, update: int, metrics: Mapping[str, Tensor]) -> None:
        """Add the mean of `metrics` over the ranks to the curve. Raise if one is not finite."""
        means = self.trainer.strategy.reduce(torch.stack(list(metrics.values())))
        for name, value in zip(metrics, means.tolist(), strict=True):
            if not math.isfinite(value):
                raise _create_divergence_error(f"{name} is {value} at update {update}")
            self._pending_metrics.setdefault(name, []).append(value)
        completed_count = update + 1
        if (
            completed_count % math.ceil(self.update_count / CURVE_POINT_COUNT) == 0
            or completed_count == self.update_count
        ):
            point = {
                name: round(fmean(values), 5) for name, values in self._pending_metrics.items()
            }
            self.curve.append({"update": completed_count, **point})
            self._pending_metrics.clear()

    def get_extra_state(self) -> Any:
        """Put the curve in the state dict, so that it is checkpointed and returned from rank 0."""
        return self.curve, self._pending_metrics

    def set_extra_state(self, state: Any) -> None:
        self.curve, self._pending_metrics = state

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        rank_state = move_data_to_device(self.get_rank_state(), "cpu")
        checkpoint["ranks"] = [rank_state] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(checkpoint["ranks"], rank_state)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._resumed_rank_state = checkpoint["ranks"][self.global_rank]

    def on_train_start(self) -> None:
        """Restore the rank state, now that the model is on its device."""
        if self._resumed_rank_state is not None:
            self.load_rank_state(move_data_to_device(self._resumed_rank_state, self.device))


class _SeedAndMetricsCallback(lightning.Callback):
    """Seed each update from its rank and index, record its metrics, and show a progress bar."""

    def __init__(self, thread_count: int, description: str) -> None:
        self._thread_count, self._description = thread_count, description
        self._exit_stack = ExitStack()
        self._progress_bar: ProgressBar | None = None

    def setup(self, *_: Any, **__: Any) -> None:
        """Set the thread count and silence Lightning in this process. Every rank calls it."""
        torch.set_num_threads(self._thread_count)
        warnings.filterwarnings("ignore", module="lightning")
        for logger_name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(logger_name).setLevel(logging.ERROR)

    def on_train_batch_start(
        self, trainer: lightning.Trainer, module: Any, update: int, _: int
    ) -> None:
        torch.manual_seed(derive_seed(module.seed, trainer.global_rank, update))
        if trainer.is_global_zero and not self._progress_bar:
            if update:
                print(f"{self._description} resumes after update {update}", file=sys.stderr)
            remaining_count = module.update_count - update
            self._progress_bar = self._exit_stack.enter_context(
                show_progress(self._description, remaining_count)
            )

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, metrics: Any, update: int, _: int
    ) -> None:
        module.record_metrics(update, metrics)
        if self._progress_bar:
            metric_name = next(iter(metrics))
            self._progress_bar.advance(
                message=f"{metric_name} {module.curve[-1][metric_name]:.3f}" if module.curve else ""
            )

    def on_train_end(self, *_: Any) -> None:
        self._exit_stack.close()

    def on_exception(self, *_: Any) -> None:
        self._exit_stack.close()


def _create_divergence_error(symptom: str) -> TrainingError:
    return TrainingError(f"training diverged: {symptom}; lower the learning_rate in params.yaml")
