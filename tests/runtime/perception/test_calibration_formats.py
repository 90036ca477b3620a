import json
import re
import sys
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentnav.runtime.perception.camera_config import read_camera_config
from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.depth import HeightThreshold

K, D = [300.0, 0, 310, 0, 280, 250, 0, 0, 1], [-0.1, 0.01, 1e-05, 6e-4, 0]
INTRINSICS = CameraIntrinsics((640, 480), (300, 280), (310, 250), "plumb_bob", tuple(D))
SETTINGS = "mounting:\n  position: [0.1, 0, 1]\n  pitch: 4e-1\nobstacles: {method: depth}\n"
ROS_FILE = """\
image_width: 640
image_height: 480
camera_name: 0123
camera_matrix:
  rows: 3
  cols: 3
  data: [300.,   0.  , 310.,
           0., 280.  , 250.,
           0.,   0.  ,   1.]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-.1, 0.01, 1e-05, 6e-4, 0.000000]
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [270, 0, 315, 0, 0, 260, 245, 0, 0, 0, 1, 0]}
"""
ROS1_ECHO = f"""\
header:
  seq: 7
  frame_id: "head"
height: 480
width: 640
distortion_model: "plumb_bob"
D: {D}
K: {K}
R: {[0.0] * 9}
P: {[0.0] * 12}
binning_x: 0
binning_y: 0
roi:
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: False
---
"""
ROS2_ECHO = re.sub(
    r"([DKRP]): \[(.*)\]",
    lambda match: "\n- ".join([f"{match[1].lower()}:", *match[2].split(", ")]),
    ROS1_ECHO,
)
OPENCV_2_FILE = f"""\
%YAML:1.0
calibration_time: "Mon 3 May 2021"
image_Width:640
image_Height: 480
board_Width: 9
Camera_Matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: {K}
Distortion_Coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: {D}
"""
KALIBR_FILE = f"""\
cam0:
  cam_overlaps: []
  camera_model: pinhole
  distortion_coeffs: {D}
  distortion_model: radtan
  intrinsics: [300, 280, 310, 250]
  resolution: [640, 480]
  rostopic: /head/image_raw
"""
CALIBRATIONS = {
    "ros_file": ROS_FILE,
    "camera_model": ROS_FILE.replace("distortion_model", "camera_model"),
    "ros1_echo": ROS1_ECHO,
    "two_messages": ROS1_ECHO + ROS1_ECHO.replace("seq: 7", "seq: 8"),
    "ros2_echo": ROS2_ECHO,
    "opencv_2": OPENCV_2_FILE,
    "opencv_4": OPENCV_2_FILE.replace("%YAML:1.0\n", "%YAML:1.0\n---\n"),
    "kalibr": KALIBR_FILE,
}
EACH_CALIBRATION = pytest.mark.parametrize("text", CALIBRATIONS.values(), ids=CALIBRATIONS)


def read_config_text(directory, text, encoding="utf-8"):
    (directory / "camera.yaml").write_bytes(text.encode(encoding))
    return read_camera_config(directory / "camera.yaml")


def read_referenced_calibration(path):
    mounting = {"position": [0.1, 0, 1], "pitch": 0.4}
    config = {"calibration": path.name, "mounting": mounting, "obstacles": {"method": "depth"}}
    path.with_name("camera.json").write_text(json.dumps(config))
    return read_camera_config(path.with_name("camera.json"))


def assert_expected_config(camera_config):
    assert (camera_config.lens, camera_config.mounting, camera_config.obstacles) == (
        INTRINSICS,
        CameraExtrinsics((0.1, 0, 1), 0.4),
        HeightThreshold(),
    )


@EACH_CALIBRATION
def test_read_camera_config_reads_a_referenced_calibration_file(tmp_path, text):
    (tmp_path / "head.txt").write_text(text)
    assert_expected_config(read_referenced_calibration(tmp_path / "head.txt"))


@EACH_CALIBRATION
def test_read_camera_config_reads_a_calibration_file_with_appended_settings(tmp_path, text):
    assert_expected_config(read_config_text(tmp_path, text + SETTINGS))


