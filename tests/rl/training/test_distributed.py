import multiprocessing
import signal
import traceback

import pytest
import torch
from torch.multiprocessing import ProcessRaisedException
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers.small_models import (
    SINGLE_THREAD_CONFIG,
    TRAINER_VARIANTS,
    assert_same_result,
    make_tiny_trainer,
)
from helpers.training_hooks import FaultInjectionCallback, RankRecorderCallback, attach_callback
from latentnav.rl.training import distributed
from latentnav.rl.training.checkpointing import AtomicCheckpointIO
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.utils.exceptions import DependencyError, OutputError, TrainingError, UserError

TWO_RANK_CONFIG = SINGLE_THREAD_CONFIG.model_copy(update={"devices": 2})


def resolve_with_gpu_count(monkeypatch, gpu_count, **overrides):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    return distributed.resolve_accelerator(SINGLE_THREAD_CONFIG.model_copy(update=overrides))


@pytest.mark.parametrize(
    ("gpu_count", "accelerator", "expected"),
    [(0, "auto", "cpu"), (1, "auto", "cuda"), (1, "cpu", "cpu")],
)
def test_resolve_accelerator_selects_cuda_when_available(
    monkeypatch, gpu_count, accelerator, expected
):
    assert resolve_with_gpu_count(monkeypatch, gpu_count, accelerator=accelerator) == expected


@pytest.mark.parametrize(("gpu_count", "key"), [(0, "accelerator"), (1, "devices")])
def test_resolve_accelerator_rejects_unavailable_gpus(monkeypatch, gpu_count, key):
    with pytest.raises(DependencyError, match=f"training.{key}"):
        resolve_with_gpu_count(monkeypatch, gpu_count, accelerator="cuda", devices=2)


def train_on_two_ranks(trainer, output_directory, checkpoint_directory=None):
    """Train, assert that the ranks stay synchronized, and return the indices of their updates."""
    initial_weights = [tensor.clone() for tensor in trainer.parameters() if tensor.requires_grad]
    attach_callback(trainer, RankRecorderCallback, output_directory).fit(
        TWO_RANK_CONFIG, "test", checkpoint_directory
    )
    first_record, second_record = (torch.load(output_directory / f"{rank}.pt") for rank in range(2))
    for rank in (first_record, second_record):
        torch.testing.assert_close(
            rank["weights"], dict(trainer.named_parameters()), rtol=0, atol=0
        )
        assert rank["addresses"] == {"127.0.0.1"}
    final_weights = [tensor for tensor in trainer.parameters() if tensor.requires_grad]
    assert not any(map(torch.equal, initial_weights, final_weights, strict=True))
    for update, metrics in first_record["figures"].items():
        assert metrics != second_record["figures"][update]
        mean = (metrics[0] + second_record["figures"][update][0]) / 2
        assert list(trainer.curve[update].values())[1] == pytest.approx(mean, rel=1e-5, abs=1e-5)
    return list(first_record["figures"])


@pytest.mark.slow
def test_two_ranks_sample_different_batches_and_keep_equal_weights(tmp_path):
    assert train_on_two_ranks(make_tiny_trainer(5), tmp_path) == [0, 1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("variant", [{"kind": "thesis"}, {"method": "dynamics", "kind": "thesis"}])
def test_thesis_trainers_keep_equal_weights_on_two_ranks(variant, tmp_path):
    assert train_on_two_ranks(make_tiny_trainer(2, **variant), tmp_path) == [0, 1]


@pytest.mark.slow
def test_training_fails_on_dead_rank_and_resumes_with_per_rank_state(tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTNAV_CHECKPOINT_SECONDS", "0")
    uninterrupted, interrupted, resumed = (make_tiny_trainer(4, method="clipped") for _ in range(3))
    assert train_on_two_ranks(uninterrupted, tmp_path) == [0, 1, 2, 3]
    with pytest.raises(TrainingError, match="died"):
        attach_callback(interrupted, FaultInjectionCallback, 2, signal.SIGTERM).fit(
            TWO_RANK_CONFIG, "test", tmp_path / "checkpoints"
        )
    assert multiprocessing.active_children() == []
    assert train_on_two_ranks(resumed, tmp_path, tmp_path / "checkpoints") == [2, 3]
    assert_same_result(resumed, uninterrupted)


@pytest.mark.slow
def test_divergence_in_rank_raises_one_line_training_error():
    trainer = make_tiny_trainer(3, "thesis")
    trainer.learning_rate = 1e30
    with pytest.raises(TrainingError, match=r"^training diverged: .*$"):
        trainer.fit(TWO_RANK_CONFIG, "test")


class IndirectError(TrainingError):
    """An indirect subclass of `UserError`, whose constructor does not take the message."""

    def __init__(self, key, value):
        super().__init__(f"{key}: {value}")


def raise_as_rank_failure(error):
    """Raise `error` in an open trainer as torch reports it: as the text of a chained traceback."""
    try:
        try:
            raise DependencyError("handled earlier")
        except DependencyError as cause:
            raise error from cause
    except Exception:
        text = f"\n\n-- Process 1 terminated with the following error:\n{traceback.format_exc()}"
    with distributed.open_lightning_trainer(TWO_RANK_CONFIG, AtomicCheckpointIO(), logger=False):
        raise ProcessRaisedException(text, 1, 0)


@pytest.mark.parametrize(
    "error",
    [
        UserError("key: first line\nValueError: second line"),
        IndirectError("key", 3),
        *(error_type("key: cause") for error_type in (DependencyError, OutputError, TrainingError)),
    ],
    ids=lambda error: type(error).__name__,
)
def test_user_error_in_rank_keeps_type_and_message(error):
    with pytest.raises(UserError) as exception_info:
        raise_as_rank_failure(error)
    assert exception_info.type is type(error)
    assert str(exception_info.value) == str(error)


@pytest.mark.parametrize("error_type", [OSError, PermissionError])
def test_os_error_in_rank_raises_output_error(error_type):
    with pytest.raises(OutputError, match=r"^last\.ckpt$"):
        raise_as_rank_failure(error_type("last.ckpt"))


@pytest.mark.parametrize("error", [ValueError("bug"), AssertionError()], ids=repr)
def test_unexpected_error_in_rank_keeps_traceback(error):
    with pytest.raises(ProcessRaisedException, match=type(error).__name__):
        raise_as_rank_failure(error)


class SingleDeviceMode(TorchDispatchMode):
    """Allow CPU tensors only as copy sources, indices and scalars, as CUDA does."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name, operands = operator.overloadpacket.__name__, args
        if name.startswith("index_put") or name == "index":
            operands = (args[0], *args[2:])
        tensors = [tensor for tensor in tree_leaves(operands) if isinstance(tensor, torch.Tensor)]
        assert name == "copy_" or len({tensor.device for tensor in tensors if tensor.dim()}) < 2, (
            name
        )
        return operator(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRAINER_VARIANTS, ids=str)
def test_update_stays_on_model_device(variant):
    """The meta device substitutes for a GPU. It has no data, so any copy to the CPU fails."""
    trainer, losses = make_tiny_trainer(1, **variant).to("meta"), []
    with SingleDeviceMode():
        if isinstance(trainer, WorldModelTrainer):
            losses.append(trainer.training_step(0)["loss"])
        else:
            trainer.step_optimizer = lambda *terms: losses.append(sum(terms))
            trainer.update_policy(action_std=0.5)
        losses[0].backward()
    assert {tensor.device.type for tensor in losses} == {"meta"}
