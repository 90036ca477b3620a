"""The robot's constants (thesis section 4.1 and appendix B) and command limits.

A command is (..., 3): forward, left and turn velocity, in gait units.
"""

import math

from array_api_compat import array_namespace

from latentnav.task.types import Array

CONTROL_DT = 0.25  # s per control step
MAX_INCREMENT = 0.025  # maximum change of each command component in one step
MAX_SPEED = 0.65  # maximum norm of the command
FALL_TILT_THRESHOLD = math.pi / 3  # rad, |roll| + |pitch|
ROBOT_RADIUS = 0.25  # m; clearance is measured from a disc of this radius


def compute_command_norm(command: Array) -> Array:
    """Return the Euclidean norm of (..., 3) commands. It is differentiable at 0."""
    return ((command * command).sum(-1) + 1e-12) ** 0.5


def apply_action(command: Array, action: Array) -> Array:
    """Add an action to a command, and enforce both the increment and speed limits (eq. 4.3).

    Args:
        command: (..., 3) current command, within the speed limit.
        action: (..., 3) increment in units of `MAX_INCREMENT`. It is clipped to [-1, 1].
    """
    target = command + MAX_INCREMENT * action.clip(-1, 1)
    change = (
        target * (MAX_SPEED / compute_command_norm(target).clip(min=MAX_SPEED))[..., None] - command
    )
    # Projecting onto the speed limit can push one component's change above MAX_INCREMENT. Scaling
    # the change down satisfies both limits, because the set within the speed limit is convex.
    max_change = array_namespace(change).max(abs(change), axis=-1, keepdims=True)
    return command + change * (MAX_INCREMENT / max_change.clip(min=MAX_INCREMENT))


def ramp_command(command: Array, target: Array) -> Array:
    """Return the next (..., 3) command, moved toward `target` as far as the limits allow."""
    return apply_action(command, (target - command) / MAX_INCREMENT)
