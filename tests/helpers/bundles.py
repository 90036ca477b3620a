"""Paths of the committed bundle and the example camera file, and a bundle builder."""

import json
import shutil

from latentnav.project.bundle.builder import write_runtime
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.runtime.manifest import add_checksum
from latentnav.utils.io import write_json

COMMITTED_BUNDLE = TEMPLATE_DIRECTORY / "models/bundle"
CAMERA_FILE = TEMPLATE_DIRECTORY / "examples/camera.json"


def assemble_bundle(directory):
    """Write a bundle with the committed ONNX graph and the current runtime source."""
    directory.mkdir(parents=True)
    shutil.copyfile(COMMITTED_BUNDLE / "policy.onnx", directory / "policy.onnx")
    manifest = json.loads((COMMITTED_BUNDLE / "manifest.json").read_bytes())
    checksums = write_runtime(directory)
    write_json(directory / "manifest.json", add_checksum(manifest | {"checksums": checksums}))
    return directory
