"""Unweighted reward terms, and smooth event likelihoods that a world model can learn to predict.

Equation numbers refer to the thesis. A `goal` is (..., 2): distance in m and bearing in rad. A
`command` is (..., 3) in gait units, `tilt` is (..., 2) roll and pitch in rad, and `clearance` is
(...) in m. Every function returns (...).
"""

import math

from latentnav.task.robot_spec import (
    FALL_TILT_THRESHOLD,
    MAX_SPEED,
    ROBOT_RADIUS,
    compute_command_norm,
)
from latentnav.task.types import Array

PROXIMITY_DECAY_LENGTH = 0.6  # m
COLLISION_DECAY = 12.0  # 1/m
OVERSPEED_THRESHOLD = 0.62  # command norm
THESIS_EPISODE_STEPS = 240


def compute_success_likelihood(distance: Array, radius: float, decay: float) -> Array:
    """Return 1 within `radius` m, decaying by `decay` per m outside (eq. 4.11, sign corrected)."""
    return math.e ** (-decay * (distance - radius).clip(min=0))


def compute_fall_likelihood(tilt: Array, decay: float) -> Array:
    """Return 1 beyond the fall threshold, decaying by `decay` per rad below it (eq. 4.10)."""
    return math.e ** (decay * (abs(tilt).sum(-1) - FALL_TILT_THRESHOLD).clip(max=0))


def compute_collision_likelihood(clearance: Array) -> Array:
    """Return 1 at contact, decaying exponentially to 0.1 at a clearance of 0.19 m."""
    return math.e ** (-COLLISION_DECAY * clearance.clip(min=0))


def compute_obstacle_proximity(clearance: Array) -> Array:
    """Return 1 at contact, decaying much more slowly than `compute_collision_likelihood`."""
    return math.e ** (-clearance.clip(min=0) / PROXIMITY_DECAY_LENGTH)


def compute_progress_reward(previous_goal: Array, goal: Array) -> Array:
    """Return the decrease of the distance to the goal, in m."""
    return previous_goal[..., 0] - goal[..., 0]


def compute_heading_penalty(goal: Array) -> Array:
    """Return 0 when facing the goal and -1 when facing away (eq. 4.14, made symmetric)."""
    return -abs(goal[..., 1]) / math.pi


def compute_reverse_penalty(command: Array) -> Array:
    """Return -1 at full speed backward, where the camera has no view, and 0 going forward."""
    return command[..., 0].clip(max=0) / MAX_SPEED


def compute_lateral_penalty(command: Array) -> Array:
    """Return -1 at full lateral speed, and 0 if the forward speed is at least the lateral."""
    return -(abs(command[..., 1]) - command[..., 0].clip(min=0)).clip(min=0) / MAX_SPEED


def compute_overspeed_penalty(command: Array) -> Array:
    """Return 0 up to `OVERSPEED_THRESHOLD`, falling linearly to -1 at `MAX_SPEED`."""
    return -(compute_command_norm(command) - OVERSPEED_THRESHOLD).clip(min=0) / (
        MAX_SPEED - OVERSPEED_THRESHOLD
    )


def compute_distance_fraction(goal: Array, initial_goal: Array) -> Array:
    """Return the fraction of the initial distance to the goal that is covered (eq. 4.13)."""
    return 1 - goal[..., 0] / initial_goal[..., 0].clip(min=1e-3)


def compute_speed_limit_penalty(command: Array) -> Array:
    """Return a logistic step from 0 to -1, centered on the speed limit (eq. 4.15, corrected)."""
    return -1 / (1 + math.e ** (-25 * (compute_command_norm(command) - MAX_SPEED)))


def compute_obstacle_penalty(clearance: Array) -> Array:
    """Return 0 with the robot's center 1 m from an obstacle, falling linearly to -1 (eq. 4.17)."""
    return (clearance + ROBOT_RADIUS).clip(0, 1) - 1


def compute_remaining_time_fraction(step: Array) -> Array:
    """Return the remaining fraction of the thesis's 60 s, a terminal reward factor (eq. 4.18)."""
    return (1 - step / THESIS_EPISODE_STEPS).clip(min=0)
