"""A fixed kinematic model of the gait, for dead reckoning and for plan rollouts.

Constants from other modules are passed to compiled functions as arguments. Numba invalidates its
cache only when this file changes, so it would otherwise keep stale values.
"""

import math

import numpy as np
from numba import njit

from latentnav.task.robot_spec import MAX_INCREMENT, MAX_SPEED

# Fitted by least squares to the biped under random commands.
DISPLACEMENT_PER_COMMAND = (0.1147, 0.0489, 0.1955)  # m forward, m left, rad; per step
COMMAND_LAGS = (0.65, 0.85, 0.12)  # control steps, for the same three axes

Vector3 = tuple[float, float, float]


def predict_step_motion(previous_commands: np.ndarray, commands: np.ndarray) -> np.ndarray:
    """Predict one control step's motion from the (B, 3) previous and current commands.

    Returns:
        (B, 3) relative poses (forward in m, left in m, yaw in rad) in the previous robot frame.
    """
    return np.array(
        [
            _compute_motion(previous, current, 1)
            for previous, current in zip(previous_commands, commands, strict=True)
        ]
    )


def roll_out_plans(
    pose: np.ndarray, command: np.ndarray, targets: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Simulate K plans of H segments under the command rate and speed limits.

    Args:
        pose: (3,) initial pose (x, y, yaw) in m and rad.
        command: (3,) current command.
        targets: (K, H, 3) target command of each segment.
        steps: (H,) number of control steps in each segment.

    Returns:
        (K, H, 3) poses at the ends of the segments, in the same frame as `pose`.
    """
    return _roll_out_kernel(pose, command, targets, steps, MAX_INCREMENT, MAX_SPEED)


@njit(cache=True, inline="always")
def _compute_axis_displacement(axis: int, previous: float, current: float, steps: int) -> float:
    """Return the displacement along one axis while its command ramps linearly over `steps`."""
    return DISPLACEMENT_PER_COMMAND[axis] * (
        steps * previous + ((steps + 1) / 2 - COMMAND_LAGS[axis]) * (current - previous)
    )


@njit(cache=True, inline="always")
def _compute_motion(previous: Vector3, current: Vector3, steps: int) -> Vector3:
    """Return (dx, dy, yaw), approximating the arc by its chord at half the yaw change."""
    dx, dy = (
        _compute_axis_displacement(0, previous[0], current[0], steps),
        _compute_axis_displacement(1, previous[1], current[1], steps),
    )
    yaw = _compute_axis_displacement(2, previous[2], current[2], steps)
    return dx - dy * yaw / 2, dy + dx * yaw / 2, yaw


@njit(cache=True, inline="always")
def _clamp_norm(forward: float, left: float, turn: float, max_speed: float) -> Vector3:
    scale = max_speed / max(math.sqrt(forward * forward + left * left + turn * turn), max_speed)
    return scale * forward, scale * left, scale * turn


@njit(cache=True, fastmath=True)
def _roll_out_kernel(
    pose: np.ndarray,
    command: np.ndarray,
    targets: np.ndarray,
    steps: np.ndarray,
    max_increment: float,
    max_speed: float,
) -> np.ndarray:
    poses = np.empty(targets.shape)
    for k in range(targets.shape[0]):
        x, y, yaw = pose[0], pose[1], pose[2]
        forward, left, turn = command[0], command[1], command[2]
        for h in range(targets.shape[1]):
            previous, max_change = (forward, left, turn), max_increment * steps[h]
            target = _clamp_norm(targets[k, h, 0], targets[k, h, 1], targets[k, h, 2], max_speed)
            forward, left, turn = _clamp_norm(
                min(max(target[0], forward - max_change), forward + max_change),
                min(max(target[1], left - max_change), left + max_change),
                min(max(target[2], turn - max_change), turn + max_change),
                max_speed,
            )
            dx, dy, yaw_change = _compute_motion(previous, (forward, left, turn), steps[h])
            cos, sin = math.cos(yaw), math.sin(yaw)
            x, y, yaw = x + cos * dx - sin * dy, y + sin * dx + cos * dy, yaw + yaw_change
            poses[k, h, 0], poses[k, h, 1], poses[k, h, 2] = x, y, yaw
    return poses
