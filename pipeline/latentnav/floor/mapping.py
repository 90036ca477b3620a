"""The landmark map, its file format, and its construction from images with known poses."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.spatial import KDTree

from latentnav.floor.camera import FloorCamera
from latentnav.floor.features import DESCRIPTOR_SIZE, FeatureDetector, Features
from latentnav.floor.shots import Shot
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import require_version, validate_npz_size, write_atomically

FORMAT_NAME = "latentnav floor map"
FORMAT_VERSION = 1
NEIGHBOR_COUNT = 16  # number of nearest candidates that a feature is compared with
MAX_DESCRIPTOR_DISTANCE = 200.0  # between two descriptors of the same landmark

# Sums over a candidate landmark's sightings. Divide by `count` for the means.
CANDIDATE_DTYPE = np.dtype(
    [("point", "f8", 2), ("descriptor", "f4", DESCRIPTOR_SIZE), ("strength", "f4"), ("count", "i4")]
)


class LandmarkMap(NamedTuple):
    """The L landmarks of a floor. A landmark's ID is its row index."""

    positions: np.ndarray  # (L, 2) m, in the map frame
    descriptors: np.ndarray  # (L, 128) uint8, SIFT
    sightings: np.ndarray  # (L,) number of images that contain the landmark

    def save(self, path: Path) -> None:
        """Write the map atomically as a compressed .npz file."""
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, format=FORMAT_NAME, version=FORMAT_VERSION, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a map file. Pickled arrays are rejected, so loading executes no code from it."""
        invalid_map_error = FormatError(
            f"{path}: damaged, or not a map; build one with 'latentnav floor map'"
        )
        with path.open("rb") as file:
            try:
                archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
                validate_npz_size(
                    path, cast(zipfile.ZipFile, archive.zip), "map the floor in parts"
                )
                arrays = dict(archive)
            except FormatError:
                raise
            except ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error:
                raise invalid_map_error from None
        if str(arrays.get("format")) != FORMAT_NAME:
            raise invalid_map_error
        require_version(path, np.asarray(arrays.get("version")).tolist(), FORMAT_VERSION)
        landmark_count = np.size(arrays.get("sightings", ()))
        shapes = [np.shape(arrays.get(field, 0)) for field in cls._fields]
        if shapes != [(landmark_count, 2), (landmark_count, DESCRIPTOR_SIZE), (landmark_count,)]:
            raise invalid_map_error
        return cls(*(arrays[field] for field in cls._fields))


def build_map(
    camera: FloorCamera,
    shots: Iterable[Shot],
    *,
    tolerance: float = 0.02,
    min_sightings: int = 2,
    spacing: float = 0.04,
) -> LandmarkMap:
    """Build a landmark map by merging similar features from overlapping images.

    Args:
        camera: The calibration of the camera that took the images.
        shots: The images, with the robot's pose in the map frame.
        tolerance: The maximum distance in m between sightings of one landmark.
        min_sightings: The minimum number of images in which a landmark must appear.
        spacing: The minimum distance in m between landmarks. The stronger one is kept.

    Raises:
        FormatError: The images yield no landmark.
    """
    detector, candidates = FeatureDetector(camera), np.zeros(0, CANDIDATE_DTYPE)
    for shot in shots:
        features = detector.detect_features(shot.image)
        if len(features.points):
            features_in_map = features._replace(points=shot.pose.transform_to_map(features.points))
            candidates = _merge_features(candidates, features_in_map, tolerance)
    if not len(candidates):
        raise FormatError("the images show no features; the floor needs texture, light and focus")
    # The summed strength favors landmarks that are both distinctive and repeatable.
    repeated = candidates[candidates["count"] >= min_sightings]
    repeated = repeated[np.argsort(-repeated["strength"], kind="stable")]
    selected = repeated[_suppress_non_maxima(_compute_mean(repeated, "point"), spacing)]
    if not len(selected):
        raise FormatError(
            f"no feature is at the same position in {min_sightings} images; "
            "let the images overlap, and check the poses and the camera's mounting"
        )
    descriptors = np.rint(_compute_mean(selected, "descriptor")).astype(np.uint8)
    return LandmarkMap(_compute_mean(selected, "point"), descriptors, selected["count"].copy())


def _merge_features(candidates: np.ndarray, features: Features, tolerance: float) -> np.ndarray:
    """Add each feature to the most similar nearby candidate, or append it as a new candidate."""
    new_candidates = np.zeros(len(features.points), CANDIDATE_DTYPE)
    (
        new_candidates["point"],
        new_candidates["descriptor"],
        new_candidates["strength"],
        new_candidates["count"],
    ) = *features, 1
    tree = KDTree(_compute_mean(candidates, "point"), balanced_tree=False)
    point_distances, neighbor_indices = tree.query(
        features.points, NEIGHBOR_COUNT, distance_upper_bound=tolerance
    )
    is_neighbor = np.isfinite(point_distances)
    sources, targets = np.nonzero(is_neighbor)[0], neighbor_indices[is_neighbor]
    differences = _compute_mean(candidates[targets], "descriptor") - features.descriptors[sources]
    distances = np.linalg.norm(differences, axis=1)
    similar = np.flatnonzero(distances < MAX_DESCRIPTOR_DISTANCE)
    pairs = select_unique_matches(sources[similar], targets[similar], distances[similar])
    sources, targets = sources[similar[pairs]], targets[similar[pairs]]
    for field in CANDIDATE_DTYPE.names or ():
        candidates[field][targets] += new_candidates[field][sources]
    return np.concatenate([candidates, np.delete(new_candidates, sources)])


def select_unique_matches(
    sources: np.ndarray, targets: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    """Return the indices of the closest matches in which no source or target occurs twice."""
    order = np.argsort(distances, kind="stable")
    for indices in (sources, targets):
        order = order[np.sort(np.unique(indices[order], return_index=True)[1])]
    return order


def _compute_mean(candidates: np.ndarray, field: str) -> np.ndarray:
    return candidates[field] / candidates["count"][:, None]


def _suppress_non_maxima(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return a mask that drops each point within `spacing` of an earlier point that is kept."""
    tree, keep = KDTree(points), np.ones(len(points), bool)
    for index, point in enumerate(points):
        if keep[index]:
            keep[tree.query_ball_point(point, spacing)] = False
            keep[index] = True
    return keep
