from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers.builders import make_episode
from helpers.small_models import PARAMS, make_world_model
from latentnav.data.manifest import write_import_record, write_store_manifest
from latentnav.data.store import write_store
from latentnav.project.stages.context import Round, StageContext
from latentnav.project.stages.training_data import load_training_data
from latentnav.rl.world_model.dreamer.loss import DreamerModelLoss
from latentnav.utils.exceptions import ConfigError, FormatError

CONTEXT = StageContext(PARAMS.model_copy(update={"imported": ["lab"]}), Round("r1"), None, {})
IMPORTED_STORE_PATH = Path("datasets/imported/lab.zarr")


def write_robot_log(*missing_fields, provenance=None):
    episode = make_episode(200)
    frames = episode.frames._replace(
        **dict.fromkeys(("clearance", "ranges", "contact", *missing_fields))
    )
    write_store(
        IMPORTED_STORE_PATH, [replace(episode, scene=None, frames=frames)] * 2, provenance or {}
    )
    write_import_record("lab")


@pytest.fixture(autouse=True)
def _write_first_round(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = write_store(CONTEXT.round.store_path, [make_episode(n) for n in range(1, 21)], {})
    write_store_manifest(CONTEXT.round.manifest_path, [store])


@pytest.mark.slow
def test_thesis_model_trains_on_a_whole_log_and_ignores_its_missing_labels():
    write_robot_log()
    model = make_world_model(kind="thesis")
    training, held_out = load_training_data(CONTEXT, model).split_held_out()
    assert (held_out.episode_lengths.tolist(), training.episode_lengths[-3:].tolist()) == (
        [3],
        [21, 201, 201],
    )

    losses = DreamerModelLoss(model, training.select_episodes([-1]), 1)(0, np.random.default_rng(0))
    sum(losses.values()).backward()
    assert all(
        torch.isfinite(weight.grad).all()
        for weight in model.parameters()
        if weight.grad is not None
    )
    expected_has_gradient = [
        True,
        True,
        True,
        False,
        False,
        True,
        True,
    ]  # all but `obstacle` and `contact`
    assert (model.reward_head[-1].bias.grad != 0).tolist() == expected_has_gradient


@pytest.mark.slow
def test_load_training_data_rejects_a_store_incompatible_with_the_model_or_its_record():
    write_robot_log(
        "goal", provenance={"imported": {"options": {"log": {"camera": {"pitch": 0.1}}}}}
    )
    for model_type, cause in (
        ("thesis", "no goal.* thesis"),
        ("dreamer", "has no goal or rgb"),
        ("surroundings", r"camera\.pitch of 0\.1, not 0\.436"),
    ):
        with pytest.raises(ConfigError, match=rf"lab\.zarr: .*{cause}"):
            load_training_data(CONTEXT, make_world_model(kind=model_type))
    write_store(IMPORTED_STORE_PATH, [make_episode(1)], {})
    with pytest.raises(FormatError, match=r"reports/imported/lab\.json"):
        load_training_data(CONTEXT, make_world_model())


def test_camera_position_is_checked_only_for_a_log_imported_with_a_camera_file():
    options = {"camera": {"pitch": 0.436, "fov": 1.92, "position": [0, 0, 1]}}
    options["velocity_per_command"] = [1, 1, 1]
    write_robot_log(provenance={"imported": {"options": {"log": options}}})
    assert len(load_training_data(CONTEXT, make_world_model()).imported) == 1
    write_robot_log(
        provenance={"imported": {"options": {"log": options | {"camera_file": "camera.json"}}}}
    )
    with pytest.raises(ConfigError, match=r"camera\.position of \[0, 0, 1\], not \[0\.08"):
        load_training_data(CONTEXT, make_world_model())


def test_store_of_another_project_counts_as_imported():
    write_store(IMPORTED_STORE_PATH, [make_episode(1), make_episode(2)], {})
    write_import_record("lab")
    replay = load_training_data(CONTEXT, make_world_model()).replay
    assert replay.is_imported.tolist() == [False] * 20 + [True] * 2


def test_load_training_data_rejects_a_store_simulated_with_another_robot():
    def write_simulated_store(parameters):
        write_store(
            IMPORTED_STORE_PATH,
            [make_episode(1)],
            {"stages": {"collect": {"parameters": parameters}}},
        )
        write_import_record("lab")

    write_simulated_store({"robot.model": "biped", "robot.gait": "biped"})
    assert len(load_training_data(CONTEXT, make_world_model()).imported) == 1
    write_simulated_store({"robot.model": "robots/g1.xml", "robot.gait": "robots/gait.py:Walk"})
    with pytest.raises(ConfigError, match=r"lab\.zarr: .*robots/g1\.xml .*, not biped"):
        load_training_data(CONTEXT, make_world_model())
