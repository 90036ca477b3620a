import shutil
from pathlib import Path

import pytest

from latentnav.project.bundle.replacement import list_generated_files, replace_model_directory
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.utils.backups import list_backups
from latentnav.utils.io import list_files, write_json

TARGET = Path("models/bundle")


def read_files(directory):
    return {
        file.relative_to(directory).as_posix(): file.read_text() for file in list_files(directory)
    }


def write_bundle(root, files):
    with replace_model_directory(TARGET, root) as new_directory:
        write_json(new_directory / "manifest.json", {"checksums": files})
        for name, content in files.items():
            (new_directory / name).parent.mkdir(exist_ok=True)
            (new_directory / name).write_text(content)


@pytest.fixture
def bundle(tmp_path):
    write_bundle(tmp_path, {"policy.onnx": "old", "old/a.py": "a", "vision/b.py": "b"})
    return tmp_path / TARGET


def test_replace_keeps_user_files_and_removes_stale_generated_files(bundle, tmp_path):
    for name in ("camera.json", "vision/mine.py", ".env"):
        (bundle / name).write_text(name)
    (bundle / "logs").mkdir()
    (bundle / "link").symlink_to("../absent")
    write_bundle(tmp_path, {"policy.onnx": "new"})
    names = {path.relative_to(bundle).as_posix() for path in bundle.rglob("*")}
    user_names = {"camera.json", "vision", "vision/mine.py", ".env", "logs", "link"}
    assert names == {"manifest.json", "policy.onnx", *user_names}
    assert (bundle / "vision/mine.py").read_text() == "vision/mine.py"
    assert (bundle / "link").readlink() == Path("../absent")


def test_replace_backs_up_generated_files_only_if_they_change(bundle, tmp_path):
    expected = read_files(bundle)
    (bundle / "camera.json").touch()
    for _ in range(2):
        write_bundle(tmp_path, {"policy.onnx": "new"})
    (backup,) = list_backups(tmp_path)
    assert (backup.target, read_files(backup.content)) == (TARGET, expected)


def test_user_file_with_the_name_of_a_new_generated_file_is_backed_up(bundle, tmp_path, capsys):
    (bundle / "robot.py").write_text("mine")
    write_bundle(tmp_path, {"robot.py": "generated"})
    assert "robot.py was replaced" in capsys.readouterr().out
    assert (list_backups(tmp_path)[0].content / "robot.py").read_text() == "mine"


def test_replace_deletes_no_file_if_the_manifest_is_damaged(bundle, tmp_path):
    (bundle / "manifest.json").write_text("{")
    write_bundle(tmp_path, {"policy.onnx": "new"})
    assert read_files(bundle).items() >= {"old/a.py": "a", "policy.onnx": "new"}.items()
    assert (list_backups(tmp_path)[0].content / "policy.onnx").read_text() == "old"


@pytest.mark.parametrize("name", ["bundle", "localization/steps", "localization/landmarks-goal"])
def test_list_generated_files_covers_committed_models_and_excludes_user_copies(tmp_path, name):
    directory = shutil.copytree(TEMPLATE_DIRECTORY / "models" / name, tmp_path / "model")
    expected = {file.relative_to(directory) for file in list_files(directory)}
    shutil.copytree(TEMPLATE_DIRECTORY / "models" / name, directory / "last_week")
    (directory / "notes.json").touch()
    assert list_generated_files(directory) == expected
