"""Extracts numbers from ROS messages, whether rospy, cyclonedds or rosbags decoded them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

# REP 105 and REP 120 give these two frames the same heading and position on the floor.
DEFAULT_BASE_FRAMES = ("base_link", "base_footprint")
NED_SUFFIX = "_ned"  # REP 145: the IMU's orientation is relative to a world frame with z down
FORWARD_RIGHT_DOWN = np.diag([1.0, -1.0, -1.0])  # a level NED device's axes, in the trunk frame


def require_finite(*values: float) -> tuple[float, ...]:
    if not all(map(math.isfinite, values)):
        raise ValueError("a value is NaN or infinite")
    return values


def get_stamp(message: Any) -> float:
    """Return the header's time in seconds. 0 means that the publisher did not set it."""
    stamp = message.header.stamp
    whole, nano = (stamp.sec, stamp.nanosec) if hasattr(stamp, "sec") else (stamp.secs, stamp.nsecs)
    return whole + 1e-9 * nano


def get_frame(message: Any) -> str:
    return message.header.frame_id.lstrip("/")


def is_base_frame(frame: str, base_frame: str | None) -> bool:
    """Return whether `frame` is exactly `base_frame`, or a default base frame if that is None."""
    return frame.lstrip("/") in ((base_frame.lstrip("/"),) if base_frame else DEFAULT_BASE_FRAMES)


def check_odometry_frame(odometry: Any, base_frame: str | None) -> None:
    """Raise `ValueError` unless an `Odometry` message is the pose of the base frame."""
    if not is_base_frame(odometry.child_frame_id, base_frame):
        raise ValueError(
            f"the odometry's child_frame_id is '{odometry.child_frame_id}', not the base frame "
            f"'{base_frame or DEFAULT_BASE_FRAMES[0]}'; use the trunk's odometry, and give the "
            "trunk's frame (x forward, z up) with --base-frame"
        )


def is_quaternion_set(quaternion: Any) -> bool:
    return any((quaternion.w, quaternion.x, quaternion.y, quaternion.z))


def get_roll_pitch(imu: Any, mounting: np.ndarray | None = None) -> tuple[float, float] | None:
    """Return the trunk's roll and pitch in radians, or None if `imu` has no orientation.

    Args:
        imu: A `sensor_msgs/Imu`.
        mounting: (3, 3) with the axes of the message's frame as columns, in the trunk frame. By
            default the IMU is level and faces forward, with z down if its frame is `*_ned`.
    """
    if imu.orientation_covariance[0] == -1 or not is_quaternion_set(imu.orientation):
        return None
    w, x, y, z = _get_components(imu.orientation)
    up = np.array(
        require_finite(2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z)
    )
    if get_frame(imu).endswith(NED_SUFFIX):
        up, mounting = -up, FORWARD_RIGHT_DOWN if mounting is None else mounting
    ahead, left, above = up if mounting is None else mounting @ up
    return math.atan2(left, above), math.atan2(-ahead, math.hypot(left, above))


def get_pose_2d(message: Any) -> tuple[float, ...]:
    """Return x, y and yaw. An all-zero quaternion gives a yaw of 0."""
    pose = getattr(message.pose, "pose", message.pose)
    w, x, y, z = _get_components(pose.orientation)
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return require_finite(pose.position.x, pose.position.y, yaw)


def get_position(message: Any) -> tuple[float, ...]:
    """Return x and y of a `PointStamped` or a `PoseStamped`."""
    point = message.point if hasattr(message, "point") else message.pose.position
    return require_finite(point.x, point.y)


def _get_components(quaternion: Any) -> tuple[float, ...]:
    """Return w, x, y and z. The formulas above hold for a quaternion of any norm."""
    return require_finite(quaternion.w, quaternion.x, quaternion.y, quaternion.z)
