import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers.bundles import CAMERA_FILE, COMMITTED_BUNDLE

PREVIEW_COMMAND = ("preview", "--bundle", COMMITTED_BUNDLE)


@pytest.fixture(autouse=True)
def _write_photo(_use_empty_directory):
    pixels = np.full((480, 640, 3), (90, 140, 80), np.uint8)
    pixels[240:, :320] = (20, 40, 200)
    Image.fromarray(pixels).save("photo.jpg")


def write_camera_file(**changes):
    Path("camera.json").write_text(json.dumps(json.loads(CAMERA_FILE.read_bytes()) | changes))
    return "--camera", "camera.json"


def test_preview_uses_trained_view_unless_camera_is_given(run_cli, run_failing_cli):
    assert "fill 25.0% of the mask" in run_cli(*PREVIEW_COMMAND, "photo.jpg")
    assert Image.open("preview.png").width > 1000
    assert "overwrite the input" in run_failing_cli(
        *PREVIEW_COMMAND, "photo.jpg", "--out", "photo.jpg", "--force"
    )
    assert "fill 0.0%" in run_cli(
        *PREVIEW_COMMAND,
        "photo.jpg",
        *write_camera_file(obstacles={"method": "colour", "hue": [0, 20]}),
    )


def test_preview_reads_16_bit_png_as_depth_in_millimeters(run_cli):
    Image.fromarray(np.full((480, 640), 300, np.uint16)).save("wall.png")
    assert "fill 100.0%" in run_cli(
        *PREVIEW_COMMAND, "wall.png", *write_camera_file(obstacles={"method": "depth"})
    )


def test_preview_errors_name_the_invalid_file(run_failing_cli):
    narrow_calibration = {"width": 640, "height": 480, "k": [525, 0, 319.5, 0, 525, 239.5, 0, 0, 1]}
    message = run_failing_cli(
        *PREVIEW_COMMAND, "photo.jpg", *write_camera_file(calibration=narrow_calibration)
    )
    assert "camera.json: this camera sees" in message
    assert "camera.fov to 0.8" in message
    assert "camera.json: truncated or unsupported" in run_failing_cli(
        *PREVIEW_COMMAND, "camera.json"
    )
    depth = write_camera_file(obstacles={"method": "depth"})
    assert "photo.jpg: the image is uint8" in run_failing_cli(*PREVIEW_COMMAND, "photo.jpg", *depth)
    assert not Path("preview.png").exists()
