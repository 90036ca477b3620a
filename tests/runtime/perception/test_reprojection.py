import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from helpers.builders import CAMERA, make_box, make_cylinder
from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.preprocessor import CameraConfig, ImagePreprocessor
from latentnav.runtime.perception.reprojection import (
    Reprojection,
    compute_sample_rays,
    find_max_fov,
)
from latentnav.runtime.perception.segmentation import ColorKey
from latentnav.sim.raycast import _cast_mask_kernel, cast_mask
from latentnav.task.scenes.geometry import pack_obstacles

OBSTACLES = pack_obstacles(
    [make_box(2, 0.8), make_cylinder(1.5, -0.7), make_box(4, -2, (1, 2, 0.5))]
)
TRAINING_EXTRINSICS = CameraExtrinsics.from_camera(CAMERA)
CAMERA_POSITION = np.array(CAMERA.position)
TRAINING_MASK = cast_mask(OBSTACLES, CAMERA_POSITION, CAMERA.axes, CAMERA.compute_focal_length(64))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.2, 0.05, 0.002, -0.003, 0.01)),
        ("rational_polynomial", (0.3, -0.1, 0.002, -0.003, 0.01, 0.5, -0.05, 0.02)),
        ("equidistant", (0.03, -0.02, 0.01, -0.004)),
    ],
)
def test_project_rays_matches_opencv_for_each_distortion_model(model, distortion):
    rays = np.random.default_rng(0).uniform((-1, -1, 1), (1, 1, 2), (1, 50, 3))
    matrix, zero_vector = np.array([[300, 0, 310], [0, 280, 250], [0, 0, 1.0]]), np.zeros(3)
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(rays, zero_vector, zero_vector, matrix, np.array(distortion))[0].reshape(
        1, -1, 2
    )
    lens = CameraIntrinsics((640, 480), (300, 280), (310, 250), model, distortion)
    assert lens.project_rays(rays) == pytest.approx(expected)


def test_project_rays_returns_nan_behind_the_camera_and_outside_the_distortion_range():
    lens = CameraIntrinsics((640, 480), (500, 500), (320, 240), distortion=(-0.3,))
    pixels = lens.project_rays(np.array([[0.5, 0, 1], [1.8, 0, 1], [0, 0, -1]]))
    assert np.isnan(pixels[:, 0]).tolist() == [False, True, True]


def test_wider_camera_at_another_pitch_reproduces_the_training_mask():
    physical_camera = replace(CAMERA, pitch=0.6, fov=2.4)
    image = _cast_mask_kernel(
        OBSTACLES,
        CAMERA_POSITION,
        physical_camera.axes,
        physical_camera.compute_focal_length(600),
        600,
    )[20:, :-30]
    lens = CameraIntrinsics(
        (570, 580), (physical_camera.compute_focal_length(600),) * 2, (299.5, 279.5)
    )
    reprojection = Reprojection.from_cameras(
        lens, CameraExtrinsics.from_camera(physical_camera), CAMERA, 64
    )
    assert reprojection.coverage == 1
    assert (reprojection.resample_mask(image) != TRAINING_MASK).sum() < 0.02 * TRAINING_MASK.sum()


def test_training_camera_is_reprojected_exactly():
    lens = CameraIntrinsics((64, 64), (CAMERA.compute_focal_length(64),) * 2, (31.5, 31.5))
    assert (
        Reprojection.from_cameras(lens, TRAINING_EXTRINSICS, CAMERA, 64).resample_mask(
            TRAINING_MASK
        )
        == TRAINING_MASK
    ).all()


def test_speckle_filter_removes_isolated_pixels_from_the_mask():
    keyed = TRAINING_MASK.repeat(9, 0).repeat(9, 1).astype(bool)
    keyed[4::27, 4::27] ^= True
    rgb = np.where(keyed[..., None], np.uint8([20, 40, 200]), np.uint8([90, 140, 80]))
    lens = CameraIntrinsics.from_fov(CAMERA.fov, 576, 576)
    raw, clean = (
        ImagePreprocessor(
            CameraConfig(lens, TRAINING_EXTRINSICS, ColorKey((190, 260)), radius), CAMERA
        ).mask(rgb)
        for radius in (0, 1)
    )
    assert (raw != TRAINING_MASK).sum() == 22 * 22
    assert (clean != TRAINING_MASK).sum() < 15


def test_narrow_lens_has_partial_coverage_and_leaves_the_rest_free():
    lens = CameraIntrinsics((640, 480), (500, 500), (319.5, 239.5))
    reprojection, side = (
        Reprojection.from_cameras(lens, TRAINING_EXTRINSICS, CAMERA, 64),
        1000 * math.tan(0.96),
    )
    assert reprojection.coverage == pytest.approx(640 * 480 / side**2, abs=0.015)
    assert reprojection.resample_mask(np.ones((480, 640), np.uint8)).mean() == reprojection.coverage
    assert find_max_fov(lens, TRAINING_EXTRINSICS, 64) == pytest.approx(
        2 * math.atan(240 / 500), abs=0.02
    )


SMALL_FLOATS = st.floats(-0.3, 0.3)


@given(
    st.tuples(SMALL_FLOATS, SMALL_FLOATS, st.floats(0.3, 2)),
    st.tuples(SMALL_FLOATS, SMALL_FLOATS, SMALL_FLOATS),
    SMALL_FLOATS,
    SMALL_FLOATS,
)
def test_compute_sample_rays_points_at_the_floor_point_of_each_sample(
    position, angles, roll, pitch
):
    row, column = 160, 50
    trunk = Rotation.from_euler("xy", (roll, pitch)).as_matrix()
    ray = trunk @ CAMERA.axes @ (CAMERA.compute_focal_length(192), 95.5 - column, 95.5 - row)
    floor_point = CAMERA_POSITION - ray * CAMERA_POSITION[2] / ray[2]
    forward, left, up = (trunk @ Rotation.from_euler("xyz", angles).as_matrix()).T
    world_to_optical, physical_position = (
        np.array([-left, -up, forward]),
        CAMERA_POSITION + trunk @ (position - CAMERA_POSITION),
    )
    expected = world_to_optical @ (floor_point - physical_position)
    mounting = CameraExtrinsics(position, roll=angles[0], pitch=angles[1], yaw=angles[2])
    actual = compute_sample_rays(mounting, CAMERA, 64, (roll, pitch))[:, row, column]
    assert actual / np.linalg.norm(actual) == pytest.approx(
        expected / np.linalg.norm(expected), abs=1e-5
    )
