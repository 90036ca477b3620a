"""Tests of stores at git revisions, with real git, real DVC and a directory as the remote."""

import json
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from dvc.cli import main as dvc_main

from helpers.builders import make_episode, make_logged_episode
from latentnav import datasets
from latentnav.data.manifest import write_store_manifest
from latentnav.data.store import write_store
from latentnav.project import scaffold
from latentnav.utils.io import hash_file, list_files

pytestmark = pytest.mark.slow

EPISODES = [
    make_episode(steps, seed, pose=np.zeros((steps + 1, 3)), motion=np.zeros((steps + 1, 3)))
    for seed, steps in enumerate((3, 5, 2))
]


def run_git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run_dvc(*arguments):
    assert dvc_main([*map(str, arguments), "--quiet"]) == 0


def add_remote(repository_root):
    run_dvc("remote", "add", "--local", "--default", "shared", repository_root.with_name("remote"))


def commit_and_tag(tag):
    run_git("add", ".")
    run_git("commit", "--message", tag)
    run_git("tag", tag)


def write_collect_outputs(episodes, seed):
    """Write the outputs of the `collect` stage, and record them in dvc.lock."""
    provenance = {"stages": {"collect": {"parameters": {"seed": seed}}}}
    store = write_store(Path("datasets/r1.zarr"), episodes, provenance)
    write_store_manifest(Path("datasets/r1.json"), [store])
    run_dvc("commit", "--force", "collect")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Create a repository with a project in a subdirectory, and add its remote last."""
    repository_root = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("site")))
        run_git("init", repository_root)
        patch.chdir(repository_root)
        Path("notes").touch()
        commit_and_tag("before")
        scaffold.create_project(repository_root / "robot", preset=None)
        patch.chdir(repository_root / "robot")
        commit_and_tag("empty")
        write_collect_outputs(EPISODES[:2], seed=0)
        commit_and_tag("v1")
        write_collect_outputs(EPISODES[1:], seed=1)
        write_store(Path("datasets/logs/lab.zarr"), [make_logged_episode(4)], {})
        run_dvc("add", "datasets/logs/lab.zarr")
        write_store(Path("datasets/in_git.zarr"), [make_logged_episode(1)], {})
        commit_and_tag("v2")
        add_remote(repository_root)
        run_dvc("push", "--all-commits")
    return repository_root


@pytest.fixture
def project_in_repository(repository, monkeypatch):
    monkeypatch.chdir(repository / "robot")


def test_revision_is_read_without_changing_workspace(
    run_cli, run_failing_cli, project_in_repository, tmp_path
):
    stores = json.loads(run_cli("data", "list", "--rev", "v2", "--json"))
    assert {store["name"]: store["steps"] for store in stores} == {
        "r1": 7,
        "in_git": 1,
        "logs/lab": 4,
    }
    assert re.search(r"steps +8\n", run_cli("data", "show", "datasets/r1.zarr", "--rev", "HEAD~1"))
    assert run_cli("data", "verify", "--rev", "v1") == "r1 at v1: ok, 2 episodes, 8 steps\n"
    assert "4 of 4 frames" in run_cli(
        "data", "play", "r1", "--rev", "v1", "--out", tmp_path / "a.gif"
    )
    assert "8 steps" in run_cli("data", "export", "r1", tmp_path / "a.hdf5", "--rev", "v1")
    for actual, expected in zip(datasets.stream("r1", rev="v1"), EPISODES[:2], strict=True):
        np.testing.assert_equal(actual.frames, expected.frames)
    assert datasets.names("empty") == []
    assert "does not contain a DVC repo" in run_failing_cli("data", "list", "--rev", "before")
    assert "unknown git revision 'v9'" in run_failing_cli("data", "list", "--rev", "v9")
    assert "at v1: unknown store 'lab'" in run_failing_cli("data", "show", "lab", "--rev", "v1")
    assert run_git("status", "--short") == ""


def test_diff_compares_revisions_and_workspace(run_cli, project_in_repository):
    changed, *added = json.loads(run_cli("data", "diff", "--rev", "v1", "--json"))
    assert (changed["old"], changed["new"], changed["status"]) == ("r1 at v1", "r1", "changed")
    assert changed["episodes"] == {"shared": 1, "removed": 1, "added": 1}
    assert changed["provenance"] == {"seed": {"old": 0, "new": 1}}
    assert [difference["status"] for difference in added] == ["added", "added"]
    assert (
        run_cli("data", "diff", "lab", "--rev", "v2", "--rev", "v1") == "logs/lab at v2: removed\n"
    )
    assert run_cli("data", "diff", "r1") == "r1 at HEAD -> r1: the same episodes\n"


def test_clone_pulls_stores_and_reports_fetch_command_for_older_ones(
    run_cli, run_failing_cli, repository
):
    run_git("clone", repository, "clone")
    with chdir("clone/robot"):
        assert "dvc pull" in run_failing_cli("data", "show", "r1")
        assert "not in DVC's cache" in run_failing_cli(
            "data", "list", "--rev", "HEAD", expected_stdout="in_git"
        )
        add_remote(repository)
        run_dvc("pull", "--allow-missing")  # the later stages have never run
        assert run_cli("data", "verify").count(": ok") == 3
        np.testing.assert_equal(datasets.load("r1")[1].frames, EPISODES[2].frames)

        message = run_failing_cli("data", "show", "r1", "--rev", "v1")
        assert "datasets/r1.zarr at v1: not in DVC's cache" in message
        run_dvc(*re.search(r"'dvc (fetch [^']+)'", message)[1].split())
        np.testing.assert_equal(datasets.load("r1", rev="v1")[0].frames, EPISODES[0].frames)


def test_missing_or_damaged_cache_file_is_reported(run_failing_cli, repository):
    with chdir(shutil.copytree(repository, "copy") / Path("robot")):
        shard = hash_file(Path("datasets/r1.zarr/frames/mask/c/0/0/0"))
        (cached,) = (file for file in list_files(Path(".dvc/cache")) if hash_file(file) == shard)
        cached.unlink()
        assert "not in DVC's cache" in run_failing_cli(
            "data", "list", "--rev", "v2", expected_stdout="logs/lab"
        )
        cached.write_bytes(b"damaged")
        message = run_failing_cli("data", "verify", "r1", "--rev", "v2")
        assert re.search(r"v2:datasets/r1\.zarr: frames/mask.*restore DVC's cache", message)


def test_revision_requires_git(run_failing_cli, project):
    shutil.rmtree(".git")
    run_dvc("config", "--local", "core.no_scm", "true")
    assert "not under git" in run_failing_cli("data", "list", "--rev", "HEAD")
