"""Fault injection into stages run by dvc.yaml's command. DVC records only exit status 0."""

import contextlib
import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from helpers.full_disk import limit_file_size
from helpers.small_models import make_noise_episodes
from helpers.training_hooks import run_stage_with_checkpoints
from latentnav.cli.main import main
from latentnav.data.manifest import write_import_names, write_store_manifest
from latentnav.data.store import write_store
from latentnav.project import scaffold
from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.stage_runner import SCRATCH_DIRECTORY
from latentnav.project.stages.context import Round
from latentnav.utils.io import hash_files

pytestmark = pytest.mark.slow

TRAINING_STAGES = ("world_model", "policy")
TINY_PARAMS = {
    "training": {"accelerator": "cpu"},
    "world_model": {"updates": 12, "batch_size": 2, "window": 4, "hidden_size": 16},
    "policy": {"updates": 6, "starts": 16, "decisions": 2, "hidden_size": 16, "route_cells": 8},
}


def edit_params(*assignments):
    editor = ParamsEditor(Path("params.yaml"))
    for assignment in assignments:
        editor.apply_assignment(assignment)
    Path("params.yaml").write_text(editor.get_text())


def invoke_stage(stage):
    handler = signal.getsignal(signal.SIGTERM)
    try:
        return CliRunner().invoke(main, ["stage", stage], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)


def read_outputs():
    files = (file for name in ("models", "reports") for file in Path(name).rglob("*"))
    return {file: file.is_file() and file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    """Return a project in which both training stages have run without interruption."""
    scaffold.create_project(directory := tmp_path_factory.mktemp("faults"), preset=None)
    with contextlib.chdir(directory):
        edit_params(
            *(
                f"{section}.{key}={value}"
                for section in TINY_PARAMS
                for key, value in TINY_PARAMS[section].items()
            )
        )
        # Keep only the required stages, because DVC parses dvc.yaml slowly.
        stages = YAML().load(Path("dvc.yaml"))["stages"]
        YAML().dump(
            {"stages": {name: stages[name] for name in ("collect", *TRAINING_STAGES)}},
            Path("dvc.yaml"),
        )
        first_round = Round("r1")
        store = write_store(
            first_round.store_path, make_noise_episodes(3, steps=18), {"stages": {}}
        )
        write_store_manifest(first_round.manifest_path, [store])
        write_import_names([])
        assert [invoke_stage(stage).exit_code for stage in TRAINING_STAGES] == [0, 0]
    return directory


@pytest.fixture(autouse=True)
def _enter_project_copy(trained_project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / "robot"))


def interrupt_stage(stage, signal_number, trigger_pattern=f"{SCRATCH_DIRECTORY}/*/*/*.ckpt"):
    """Signal `stage` once a file matches `trigger_pattern`, and return its child processes."""
    # The fork server imports these modules once for all processes.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["helpers.training_hooks", "latentnav.project.stages.train_policy", "dvc.repo"]
    )
    process = context.Process(target=run_stage_with_checkpoints, args=[stage])
    process.start()
    try:
        while not list(Path().glob(trigger_pattern)):
            assert process.is_alive()
            time.sleep(0.01)
        children = psutil.Process(process.pid).children()
        os.kill(process.pid, signal_number)
        process.join(60)
        assert process.exitcode not in (0, None)
        return children
    finally:
        process.kill()


def is_terminated(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("stage", "signal_number"),
    [("world_model", signal.SIGTERM), ("policy", signal.SIGINT), ("policy", signal.SIGKILL)],
)
def test_signal_fails_training_and_the_resumed_run_gives_identical_outputs(stage, signal_number):
    expected = read_outputs()
    interrupt_stage(stage, signal_number)
    assert read_outputs() == expected

    Path(f"models/{stage}_r1.ckpt").unlink()
    result = invoke_stage(stage)
    assert result.exit_code == 0
    assert "resumes after update" in result.stderr
    assert read_outputs() == expected
    assert list(SCRATCH_DIRECTORY.iterdir()) == []


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_signal_fails_collection_and_keeps_the_old_store(signal_number):
    expected = hash_files([Path("datasets")], Path())
    edit_params("collect.episodes=100", "collect.scenes={blocked: 1}")
    interrupt_stage("collect", signal_number, "datasets/.partial-*/new/r1.zarr")
    assert hash_files([Path("datasets")], Path()) == expected


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_no_rank_outlives_its_stage(signal_number):
    edit_params("training.devices=2", "world_model.updates=1000000")
    expected, ranks = read_outputs(), interrupt_stage("world_model", signal_number)
    deadline = time.monotonic() + 20
    while (
        alive := [rank for rank in ranks if not is_terminated(rank)]
    ) and time.monotonic() < deadline:
        time.sleep(0.02)
    for rank in alive:
        rank.kill()
    assert len(ranks) >= 2
    assert alive == []
    assert read_outputs() == expected


def test_changed_parameters_restart_training_and_divergence_keeps_the_old_outputs():
    expected = read_outputs()
    interrupt_stage("world_model", signal.SIGKILL)
    edit_params("world_model.learning_rate=1.0e+30")
    result = invoke_stage("world_model")
    assert result.exit_code == 1
    assert "resumes" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: training diverged")
    assert read_outputs() == expected


def test_full_disk_gives_a_one_line_error_and_keeps_the_old_outputs():
    expected = read_outputs()
    with limit_file_size(len(expected[Path("models/policy_r1.ckpt")]) // 2):
        result = invoke_stage("policy")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1] == (
        "Error: models/policy_r1.ckpt: File too large; make room on the disk, and run it again"
    )
    assert read_outputs() == expected
