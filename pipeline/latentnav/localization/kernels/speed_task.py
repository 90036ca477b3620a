"""The simulator of the speed task: a wheeled robot whose motion blur increases with speed."""

import math
from typing import NamedTuple

import numpy as np

from latentnav.localization.kernels.jit import compile_kernel
from latentnav.localization.kernels.known_map import (
    CorridorParams,
    finish_step,
    observe_landmarks,
    resolve_wall_collision,
)
from latentnav.localization.kernels.state import RobotBatch, get_belief, move_robot
from latentnav.localization.kernels.ukf import MotionNoise, predict_belief

SPEED_ACTIONS = (0.1, 0.2, 0.3, 0.4, 1.0)  # m/s (eq. 6)


class WheeledParams(NamedTuple):
    """The fields of `SpeedConfig` that kernels read. params.yaml documents them."""

    corridor: CorridorParams
    step_seconds: float
    acceleration: float
    turn_gain: float
    turn_limit: float
    drift: float
    distance_noise: float
    heading_noise: float
    assumed_along: float
    assumed_across: float
    assumed_heading: float
    detection_peak: float
    detection_midpoint: float
    detection_width: float
    turn_blur: float


@compile_kernel
def compute_detection_probability(params: WheeledParams, speed: float, turn_rate: float) -> float:
    """Return p(z|v), the sigmoid of figure 5, for `speed` in m/s and `turn_rate` in rad/s."""
    excess = speed + params.turn_blur * abs(turn_rate) - params.detection_midpoint
    return params.detection_peak / (1 + math.exp(excess / params.detection_width))


@compile_kernel
def step_wheeled_robots(
    params: WheeledParams,
    route: np.ndarray,
    robots: RobotBatch,
    indices: np.ndarray,
    target_speeds: np.ndarray,
) -> None:
    """Steer episode `indices[i]` toward its waypoint for one step, at `target_speeds[i]` m/s."""
    for i in range(len(indices)):
        robot, features = robots.states[indices[i]], robots.features[indices[i]]
        belief, dt = get_belief(robots, indices[i]), params.step_seconds
        target_speed = target_speeds[i] if abs(features.angle) < math.pi / 2 else 0.0
        max_speed_change = params.acceleration * dt
        robot.speed += max(-max_speed_change, min(max_speed_change, target_speed - robot.speed))
        turn_rate = max(
            -params.turn_limit, min(params.turn_limit, params.turn_gain * features.angle)
        )

        distance = robot.speed * dt
        sqrt_distance = math.sqrt(distance)  # variances grow with the distance
        noise = MotionNoise(
            params.distance_noise * sqrt_distance, 0.0, params.heading_noise * sqrt_distance
        )
        move_robot(robot, distance, turn_rate * dt, noise, params.drift * distance)
        assumed_noise = MotionNoise(
            params.assumed_along * sqrt_distance,
            params.assumed_across * sqrt_distance,
            params.assumed_heading * sqrt_distance,
        )
        predict_belief(belief, distance, turn_rate * dt, assumed_noise)

        collision_penalty = resolve_wall_collision(params.corridor, route, robot)
        observe_landmarks(
            params.corridor,
            robot,
            belief,
            compute_detection_probability(
                params, robot.speed, 0.0 if collision_penalty else turn_rate
            ),
        )
        finish_step(params.corridor, route, robot, belief, features, dt + collision_penalty)
