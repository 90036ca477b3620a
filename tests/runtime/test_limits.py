"""Command limits for any graph output, and validation of the bundle's manifest and files."""

import json
import math

import numpy as np
import onnx
import pytest

from helpers.stub_bundles import (
    LIMITS,
    MAX_FORWARD_GRAPH,
    NAN_OUTPUT_GRAPH,
    PASSTHROUGH_GRAPH,
    WRONG_SHAPE_GRAPH,
    write_stub_bundle,
)
from latentnav.runtime.manifest import add_checksum
from latentnav.runtime.navigator import Navigator, clamp_command
from latentnav.task.robot_spec import apply_action
from latentnav.utils.io import hash_file

EMPTY_MASK = np.zeros((64, 64), np.uint8)


def request_command(navigator, direction, scale=1.0):
    return navigator.step(EMPTY_MASK, (scale, direction[0]), direction[1:]).astype(float)


@pytest.mark.parametrize("limits", [LIMITS, {"speed": 0.2, "increment": 0.1}])
def test_commands_stay_within_the_manifest_limits_for_any_graph_output(tmp_path, limits):
    navigator = Navigator(write_stub_bundle(tmp_path, PASSTHROUGH_GRAPH, limits=limits))
    rng, commands = np.random.default_rng(0), [np.zeros(3)]
    for _ in range(150):
        direction, scale = rng.uniform(-3, 3, 3), rng.choice([0, 0.1, 1, 1e6])
        commands += [
            request_command(navigator, direction, scale) for _ in range(rng.choice([1, 5, 50]))
        ]
    assert 0.999 * limits["speed"] < np.linalg.norm(commands, axis=1).max() <= limits["speed"]
    assert 0.999 < abs(np.diff(commands, axis=0)).max() / limits["increment"] <= 1


def test_saturated_graph_output_accelerates_by_one_increment_per_step(tmp_path):
    navigator = Navigator(write_stub_bundle(tmp_path, MAX_FORWARD_GRAPH))
    forward = [request_command(navigator, (0, 0, 0))[0] for _ in range(30)]
    assert forward == pytest.approx([min(0.025 * n, 0.65) for n in range(1, 31)], abs=1e-5)
    assert navigator.state["command"][0, 0] == forward[-1]  # the state holds the clamped command


def test_clamp_command_keeps_commands_within_the_training_limits():
    rng, command = np.random.default_rng(0), np.zeros(3)
    for action in rng.normal(0.5, 1, (300, 3)):
        previous, command = command, apply_action(command, action)
        assert clamp_command(previous, command, 0.65, 0.025) == pytest.approx(command, abs=1e-9)


@pytest.mark.parametrize("body", [NAN_OUTPUT_GRAPH, WRONG_SHAPE_GRAPH])
def test_step_rejects_an_invalid_graph_output_and_keeps_the_state(tmp_path, body):
    navigator = Navigator(write_stub_bundle(tmp_path, body))
    with pytest.raises(ValueError, match="not three finite numbers"):
        request_command(navigator, (0, 0, 0))
    assert not any(values.any() for values in navigator.state.values())


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (None, "limits.speed .*missing"),
        ([0.65, 0.025], "limits.speed .*missing"),
        ({"speed": 0.65}, "limits.increment .*missing"),
        (LIMITS | {"speed": 65}, "limits.speed .* 65.*0.001 to 1.5"),
        (LIMITS | {"speed": "0.65"}, "limits.speed"),
        (LIMITS | {"speed": True}, "limits.speed"),
        (LIMITS | {"speed": math.nan}, "limits.speed"),
        (LIMITS | {"increment": -0.025}, "limits.increment"),
        (LIMITS | {"increment": 0}, "limits.increment"),
        (LIMITS | {"increment": 1}, "limits.increment"),
    ],
)
def test_navigator_rejects_missing_or_out_of_range_limits(tmp_path, limits, message):
    path = write_stub_bundle(tmp_path) / "manifest.json"
    path.write_text(json.dumps(add_checksum(json.loads(path.read_text()) | {"limits": limits})))
    with pytest.raises(ValueError, match=message):
        Navigator(tmp_path)


@pytest.mark.parametrize(
    "edit", [{"twist_per_command": [4.6, 0.2, 0.8]}, {"step_seconds": 0.5}, {"format_version": 1}]
)
def test_navigator_rejects_an_edited_manifest_and_accepts_a_reformatted_one(tmp_path, edit):
    path = write_stub_bundle(tmp_path, format_version=2) / "manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(dict(reversed(manifest.items())), indent=7), newline="\r\n")
    assert Navigator(tmp_path).manifest == manifest
    path.write_text(json.dumps(manifest | edit))
    with pytest.raises(ValueError, match=r"manifest\.json.*checksum"):
        Navigator(tmp_path)


def test_only_a_version_1_manifest_may_lack_its_checksum(tmp_path):
    path = write_stub_bundle(tmp_path) / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["manifest_checksum"]
    path.write_text(json.dumps(manifest | {"format_version": 1}))
    assert request_command(Navigator(tmp_path), (0, 0, 0))[0] > 0
    path.write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        Navigator(tmp_path)


def write_checksums(directory, *names):
    """Replace the manifest's checksums with those of the files in `names`."""
    path = directory / "manifest.json"
    checksums = {name: hash_file(directory / name) for name in names}
    path.write_text(
        json.dumps(add_checksum(json.loads(path.read_text()) | {"checksums": checksums}))
    )


def test_navigator_verifies_the_checksum_of_every_listed_file(tmp_path):
    extra_file = write_stub_bundle(tmp_path) / "more/code.py"
    extra_file.parent.mkdir()
    extra_file.write_text("SPEED = 1")
    write_checksums(tmp_path, "policy.onnx", "more/code.py")
    Navigator(tmp_path)
    extra_file.write_text("SPEED = 9")
    with pytest.raises(ValueError, match=r"more/code\.py.*checksum"):
        Navigator(tmp_path)
    extra_file.unlink()
    with pytest.raises(ValueError, match=r"cannot read .*code\.py"):
        Navigator(tmp_path)


def test_navigator_rejects_a_graph_without_a_checksum(tmp_path):
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        Navigator(write_stub_bundle(tmp_path, checksums={}))


def test_navigator_rejects_an_invalid_graph_with_a_valid_checksum(tmp_path):
    graph = write_stub_bundle(tmp_path) / "policy.onnx"
    model = onnx.load(graph)
    model.graph.input[0].name = "image"
    for content, message in [(model.SerializeToString(), "lacks mask"), (b"no", "cannot load")]:
        graph.write_bytes(content)
        write_checksums(tmp_path, "policy.onnx")
        with pytest.raises(ValueError, match=message):
            Navigator(tmp_path)
