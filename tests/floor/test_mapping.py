import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from helpers.rendered_floor import DOTS
from latentnav.floor.mapping import LandmarkMap, build_map
from latentnav.floor.shots import Pose
from latentnav.utils.exceptions import FormatError


def test_build_map_locates_dots(landmarks):
    distances = cdist(DOTS, landmarks.positions)
    assert distances.min(axis=1).max() < 0.002
    assert landmarks.sightings[distances.argmin(axis=1)].min() >= 3


def test_build_map_enforces_minimum_spacing(landmarks):
    assert pdist(landmarks.positions).min() > 0.04


def test_build_map_merges_sightings_at_mean_position(camera, mapping_shots):
    shot = mapping_shots[0]
    shifted = shot._replace(pose=shot.pose._replace(x=shot.pose.x + 0.009))
    single_shot_map = build_map(camera, [shot], min_sightings=1)
    merged_map = build_map(camera, [shot, shot, shifted], min_sightings=1)
    assert set(merged_map.sightings) == {3}
    np.testing.assert_allclose(
        merged_map.positions - (0.003, 0), single_shot_map.positions, atol=1e-9
    )


def test_build_map_rejects_non_overlapping_images(camera, mapping_shots):
    with pytest.raises(FormatError, match="overlap"):
        build_map(camera, [mapping_shots[0], mapping_shots[0]._replace(pose=Pose(5, 0, 0))])


def test_build_map_rejects_featureless_images(camera, mapping_shots):
    with pytest.raises(FormatError, match="no features"):
        build_map(camera, [mapping_shots[0]._replace(image=np.full((180, 240), 99, np.uint8))])


def test_save_and_load_round_trip(landmarks, tmp_path):
    landmarks.save(tmp_path / "hall.map")
    np.testing.assert_equal(tuple(LandmarkMap.load(tmp_path / "hall.map")), tuple(landmarks))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"format": "other"}, "not a map"),
        ({"positions": np.zeros((3, 2))}, "damaged"),
        ({"extra": np.array([{}], object)}, "damaged"),
    ],
)
def test_load_rejects_unsupported_or_pickled_map(landmarks, tmp_path, change, message):
    landmarks.save(path := tmp_path / "map.npz")
    with np.load(path) as stored:
        arrays = dict(stored) | change
    np.savez(path, **arrays)
    with pytest.raises(FormatError, match=message):
        LandmarkMap.load(path)


def test_load_rejects_map_over_unpacked_size_limit(landmarks, tmp_path, monkeypatch):
    monkeypatch.setattr("latentnav.utils.io.MAX_NPZ_BYTES", 1000)
    landmarks.save(path := tmp_path / "map.npz")
    with pytest.raises(FormatError, match="MB unpacked"):
        LandmarkMap.load(path)


def test_load_rejects_truncated_map(landmarks, tmp_path):
    landmarks.save(path := tmp_path / "map.npz")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(FormatError, match="damaged"):
        LandmarkMap.load(path)
