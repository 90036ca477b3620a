"""Tests of `data show`, `verify`, `diff` and `play`, and of `latentnav.datasets`."""

import json
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from imageio_ffmpeg import count_frames_and_secs
from PIL import Image

from helpers.builders import make_episode, make_logged_episode
from latentnav import datasets
from latentnav.data.store import write_store
from latentnav.project.datasets import inspection, registry
from latentnav.task.types import Outcome

EPISODES = [
    make_episode(1, 0, Outcome.SUCCESS, goal=[[4, -1], [3, 0.5]]),
    make_episode(2, 1, Outcome.FALL, goal=[[2, 0], [2.5, 0], [9, 0]]),
]


def make_provenance(seed):
    return {"agent": "test agent", "stages": {"collect": {"parameters": {"seed": seed}}}}


@pytest.fixture(scope="module")
def stores_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("datasets")
    write_store(directory / "r1.zarr", EPISODES, make_provenance(0))
    write_store(
        directory / "logs/lab.zarr", [make_logged_episode(3)], {"import": {"file": "lab.bag"}}
    )
    return directory


@pytest.fixture(autouse=True)
def _create_minimal_project(_use_empty_directory, stores_directory):
    Path("pipeline/latentnav").mkdir(parents=True)
    Path("dvc.yaml").touch()
    shutil.copytree(stores_directory, "datasets")


def test_stores_are_found_in_subdirectories_but_not_staging_directories(
    run_cli, run_failing_cli, stores_directory
):
    shutil.copytree(stores_directory / "r1.zarr", "datasets/.partial-1/r2.zarr")
    Path("datasets/notes.zarr").touch()
    assert datasets.names() == ["r1", "logs/lab"]
    for name in ("lab", "logs/lab", "datasets/logs/lab.zarr"):
        assert datasets.describe(name)["steps"] == 3
    shutil.copytree(stores_directory / "r1.zarr", "datasets/old/lab.zarr")
    assert "could be old/lab or logs/lab" in run_failing_cli("data", "show", "lab")


def test_show_prints_range_of_each_component(run_cli):
    assert re.search(r"goal .* m, rad +2 to 9 .*\n +-1 to 0.5\n", run_cli("data", "show", "r1"))


def test_show_prints_missing_fields_and_provenance_of_log(run_cli):
    output = run_cli("data", "show", "lab")
    for row in ("lacks +goal, pose, motion, clearance, ranges, contact", "with contact +-\n"):
        assert re.search(row, output)
    assert re.search("import.file +lab.bag", output)


def test_show_reports_range_coverage_when_ranges_are_not_recorded(run_cli, monkeypatch):
    for module in ("latentnav.data.store", registry.__name__, inspection.__name__):
        monkeypatch.setattr(sys.modules[module], "SHARD_ROWS", 3)
    del zarr.open_array("datasets/r1.zarr/frames/goal").attrs["least"]
    assert re.search("2 to 4 .*of the first 3 frames", run_cli("data", "show", "r1"), re.DOTALL)
    scanned = json.loads(run_cli("data", "show", "r1", "--scan", "--json"))
    assert (scanned["fields"]["goal"]["greatest"], scanned["frames_in_ranges"]) == ([9, 0.5], 5)


def test_load_and_stream_return_written_episodes(monkeypatch, capsys):
    monkeypatch.setattr(registry, "MIN_PROGRESS_FRAMES", 5)
    for read_episodes in (datasets.load, datasets.stream):
        for actual, expected in zip(read_episodes("r1"), EPISODES, strict=True):
            assert (actual.scene, actual.outcome) == (expected.scene, expected.outcome)
            np.testing.assert_equal(actual.frames, expected.frames)
    assert "reading r1.zarr 5/5" in capsys.readouterr().err


def test_verify_reports_missing_shard_and_continues(run_failing_cli):
    Path("datasets/r1.zarr/frames/mask/c/0/0/0").unlink()
    message = run_failing_cli("data", "verify", expected_stdout="logs/lab: ok, 1 episode, 3 steps")
    assert "r1.zarr: frames/mask" in message
    run_failing_cli("data", "verify", "r1", "--json", expected_stdout='"ok": false')
    assert "frames/mask" in run_failing_cli("data", "play", "r1")
    assert not list(Path().glob("*.gif"))


def test_verify_detects_incorrect_summary(run_failing_cli):
    attributes = zarr.open_group("datasets/r1.zarr").attrs
    attributes["summary"] = attributes["summary"] | {"steps": 4}
    assert "gives 4 steps, not 3" in run_failing_cli("data", "verify", "r1")


def test_verify_detects_nan_despite_valid_checksum(run_failing_cli, monkeypatch):
    monkeypatch.setattr("latentnav.data.writer.validate_frames", lambda frames, *_, **__: frames)
    write_store(
        Path("nan.zarr"),
        [
            make_logged_episode(0),
            replace(make_logged_episode(0), frames=set_tilt_to_nan(make_logged_episode(0).frames)),
        ],
        {},
    )
    assert "episode 1: tilt is NaN" in run_failing_cli("data", "verify", "nan.zarr")


def set_tilt_to_nan(frames):
    return frames._replace(tilt=frames.tilt * np.nan)


def test_verify_fails_without_stores(run_failing_cli):
    shutil.rmtree("datasets")
    assert "no store to verify" in run_failing_cli("data", "verify")


def test_diff_reports_changed_value_and_setting(run_cli):
    edited = make_episode(2, 1, Outcome.FALL, goal=[[2, 0], [2.5, 0], [8, 0]])
    write_store(Path("datasets/r2.zarr"), [EPISODES[0], edited], make_provenance(7))
    (actual,) = json.loads(run_cli("data", "diff", "r1", "r2", "--json"))
    assert actual == {
        "old": "r1",
        "new": "r2",
        "status": "changed",
        "summary": {},
        "episodes": {"shared": 1, "removed": 1, "added": 1},
        "fields": {"changed": ["goal"], "removed": [], "added": []},
        "provenance": {"seed": {"old": 0, "new": 7}},
    }


def test_diff_compares_log_with_simulated_store(run_cli):
    output = run_cli("data", "diff", "lab", "r1")
    for row in ("0 shared, 1 removed, 2 added", "fields added: goal, pose", "episodes +1 +2"):
        assert re.search(row, output)
    assert run_cli("data", "diff", "r1", "r1") == "r1 -> r1: the same episodes\n"


def test_play_writes_all_frames_and_keeps_user_file(run_cli, run_failing_cli):
    assert "episode 1: fall" in run_cli("data", "play", "r1", "--outcome", "fall", "--speed", 1)
    with Image.open("r1-1.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 250)
    run_cli("data", "play", "r1", "--episode", 1)  # replaces its own output
    Image.new("RGB", (1, 1)).save("r1-1.gif")
    assert "--force" in run_failing_cli("data", "play", "r1", "--episode", 1)


def test_play_writes_video_with_duration_of_log(run_cli):
    run_cli("data", "play", "lab", "--out", "lab.mp4", "--speed", 1)
    assert count_frames_and_secs("lab.mp4") == (4, pytest.approx(1))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("play r1 --episode 2", "--episode below 2"),
        ("play r1 --outcome timeout", "has 0 timeout episodes"),
        ("play r1 --out a.png", "use .gif or .mp4"),
        ("play r1 --speed nan", "--speed"),
        ("diff r1 r9", "unknown store 'r9'"),
        ("diff --rev a --rev b --rev c", "more than twice"),
    ],
)
def test_data_rejects_invalid_options(run_failing_cli, arguments, cause):
    assert cause in run_failing_cli("data", *arguments.split())
