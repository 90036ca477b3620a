import numpy as np
import pytest
from scipy.spatial.distance import cdist

from helpers.rendered_floor import (
    CAMERA,
    DOTS,
    compute_pixel_footprint,
    compute_range_and_bearing,
    compute_viewing_pose,
    make_floor_texture,
    render_floor_image,
)
from latentnav.floor.camera import MAX_TOP_VIEW_SIZE, FloorCamera, TopView
from latentnav.floor.features import FeatureDetector
from latentnav.utils.exceptions import ConfigError, FormatError


def compute_dot_error(camera, scale=1):
    """Return the median position error, since SIFT misses dots whose size is between two scales."""
    pose = compute_viewing_pose(0, 0, 0.4)
    image = (
        render_floor_image(pose, floor=make_floor_texture(roughness=0))
        .repeat(scale, 0)
        .repeat(scale, 1)
    )
    ranges, bearings = compute_range_and_bearing(pose, DOTS)
    expected = np.c_[ranges * np.cos(bearings), ranges * np.sin(bearings)]
    return np.median(
        cdist(expected, FeatureDetector(camera).detect_features(image).points).min(axis=1)
    )


def test_detect_features_locates_dots_within_tenth_of_pixel(camera):
    assert compute_dot_error(camera) < 0.0003


@pytest.mark.parametrize("overrides", [{"distortion": ()}, {"roll": 0.0}, {"yaw": 0.0}])
def test_omitting_calibration_parameter_increases_error(overrides):
    assert compute_dot_error(FloorCamera(**CAMERA | overrides)) > 0.001


def test_large_image_is_downsampled_without_position_bias():
    overrides = {"size": (960, 720), "focal_length": (1000, 984), "principal_point": (493.5, 349.5)}
    camera = FloorCamera(**CAMERA | overrides)
    assert max(TopView(camera).grid.shape) <= MAX_TOP_VIEW_SIZE + 1
    assert compute_dot_error(camera, scale=4) < 0.0003


def test_top_view_contains_camera_footprint(camera):
    view, points = TopView(camera), np.stack(compute_pixel_footprint(), axis=-1)
    assert view.contains_points(points[25:-25, 25:-25].reshape(-1, 2)).all()
    assert not view.contains_points(
        np.vstack([points[0], points[-1], points[:, 0], -points[90]])
    ).any()


def test_top_view_excludes_non_monotonic_distortion_region():
    overrides = {"position": (0, 0, 0.5), "pitch": np.pi / 2, "distortion": (-0.25, 0, 0, 0)}
    view = TopView(FloorCamera(**CAMERA | overrides))
    # At a slope of 2, r (1 - 0.25 r²) is 0: the middle of the image.
    assert view.contains_points(np.array([[0.05, 0], [1.0, 0]])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pitch": 50}, "pitch: 50"),
        ({"pitch": -0.9}, "no floor"),
        ({"distortion": [0.1, 0.2]}, "distortion: 2 values"),
        ({"position": [0, 0, 0]}, "position.2"),
        ({"pich": 1}, "'pitch'"),
    ],
)
def test_invalid_calibration_raises_config_error(change, message):
    with pytest.raises(ConfigError, match=message):
        TopView(FloorCamera.parse(CAMERA | change, "camera.toml"))


@pytest.mark.parametrize(
    ("image", "message"),
    [(np.zeros((240, 180), np.uint8), "180x240 pixels"), (np.zeros((180, 240)), "float64")],
)
def test_detect_features_rejects_wrong_image_size_or_dtype(camera, image, message):
    with pytest.raises(FormatError, match=message):
        FeatureDetector(camera).detect_features(image)


def test_load_rejects_deeply_nested_toml(tmp_path):
    (tmp_path / "camera.toml").write_text("size = " + "[" * 5000)
    with pytest.raises(ConfigError, match="nested"):
        FloorCamera.load(tmp_path / "camera.toml")
