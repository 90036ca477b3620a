"""The public interface to the unscented Kalman filter and to the features that policies read."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from latentnav.localization.kernels import state, ukf
from latentnav.localization.kernels.geometry import compute_endpoint, compute_range_bearing
from latentnav.localization.kernels.ukf import (
    KNOWN_LANDMARK_SLOT,
    POSE_SIZE,
    Belief,
    Measurement,
    MotionNoise,
    SensorPose,
)

MAX_HEADING_STD = 1.5  # rad; from 1.8, sigma points wrap around and the variance collapses


def _to_finite_array(name: str, values: ArrayLike, *shape: int) -> np.ndarray:
    """Convert `values` to a float array, and raise ValueError unless it is finite and has `shape`.

    The kernels do not check bounds, and a single NaN would corrupt the belief permanently.
    """
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite and of shape {shape}, not {values!r}")
    return array


class Filter:
    """An unscented Kalman filter for localization and SLAM from range and bearing measurements.

    Units are meters and radians, and angles are positive to the left. Measurements are in the
    sensor frame, while the estimate and the features describe the robot. Invalid input raises
    ValueError and leaves the belief unchanged.

    Args:
        range_noise: The standard deviation of a range.
        bearing_noise: The standard deviation of a bearing.
        pose: The initial (x, y, heading) in the world frame.
        spread: The standard deviations of `pose`.
        known: (N, 2) world positions of known landmarks. The row index is the landmark's ID.
        capacity: The maximum number of other landmarks that `add` can map.
        sensor_pose: The sensor's (forward, left, yaw) in the robot frame.
    """

    def __init__(
        self,
        range_noise: float,
        bearing_noise: float,
        pose: ArrayLike = (0.0, 0.0, 0.0),
        spread: ArrayLike = (state.INITIAL_POSE_STD,) * POSE_SIZE,
        known: Sequence[Sequence[float]] | np.ndarray = (),
        capacity: int = 0,
        sensor_pose: ArrayLike = (0.0, 0.0, 0.0),
    ) -> None:
        self._sensor_noise = _to_finite_array(
            "range_noise and bearing_noise", (range_noise, bearing_noise), 2
        )
        if self._sensor_noise.min() <= 0 or capacity < 0:
            raise ValueError(
                "range_noise and bearing_noise must be positive and capacity non-negative, "
                f"not {range_noise}, {bearing_noise} and {capacity}"
            )
        spread = _to_finite_array("spread", spread, POSE_SIZE)
        if abs(spread[2]) > MAX_HEADING_STD:
            raise ValueError(
                f"the heading's spread must be at most {MAX_HEADING_STD} rad, "
                "since a Gaussian cannot represent an unknown heading"
            )
        sensor_offset = SensorPose(
            *_to_finite_array("sensor_pose", sensor_pose, POSE_SIZE).tolist()
        )
        if abs(sensor_offset.yaw) > math.tau:
            raise ValueError(
                f"sensor_pose has a yaw of {sensor_offset.yaw:g}; it must be in radians"
            )
        self._sensor_pose = sensor_offset if any(sensor_offset) else None
        self._known_positions = (
            _to_finite_array("known", known, len(known), 2) if len(known) else np.zeros((0, 2))
        )
        self._slot_by_id: dict[int, int] = {}
        self._capacity, state_size = capacity, POSE_SIZE + 2 * capacity
        self._belief = Belief(np.zeros(state_size), np.zeros((state_size, state_size)), 0)
        self._belief.mean[:POSE_SIZE] = _to_finite_array("pose", pose, POSE_SIZE)
        self._belief.covariance[:POSE_SIZE, :POSE_SIZE] = np.diag(spread**2)

    @property
    def mean(self) -> np.ndarray:
        """The (x, y, heading), then the (x, y) of each mapped landmark in insertion order."""
        return self._belief.mean[: POSE_SIZE + 2 * len(self._slot_by_id)].copy()

    @property
    def covariance(self) -> np.ndarray:
        """The covariance matrix of `mean`."""
        state_size = POSE_SIZE + 2 * len(self._slot_by_id)
        return self._belief.covariance[:state_size, :state_size].copy()

    @property
    def full(self) -> bool:
        """Whether `capacity` landmarks are mapped."""
        return len(self._slot_by_id) == self._capacity

    def holds(self, landmark: int) -> bool:
        """Return whether the ID `landmark` is known or mapped."""
        return landmark in self._slot_by_id or 0 <= landmark < len(self._known_positions)

    def predict(self, distance: float, turn: float, noise: Sequence[float]) -> None:
        """Apply a rotation by `turn` followed by a translation by `distance`.

        `noise` holds the (along-track, cross-track, heading) standard deviations of this motion.
        """
        distance, turn = _to_finite_array("distance and turn", (distance, turn), 2)
        ukf.predict_belief(
            self._belief, distance, turn, MotionNoise(*_to_finite_array("noise", noise, 3))
        )

    def observe(self, ids: ArrayLike, ranges: ArrayLike, bearings: ArrayLike) -> None:
        """Apply one frame's measurements, ignoring IDs that are neither known nor mapped."""
        landmark_ids = np.ravel(ids).tolist()
        if not all(isinstance(landmark_id, int) for landmark_id in landmark_ids):
            raise ValueError(f"ids must be integers, not {ids!r}")
        count = len(landmark_ids)
        columns = (
            _to_finite_array("ranges", ranges, count),
            _to_finite_array("bearings", bearings, count),
        )
        for landmark_id, *range_bearing in zip(landmark_ids, *columns, strict=True):
            if landmark_id in self._slot_by_id:
                slot, x, y = self._slot_by_id[landmark_id], 0.0, 0.0
            elif self.holds(landmark_id):
                slot, (x, y) = KNOWN_LANDMARK_SLOT, self._known_positions[landmark_id]
            else:
                continue
            ukf.correct_belief(
                self._belief, self._create_measurement(range_bearing), slot, x, y, self._sensor_pose
            )

    def add(self, landmark: int, distance: float, bearing: float) -> None:
        """Map the landmark with the ID `landmark` from its first range and bearing."""
        if self.full or self.holds(landmark):
            raise ValueError(f"landmark {landmark} is in the filter already, or the filter is full")
        measurement = self._create_measurement((distance, bearing))
        self._belief = ukf.add_landmark(self._belief, measurement, self._sensor_pose)
        self._slot_by_id[landmark] = len(self._slot_by_id)

    def features(self, goal: ArrayLike, offer: ArrayLike | None = None) -> dict[str, float]:
        """Return the keyword arguments for `Policy.act`.

        Args:
            goal: The goal's (x, y) in the world frame.
            offer: The measured (range, bearing) of a candidate landmark, for landmark selection.
        """
        record, names = np.zeros(1, state.FEATURE_DTYPE)[0], list(state.POSE_FEATURES)
        state.write_pose_features(record, self._belief, *_to_finite_array("goal", goal, 2))
        if offer is not None:
            measurement = self._transform_to_robot_frame(self._create_measurement(offer))
            state.write_candidate_features(record, self._belief, measurement)
            names += state.CANDIDATE_FEATURES
        return {name: float(record[name]) for name in names}

    def _transform_to_robot_frame(self, measurement: Measurement) -> Measurement:
        """Return the range and bearing from the robot's origin, on which policies are trained."""
        if self._sensor_pose is None:
            return measurement
        x, y = compute_endpoint(*self._sensor_pose, measurement.range, measurement.bearing)
        distance, bearing = compute_range_bearing(0.0, 0.0, 0.0, x, y)
        return measurement._replace(range=distance, bearing=bearing)

    def _create_measurement(self, range_bearing: ArrayLike) -> Measurement:
        return Measurement(
            *_to_finite_array("range and bearing", range_bearing, 2), *self._sensor_noise
        )
