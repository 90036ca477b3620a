"""The landmark selection simulator: SLAM with a limited map capacity (sections 4.1.2, 4.1.3)."""

import math
from typing import Any, NamedTuple

import numpy as np

from latentnav.localization.kernels.geometry import compute_range_bearing
from latentnav.localization.kernels.jit import compile_kernel
from latentnav.localization.kernels.rng import LAYOUT_STREAM, derive_key, sample_uniform
from latentnav.localization.kernels.state import (
    RobotBatch,
    derive_measurement_key,
    get_belief,
    measure_landmark,
    move_robot,
    write_candidate_features,
    write_pose_features,
)
from latentnav.localization.kernels.ukf import (
    Belief,
    Measurement,
    MotionNoise,
    add_landmark,
    correct_belief,
    predict_belief,
)

LANDMARK_ACTIONS = ("reject", "accept")  # eq. 8
REJECT, ACCEPT = range(len(LANDMARK_ACTIONS))
TIMEOUT_FACTOR = 4  # an episode is truncated after this multiple of the route's step count


class SlamParams(NamedTuple):
    """The fields of `LandmarksConfig` that kernels read. params.yaml documents them."""

    landmark_count: int  # `count` in the config, which is a reserved name in a tuple
    capacity: int
    length: float
    width: float
    distance: float
    goal_radius: float
    stride: float
    drift: float
    distance_noise: float
    heading_noise: float
    sensor_range: float
    range_noise: float
    bearing_noise: float


@compile_kernel
def _is_in_range(params: SlamParams, robot: Any, landmark: Any) -> bool:
    dx, dy = landmark.x - robot.x, landmark.y - robot.y
    return dx * dx + dy * dy <= params.sensor_range * params.sensor_range


@compile_kernel
def _measure_landmark_by_id(
    params: SlamParams, robot: Any, landmark: Any, landmark_id: int
) -> Measurement:
    key = derive_measurement_key(robot, landmark_id)
    return measure_landmark(
        robot, key, landmark.x, landmark.y, params.range_noise, params.bearing_noise
    )


@compile_kernel
def _drive_one_stride(
    params: SlamParams, route: np.ndarray, robot: Any, belief: Belief, landmarks: np.ndarray
) -> None:
    """Move one stride toward the estimated goal, observe mapped landmarks and update the cost."""
    mean, goal = belief.mean, route[robot.leg + 1]
    distance, turn = compute_range_bearing(mean[0], mean[1], mean[2], goal.x, goal.y)
    distance = min(distance, params.stride)
    sqrt_distance = math.sqrt(distance)
    noise = MotionNoise(
        params.distance_noise * sqrt_distance, 0.0, params.heading_noise * sqrt_distance
    )
    move_robot(robot, distance, turn, noise, params.drift * distance)
    # The filter does not know the sign of the drift, so it models the drift as noise.
    heading_std = math.hypot(params.heading_noise * sqrt_distance, params.drift * distance)
    predict_belief(
        belief, distance, turn, MotionNoise(params.distance_noise * sqrt_distance, 0.0, heading_std)
    )
    for landmark_id in range(params.landmark_count):
        landmark = landmarks[landmark_id]
        if landmark.slot >= 0 and _is_in_range(params, robot, landmark):
            correct_belief(
                belief,
                _measure_landmark_by_id(params, robot, landmark, landmark_id),
                landmark.slot,
                0.0,
                0.0,
            )

    leg_count = len(route) - 1
    position_std = math.sqrt(belief.covariance[0, 0] + belief.covariance[1, 1])
    if leg_count == 1:
        robot.uncertainty_cost = position_std
        robot.cost = math.hypot(goal.x - robot.x, goal.y - robot.y)  # eq. 7
    else:
        error = math.hypot(mean[0] - robot.x, mean[1] - robot.y)
        robot.cost += (error - robot.cost) / robot.moves  # running mean of eq. 9
        robot.uncertainty_cost += (position_std - robot.uncertainty_cost) / robot.moves
    if math.hypot(goal.x - mean[0], goal.y - mean[1]) <= params.goal_radius:
        robot.arrived = robot.leg + 1 == leg_count
        robot.leg += not robot.arrived
    robot.done = (
        robot.arrived or robot.moves >= TIMEOUT_FACTOR * leg_count * params.distance / params.stride
    )
    robot.reward = -robot.cost if robot.done else 0.0


@compile_kernel
def step_slam_robots(
    params: SlamParams,
    route: np.ndarray,
    robots: RobotBatch,
    indices: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Accept or reject each episode's candidate landmark, and run to the next candidate or the end.

    While the map has capacity, every unmapped landmark in range is a candidate in every frame of
    the first leg. `actions[i]` is the index in `LANDMARK_ACTIONS` for episode `indices[i]`.
    """
    for i in range(len(indices)):
        robot, landmarks = robots.states[indices[i]], robots.landmarks[indices[i]]
        belief = get_belief(robots, indices[i])
        if actions[i] == ACCEPT:
            landmark = landmarks[robot.candidate_index]
            belief = add_landmark(
                belief, _measure_landmark_by_id(params, robot, landmark, robot.candidate_index)
            )
            landmark.slot, robot.landmarks = robot.landmarks, belief.landmark_count
        while not robot.done:
            robot.candidate_index += 1
            if (
                robot.candidate_index >= params.landmark_count
                or robot.leg > 0
                or robot.landmarks == params.capacity
            ):
                _drive_one_stride(params, route, robot, belief, landmarks)
                robot.candidate_index = -1
                continue
            landmark = landmarks[robot.candidate_index]
            if landmark.slot < 0 and _is_in_range(params, robot, landmark):
                measurement = _measure_landmark_by_id(
                    params, robot, landmark, robot.candidate_index
                )
                write_candidate_features(robots.features[indices[i]], belief, measurement)
                break
        goal = route[robot.leg + 1]
        write_pose_features(robots.features[indices[i]], belief, goal.x, goal.y)


@compile_kernel
def sample_landmarks(params: SlamParams, robots: RobotBatch) -> None:
    """Sample each episode's landmarks uniformly in a rectangle centered on the route."""
    for index in range(len(robots.states)):
        robot = robots.states[index]
        robot.candidate_index = -1
        for landmark_id in range(params.landmark_count):
            landmark = robots.landmarks[index, landmark_id]
            key = derive_key(derive_key(robot.seed, LAYOUT_STREAM), landmark_id)
            landmark.x = params.distance / 2 + (sample_uniform(key, 0) - 0.5) * params.length
            landmark.y = (sample_uniform(key, 1) - 0.5) * params.width
            landmark.slot = -1
