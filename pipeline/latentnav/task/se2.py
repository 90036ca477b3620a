"""Rigid transforms in the plane, SE(2), for NumPy arrays and torch tensors.

A pose is (..., 3): x and y in m, and counterclockwise yaw in rad. Its frame has x forward and y
left.
"""

from array_api_compat import array_namespace

from latentnav.task.types import Array


def wrap_to_pi(angle: Array) -> Array:
    """Wrap angles in rad to [-π, π]."""
    xp = array_namespace(angle)
    return xp.atan2(xp.sin(angle), xp.cos(angle))


def compose_poses(pose: Array, motion: Array) -> Array:
    """Return the pose reached from `pose` by `motion`, a (..., 3) pose in the frame of `pose`."""
    xp = array_namespace(pose)
    cos, sin = xp.cos(pose[..., 2:]), xp.sin(pose[..., 2:])
    forward, left = motion[..., :1], motion[..., 1:2]
    displacement = [cos * forward - sin * left, sin * forward + cos * left, motion[..., 2:]]
    return pose + xp.concat(displacement, axis=-1)


def transform_to_local(pose: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Transform the world points (x, y) to forward and left coordinates in the frame of `pose`."""
    xp = array_namespace(pose)
    cos, sin = xp.cos(pose[..., 2]), xp.sin(pose[..., 2])
    dx, dy = x - pose[..., 0], y - pose[..., 1]
    return cos * dx + sin * dy, cos * dy - sin * dx


def convert_to_polar(x: Array, y: Array) -> tuple[Array, Array]:
    """Return the distance in m and the counterclockwise bearing in rad of the points (x, y)."""
    xp = array_namespace(x)
    # The offset avoids (0, 0), where the bearing would depend on the signs of the zeros.
    return xp.sqrt(x * x + y * y), xp.atan2(y, x + 1e-9)


def convert_to_cartesian(distance: Array, bearing: Array) -> tuple[Array, Array]:
    """Return x and y in m. This is the inverse of `convert_to_polar`."""
    xp = array_namespace(distance)
    return distance * xp.cos(bearing), distance * xp.sin(bearing)
