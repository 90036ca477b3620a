"""Batched episode state, policy features (section 4.2), and ground-truth motion and sensing."""

import math
from typing import Any, NamedTuple

import numpy as np

from latentnav.localization.kernels.geometry import (
    compute_endpoint,
    compute_range_bearing,
    wrap_to_pi,
)
from latentnav.localization.kernels.jit import compile_kernel
from latentnav.localization.kernels.rng import (
    DRIFT_STREAM,
    MOTION_STREAM,
    SENSOR_STREAM,
    derive_key,
    sample_normal_pair,
    sample_uniform,
)
from latentnav.localization.kernels.ukf import POSE_SIZE, Belief, Measurement, MotionNoise

POSE_FEATURES = (
    "distance",  # m to the next waypoint (eq. 10)
    "angle",  # bearing of that waypoint in rad (eq. 11)
    "entropy",  # entropy of the pose estimate in nats (eq. 12)
)
CANDIDATE_FEATURES = (
    "bearing",  # bearing of the candidate landmark in rad
    "landmarks",  # number of landmarks in the filter (eq. 13)
    "spacing",  # m from the candidate to the nearest landmark in the filter (eq. 14)
)
FEATURE_DTYPE = np.dtype([(name, float) for name in (*POSE_FEATURES, *CANDIDATE_FEATURES)])
MAX_SPACING = 100.0  # m; also the spacing for an empty map, since features must be finite


@compile_kernel
def write_pose_features(features: Any, belief: Belief, goal_x: float, goal_y: float) -> None:
    """Write the `POSE_FEATURES` of `belief` and a world-frame goal into the record `features`."""
    mean, cov = belief.mean, belief.covariance
    features.distance, features.angle = compute_range_bearing(
        mean[0], mean[1], mean[2], goal_x, goal_y
    )
    determinant = (
        cov[0, 0] * (cov[1, 1] * cov[2, 2] - cov[1, 2] * cov[1, 2])
        - cov[0, 1] * (cov[0, 1] * cov[2, 2] - cov[1, 2] * cov[0, 2])
        + cov[0, 2] * (cov[0, 1] * cov[1, 2] - cov[1, 1] * cov[0, 2])
    )
    features.entropy = 0.5 * math.log((math.tau * math.e) ** 3 * abs(determinant) + 1e-300)


@compile_kernel
def write_candidate_features(features: Any, belief: Belief, measurement: Measurement) -> None:
    """Write the `CANDIDATE_FEATURES` of a robot-frame `measurement` into the record `features`."""
    mean, min_squared_distance = belief.mean, MAX_SPACING * MAX_SPACING
    x, y = compute_endpoint(mean[0], mean[1], mean[2], measurement.range, measurement.bearing)
    for slot in range(belief.landmark_count):
        dx, dy = mean[POSE_SIZE + 2 * slot] - x, mean[POSE_SIZE + 2 * slot + 1] - y
        if dx * dx + dy * dy < min_squared_distance:
            min_squared_distance = dx * dx + dy * dy
    features.bearing, features.landmarks = measurement.bearing, belief.landmark_count
    features.spacing = math.sqrt(min_squared_distance)


INITIAL_POSE_STD = 0.001  # m and rad; every episode starts at the origin

ROBOT_DTYPE = np.dtype(
    [(name, float) for name in ("x", "y", "heading", "speed")]  # ground truth
    + [("cost", float), ("reward", float)]  # episode cost so far; last reward
    + [("uncertainty_cost", float)]  # SLAM cost with the filter's std in place of each error
    + [(name, np.int64) for name in ("seed", "moves", "leg", "landmarks", "candidate_index")]
    + [("contact", bool), ("arrived", bool), ("done", bool)],
    align=True,
)
# `slot` is the landmark's index in the filter, or -1 if it is not mapped.
LANDMARK_DTYPE = np.dtype([("x", float), ("y", float), ("slot", np.int64)])
POINT_DTYPE = np.dtype([("x", float), ("y", float)])


class RobotBatch(NamedTuple):
    """The state of B episodes, with room for M of N landmarks in each filter.

    Attributes:
        states: (B,) records of `ROBOT_DTYPE`.
        features: (B,) records of `FEATURE_DTYPE`.
        means: (B, 3 + 2M) filter means.
        covariances: (B, 3 + 2M, 3 + 2M) filter covariances.
        landmarks: (B, N) records of `LANDMARK_DTYPE`. N is 0 if the map is known.
    """

    states: np.ndarray
    features: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    landmarks: np.ndarray


def allocate_robots(seeds: np.ndarray, capacity: int, landmark_count: int) -> RobotBatch:
    """Return a batch with one robot at the origin per seed. Landmarks are not yet sampled."""
    batch_size, state_size = len(seeds), POSE_SIZE + 2 * capacity
    states, covariances = (
        np.zeros(batch_size, ROBOT_DTYPE),
        np.zeros((batch_size, state_size, state_size)),
    )
    states["seed"] = seeds
    covariances[:, range(POSE_SIZE), range(POSE_SIZE)] = INITIAL_POSE_STD**2
    features = np.zeros(batch_size, FEATURE_DTYPE)
    landmarks = np.zeros((batch_size, landmark_count), LANDMARK_DTYPE)
    return RobotBatch(states, features, np.zeros((batch_size, state_size)), covariances, landmarks)


@compile_kernel
def get_belief(robots: RobotBatch, index: int) -> Belief:
    """Return the belief of episode `index`, as views of the batch's arrays."""
    return Belief(robots.means[index], robots.covariances[index], robots.states[index].landmarks)


@compile_kernel
def move_robot(robot: Any, distance: float, turn: float, noise: MotionNoise, drift: float) -> None:
    """Turn and then translate the true pose, with noise.

    `drift` is a heading bias in rad. Its sign is random, and constant within an episode.
    """
    key = derive_key(derive_key(robot.seed, MOTION_STREAM), robot.moves)
    (along_error, across_error), (heading_error, _) = (
        sample_normal_pair(key, 0),
        sample_normal_pair(key, 1),
    )
    drift_sign = 1.0 if sample_uniform(robot.seed, DRIFT_STREAM) < 0.5 else -1.0
    x, y = compute_endpoint(
        robot.x, robot.y, robot.heading, distance + along_error * noise.along, turn
    )
    robot.x, robot.y = compute_endpoint(
        x, y, robot.heading, across_error * noise.across, turn + np.pi / 2
    )
    robot.heading = wrap_to_pi(
        robot.heading + turn + heading_error * noise.heading + drift_sign * drift
    )
    robot.moves += 1


@compile_kernel
def derive_measurement_key(robot: Any, landmark_id: int) -> int:
    """Return the random key for the detection and noise of one landmark in the current frame."""
    return derive_key(derive_key(derive_key(robot.seed, SENSOR_STREAM), robot.moves), landmark_id)


@compile_kernel
def measure_landmark(
    robot: Any, key: int, x: float, y: float, range_noise: float, bearing_noise: float
) -> Measurement:
    """Return a noisy measurement, from the true pose, of the landmark at world position (x, y)."""
    distance, bearing = compute_range_bearing(robot.x, robot.y, robot.heading, x, y)
    range_error, bearing_error = sample_normal_pair(key, 0)
    bearing = wrap_to_pi(bearing + bearing_error * bearing_noise)
    return Measurement(distance + range_error * range_noise, bearing, range_noise, bearing_noise)
