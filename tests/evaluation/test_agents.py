import json

import pytest

from helpers.bundles import assemble_bundle
from latentnav.evaluation.agents import load_bundle_agent
from latentnav.runtime.manifest import add_checksum
from latentnav.utils.exceptions import FormatError


def test_load_bundle_agent_rejects_missing_directory(tmp_path):
    with pytest.raises(FormatError, match="missing_bundle"):
        load_bundle_agent(tmp_path / "missing_bundle")


def test_load_bundle_agent_rejects_invalid_camera(tmp_path):
    manifest_path = assemble_bundle(tmp_path / "bundle") / "manifest.json"
    manifest = json.loads(manifest_path.read_bytes()) | {"camera": {"pitch": "down"}}
    manifest_path.write_text(json.dumps(add_checksum(manifest)))
    with pytest.raises(FormatError, match=r"camera in manifest\.json"):
        load_bundle_agent(manifest_path.parent)
