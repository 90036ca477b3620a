import json
from types import SimpleNamespace

import pytest

from latentnav.runtime.perception.camera_config import list_referenced_files, read_camera_config
from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.segmentation import ColorKey, PrecomputedMask

K, D = [300, 0, 310, 0, 280, 250, 0, 0, 1], [-0.1, 0.01, 0, 0, 0]
P = [270, 0, 315, 0, 0, 260, 245, 0, 0, 0, 1, 0]
SIZE, MOUNTING = {"width": 640, "height": 480}, {"position": [0.1, 0, 1], "pitch": 0.4}
ROI = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0, "do_rectify": False}
INTRINSICS = CameraIntrinsics((640, 480), (300, 280), (310, 250), "plumb_bob", tuple(D))


@pytest.fixture
def write_camera_file(tmp_path):
    def write_file(**overrides):
        content = {"calibration": SIZE | {"k": K, "d": D}, "mounting": MOUNTING}
        content |= {"obstacles": {"method": "colour", "hue": [340, 20]}} | overrides
        present_keys = {key: value for key, value in content.items() if value is not None}
        (tmp_path / "camera.json").write_text(json.dumps(present_keys))
        return tmp_path / "camera.json"

    return write_file


@pytest.mark.parametrize(
    "calibration",
    [
        SIZE | {"k": K, "d": D, "distortion_model": "plumb_bob"},
        SIZE | {"k": K, "d": D, "camera_model": "plumb_bob"},
        {"width": 640.0, "height": 480.0, "k": [K[:3], K[3:6], K[6:]], "d": [D]},
        SIZE | {"header": {}, "K": K, "D": D, "P": P, "R": K, "binning_x": 0, "roi": ROI},
        {
            "camera_name": "head",
            "image_width": 640,
            "image_height": 480,
            "camera_matrix": {"rows": 3, "cols": 3, "data": K},
            "distortion_coefficients": {"rows": 1, "cols": 5, "data": D},
        },
    ],
)
def test_read_camera_config_accepts_each_inline_calibration_format(write_camera_file, calibration):
    camera_config = read_camera_config(write_camera_file(calibration=calibration))
    assert (camera_config.lens, camera_config.mounting, camera_config.obstacles) == (
        INTRINSICS,
        CameraExtrinsics((0.1, 0, 1), 0.4),
        ColorKey((340, 20)),
    )


def test_read_camera_config_uses_the_projection_matrix_for_rectified_images(write_camera_file):
    file = write_camera_file(calibration=SIZE | {"k": K, "d": D, "p": P}, rectified=True)
    assert read_camera_config(file).lens == CameraIntrinsics((640, 480), (270, 260), (315, 245))


def test_read_camera_config_lets_camera_info_and_segmenter_override_the_file(write_camera_file):
    info = SimpleNamespace(**SIZE, K=tuple(K), D=(), P=tuple(P), binning_x=2, binning_y=2)
    info.roi, info.distortion_model = SimpleNamespace(**ROI), ""
    camera_config = read_camera_config(
        write_camera_file(calibration=None, obstacles=None), info, len
    )
    assert (camera_config.lens, camera_config.obstacles) == (
        CameraIntrinsics((320, 240), (150, 140), (154.75, 124.75)),
        len,
    )


def test_read_camera_config_passes_options_to_the_method(write_camera_file):
    file = write_camera_file(obstacles={"method": "depth", "lowest": 0.1}, speckle=2)
    assert (read_camera_config(file).obstacles, read_camera_config(file).speckle) == (
        HeightThreshold(lowest=0.1),
        2,
    )


@pytest.mark.parametrize(
    ("obstacles", "expected"),
    [
        ({"method": "mask"}, PrecomputedMask()),
        ({"method": "depth", "scale": 0.00025}, HeightThreshold(scale=0.00025)),
    ],
)
def test_read_camera_config_builds_the_obstacle_method(write_camera_file, obstacles, expected):
    assert read_camera_config(write_camera_file(obstacles=obstacles)).obstacles == expected


def test_list_referenced_files_resolves_paths_against_the_camera_file(write_camera_file, tmp_path):
    assert list_referenced_files(write_camera_file()) == []
    obstacles = {"method": "onnx", "model": "models/floor.onnx"}
    path = write_camera_file(calibration="ost.yaml", obstacles=obstacles)
    assert list_referenced_files(path) == [tmp_path / "ost.yaml", tmp_path / "models/floor.onnx"]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"mounting": None}, "mounting is missing"),
        ({"calibration": None}, "calibration is missing"),
        ({"calibration": SIZE | {"k": [0] * 9}}, "calibrate the camera"),
        ({"calibration": SIZE | {"k": K[:4]}}, "a list of 9 numbers"),
        ({"calibration": SIZE | {"k": [300, 0, 0, 0, 280, 0, 310, 250, 1]}}, "row by row"),
        ({"calibration": {"width": 0, "height": 0, "k": K}}, "positive sizes"),
        ({"mounting": MOUNTING | {"pitch": 25}}, "give radians"),
        ({"mounting": MOUNTING | {"pitch": float("nan")}}, "mounting.pitch is NaN"),
        ({"mounting": MOUNTING | {"position": [8, 0, 123]}}, "give meters"),
        ({"mounting": MOUNTING | {"ptich": 0}}, "mounting.ptich is no key"),
        ({"obstacles": {"method": "lidar"}}, "colour, depth, onnx"),
        ({"obstacles": None}, 'obstacles is missing; add "obstacles": {"method": "depth"}'),
        ({"obstacles": {"hue": [190, 260]}}, 'obstacles.method is missing; add "method": "colour"'),
        ({"obstacles": {"method": "colour"}}, '"hue": [190, 260] for blue'),
        ({"obstacles": {"method": "colour", "lowest": 0.1}}, "obstacles.lowest is no key"),
        ({"obstacles": {"method": "colour", "hue": [0, 9], "value": [90, 255]}}, "from 0 to 1"),
        ({"obstacles": {"method": "mask", "hue": [0, 9]}}, "obstacles.hue is no key here; delete"),
        ({"calibration": "absent.yaml"}, "absent.yaml: no such file"),
        ({"calibration": "camera.json"}, "calibration has no effect in this file"),
        ({"calibration": 3}, "give a section in { } or the path of a file"),
        ({"calibration": {"height": 480, "k": K}}, "calibration.width is missing"),
        ({"calibration": SIZE | {"k": K, "width": 640.5}}, "width is 640.5; give a whole number"),
        ({"calibration": SIZE | {"k": K, "K": P[:9]}}, "k is given twice"),
        ({"calibration": SIZE | {"k": K, "dd": D}}, "calibration.dd is no key"),
        ({"calibration": SIZE | {"k": K, "r": K}, "rectified": True}, "not a rotation matrix"),
        ({"obstacles": {"method": "onnx", "model": "net.onnx"}}, "net.onnx: no such file"),
        ({"partial_view": "false"}, "true or false"),
        ({"speckle": -1}, "from 0 to 30"),
        ({"format_version": 2, "later": 1}, "newer bundle"),
    ],
)
def test_read_camera_config_rejects_an_invalid_file_in_one_line(
    write_camera_file, overrides, cause
):
    with pytest.raises(ValueError, match=r"\A\S*camera\.json: [^\n]*\Z") as error:
        read_camera_config(write_camera_file(**overrides))
    assert cause in str(error.value)
