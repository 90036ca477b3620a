import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import small_models
from latentnav.evaluation.agents import load_checkpoint_agent
from latentnav.rl.policy.policy import load_policy, save_policy
from latentnav.rl.world_model.factory import load_world_model, save_world_model
from latentnav.task.types import Observation, tree_index
from latentnav.utils.exceptions import FormatError


@pytest.fixture
def checkpoint_path(tmp_path):
    save_world_model(
        tmp_path / "world.ckpt", small_models.make_world_model(), {"collect": {"seed": 3}}
    )
    return tmp_path / "world.ckpt"


def test_load_world_model_restores_weights_config_and_provenance(checkpoint_path):
    (model, provenance), original = (
        load_world_model(checkpoint_path),
        small_models.make_world_model(),
    )
    torch.testing.assert_close(model.state_dict(), original.state_dict())
    assert (model.config, model.camera) == (original.config, original.camera)
    assert provenance == {"collect": {"seed": 3}}


def test_load_world_model_rejects_newer_version(checkpoint_path):
    torch.save(torch.load(checkpoint_path) | {"version": 99}, checkpoint_path)
    with pytest.raises(FormatError, match="version 99"):
        load_world_model(checkpoint_path)


def test_load_world_model_rejects_unknown_setting(checkpoint_path):
    content = torch.load(checkpoint_path)
    content["settings"]["world_model"]["surroundings"]["unknown_key"] = True
    torch.save(content, checkpoint_path)
    with pytest.raises(FormatError, match=r"world\.ckpt: .*settings"):
        load_world_model(checkpoint_path)


def test_load_world_model_rejects_truncated_file(checkpoint_path):
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:5000])
    with pytest.raises(FormatError, match=r"world\.ckpt: damaged"):
        load_world_model(checkpoint_path)


def test_load_world_model_rejects_flipped_bit(checkpoint_path):
    content = bytearray(checkpoint_path.read_bytes())
    content[len(content) // 2] ^= 1
    checkpoint_path.write_bytes(content)
    with pytest.raises(FormatError, match=r"world\.ckpt: damaged"):
        load_world_model(checkpoint_path)


@pytest.mark.parametrize("key", ["version", "settings", "weights"])
def test_load_world_model_rejects_missing_key(checkpoint_path, key):
    torch.save(
        {name: value for name, value in torch.load(checkpoint_path).items() if name != key},
        checkpoint_path,
    )
    with pytest.raises(FormatError, match=r"world\.ckpt"):
        load_world_model(checkpoint_path)


def test_load_world_model_does_not_unpickle_python_objects(checkpoint_path):
    torch.save(torch.load(checkpoint_path) | {"provenance": Fraction(1, 3)}, checkpoint_path)
    with pytest.raises(FormatError, match="not a checkpoint"):
        load_world_model(checkpoint_path)


def test_load_policy_rejects_world_model_checkpoint(checkpoint_path):
    with pytest.raises(FormatError, match="policy checkpoint"):
        load_policy(checkpoint_path)


def test_load_world_model_rejects_unreleased_version_2(checkpoint_path):
    torch.save(torch.load(checkpoint_path) | {"version": 2}, checkpoint_path)
    with pytest.raises(FormatError, match=r"world\.ckpt: format version 2.*retrain"):
        load_world_model(checkpoint_path)


@pytest.fixture
def version_1_directory(tmp_path):
    """Unpack two checkpoints from commit 35d59eb, and their commands on a short trajectory."""
    shutil.unpack_archive(Path(__file__).with_name("version_1.zip"), tmp_path)
    return tmp_path


def test_version_1_world_model_loads_and_saves_unchanged(version_1_directory):
    checkpoint_path = version_1_directory / "world.ckpt"
    stored = torch.load(checkpoint_path)
    assert stored["version"] == 1
    save_world_model(checkpoint_path, *load_world_model(checkpoint_path))
    model, provenance = load_world_model(checkpoint_path)
    torch.testing.assert_close(dict(model.state_dict()), stored["weights"], rtol=0, atol=0)
    assert provenance == {"collect": {"seed": 3}}


@torch.no_grad()
def test_version_1_policy_reproduces_recorded_commands(version_1_directory):
    policy, _ = load_policy(version_1_directory / "policy.ckpt")
    with np.load(version_1_directory / "walk.npz") as file:
        trajectory = {name: torch.from_numpy(values) for name, values in file.items()}
    expected_commands, belief = trajectory.pop("answers"), policy.dynamics.create_initial_belief(1)
    for step, expected in enumerate(expected_commands):
        command, belief = policy(tree_index(Observation(**trajectory), [step]), belief)
        torch.testing.assert_close(command[0], expected, atol=1e-6, rtol=0)
    assert belief.points.any()


@pytest.mark.parametrize("load", [load_world_model, load_checkpoint_agent])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_incompatible_weights_raise_error_with_parameter_name(checkpoint_path, load, is_renamed):
    if load is load_checkpoint_agent:
        save_policy(checkpoint_path, small_models.make_policy(), {})
    content = torch.load(checkpoint_path)
    name, _ = content["weights"].popitem()
    content["weights"][name + "_edited" * is_renamed] = torch.zeros(3, 5, 7)
    torch.save(content, checkpoint_path)
    with pytest.raises(FormatError, match=rf"world\.ckpt: .*{name}"):
        load(checkpoint_path)
