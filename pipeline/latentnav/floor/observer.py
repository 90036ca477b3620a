"""Range and bearing observations of mapped landmarks in an image (Hornung et al., section 3.2)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from latentnav.floor.camera import FloorCamera
from latentnav.floor.detections import Detections
from latentnav.floor.features import FeatureDetector, Image
from latentnav.floor.mapping import LandmarkMap, select_unique_matches
from latentnav.floor.opencv import cv2
from latentnav.floor.shots import Shot
from latentnav.utils.exceptions import FormatError

MAX_DISTANCE_RATIO = 0.8  # Lowe's ratio test: best descriptor distance / second best
MIN_INLIER_COUNT = 5  # any two matches fit a transform, and three or four can by chance
MAX_SCALE_ERROR = 0.1


class Observations(NamedTuple):
    """Observations in the robot frame, sorted by ID, with at most one per landmark."""

    ids: np.ndarray  # (N,) row indices in the map
    ranges: np.ndarray  # (N,) m along the floor
    bearings: np.ndarray  # (N,) rad from straight ahead, positive to the left


class Observer:
    """A matcher of image features to a landmark map.

    Args:
        camera: The camera's calibration.
        landmarks: The map.
        tolerance: The RANSAC inlier threshold in m.
    """

    def __init__(
        self, camera: FloorCamera, landmarks: LandmarkMap, *, tolerance: float = 0.02
    ) -> None:
        self._detector = FeatureDetector(camera)
        self._positions = landmarks.positions
        self._descriptors = landmarks.descriptors.astype(np.float32)
        self._tolerance = tolerance

    def observe(
        self, image: Image, near: tuple[float, float] | None = None, radius: float = 2.0
    ) -> Observations:
        """Return the landmarks that are detected in `image`.

        Args:
            image: An image file, or a uint8 array in grayscale or BGR.
            near: An approximate (x, y) in the map frame. By default, the whole map is searched.
            radius: The search radius around `near`, in m.
        """
        features = self._detector.detect_features(image)
        candidate_ids = np.arange(len(self._positions))
        if near is not None:
            candidate_ids = candidate_ids[np.linalg.norm(self._positions - near, axis=1) <= radius]
        feature_indices, candidate_indices = _match_descriptors(
            features.descriptors, self._descriptors[candidate_ids]
        )
        points, ids = features.points[feature_indices], candidate_ids[candidate_indices]
        inlier_indices = np.flatnonzero(
            _find_inliers(points, self._positions[ids], self._tolerance)
        )
        inlier_indices = inlier_indices[np.argsort(ids[inlier_indices])]
        x, y = points[inlier_indices].T
        return Observations(ids[inlier_indices], np.hypot(x, y), np.arctan2(y, x))

    def count_detections(self, shots: Iterable[Shot]) -> Detections:
        """Count the detected and visible landmarks of each shot that has any landmark in view."""
        rows = []
        for shot in shots:
            in_view = self._detector.view.contains_points(
                shot.pose.transform_to_robot(self._positions)
            )
            if in_view.any():
                is_detection_in_view = in_view[self.observe(shot.image).ids]
                rows.append((shot.speed, is_detection_in_view.sum(), in_view.sum()))
        if not rows:
            raise FormatError("no landmark is in view from any pose; give poses in the map's frame")
        return Detections(*map(np.array, zip(*rows, strict=True)))


def _match_descriptors(
    query_descriptors: np.ndarray, map_descriptors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the query and map indices of the one-to-one matches that pass the ratio test."""
    nearest_matches = (
        cv2.BFMatcher().knnMatch(query_descriptors, map_descriptors, k=2)
        if len(query_descriptors) and len(map_descriptors) > 1
        else ()
    )
    unambiguous = [
        best
        for best, second in nearest_matches
        if best.distance < MAX_DISTANCE_RATIO * second.distance
    ]
    sources = np.array([match.queryIdx for match in unambiguous], int)
    targets = np.array([match.trainIdx for match in unambiguous], int)
    pairs = select_unique_matches(
        sources, targets, np.array([match.distance for match in unambiguous])
    )
    return sources[pairs], targets[pairs]


def _find_inliers(
    points_in_robot: np.ndarray, points_in_map: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return a mask of the matches that are consistent with one robot pose, using RANSAC."""
    no_inliers = np.zeros(len(points_in_robot), bool)
    if len(points_in_robot) < MIN_INLIER_COUNT:
        return no_inliers
    transform, inliers = cv2.estimateAffinePartial2D(
        points_in_robot, points_in_map, ransacReprojThreshold=tolerance
    )
    if transform is None or inliers.sum() < MIN_INLIER_COUNT:
        return no_inliers
    # OpenCV also fits a scale. Both point sets are in meters, so it must be close to 1.
    scale = np.linalg.norm(transform[:, 0])
    return inliers.ravel().astype(bool) if abs(scale - 1) <= MAX_SCALE_ERROR else no_inliers
