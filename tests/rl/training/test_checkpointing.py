import os

import pytest
import torch

from helpers.full_disk import limit_file_size
from helpers.small_models import (
    SINGLE_THREAD_CONFIG,
    TRAINER_VARIANTS,
    assert_same_result,
    make_tiny_trainer,
)
from helpers.training_hooks import FaultInjectionCallback, attach_callback
from latentnav.rl.policy import start_states
from latentnav.rl.training import trainer as trainer_module
from latentnav.utils.exceptions import ConfigError, UserError


@pytest.fixture(autouse=True)
def _enable_checkpoint_after_every_update(monkeypatch):
    monkeypatch.setenv("LATENTNAV_CHECKPOINT_SECONDS", "0")


def train_until_interrupted(trainer, update, checkpoint_directory):
    attach_callback(trainer, FaultInjectionCallback, update)
    with pytest.raises(UserError, match="broken off"):
        trainer.fit(SINGLE_THREAD_CONFIG, "test", checkpoint_directory)


@pytest.fixture
def checkpoint(tmp_path):
    train_until_interrupted(make_tiny_trainer(3, "thesis"), 1, tmp_path)
    (path,) = tmp_path.iterdir()
    return path


@pytest.mark.slow
@pytest.mark.parametrize("variant", TRAINER_VARIANTS, ids=str)
def test_resumed_training_matches_uninterrupted_training(variant, tmp_path, monkeypatch, capsys):
    """Interrupt before and after the filter states are cached and the start pool is refreshed."""
    monkeypatch.setattr(start_states, "POOL_REFRESH_INTERVAL", 3)
    monkeypatch.setattr(trainer_module, "CURVE_POINT_COUNT", 2)
    uninterrupted = make_tiny_trainer(6, **variant)
    uninterrupted.fit(SINGLE_THREAD_CONFIG, "test")
    for update in (1, 4):
        train_until_interrupted(make_tiny_trainer(6, **variant), update, tmp_path)
    resumed = make_tiny_trainer(6, **variant)
    resumed.fit(SINGLE_THREAD_CONFIG, "test", tmp_path)
    messages = [line for line in capsys.readouterr().err.splitlines() if "resumes" in line]
    assert messages == ["test resumes after update 1", "test resumes after update 4"]
    assert_same_result(resumed, uninterrupted)


class DirectoryCreatingPickle:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def zero_stored_weights(path):
    weights = torch.load(path)["state_dict"]["model.encoder.strip.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(path.read_bytes()[:1000]),
        zero_stored_weights,
        lambda path: torch.save({"loops": DirectoryCreatingPickle(path.parent / "ran")}, path),
    ],
)
def test_corrupt_checkpoint_is_ignored_without_executing_code(checkpoint, corrupt, capsys):
    corrupt(checkpoint)
    curve = make_tiny_trainer(3, "thesis").fit(SINGLE_THREAD_CONFIG, "test", checkpoint.parent)
    assert f"{checkpoint} is damaged" in capsys.readouterr().err
    assert curve == make_tiny_trainer(3, "thesis").fit(SINGLE_THREAD_CONFIG, "test")
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_full_disk_preserves_previous_checkpoint(checkpoint):
    before = checkpoint.read_bytes()
    with pytest.raises(OSError, match="disk"), limit_file_size(len(before) // 2):
        make_tiny_trainer(3, "thesis").fit(SINGLE_THREAD_CONFIG, "test", checkpoint.parent)
    assert [file.read_bytes() for file in checkpoint.parent.iterdir()] == [before]


def test_checkpoint_is_not_written_before_interval(tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTNAV_CHECKPOINT_SECONDS", "3600")
    make_tiny_trainer(2, "thesis").fit(SINGLE_THREAD_CONFIG, "test", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("setting", ["-1", "nan", "soon"])
def test_invalid_checkpoint_interval_raises_config_error(setting, tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTNAV_CHECKPOINT_SECONDS", setting)
    with pytest.raises(ConfigError, match=f"LATENTNAV_CHECKPOINT_SECONDS.*'{setting}'"):
        make_tiny_trainer(2, "thesis").fit(SINGLE_THREAD_CONFIG, "test", tmp_path)