@EACH_CALIBRATION
def test_error_for_a_bare_calibration_shows_lines_that_complete_it(tmp_path, text):
    with pytest.raises(ValueError, match=r"mounting is missing.*obstacles is missing") as error:
        read_config_text(tmp_path, text)
    lines = re.findall(r'add ("\w+": \{.*?\})', str(error.value))
    assert read_config_text(tmp_path, text + "\n".join(lines)).lens == INTRINSICS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_read_camera_config_reads_a_yaml_camera_file(tmp_path, encoding, newline):
    text = "# Tête\ncalibration:\n" + re.sub(r"(?m)^(?=.)", "  ", ROS_FILE) + SETTINGS
    assert_expected_config(read_config_text(tmp_path, text.replace("\n", newline), encoding))


@pytest.mark.parametrize("name", ["opencv.yml", "opencv.json"])
@pytest.mark.parametrize(
    ("count", "fisheye", "model"),
    [(5, 0, "plumb_bob"), (14, 0, "plumb_bob"), (4, 1, "equidistant")],
)
def test_read_camera_config_reads_opencv_file_storage(tmp_path, name, count, fisheye, model):
    distortion = np.geomspace(1e-2, 1e-7, count)
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    for key, value in {
        "image_width": 640,
        "image_height": 480,
        "fisheye_model": fisheye,
        "camera_matrix": np.reshape(K, (3, 3)),
        "distortion_coefficients": distortion[:, None],
        "avg_reprojection_error": 0.3,
        "image_points": np.zeros((2, 3, 2), np.float32),
    }.items():
        storage.write(key, value)
    storage.release()
    lens = read_referenced_calibration(tmp_path / name).lens
    assert (lens.size, lens.focal_lengths, lens.principal_point) == (
        INTRINSICS.size,
        INTRINSICS.focal_lengths,
        INTRINSICS.principal_point,
    )
    assert (lens.model, lens.distortion) == (model, pytest.approx(distortion))


def test_read_camera_config_reads_leading_zeros_as_decimal(tmp_path):
    text = ROS_FILE + SETTINGS.replace("depth", "colour, hue: [010, 040]")
    assert read_config_text(tmp_path, text).obstacles.hue == (10, 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROS_FILE + "rectifed: true\n", "rectifed is no key here; rename it to rectified"),
        (ROS_FILE.replace("distortion_coefficients", "dist"), "rename it to distortion_coeff"),
        (ROS_FILE + "image_width: 320\n", "image_width is given twice"),
        (ROS1_ECHO + ROS1_ECHO.replace("640", "320"), "width is given twice"),
        (ROS_FILE.replace("image_width: 640\n", ""), "width is missing; give it, or image_width"),
        (ROS_FILE.replace("  rows: 1", "\trows: 1"), "line 12: found character"),
        (OPENCV_2_FILE.replace(str(D), str(D[:4])), "4 distortion coefficients fit two models"),
        (KALIBR_FILE + KALIBR_FILE.replace("cam0", "cam1"), "it calibrates cam0 and cam1"),
        (KALIBR_FILE.replace("pinhole", "omni"), "camera_model is 'omni'"),
        (KALIBR_FILE.replace("radtan", "fov"), "distortion_model is 'fov'"),
        ("a: &a [*a]\n", "line 1: this value is reused through a YAML alias"),
        ("- 1\n---\n", "it holds no keys with values"),
        ("a: \x07", "control characters"),
        ("#" * 1_000_000 + "\n", "too large"),
    ],
    ids=lambda value: value[:20].encode("unicode_escape").decode(),
)
def test_read_camera_config_names_the_cause_of_an_invalid_yaml_file(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"\A\S*camera\.yaml: [^\n]*{message}[^\n]*\Z"):
        read_config_text(tmp_path, text + SETTINGS)


def test_only_yaml_needs_pyyaml(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    (tmp_path / "head.json").write_text(json.dumps({"width": 640, "height": 480, "k": K, "d": D}))
    assert_expected_config(read_referenced_calibration(tmp_path / "head.json"))
    with pytest.raises(ValueError, match="needs PyYAML; run `pip install pyyaml`"):
        read_config_text(tmp_path, ROS_FILE + SETTINGS)


@settings(deadline=None, derandomize=True)
@given(
    st.sampled_from(list(CALIBRATIONS.values())),
    st.integers(0, 999),
    st.text("[]{}:-\n 0a", max_size=4),
)
def test_read_camera_config_raises_only_value_error_for_a_corrupted_file(
    tmp_path_factory, text, index, noise
):
    index %= len(text)
    corrupted = text[:index] + noise + text[index + 3 :] + SETTINGS
    with suppress(ValueError):
        assert (
            read_config_text(tmp_path_factory.getbasetemp(), corrupted).obstacles
            == HeightThreshold()
        )
