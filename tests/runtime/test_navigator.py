"""`Navigator` with the committed bundle."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box
from helpers.bundles import COMMITTED_BUNDLE
from latentnav.project.bundle.builder import read_runtime_files
from latentnav.runtime.navigator import Navigator
from latentnav.sim.raycast import cast_mask
from latentnav.task.scenes.geometry import pack_obstacles

EMPTY_MASK, GOAL_AHEAD, ZERO_TILT = np.zeros((64, 64), np.uint8), (5.0, 0.0), (0.0, 0.0)
PILLAR_MASK = np.pad(np.ones((40, 12), np.uint8), ((0, 24), (24, 28)))


def run_steps(navigator, mask=PILLAR_MASK, goal=GOAL_AHEAD, step_count=12):
    return np.array([navigator.step(mask, goal, ZERO_TILT) for _ in range(step_count)])


def test_committed_bundle_is_under_3_mb_and_contains_the_current_runtime():
    assert sum(file.stat().st_size for file in COMMITTED_BUNDLE.iterdir() if file.is_file()) < 3e6
    assert {
        name: (COMMITTED_BUNDLE / name).read_bytes() for name in read_runtime_files()
    } == read_runtime_files()


def test_bundle_imports_no_training_dependency():
    script = (
        "import sys, numpy; from navigator import Navigator;"
        "Navigator('.').step(numpy.zeros((64, 64)), goal=(3, 0), tilt=(0, 0));"
        "print(sorted({'torch', 'latentnav', 'scipy'} & set(sys.modules)))"
    )
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=COMMITTED_BUNDLE, text=True
    )
    assert output.strip() == "[]"


@pytest.mark.parametrize(
    "mask", [PILLAR_MASK.astype(bool), PILLAR_MASK * 255, PILLAR_MASK / 3, PILLAR_MASK.tolist()]
)
def test_step_treats_any_nonzero_pixel_as_an_obstacle(mask):
    assert (
        run_steps(Navigator(COMMITTED_BUNDLE), mask) == run_steps(Navigator(COMMITTED_BUNDLE))
    ).all()


def test_reset_restores_the_initial_state():
    navigator = Navigator(COMMITTED_BUNDLE)
    first = run_steps(navigator)
    navigator.reset()
    assert (run_steps(navigator) == first).all()


@pytest.mark.parametrize("side", [1, -1])
def test_positive_bearing_turns_the_robot_left(side):
    assert side * run_steps(Navigator(COMMITTED_BUNDLE), EMPTY_MASK, (5.0, side * 1.5))[-1, 2] > 0.2


@pytest.mark.parametrize(("travel", "expected"), [(2.0, True), (0.0, False)])
def test_has_moving_obstacle_detects_a_crossing_box_but_not_a_static_one(travel, expected):
    """The robot stands still while a box 2 m ahead moves `travel` m sideways in 5 s."""
    box = make_box(2, -1, (0.5, 0.5, 1.5), path=[(0, 2, -1), (5, 2, travel - 1)])
    navigator, detections = Navigator(COMMITTED_BUNDLE), []
    camera_position, focal_length = np.array(CAMERA.position), CAMERA.compute_focal_length(64)
    for step in range(20):
        mask = cast_mask(
            pack_obstacles([box], step / 4), camera_position, CAMERA.axes, focal_length
        )
        navigator.state["command"][:] = 0
        navigator.step(mask, (6, 0), ZERO_TILT)
        detections.append(navigator.has_moving_obstacle())
    assert np.mean(np.equal(detections[8:], expected)) >= 0.75


def test_commands_stay_within_limits_on_random_input():
    rng, navigator = np.random.default_rng(0), Navigator(COMMITTED_BUNDLE)
    commands = [np.zeros(3)]
    for distance in rng.choice([0, 0.1, 5, 1e4], 40):
        mask, bearing = rng.random((64, 64)) < rng.random() ** 8, rng.uniform(-9, 9)
        commands += list(run_steps(navigator, mask, (distance, bearing), step_count=25))
    assert 0.6 < np.linalg.norm(commands, axis=1).max() <= 0.65 + 1e-6
    assert abs(np.diff(commands, axis=0)).max() <= 0.025 + 1e-6


@pytest.mark.parametrize(
    ("mask", "goal", "tilt", "message"),
    [
        (EMPTY_MASK[:32], GOAL_AHEAD, ZERO_TILT, "mask .*shape"),
        (np.full((64, 64), np.nan), GOAL_AHEAD, ZERO_TILT, "mask .*NaN"),
        (None, GOAL_AHEAD, ZERO_TILT, "mask .*real numbers"),
        (EMPTY_MASK, (np.inf, 0), ZERO_TILT, "goal .*infinity"),
        (EMPTY_MASK, (-1, 0), ZERO_TILT, "distance is negative"),
        (EMPTY_MASK, ("1", "0"), ZERO_TILT, "goal .*real numbers"),
        (EMPTY_MASK, GOAL_AHEAD, (0, 0, 0), "tilt .*shape"),
        (EMPTY_MASK, GOAL_AHEAD, (0, 25), "radians"),
    ],
)
def test_step_rejects_invalid_input_and_keeps_the_state(mask, goal, tilt, message):
    navigator = Navigator(COMMITTED_BUNDLE)
    before = run_steps(navigator, step_count=6)
    with pytest.raises(ValueError, match=message):
        navigator.step(mask, goal, tilt)
    assert (
        np.vstack([before, run_steps(navigator, step_count=6)])
        == run_steps(Navigator(COMMITTED_BUNDLE))
    ).all()


def test_mutating_a_returned_command_does_not_change_the_state():
    navigator = Navigator(COMMITTED_BUNDLE)
    navigator.step(PILLAR_MASK, GOAL_AHEAD, ZERO_TILT)[:] = 9
    assert (
        run_steps(navigator, step_count=1)[0] == run_steps(Navigator(COMMITTED_BUNDLE))[1]
    ).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("policy.onnx", "other bytes", "policy.onnx.*checksum"),
        ("manifest.json", "{", "manifest.json is damaged"),
        ("manifest.json", json.dumps({"format_version": 99}), "format version 99"),
    ],
)
def test_navigator_rejects_a_corrupted_or_newer_bundle(tmp_path, name, content, message):
    directory = shutil.copytree(COMMITTED_BUNDLE, tmp_path / "bundle")
    (directory / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        Navigator(directory)
