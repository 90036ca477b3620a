"""The simulator of the steps task: a small humanoid whose images are blurred unless it stands."""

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

STEP_ACTIONS = ("walk", "left", "right", "stand")
WALK, LEFT, RIGHT, STAND = range(len(STEP_ACTIONS))


class HumanoidParams(NamedTuple):
    """The fields of `StepsConfig` that kernels read. params.yaml documents them."""

    corridor: CorridorParams
    stride: float
    turn: float
    move_seconds: float
    stand_seconds: float
    drift: float
    position_noise: float
    walk_noise: float
    turn_noise: float
    standing_detection: float
    moving_detection: float


@compile_kernel
def step_humanoid_robots(
    params: HumanoidParams,
    route: np.ndarray,
    robots: RobotBatch,
    indices: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Apply `STEP_ACTIONS[actions[i]]` in episode `indices[i]`, and then process a camera frame."""
    for i in range(len(indices)):
        robot, belief = robots.states[indices[i]], get_belief(robots, indices[i])
        if actions[i] == STAND:
            robot.moves += 1  # selects new random numbers for the frame
            duration, detection_probability = params.stand_seconds, params.standing_detection
        else:
            if actions[i] == WALK:
                distance, turn, heading_std, drift = (
                    params.stride,
                    0.0,
                    params.walk_noise,
                    params.drift,
                )
            else:
                turn = params.turn if actions[i] == LEFT else -params.turn
                distance, heading_std, drift = 0.0, params.turn_noise, 0.0
            position_std = params.position_noise
            move_robot(
                robot, distance, turn, MotionNoise(position_std, position_std, heading_std), drift
            )
            # The filter does not know the sign of the drift, so it models the drift as noise.
            predict_belief(
                belief,
                distance,
                turn,
                MotionNoise(position_std, position_std, math.hypot(heading_std, drift)),
            )
            collision_penalty = resolve_wall_collision(params.corridor, route, robot)
            duration = params.move_seconds + collision_penalty
            detection_probability = (
                params.standing_detection if collision_penalty else params.moving_detection
            )
        observe_landmarks(params.corridor, robot, belief, detection_probability)
        finish_step(params.corridor, route, robot, belief, robots.features[indices[i]], duration)
