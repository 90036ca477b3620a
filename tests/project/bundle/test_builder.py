"""Tests of the runtime's source as it is copied into a bundle."""

import ast
import json
import re
import subprocess
import sysconfig
import venv
from importlib.metadata import files
from pathlib import Path

import pytest

from helpers.bundles import CAMERA_FILE, assemble_bundle
from latentnav.project.bundle.builder import read_runtime_files
from latentnav.project.paths import PACKAGE_DIRECTORY
from latentnav.utils.io import list_files

SCRIPT = """
import importlib.metadata, sys
import numpy as np
from front_end import open_front_end
from navigator import Navigator

navigator = Navigator(".")
front_end = open_front_end(navigator.manifest, sys.argv[1])
image = np.zeros((480, 640, 3), np.uint8)
image[150:300, 280:340, 0] = 200
mask = front_end.mask_of_bytes(image.tobytes(), "bgr8", 640, 480, 1920, (0.01, 0.02))
assert mask.any() and navigator.step(mask, (4, 0), (0.01, 0.02)).any()
print(*sorted(package.name for package in importlib.metadata.distributions()))
"""


@pytest.mark.parametrize(
    ("name", "source"), read_runtime_files().items(), ids=list(read_runtime_files())
)
def test_bundled_file_is_python_3_8_and_does_not_import_latentnav(name, source):
    ast.parse(source, name, feature_version=(3, 8))
    assert not re.search(rb"^\s*(from|import) latentnav\b", source, re.MULTILINE)


def test_read_runtime_files_returns_the_runtime_unchanged_and_its_entry_modules():
    bundled_files = read_runtime_files()
    for file in (runtime := PACKAGE_DIRECTORY / "runtime").rglob("*.py"):
        name = f"latentnav_runtime/{file.relative_to(runtime).as_posix()}"
        assert bundled_files.pop(name) == file.read_bytes()
    entry_modules = ("front_end", "navigator", "ros1_node", "ros2_node", "watchdog")
    assert list(bundled_files) == [f"{name}.py" for name in entry_modules]


def test_manifest_has_a_checksum_for_every_file(tmp_path):
    bundle = assemble_bundle(tmp_path / "bundle")
    checksums = json.loads((bundle / "manifest.json").read_bytes())["checksums"]
    assert {bundle / name for name in [*checksums, "manifest.json"]} == set(list_files(bundle))
    assert {"navigator.py", "front_end.py", "latentnav_runtime/navigator.py"} < set(checksums)


@pytest.mark.slow
def test_bundle_runs_with_only_numpy_and_onnxruntime(tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for name in ("numpy", "onnxruntime"):  # symlinks are fast and need no network
        installed_files = files(name)
        for entry in {file.parts[0] for file in installed_files} - {".."}:
            (site_packages / entry).symlink_to(installed_files[0].dist.locate_file(entry))
    command = [environment / "bin/python", "-E", "-c", SCRIPT, CAMERA_FILE]
    output = subprocess.check_output(command, cwd=assemble_bundle(tmp_path / "bundle"), text=True)
    assert output.split() == ["numpy", "onnxruntime"]
