import json
import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentnav.runtime.perception.calibration import fold_rectification, read_intrinsics
from latentnav.runtime.perception.camera_config import read_camera_config
from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.reprojection import BODY_TO_OPTICAL

K = np.array([[30.0, 0, 31], [0, 28, 25], [0, 0, 1]])
P = np.array([[27.0, 0, 32, -2.7], [0, 26, 24, 0], [0, 0, 1, 0]])
R = cv2.Rodrigues(np.array([0.05, -0.08, 0.03]))[0]
FIELDS = {"width": 64, "height": 48, "d": [-0.05, 0.01, 0, 0, 0], "distortion_model": "plumb_bob"}
FIELDS |= {"k": K.ravel().tolist(), "r": R.ravel().tolist(), "p": P.ravel().tolist()}
PIXELS = np.stack(np.meshgrid(np.arange(64), np.arange(48)), -1)


def make_camera_info(**overrides):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
    return SimpleNamespace(**FIELDS | overrides, roi=roi, binning_x=0, binning_y=0)


def compute_physical_rays():
    """Return OpenCV's ray, in the physical camera's frame, for each rectified pixel."""
    x, y = cv2.initUndistortRectifyMap(np.eye(3), None, R, P[:, :3], (64, 48), cv2.CV_32FC1)
    return np.dstack([x, y, np.ones_like(x)])


def test_read_intrinsics_applies_r_to_rectified_images_as_opencv_does():
    lens = read_intrinsics(make_camera_info(), rectified=True)
    np.testing.assert_allclose(lens.project_rays(compute_physical_rays()), PIXELS, atol=1e-3)


def test_read_intrinsics_ignores_r_for_raw_images():
    assert read_intrinsics(make_camera_info()).rectification is None


@pytest.mark.parametrize("r", [np.zeros(9), np.eye(3).ravel()])
def test_read_intrinsics_accepts_the_r_of_a_monocular_camera(r):
    assert read_intrinsics(make_camera_info(r=r), rectified=True) == CameraIntrinsics(
        (64, 48), (27, 26), (32, 24)
    )


@pytest.mark.parametrize("source", ["file", "camera_info", "lens"])
def test_read_camera_config_returns_the_rectified_camera(tmp_path, source):
    pose = {"position": [0.1, 0, 1], "pitch": 0.5, "roll": 0.1, "yaw": -0.2}
    config = {"calibration": FIELDS, "rectified": True, "mounting": pose}
    (tmp_path / "camera.json").write_text(json.dumps(config | {"obstacles": {"method": "depth"}}))
    overrides = {
        "file": {},
        "camera_info": {"camera_info": make_camera_info()},
        "lens": {"lens": read_intrinsics(make_camera_info(), rectified=True)},
    }
    camera_config = read_camera_config(tmp_path / "camera.json", **overrides[source])
    rays_in_trunk = compute_physical_rays() @ BODY_TO_OPTICAL @ CameraExtrinsics(**pose).axes.T
    rays = rays_in_trunk @ camera_config.mounting.axes @ BODY_TO_OPTICAL.T
    np.testing.assert_allclose(camera_config.lens.project_rays(rays), PIXELS, atol=1e-3)
    # Depth is measured along the axis through the principal point of the rectified image.
    np.testing.assert_allclose(rays[24, 32, :2], 0, atol=1e-6)


@given(
    st.floats(-math.pi / 2, math.pi / 2),
    *[st.floats(-math.pi, math.pi)] * 2,
    st.tuples(*[st.floats(-0.2, 0.2)] * 3),
)
def test_fold_rectification_preserves_the_orientation(pitch, roll, yaw, rotation_vector):
    matrix = cv2.Rodrigues(np.array(rotation_vector))[0]
    physical = CameraExtrinsics((0, 0, 1), pitch, roll, yaw)
    lens = CameraIntrinsics((64, 48), (27, 26), (32, 24), rectification=tuple(matrix.ravel()))
    _, rectified = fold_rectification(lens, physical)
    expected = matrix @ BODY_TO_OPTICAL @ physical.axes.T
    np.testing.assert_allclose(BODY_TO_OPTICAL @ rectified.axes.T, expected, atol=1e-9)
