"""Computes the goal relative to the robot, from goal and odometry messages."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ..watchdog import Reading
from .conversions import (
    DEFAULT_BASE_FRAMES,
    check_odometry_frame,
    get_frame,
    get_pose_2d,
    get_position,
    is_base_frame,
    is_quaternion_set,
)

# Odometry that moves or turns further than this between two messages was reset or relocalized.
ODOMETRY_JUMP_THRESHOLD = 0.5  # m or rad
ODOMETRY_JUMP_RATE = 2.0  # m or rad more for each second between them

# Three poses are a stream if they come this quickly, or repeat one position at a steady rate.
STREAM_INTERVAL = 1.2  # s
REPEAT_DISTANCE = 0.5  # m
REPEAT_INTERVAL_TOLERANCE = 0.02


class StampedMessage(NamedTuple):
    message: Any
    time: float


class GoalStreamDetector:
    """Tells a goal that a person sent from those that a program keeps publishing.

    A stream may pause, as when a tracker loses its target, so it is remembered until a reset.
    """

    def __init__(self) -> None:
        self._time, self._interval, self._position = -math.inf, math.inf, (0.0, 0.0)
        self._has_streamed = False

    def record_cancel(self) -> None:
        """Poses with a cancel between them come from a person, however regular they are."""
        self._interval = math.inf

    def is_deliberate(self, pose: Any, now: float) -> bool:
        """Record a `PoseStamped`, and return whether a person seems to have sent it."""
        position, interval = (pose.pose.position.x, pose.pose.position.y), now - self._time
        is_repeat = math.dist(position, self._position) < REPEAT_DISTANCE
        is_steady = abs(interval - self._interval) < REPEAT_INTERVAL_TOLERANCE * interval
        is_fast = max(interval, self._interval) <= STREAM_INTERVAL
        self._has_streamed |= is_fast or (is_repeat and is_steady)
        self._time, self._interval, self._position = now, interval, position
        return not (self._has_streamed or (is_repeat and interval <= STREAM_INTERVAL))


class GoalTracker:
    """A goal in the odometry's frame is followed by odometry. One in the base frame is taken as is.

    Args:
        base_frame: The trunk's frame, or None for `base_link` or `base_footprint`.
    """

    def __init__(self, base_frame: str | None) -> None:
        self._base_frame = base_frame
        self._odometry: StampedMessage | None = None
        self._pose: tuple[float, ...] = ()  # the last valid one
        self._pose_time = 0.0
        self.set_goal(None)

    def set_goal(
        self, goal: StampedMessage | None, is_persistent: bool = False, fault: str = ""
    ) -> None:
        """Replace the goal.

        Args:
            goal: A `PoseStamped` or a `PointStamped`, or None to clear the goal.
            is_persistent: Whether it is sent once. Any other goal goes stale unless it is repeated.
            fault: Why it must not be followed, if so.
        """
        self._goal, self._is_persistent, self._fault = goal, is_persistent, fault
        self._is_reached = False
        self._jump = ""

    def update_odometry(self, odometry: StampedMessage) -> None:
        self._odometry = odometry
        try:
            pose = self._get_valid_pose(odometry.message)
        except ValueError:
            return  # `get_reading` reports it, if the goal needs odometry
        interval = max(odometry.time - self._pose_time, 0)
        if self._pose:
            distance = math.dist(pose[:2], self._pose[:2])
            turn = abs(math.remainder(pose[2] - self._pose[2], math.tau))
            if max(distance, turn) > ODOMETRY_JUMP_THRESHOLD + ODOMETRY_JUMP_RATE * interval:
                self._jump = f"{distance:.1f} m and {turn:.1f} rad in {interval:.2f} s"
        self._pose, self._pose_time = pose, odometry.time

    def mark_reached(self) -> None:
        """End a persistent goal, so that a robot that is carried away does not walk back."""
        self._is_reached = self._is_persistent

    def get_reading(self, now: float) -> Reading | None:
        """Return the goal's distance in m and bearing in rad, or None if there is no goal."""
        if self._goal is None:
            return None
        if self._fault:
            return Reading(None, now, self._fault)
        if self._is_reached:
            return Reading((0.0, 0.0), now)
        try:
            return self._transform_goal(self._goal)
        except ValueError as error:
            return Reading(None, now, str(error))

    def _transform_goal(self, goal: StampedMessage) -> Reading:
        x, y = get_position(goal.message)
        frame, odometry = get_frame(goal.message), self._odometry
        if is_base_frame(frame, self._base_frame):
            return Reading((math.hypot(x, y), math.atan2(y, x)), goal.time)
        remedy = f"send it in '{self._base_frame or DEFAULT_BASE_FRAMES[0]}' (see --base-frame)"
        if odometry is None:
            raise ValueError(
                f"it is in the frame '{frame}', and no odometry has arrived; "
                f"publish odometry in that frame, or {remedy}"
            )
        if not frame or frame != get_frame(odometry.message):
            raise ValueError(
                f"it is in the frame '{frame}'; {remedy} or in the odometry's "
                f"'{get_frame(odometry.message)}', which in RViz is the Fixed Frame"
            )
        if self._jump:
            raise ValueError(f"the odometry jumped by {self._jump}; send the goal again")
        robot_x, robot_y, yaw = self._get_valid_pose(odometry.message)
        x, y = x - robot_x, y - robot_y
        time = odometry.time if self._is_persistent else min(odometry.time, goal.time)
        return Reading((math.hypot(x, y), math.remainder(math.atan2(y, x) - yaw, math.tau)), time)

    def _get_valid_pose(self, odometry: Any) -> tuple[float, ...]:
        check_odometry_frame(odometry, self._base_frame)
        if not is_quaternion_set(odometry.pose.pose.orientation):
            raise ValueError("the odometry's quaternion is all zero; fix its publisher")
        try:
            return get_pose_2d(odometry)
        except ValueError as error:
            raise ValueError(f"in the odometry, {error}; fix its publisher") from None
