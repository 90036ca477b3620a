"""Planar geometry for the motion and sensor models of the simulators and the filter."""

import math

from latentnav.localization.kernels.jit import compile_kernel


@compile_kernel
def wrap_to_pi(angle: float) -> float:
    """Wrap an angle in radians to [-π, π)."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@compile_kernel
def compute_range_bearing(
    x: float, y: float, heading: float, target_x: float, target_y: float
) -> tuple[float, float]:
    """Return the range and bearing of a target point from a pose (eq. 10 and 11 for the goal)."""
    dx, dy = target_x - x, target_y - y
    return math.sqrt(dx * dx + dy * dy), wrap_to_pi(math.atan2(dy, dx) - heading)


@compile_kernel
def compute_endpoint(
    x: float, y: float, heading: float, distance: float, bearing: float
) -> tuple[float, float]:
    """Return the world (x, y) of the point at `distance` and `bearing` from a pose."""
    return x + distance * math.cos(heading + bearing), y + distance * math.sin(heading + bearing)
