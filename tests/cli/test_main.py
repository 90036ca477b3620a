import subprocess
import sys

import pytest

from latentnav.project.paths import TEMPLATE_DIRECTORY


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", TEMPLATE_DIRECTORY / "cli.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "retrain" in result.stdout
    assert "click" in imported_modules
    assert not imported_modules & {
        "numpy",
        "torch",
        "mujoco",
        "dvc",
        "zarr",
        "pydantic",
        "matplotlib",
    }


@pytest.mark.parametrize("command", ["status", "retrain", "report", "data list", "data show r1"])
def test_command_outside_project_suggests_init(run_failing_cli, command):
    assert "latentnav init DIR" in run_failing_cli(*command.split())


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("stats", "stats"),
        ("retrain --rounds 0", "--rounds"),
        ("init", "DIR"),
        ("data show", "NAME"),
    ],
)
def test_usage_error_names_argument(run_failing_cli, command, expected):
    assert expected in run_failing_cli(*command.split())


def test_os_error_names_file(run_failing_cli, tmp_path):
    (tmp_path / "file").touch()
    assert "file/robot/scenes: Not a directory" in run_failing_cli("init", "file/robot")


@pytest.mark.parametrize("command", ["", "data", "data list"])
def test_short_help_option_prints_usage(command):
    # click caches the help option on first use, so this needs a new process.
    arguments = [sys.executable, TEMPLATE_DIRECTORY / "cli.py", *command.split(), "-h"]
    assert "-h, --help" in subprocess.check_output(arguments, text=True)
