"""The logic of both ROS nodes: converts messages to a velocity and a status."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..manifest import get_gains
from ..perception.preprocessor import ImagePreprocessor
from ..watchdog import Decision, Reading, Status, Watchdog
from .conversions import get_roll_pitch, get_stamp
from .goal_tracker import GoalStreamDetector, GoalTracker, StampedMessage

NO_ORIENTATION_ERROR = "it holds no orientation; subscribe to the output of an orientation filter"


class ControllerOutput(NamedTuple):
    velocity: tuple[float, ...]  # m/s forward, m/s left, rad/s counterclockwise
    status: Status


class NavigationController:
    """Keeps the latest message of each input, and reads them when it steps. Not thread-safe.

    Args:
        watchdog: Runs the policy.
        front_end: Converts images to masks.
        imu_mounting: (3, 3) with the IMU's axes as columns, in the trunk frame. None is level.
        ignore_stamps: Whether to time each message by its arrival.
        base_frame: The trunk's frame, or None for `base_link` or `base_footprint`.
    """

    def __init__(
        self,
        watchdog: Watchdog,
        front_end: ImagePreprocessor,
        imu_mounting: np.ndarray | None = None,
        ignore_stamps: bool = False,
        base_frame: str | None = None,
    ) -> None:
        self.watchdog, self._front_end, self._base_frame = watchdog, front_end, base_frame
        self._imu_mounting, self._ignore_stamps = imu_mounting, ignore_stamps
        navigator = watchdog.navigator
        key = "twist_per_command"
        key = key if key in navigator.manifest else "velocity_per_command"  # a bundle of 0.1.0
        self.gains = get_gains(navigator.manifest, key, navigator.directory)
        self._last_step_time = self._next_step_time = -math.inf
        self._clear_inputs()

    def receive_message(self, role: str, message: Any, now: float) -> None:
        """Store a message. `role` is image, imu, odometry, detection, goal, reset or cancel."""
        if role == "reset":
            self.watchdog.reset()
            self._goal_stream = GoalStreamDetector()
            return
        if role == "cancel":
            self._goal.set_goal(None)
            self._goal_stream.record_cancel()
            self.watchdog.latch(Status("goal_missing", "cancelled"))
            return
        stamped = StampedMessage(message, now if self._ignore_stamps else get_stamp(message) or now)
        if role == "odometry":
            self._goal.update_odometry(stamped)
        elif role == "detection":
            self._goal.set_goal(stamped)
        elif role == "goal":
            self._receive_pose(stamped, now)
        else:
            self._sensors[role] = stamped

    def is_due(self, now: float) -> bool:
        return not self._last_step_time <= now < self._next_step_time - 1e-6

    def step(self, now: float) -> ControllerOutput:
        if now < self._last_step_time:  # a simulator or a bag restarted
            self._clear_inputs()
        period = self.watchdog.period
        is_on_time = abs(now - self._next_step_time) < period / 4
        self._last_step_time, self._next_step_time = (
            now,
            (self._next_step_time if is_on_time else now) + period,
        )
        tilt = self._read_tilt()
        decision = self.watchdog.step(now, self._read_mask(tilt), self._goal.get_reading(now), tilt)
        if decision.status.state == "arrived":
            self._goal.mark_reached()
        elif self.watchdog.is_goal_expired:
            self._goal.set_goal(None)
        return self._build_output(decision)

    def shut_down(self) -> ControllerOutput:
        """Step down the stopping ramp. Repeat it, a period apart, until the velocity is 0."""
        self._last_step_time += self.watchdog.period
        return self._build_output(self.watchdog.stop(self._last_step_time, Status("shutdown")))

    def _clear_inputs(self) -> None:
        self._sensors: dict[str, StampedMessage] = {}
        self._goal, self._goal_stream = GoalTracker(self._base_frame), GoalStreamDetector()

    def _receive_pose(self, pose: StampedMessage, now: float) -> None:
        """Only a current pose that is no part of a stream releases a latched stop."""
        age, max_age = now - pose.time, self.watchdog.safety.outage_timeout
        fault = ""
        if not abs(age) < max_age:
            fault = (
                f"it is stamped {abs(age):.0f} s {'ago' if age > 0 else 'ahead'}, and the limit "
                f"is {max_age:g}; send it with the current time, or synchronize the clocks"
            )
        self._goal.set_goal(pose, is_persistent=True, fault=fault)
        if not fault and self._goal_stream.is_deliberate(pose.message, now):
            self.watchdog.expect_new_goal()

    def _read_tilt(self) -> Reading | None:
        if "imu" not in self._sensors:
            return None
        imu, time = self._sensors["imu"]
        try:
            tilt = get_roll_pitch(imu, self._imu_mounting)
        except ValueError as error:
            return Reading(None, time, str(error))
        return Reading(tilt, time, "" if tilt else NO_ORIENTATION_ERROR)

    def _read_mask(self, tilt: Reading | None) -> Reading | None:
        if "image" not in self._sensors or tilt is None or tilt.fault:
            return None  # the watchdog reports the IMU first
        image, time = self._sensors["image"]
        layout = (image.encoding, image.width, image.height, image.step)
        try:
            mask = self._front_end.mask_of_bytes(
                image.data, *layout, tilt=tilt.value, big_endian=bool(image.is_bigendian)
            )
        except Exception as error:  # a user's segmenter may raise anything
            return Reading(None, time, str(error) or repr(error))
        return Reading(mask, time)

    def _build_output(self, decision: Decision) -> ControllerOutput:
        return ControllerOutput(tuple((decision.command * self.gains).tolist()), decision.status)
