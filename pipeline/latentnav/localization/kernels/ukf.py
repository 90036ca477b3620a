"""An unscented Kalman filter (UKF) for localization and SLAM, which updates a belief in place.

Every model reads only the pose and at most one landmark, which are 3 or 5 elements of the state. If
those come first in the Cholesky factor, all other sigma points give the same output as the central
one. So 7 or 11 points give exactly the unscented transform of the full state, with α = 1, β = 2 and
κ = 3 - n.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from latentnav.localization.kernels.geometry import (
    compute_endpoint,
    compute_range_bearing,
    wrap_to_pi,
)
from latentnav.localization.kernels.jit import compile_kernel

POSE_SIZE = 3  # the leading state elements: x, y and heading
SIGMA_POINT_SCALE = math.sqrt(3)  # standard deviations from the mean to a sigma point
SIGMA_POINT_WEIGHT = 1 / 6  # of each point except the central one
KNOWN_LANDMARK_SLOT = -1  # marks a landmark whose position is given, not estimated


class Belief(NamedTuple):
    """A Gaussian over the pose, followed by the (x, y) of each mapped landmark.

    The arrays are preallocated. Only the first `POSE_SIZE + 2 * landmark_count` elements are used.
    """

    mean: np.ndarray
    covariance: np.ndarray
    landmark_count: int


class SensorPose(NamedTuple):
    """The range sensor's pose in the robot frame.

    Kernels take None for a sensor at the origin. numba compiles that case separately and removes
    the transform, so it adds no overhead to the simulators.
    """

    forward: float  # m
    left: float  # m
    yaw: float  # rad, positive to the left


class TransformModel(IntEnum):
    """A function of the pose and two inputs. It has three outputs, and the last is an angle."""

    MOTION = 0  # (distance, turn) -> next pose
    MEASUREMENT = 1  # landmark (x, y) -> (range, 0, bearing)
    INVERSE_MEASUREMENT = 2  # (range, bearing) -> (landmark x, landmark y, 0)


class TransformedGaussian(NamedTuple):
    """The distribution of a model's outputs under a belief."""

    mean: np.ndarray  # (3,)
    covariance: np.ndarray  # (3, 3)
    cross_covariance: np.ndarray  # (3, state size), between the outputs and the state


@compile_kernel
def _evaluate_model(
    model: TransformModel,
    x: float,
    y: float,
    heading: float,
    input_a: float,
    input_b: float,
    sensor_pose: SensorPose | None,
) -> tuple[float, float, float]:
    """Return the three outputs of `model` for one pose and pair of inputs."""
    if sensor_pose is not None:
        cos, sin = math.cos(heading), math.sin(heading)
        x += cos * sensor_pose.forward - sin * sensor_pose.left
        y += sin * sensor_pose.forward + cos * sensor_pose.left
        heading += sensor_pose.yaw
    if model == TransformModel.MEASUREMENT:
        distance, bearing = compute_range_bearing(x, y, heading, input_a, input_b)
        return distance, 0.0, bearing
    x, y = compute_endpoint(x, y, heading, input_a, input_b)
    return x, y, heading + input_b if model == TransformModel.MOTION else 0.0


@compile_kernel
def apply_unscented_transform(
    belief: Belief,
    model: TransformModel,
    input_index: int,
    input_a: float,
    input_b: float,
    sensor_pose: SensorPose | None,
) -> TransformedGaussian:
    """Propagate `belief` through `model`.

    Args:
        belief: The input distribution, which is not modified.
        model: The function to apply.
        input_index: The index in the state of the model's two inputs, or a negative value to use
            the constants `input_a` and `input_b`.
        input_a: The first input, if it is not part of the state.
        input_b: The second input, if it is not part of the state.
        sensor_pose: The offset from each sigma point's pose at which the model is evaluated.
    """
    state_size = POSE_SIZE + 2 * belief.landmark_count
    input_count = POSE_SIZE if input_index < 0 else POSE_SIZE + 2
    x, y, heading = belief.mean[0], belief.mean[1], belief.mean[2]
    if input_index >= 0:
        input_a, input_b = belief.mean[input_index], belief.mean[input_index + 1]
    center = _evaluate_model(model, x, y, heading, input_a, input_b, sensor_pose)
    mean, covariance, cross_covariance = np.zeros(3), np.zeros((3, 3)), np.zeros((3, state_size))
    cholesky = np.zeros((input_count, state_size))  # leading columns of the factor, as rows

    for j in range(input_count):
        pivot = j if j < POSE_SIZE else input_index + j - POSE_SIZE
        for i in range(state_size):
            cholesky[j, i] = belief.covariance[pivot, i]
        for k in range(j):
            coefficient = cholesky[k, pivot]
            for i in range(state_size):
                cholesky[j, i] -= coefficient * cholesky[k, i]
        scale = 1 / math.sqrt(cholesky[j, pivot]) if cholesky[j, pivot] > 1e-18 else 0.0
        for i in range(state_size):
            cholesky[j, i] *= scale

        delta_a, delta_b = (
            (0.0, 0.0)
            if input_index < 0
            else (cholesky[j, input_index], cholesky[j, input_index + 1])
        )
        for step in (SIGMA_POINT_SCALE, -SIGMA_POINT_SCALE):
            u, v, angle = _evaluate_model(
                model,
                x + step * cholesky[j, 0],
                y + step * cholesky[j, 1],
                heading + step * cholesky[j, 2],
                input_a + step * delta_a,
                input_b + step * delta_b,
                sensor_pose,
            )
            # Averaging offsets from the center, not raw angles, handles the wraparound at ±π.
            offset = (u - center[0], v - center[1], wrap_to_pi(angle - center[2]))
            for a in range(3):
                mean[a] += SIGMA_POINT_WEIGHT * offset[a]
                for b in range(3):
                    covariance[a, b] += SIGMA_POINT_WEIGHT * (offset[a] * offset[b])
                weighted_offset = SIGMA_POINT_WEIGHT * step * offset[a]
                for i in range(state_size):
                    cross_covariance[a, i] += weighted_offset * cholesky[j, i]

    # Shifting the second moment from the center to the mean adds (β - 1) times the squared shift.
    for a in range(3):
        for b in range(3):
            covariance[a, b] += mean[a] * mean[b]
    for a in range(3):
        mean[a] += center[a]
    mean[2] = wrap_to_pi(mean[2])
    return TransformedGaussian(mean, covariance, cross_covariance)


