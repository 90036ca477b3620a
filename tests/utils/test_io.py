import hashlib
import os
import signal
import subprocess
import sys

import pytest

from helpers.full_disk import limit_file_size
from latentnav.project.paths import PACKAGE_DIRECTORY
from latentnav.utils import io
from latentnav.utils.exceptions import FormatError, OutputError
from latentnav.utils.io import hash_file, hash_files, read_text, write_atomically, write_json

KILLED_WRITER = """
import os, pathlib, signal, sys
sys.path.insert(0, sys.argv[1])
from latentnav.utils import io

def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)

def rename_and_kill_self(source, target):
    os.rename(source, target)
    kill_self()

pathlib.Path.rename = rename_and_kill_self
io._exchange_paths = lambda *_: False
with io.write_atomically(pathlib.Path("out")) as staged_path:
    staged_path.mkdir()
    (staged_path / "new").write_text("new")
    if sys.argv[2] == "write":
        kill_self()
"""


@pytest.fixture(params=["exchange", "rename"])
def _select_replacement_method(request, monkeypatch):
    if request.param == "rename":
        monkeypatch.setattr(io, "_exchange_paths", lambda *_: False)


def create_output(path, text, is_directory):
    if is_directory:
        path.mkdir()
    (path / text if is_directory else path).write_text(text)


def read_tree(root):
    return {
        path.relative_to(root).as_posix(): path.is_file() and path.read_text()
        for path in root.rglob("*")
    }


@pytest.mark.usefixtures("_select_replacement_method")
@pytest.mark.parametrize(
    ("is_directory", "expected"),
    [(False, {"out": "new"}), (True, {"out": False, "out/new": "new"})],
)
def test_write_atomically_replaces_output_and_leaves_no_other_file(
    tmp_path, is_directory, expected
):
    create_output(tmp_path / "out", "old", is_directory)
    with write_atomically(tmp_path / "out") as staged_path:
        create_output(staged_path, "new", is_directory)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("is_directory", [False, True])
def test_write_atomically_keeps_old_output_when_interrupted(tmp_path, is_directory):
    create_output(tmp_path / "out", "old", is_directory)
    before = read_tree(tmp_path)
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out") as staged_path:  # noqa: PT012
        create_output(staged_path, "new", is_directory)
        raise KeyboardInterrupt
    assert read_tree(tmp_path) == before


def test_write_atomically_rolls_back_directory_when_rename_fails(tmp_path, monkeypatch):
    create_output(tmp_path / "out", "old", is_directory=True)
    monkeypatch.setattr(io, "_exchange_paths", lambda *_: False)
    rename = os.rename

    def rename_or_fail(source, target):
        if source == staged_path:
            raise OSError("disk full")
        rename(source, target)

    monkeypatch.setattr(type(tmp_path), "rename", rename_or_fail)
    with (
        pytest.raises(OSError, match="disk full"),
        write_atomically(tmp_path / "out") as staged_path,
    ):
        create_output(staged_path, "new", is_directory=True)
    assert read_tree(tmp_path) == {"out": False, "out/old": "old"}


def test_write_atomically_prefers_atomic_exchange_to_rename(tmp_path, monkeypatch):
    for name in ("out", "other"):
        create_output(tmp_path / name, name, is_directory=True)
    if not io._exchange_paths(tmp_path / "out", tmp_path / "other"):
        pytest.skip("this file system cannot exchange directories")
    monkeypatch.setattr(type(tmp_path), "rename", lambda *_: pytest.fail("rename was called"))
    with write_atomically(tmp_path / "out") as staged_path:
        create_output(staged_path, "new", is_directory=True)
    assert read_tree(tmp_path / "out") == {"new": "new"}


@pytest.mark.parametrize("kill_phase", ["write", "rename"])
def test_write_atomically_cleans_up_after_killed_writer(tmp_path, kill_phase):
    create_output(tmp_path / "out", "old", is_directory=True)
    before = hash_files([tmp_path], tmp_path)
    command = [sys.executable, "-c", KILLED_WRITER, PACKAGE_DIRECTORY.parent, kill_phase]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    assert (hash_files([tmp_path], tmp_path) == before) == (kill_phase == "write")
    write_json(tmp_path / "next", 1)
    assert read_tree(tmp_path) == {"out": False, "out/old": "old", "next": "1\n"}


def test_write_atomically_keeps_staging_directory_of_running_writer(tmp_path):
    with write_atomically(tmp_path / "slow") as staged_path:
        staged_path.write_text("slow")
        write_json(tmp_path / "quick", 1)
    assert read_tree(tmp_path) == {"slow": "slow", "quick": "1\n"}


def test_write_atomically_reports_target_and_keeps_it_when_disk_is_full(tmp_path):
    create_output(tmp_path / "out", "old", is_directory=True)
    with (
        pytest.raises(OSError, match="disk") as error,
        limit_file_size(10),
        write_atomically(tmp_path / "out") as staged_path,
    ):
        write_json(staged_path / "long.json", "x" * 100)
    assert error.value.filename == str(tmp_path / "out")
    assert read_tree(tmp_path) == {"out": False, "out/old": "old"}


@pytest.mark.parametrize(("create_target", "cause"), [(os.mkdir, "directory"), (os.mkfifo, "pipe")])
def test_write_json_rejects_directory_or_pipe_as_target(tmp_path, create_target, cause):
    create_target(tmp_path / "out")
    with pytest.raises(OutputError, match=f"out: .*{cause}"):
        write_json(tmp_path / "out", {})
    assert read_tree(tmp_path) == {"out": False}


def test_write_json_follows_symlink(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_json(tmp_path / "link", 1)
    assert read_tree(tmp_path) == {"link": "1\n", "real": "1\n"}


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"x" * 11, "larger"), (b"\xff\xfe", "UTF-8")]
)
def test_read_text_rejects_missing_oversized_or_non_utf8_file(tmp_path, content, cause):
    if content:
        (tmp_path / "notes").write_bytes(content)
    with pytest.raises(FormatError, match=f"notes: .*{cause}"):
        read_text(tmp_path / "notes", max_bytes=10)


def test_hash_files_depends_on_names_and_contents_but_not_root_or_caches(tmp_path):
    def write_and_hash(root, files):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return hash_files([root], root)

    first = write_and_hash(tmp_path / "first", {"a": "1"})
    assert write_and_hash(tmp_path / "cached", {"a": "1", "__pycache__/a.pyc": "2"}) == first
    assert write_and_hash(tmp_path / "renamed", {"b": "1"}) != first
    assert write_and_hash(tmp_path / "edited", {"a": "2"}) != first
    assert hash_file(tmp_path / "first/a") == hashlib.sha256(b"1").hexdigest()
