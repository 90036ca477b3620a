"""Fixtures that install latentnav and run the `quick` preset through DVC."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from filelock import FileLock

from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.scaffold import CONFIGURATION_FILES, SOURCE_PATHS

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Project:
    """A directory in which commands run with the virtual environment `environment` activated."""

    directory: Path
    environment: Path
    worker_count: int

    def run(self, *command):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "PATH": f"{self.environment / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "LATENTNAV_WORKERS": str(self.worker_count),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(self.environment / "dvc-cache"),
        }
        result = subprocess.run(
            command, cwd=self.directory, env=variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run_dvc(self, *arguments):
        return self.run("python", "-m", "dvc", *arguments)

    def edit_params(self, *assignments):
        editor = ParamsEditor(self.directory / "params.yaml")
        for assignment in assignments:
            editor.apply_assignment(assignment)
        (self.directory / "params.yaml").write_text(editor.get_text(), encoding="utf-8")

    @staticmethod
    def parse_executed_stages(output):
        return re.findall(r"Running stage '(.+)'", output)


def install_and_train(base_directory, requirement, name, worker_count):
    environment = base_directory / "environment"
    venv.create(environment, symlinks=True)
    # Expose the installed libraries but not their .pth files, one of which adds the checkout.
    site_packages = next(environment.glob("lib/python*/site-packages"))
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    parent_project = Project(base_directory, environment, worker_count)
    pip_options = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    parent_project.run("python", "-m", "pip", "install", *pip_options, requirement)
    parent_project.run(environment / "bin/latentnav", "init", name, "--preset", "quick")
    project = replace(parent_project, directory=base_directory / name)
    project.edit_params("training.threads=1", "rounds={last: r2, later: {r2: {after: r1}}}")
    project.edit_params("policy.route_cells=16")
    (project.directory / "datasets").mkdir()
    (project.directory / "datasets/notes.txt").write_text("mine")
    project.run_dvc("repro")
    return project


@pytest.fixture(scope="session")
def source_repository(tmp_path_factory):
    """Return a new git repository that contains a copy of the working tree."""
    directory = tmp_path_factory.mktemp("source")
    for name in (*SOURCE_PATHS, *CONFIGURATION_FILES, "params.yaml", "pyproject.toml", "README.md"):
        (directory / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, directory / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "--message", "Copy")):
        subprocess.run([*git, *command], cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture(scope="session")
def wheel_project(source_repository, tmp_path_factory, worker_id):
    """Return a project trained from a wheel. Only the first pytest-xdist worker trains it."""
    worker_directory = tmp_path_factory.getbasetemp()
    base_directory = (
        worker_directory if worker_id == "master" else worker_directory.parent
    ) / "wheel"
    with FileLock(base_directory.with_suffix(".lock")):
        if not (marker_file := base_directory / "finished").exists():
            build = [
                sys.executable,
                "-m",
                "build",
                "--no-isolation",
                "--outdir",
                base_directory,
                source_repository,
            ]
            subprocess.run(build, check=True)  # builds the sdist, then the wheel from the sdist
            install_and_train(
                base_directory, next(base_directory.glob("*.whl")), "robot", worker_count=1
            )
            marker_file.touch()
    return Project(base_directory / "robot", base_directory / "environment", worker_count=1)


@pytest.fixture(scope="session")
def git_project(source_repository, tmp_path_factory):
    base_directory = tmp_path_factory.mktemp("git")
    return install_and_train(
        base_directory, f"git+{source_repository.as_uri()}", "un robot élève", worker_count=2
    )


@pytest.fixture
def trained_project(wheel_project, tmp_path):
    """Return a copy of `wheel_project` that the test may modify."""
    return replace(
        wheel_project, directory=shutil.copytree(wheel_project.directory, tmp_path / "robot")
    )
