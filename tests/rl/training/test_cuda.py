import onnxruntime
import pytest
import torch

from helpers.small_models import (
    PARAMS,
    SINGLE_THREAD_CONFIG,
    TRAINER_VARIANTS,
    assert_same_result,
    make_tiny_trainer,
)
from helpers.training_hooks import FaultInjectionCallback, RankRecorderCallback, attach_callback
from latentnav.rl.export.onnx_export import export_onnx
from latentnav.rl.policy.policy import Policy, load_policy, save_policy
from latentnav.rl.world_model.factory import load_world_model, save_world_model
from latentnav.utils.exceptions import TrainingError, UserError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device"),
    pytest.mark.parametrize("variant", TRAINER_VARIANTS, ids=str),
]

AUTO_CONFIG = SINGLE_THREAD_CONFIG.model_copy(update={"accelerator": "auto"})


def test_resumed_cuda_training_matches_uninterrupted_training(variant, tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTNAV_CHECKPOINT_SECONDS", "0")
    uninterrupted, interrupted, resumed = (make_tiny_trainer(6, **variant) for _ in range(3))
    uninterrupted.fit(AUTO_CONFIG, "test")
    with pytest.raises(UserError, match="broken off"):
        attach_callback(interrupted, FaultInjectionCallback, 4).fit(AUTO_CONFIG, "test", tmp_path)
    attach_callback(resumed, RankRecorderCallback, tmp_path).fit(AUTO_CONFIG, "test", tmp_path)
    record = torch.load(tmp_path / "0.pt")
    assert (record["device"], list(record["figures"])) == ("cuda", [4, 5])
    assert_same_result(resumed, uninterrupted)


def test_cuda_trained_model_loads_and_exports_on_cpu(variant, tmp_path):
    trainer, path = make_tiny_trainer(3, **variant), tmp_path / "trained.ckpt"
    trainer.fit(AUTO_CONFIG, "test")
    if "method" in variant:
        save_policy(path, trained := trainer.policy, {})
        policy = loaded = load_policy(path)[0]
    else:
        save_world_model(path, trained := trainer.model, {})
        policy = Policy(loaded := load_world_model(path)[0], PARAMS.policy)
    assert {tensor.device.type for tensor in torch.load(path)["weights"].values()} == {"cpu"}
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict(), rtol=0, atol=0)
    if not policy.world.requires_rgb:  # bundles do not support RGB input
        export_onnx(policy, tmp_path / "policy.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        assert session.get_outputs()[0].shape == [1, 3]


def test_divergence_on_cuda_raises_training_error(variant):
    trainer = make_tiny_trainer(4, **variant)
    for weights in filter(lambda tensor: tensor.requires_grad, trainer.parameters()):
        weights.register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(TrainingError, match="diverged"):
        trainer.fit(AUTO_CONFIG, "test")