class MotionNoise(NamedTuple):
    """The standard deviations of one motion step, in the robot frame."""

    along: float  # m
    across: float  # m
    heading: float  # rad


class Measurement(NamedTuple):
    """A range and bearing to a landmark in the sensor frame, with their standard deviations."""

    range: float  # m
    bearing: float  # rad, positive to the left
    range_noise: float  # m
    bearing_noise: float  # rad


@compile_kernel
def _write_state_block(
    belief: Belief, transformed: TransformedGaussian, start: int, stop: int
) -> None:
    """Replace state elements `start` to `stop` with the leading outputs in `transformed`."""
    for a in range(start, stop):
        belief.mean[a] = transformed.mean[a - start]
        for i in range(POSE_SIZE + 2 * belief.landmark_count):
            is_in_block = start <= i < stop
            value = (
                transformed.covariance[a - start, i - start]
                if is_in_block
                else transformed.cross_covariance[a - start, i]
            )
            belief.covariance[a, i] = belief.covariance[i, a] = value


@compile_kernel
def predict_belief(belief: Belief, distance: float, turn: float, noise: MotionNoise) -> None:
    """Run the prediction step for a rotation by `turn` followed by a translation by `distance`."""
    transformed = apply_unscented_transform(
        belief, TransformModel.MOTION, KNOWN_LANDMARK_SLOT, distance, turn, None
    )
    cos, sin = math.cos(transformed.mean[2]), math.sin(transformed.mean[2])
    along_variance, across_variance = noise.along * noise.along, noise.across * noise.across
    transformed.covariance[0, 0] += along_variance * cos * cos + across_variance * sin * sin
    transformed.covariance[1, 1] += along_variance * sin * sin + across_variance * cos * cos
    transformed.covariance[0, 1] += (along_variance - across_variance) * cos * sin
    transformed.covariance[1, 0] = transformed.covariance[0, 1]
    transformed.covariance[2, 2] += noise.heading * noise.heading
    _write_state_block(belief, transformed, 0, POSE_SIZE)


@compile_kernel
def correct_belief(
    belief: Belief,
    measurement: Measurement,
    slot: int,
    x: float,
    y: float,
    sensor_pose: SensorPose | None = None,
) -> None:
    """Run the correction step for one measurement.

    The landmark is the mapped one in `slot`. If `slot` is `KNOWN_LANDMARK_SLOT`, it is the one at
    the known world position (`x`, `y`).
    """
    transformed = apply_unscented_transform(
        belief,
        TransformModel.MEASUREMENT,
        KNOWN_LANDMARK_SLOT if slot < 0 else POSE_SIZE + 2 * slot,
        x,
        y,
        sensor_pose,
    )
    # Whitening by the innovation's Cholesky factor makes the update symmetric: Σ -= uuᵀ + vvᵀ.
    range_std = math.sqrt(
        transformed.covariance[0, 0] + measurement.range_noise * measurement.range_noise
    )
    coupling = transformed.covariance[0, 2] / range_std
    bearing_std = math.sqrt(
        transformed.covariance[2, 2]
        + measurement.bearing_noise * measurement.bearing_noise
        - coupling * coupling
    )
    range_innovation = (measurement.range - transformed.mean[0]) / range_std
    bearing_innovation = (
        wrap_to_pi(measurement.bearing - transformed.mean[2]) - coupling * range_innovation
    ) / bearing_std
    u, v = transformed.cross_covariance[0], transformed.cross_covariance[2]
    state_size = POSE_SIZE + 2 * belief.landmark_count
    for i in range(state_size):
        u[i] /= range_std
        v[i] = (v[i] - coupling * u[i]) / bearing_std
        belief.mean[i] += u[i] * range_innovation + v[i] * bearing_innovation
    belief.mean[2] = wrap_to_pi(belief.mean[2])
    for i in range(state_size):
        u_i, v_i = u[i], v[i]
        for j in range(state_size):
            belief.covariance[i, j] -= u_i * u[j] + v_i * v[j]


@compile_kernel
def add_landmark(
    belief: Belief, measurement: Measurement, sensor_pose: SensorPose | None = None
) -> Belief:
    """Return `belief` augmented with one landmark, in the same arrays.

    The caller must check that the arrays have capacity for it.
    """
    index = POSE_SIZE + 2 * belief.landmark_count
    augmented = Belief(belief.mean, belief.covariance, belief.landmark_count + 1)
    # Append the raw measurement to the state, then transform it into a world position.
    augmented.mean[index], augmented.mean[index + 1] = measurement.range, measurement.bearing
    augmented.covariance[index, index] = measurement.range_noise * measurement.range_noise
    augmented.covariance[index + 1, index + 1] = (
        measurement.bearing_noise * measurement.bearing_noise
    )
    _write_state_block(
        augmented,
        apply_unscented_transform(
            augmented, TransformModel.INVERSE_MEASUREMENT, index, 0.0, 0.0, sensor_pose
        ),
        index,
        index + 2,
    )
    return augmented
