"""A level camera 1 m high with a focal length of 32 pixels, so cases can be computed by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.pinhole import Camera
from latentnav.runtime.perception.preprocessor import (
    BlindCameraError,
    CameraConfig,
    ImagePreprocessor,
)

LEVEL_CAMERA = Camera((0, 0, 1), pitch=0, fov=math.pi / 2)
PREPROCESSOR = ImagePreprocessor(
    CameraConfig(
        CameraIntrinsics.from_fov(LEVEL_CAMERA.fov, 192, 192),
        CameraExtrinsics.from_camera(LEVEL_CAMERA),
        HeightThreshold(),
    ),
    LEVEL_CAMERA,
)
RAY_SLOPES = np.tile((np.arange(192)[:, None] - 95.5) / 96, 192)  # m downward per m forward


def render_floor_depth(pitch=0.0):
    descent = math.sin(pitch) + math.cos(pitch) * RAY_SLOPES
    return np.where(descent > 0.05, 1 / descent, np.nan)


def render_board_depth(bottom, top):
    """Return the depth of a board across the view at 2 m. Height h is in row 32 + 16 (1 − h)."""
    height = 1 - 2 * RAY_SLOPES
    return np.where((height > bottom) & (height < top), 2.0, render_floor_depth())


def find_obstacle_rows(depth):
    return np.flatnonzero(PREPROCESSOR.mask(depth).all(1)).tolist()


def test_wall_extends_to_the_floor_for_depth_in_meters_and_millimeters():
    wall = render_board_depth(0, 0.5)
    assert find_obstacle_rows(wall) == list(range(40, 48))
    assert find_obstacle_rows(np.nan_to_num(1000 * wall).astype(np.uint16)) == list(range(40, 48))


def test_floor_under_an_overhang_is_an_obstacle_only_if_the_overhang_is_low():
    assert find_obstacle_rows(render_board_depth(0.75, 1)) == [32, 33, 34, 35, 46, 47]
    assert find_obstacle_rows(render_board_depth(1.9, 2.5)) == []


@pytest.mark.parametrize("pitch", [-0.2, 0.2])
def test_floor_is_free_at_any_tilt(pitch):
    assert not PREPROCESSOR.mask(render_floor_depth(pitch), (0, pitch)).any()


def test_floor_becomes_an_obstacle_if_the_tilt_is_omitted():
    assert PREPROCESSOR.mask(render_floor_depth(0.2), (0, 0)).mean() > 0.3


EACH_INVALID_READING = pytest.mark.parametrize("reading", [0, np.nan, np.inf, 65535])


@EACH_INVALID_READING
def test_invalid_region_beside_the_path_is_unobserved(reading):
    depth = render_floor_depth()
    depth[120:150, 30:60] = reading
    mask = PREPROCESSOR.mask(depth)
    assert not mask.any()
    assert mask.unobserved[40:50, 10:20].all()
    assert mask.unobserved[36:].sum() == 100


def test_too_near_reading_is_an_obstacle():
    depth = render_floor_depth()
    depth[120:150, 30:60] = -np.inf
    assert PREPROCESSOR.mask(depth)[40:50, 10:20].all()


@EACH_INVALID_READING
def test_wall_without_readings_blocks_the_path_ahead(reading):
    """The floor 1.5 m ahead is in row 32 + 32 / 1.5 = 53."""
    mask = PREPROCESSOR.mask(np.where(RAY_SLOPES < 1 / 1.5, reading, render_floor_depth()))
    assert np.flatnonzero(mask[:, 32])[-1] == 52
    assert mask.unobserved[36:52, :20].all()


@EACH_INVALID_READING
def test_large_invalid_region_just_ahead_is_blind(reading):
    camera = Camera((0, 0, 1), pitch=0.6, fov=math.pi / 2)
    preprocessor = ImagePreprocessor(
        CameraConfig(
            PREPROCESSOR.camera_config.lens, CameraExtrinsics.from_camera(camera), HeightThreshold()
        ),
        camera,
    )
    depth = render_floor_depth(0.6)
    assert not preprocessor.mask(depth).any()
    depth[:150, 60:130] = reading
    with pytest.raises(BlindCameraError, match="within 1 m ahead"):
        preprocessor.mask(depth)


def test_saturated_image_is_blind():
    with pytest.raises(BlindCameraError):
        PREPROCESSOR.mask(np.full((192, 192), 65535, np.uint16))


@pytest.mark.parametrize("fraction", [0.02, 0.3])
def test_random_dropouts_neither_hide_a_wall_nor_add_an_obstacle(fraction):
    dropped = np.random.default_rng(0).random(RAY_SLOPES.shape) < fraction
    assert find_obstacle_rows(np.where(dropped, 0, render_board_depth(0, 0.5)))[:5] == list(
        range(40, 45)
    )
    assert not PREPROCESSOR.mask(np.where(dropped, 0, render_floor_depth())).any()


def test_hole_in_the_floor_is_an_obstacle():
    depth = render_floor_depth()
    depth[150:171, 81:111] *= 1.3  # 0.3 m below the floor
    assert np.argwhere(PREPROCESSOR.mask(depth))[[0, -1]].tolist() == [[50, 27], [56, 36]]


def test_depth_in_other_units_needs_the_scale_key():
    quarter_millimeters = (
        np.nan_to_num(4000 * render_board_depth(0, 0.5)).clip(max=65535).astype(np.uint16)
    )
    with pytest.raises(ValueError, match=r"3\.0 m.*obstacles\.scale"):
        PREPROCESSOR.mask(quarter_millimeters)
    scaled = ImagePreprocessor(
        replace(PREPROCESSOR.camera_config, obstacles=HeightThreshold(scale=0.00025)), LEVEL_CAMERA
    )
    assert (scaled.mask(quarter_millimeters) == PREPROCESSOR.mask(render_board_depth(0, 0.5))).all()
