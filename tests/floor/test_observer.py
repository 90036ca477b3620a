import numpy as np
import pytest

from helpers.rendered_floor import (
    compute_range_and_bearing,
    compute_viewing_pose,
    make_floor_texture,
    render_floor_image,
)
from latentnav.floor.mapping import LandmarkMap
from latentnav.floor.observer import Observer
from latentnav.floor.shots import Pose, Shot

POSE = compute_viewing_pose(0.05, -0.03, 2.4)


@pytest.fixture(scope="module")
def observer(camera, landmarks):
    return Observer(camera, landmarks)


@pytest.mark.parametrize(("yaw", "speed"), [(0.7, 0), (-2.3, 0), (np.pi, 0.15), (-0.8, 0.3)])
def test_observe_matches_true_geometry(observer, landmarks, yaw, speed):
    pose = compute_viewing_pose(0.04, 0.06, yaw)
    observations = observer.observe(render_floor_image(pose, speed))
    ranges, bearings = compute_range_and_bearing(pose, landmarks.positions[observations.ids])
    assert len(observations.ids) >= 20
    assert (np.diff(observations.ids) > 0).all()
    assert np.sqrt(np.mean((observations.ranges - ranges) ** 2)) < 0.003
    assert np.sqrt(np.mean((observations.bearings - bearings) ** 2)) < 0.005


def test_detection_rate_decreases_with_motion_blur(observer):
    shots = [
        Shot(render_floor_image(POSE, speed), Pose(*POSE), speed) for speed in (0, 0.35, 0.55, 1.2)
    ]
    data = observer.count_detections(shots)
    rates = data.detected / data.visible
    assert (np.diff(rates) < 0).all()
    assert rates[0] > 0.7
    assert rates[-1] < 0.05


def test_observe_rejects_outlier_matches(camera, observer, landmarks):
    image = render_floor_image(POSE)
    ids = observer.observe(image).ids
    positions = landmarks.positions.copy()
    positions[ids[::2]] = np.roll(positions[ids[::2]], 1, axis=0)
    inlier_ids = Observer(camera, landmarks._replace(positions=positions)).observe(image).ids
    assert inlier_ids.tolist() == ids[1::2].tolist()


def test_observe_rejects_map_with_wrong_scale(camera, landmarks):
    scaled_map = landmarks._replace(positions=1.3 * landmarks.positions)
    assert len(Observer(camera, scaled_map).observe(render_floor_image(POSE)).ids) == 0


def test_observe_returns_nothing_for_unmapped_or_blank_floor(observer):
    for image in (
        render_floor_image(POSE, floor=make_floor_texture(seed=1)),
        np.zeros((180, 240), np.uint8),
    ):
        assert [len(values) for values in observer.observe(image)] == [0, 0, 0]


def test_near_disambiguates_identical_floors(camera, observer, landmarks):
    shifted_map = landmarks._replace(positions=landmarks.positions + 10)
    combined_observer = Observer(
        camera, LandmarkMap(*map(np.concatenate, zip(shifted_map, landmarks, strict=True)))
    )
    image = render_floor_image(POSE)
    expected = observer.observe(image).ids + len(shifted_map.positions)
    assert combined_observer.observe(image).ids.tolist() == []
    assert combined_observer.observe(image, near=(0.5, 0)).ids.tolist() == expected.tolist()
    assert combined_observer.observe(image, near=(50, 0)).ids.tolist() == []


def test_color_and_grayscale_images_give_same_observations(observer):
    image = render_floor_image(POSE)
    color_observations = observer.observe(np.dstack([image] * 3))
    np.testing.assert_equal(tuple(color_observations), tuple(observer.observe(image)))
