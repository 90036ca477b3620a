import json
import re
import shutil

import numpy as np
import pytest

from latentnav.data.store import write_store
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.types import FIELDS, Episode, Frames, Outcome


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    frames = Frames(*(np.ones((4, *field.shape), field.dtype) for field in FIELDS))
    episodes = [
        Episode(generate_scene("thesis", 0), frames, outcome)
        for outcome in (Outcome.FALL, Outcome.SUCCESS)
    ]
    provenance = {"agent": "test agent", "stages": {"collect": {"parameters": {"seed": 5}}}}
    return write_store(tmp_path_factory.mktemp("store") / "r1.zarr", episodes, provenance)


@pytest.fixture
def datasets(project, store):
    for name in ("r10", "r2"):
        shutil.copytree(store.path, project / f"datasets/{name}.zarr")
    return project / "datasets"


def test_new_project_has_no_stores(run_cli, run_failing_cli, project):
    assert "No stores yet" in run_cli("data", "list")
    assert json.loads(run_cli("data", "list", "--json")) == []
    assert "dvc repro" in run_failing_cli("data", "show", "r1")


def test_list_prints_counts_in_round_order(run_cli, datasets):
    rows = [line.split()[:6] for line in run_cli("data", "list").splitlines()[2:]]
    assert rows == [[name, "2", "6", "1", "1", "0"] for name in ("r2", "r10")]
    assert [store["steps"] for store in json.loads(run_cli("data", "list", "--json"))] == [6, 6]


def test_list_continues_after_damaged_store(run_failing_cli, datasets):
    (datasets / "r2.zarr/zarr.json").write_text("{")
    assert "r2.zarr: zarr.json is damaged" in run_failing_cli("data", "list", expected_stdout="r10")


def test_show_prints_fields_hash_and_settings(run_cli, run_failing_cli, datasets, store):
    output = run_cli("data", "show", "r2")
    for row in ("mask +64 x 64 +uint8", f"sha256 +{store.sha256}", "seed +5", "test agent"):
        assert re.search(row, output)
    assert "unknown store 'r7'" in run_failing_cli("data", "show", "r7")


def test_show_accepts_path_outside_project(run_cli, store):
    description = json.loads(run_cli("data", "show", store.path, "--json"))
    assert (description["sha256"], description["fields"]["goal"]["unit"]) == (
        store.sha256,
        "m, rad",
    )
