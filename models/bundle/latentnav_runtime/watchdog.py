"""Lets the robot walk only with a live camera, a current goal, an upright trunk and progress.

watchdog = Watchdog(Navigator("models/bundle"))
command, status = watchdog.step(now, Reading(mask, t0), Reading(goal, t1), Reading(tilt, t2))
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .front_end import parse_training_camera
from .manifest import check_entry, get_gains
from .navigator import Navigator, validate_goal, validate_tilt
from .safety.camera_monitors import CameraMonitor, ViewHistory
from .safety.config import Safety as Safety
from .safety.monitors import LoopRateMonitor, ProgressMonitor, StopReason

# After these stops of the monitors, only a person can tell whether the robot should walk again.
LATCHING_STATES = ("no_progress", "goal_unreachable")
LOOK_TURN_FRACTION = 0.6  # of the speed limit, for turning to unobserved floor


class Reading(NamedTuple):
    """What a sensor measured, and when. `fault` says why it gave nothing usable."""

    value: Any
    time: float  # s, on the clock that `Watchdog.step` is given
    fault: str = ""


class Status(NamedTuple):
    """`state` is one word for programs, and `detail` is for people."""

    state: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.state}: {self.detail}" if self.detail else self.state


class Decision(NamedTuple):
    command: np.ndarray  # forward, left and turn, in gait units
    status: Status


class _Observation(NamedTuple):
    mask: np.ndarray
    goal: tuple[float, float]
    tilt: tuple[float, float]


WALKING = Status("walking")
LOOKING = Status("walking", "turning to see the floor before stepping onto it")


class Watchdog:
    """Call `step` at least four times a second, whatever has arrived, and send on its command.

    Calls between the policy's steps repeat its command, but notice a reason to stop sooner.
    """

    _latched_status: Status | None
    _arrived: bool
    _has_goal: bool
    _progress: ProgressMonitor
    _withdrawal_time: float  # when the goal became None, or infinity while there is one
    is_goal_expired: bool  # also if another latched stop is reported in place of `goal_expired`

    def __init__(self, navigator: Navigator, safety: Safety | None = None) -> None:
        self.navigator, self.safety = navigator, safety or Safety()
        manifest, directory = navigator.manifest, navigator.directory
        self.period = check_entry("step_seconds", manifest.get("step_seconds"), 0.01, 2, directory)
        if self.safety.loop_timeout <= self.period:
            raise ValueError(f"loop_timeout must be above the policy's step of {self.period:g} s")
        self._gains = np.array(get_gains(manifest, "velocity_per_command", directory))
        self._camera = parse_training_camera(manifest)
        self._max_speed = manifest["limits"]["speed"]
        self._loop_rate = LoopRateMonitor(self.period)
        self._command, self._walking_status = np.zeros(3, np.float32), WALKING
        self._views: ViewHistory | None = None  # None while the policy is not running
        self._last_call: float | None = None
        self._fault_free_seconds = math.inf
        self._next_policy_time = -math.inf
        self.reset()

    def step(
        self, now: float, mask: Reading | None, goal: Reading | None, tilt: Reading | None
    ) -> Decision:
        """Return the command for the latest readings: `Navigator.step`'s arguments with times.

        None means that nothing has arrived yet. A bad reading stops the robot and raises nothing.
        """
        elapsed = self._advance_clock(now)
        self._track_outage(now, has_goal=goal is not None)
        with suppress(StopReason):  # a fall latches even while another fault is reported
            self._get_tilt(now, tilt)
        try:
            self._check_clock(elapsed)
            displacement = self._record_motion(elapsed)
            observation = self._observe(now, mask, goal, tilt)
            self._fault_free_seconds += elapsed
            if self._latched_status or not (self._views or self._may_resume()):
                return self._brake(Status("resuming"), elapsed)
            is_waiting = self.navigator.has_moving_obstacle()
            self._progress.check(observation.goal, displacement, elapsed, is_waiting)
            self._walk(now, observation)
        except StopReason as reason:
            if reason.args[0] in LATCHING_STATES:
                self.latch(Status(*reason.args))
            return self._halt(Status(*reason.args), elapsed)
        self._stopped_seconds = 0.0
        return Decision(self._command.copy(), self._walking_status)

    def stop(self, now: float, status: Status) -> Decision:
        """Go down the ramp. Call it in place of `step` to stop for a reason of your own."""
        return self._halt(status, self._advance_clock(now))._replace(status=status)

    def latch(self, status: Status) -> None:
        """Make `step` stop the robot and report `status`, until `expect_new_goal` or `reset`."""
        self._views, self._fault_free_seconds = None, 0.0
        if self._latched_status is None:
            detail = "; ".join(filter(None, [status.detail, "send a new goal, or reset"]))
            self._latched_status = Status(status.state, detail)

    def expect_new_goal(self) -> None:
        """Announce a goal that a person has chosen. It has the effect of `reset`."""
        self.reset()

    def reset(self) -> None:
        """Release a latched stop, and forget an arrival and the progress so far."""
        self._latched_status = None
        self._arrived = self._has_goal = self.is_goal_expired = False
        self._stopped_seconds, self._withdrawal_time = 0.0, math.inf
        self._progress = ProgressMonitor(self.safety)
        self._camera_monitor = CameraMonitor(self._camera, self.safety.frozen_motion)

    def _advance_clock(self, now: float) -> float:
        elapsed = self.period if self._last_call is None else now - self._last_call
        self._last_call = now
        is_outage = self._has_goal and not self._arrived
        self._stopped_seconds = self._stopped_seconds + max(0.0, elapsed) if is_outage else 0.0
        return elapsed

    def _track_outage(self, now: float, has_goal: bool) -> None:
        """A brief None is a missed detection. A longer one withdraws the goal."""
        if now - self._withdrawal_time >= self.safety.goal_timeout:
            self._has_goal, self._stopped_seconds = False, 0.0
        if self._stopped_seconds >= self.safety.outage_timeout:
            self.is_goal_expired = True
            detail = f"the robot was stopped for {self._stopped_seconds:.0f} s"
            self.latch(Status("goal_expired", detail))
        self._has_goal |= has_goal
        self._withdrawal_time = math.inf if has_goal else min(self._withdrawal_time, now)

    def _get_tilt(self, now: float, tilt: Reading | None) -> tuple[float, float]:
        roll, pitch = _get_value("imu", tilt, now, self.safety.imu_timeout, validate_tilt)
        lean, limit = math.acos(math.cos(roll) * math.cos(pitch)), self.safety.max_tilt
        if lean > limit:
            self.latch(Status("tilted", f"{lean:.2f} rad from upright; the limit is {limit:g}"))
        return roll, pitch

    def _check_clock(self, elapsed: float) -> None:
        if not elapsed > 0:
            detail = f"time moved by {elapsed:.2f} s; use a monotonic clock"
            raise StopReason("clock_jumped", detail)
        if elapsed >= self.safety.loop_timeout:
            raise StopReason("loop_stalled", f"{elapsed:.2f} s passed between two steps")
        self._loop_rate.check(elapsed)

    def _record_motion(self, elapsed: float) -> np.ndarray:
        displacement = self._command * self._gains * elapsed
        self._camera_monitor.record_motion(displacement)
        if self._views:
            self._views.record_motion(displacement)
        return displacement

    def _observe(
        self, now: float, mask: Reading | None, goal: Reading | None, tilt: Reading | None
    ) -> _Observation:
        safety = self.safety
        roll, pitch = self._get_tilt(now, tilt)
        distance, bearing = _get_value("goal", goal, now, safety.goal_timeout, validate_goal)
        self._arrived = distance < safety.goal_radius + self._arrived * safety.goal_margin
        if self._arrived:
            self._progress = ProgressMonitor(safety)
            raise StopReason("arrived")
        checked_mask = _get_value(
            "camera", mask, now, safety.camera_timeout, self.navigator.validate_mask
        )
        self._camera_monitor.check(checked_mask)
        return _Observation(checked_mask, (distance, bearing), (roll, pitch))

    def _may_resume(self) -> bool:
        """A reset policy starts from a standing command, so the ramp must have ended."""
        return not self._command.any() and self._fault_free_seconds >= self.safety.resume_seconds

    def _walk(self, now: float, observation: _Observation) -> None:
        if self._views is None:
            self.navigator.reset()
            self._views = ViewHistory(self._camera, len(observation.mask))
            self._next_policy_time = -math.inf
        # A quarter of a period of slack lets a jittery caller step every time, and keeps a fast
        # one to the policy's own rate.
        if now < self._next_policy_time - self.period / 4:
            return
        self._next_policy_time = max(self._next_policy_time + self.period, now + 0.75 * self.period)
        try:
            command = self.navigator.step(*observation)
        except Exception as error:  # whatever it was, the robot must stop
            raise StopReason("policy_failed", str(error)) from None
        self._views.record_view(observation.mask)
        bearing = self._views.find_blind_bearing(command * self._gains)
        if bearing is not None:
            braked = [*self._shrink(self._command[:2], self.period), self._command[2]]
            turn = math.copysign(LOOK_TURN_FRACTION * self._max_speed, bearing)
            command = self.navigator.override_command(braked, [0.0, 0.0, turn])
        self._command, self._walking_status = command, WALKING if bearing is None else LOOKING

    def _halt(self, status: Status, elapsed: float) -> Decision:
        self._views, self._fault_free_seconds = None, 0.0
        return self._brake(status, elapsed)

    def _brake(self, status: Status, elapsed: float) -> Decision:
        """Time lost in a stall does not count: a drop from full speed to 0 can topple the biped."""
        seconds = elapsed if 0 < elapsed < self.period else self.period
        self._command = self._shrink(self._command, seconds)
        return Decision(self._command.copy(), self._latched_status or status)

    def _shrink(self, command: np.ndarray, seconds: float) -> np.ndarray:
        """Move a command straight towards zero, so that the robot keeps to its curve."""
        speed = math.hypot(*command.tolist())
        remaining = speed - self._max_speed * seconds / self.safety.stop_seconds
        return command * (remaining / speed) if remaining > 1e-6 else np.zeros_like(command)


def _get_value(
    sensor: str, reading: Reading | None, now: float, timeout: float, check: Callable[[Any], Any]
) -> Any:
    """Return `check(reading.value)`, or raise `StopReason` for a missing, old or bad reading."""
    if reading is None:
        raise StopReason(f"{sensor}_missing")
    try:
        if reading.fault:
            raise ValueError(reading.fault)
        age = now - reading.time
        if not age > -timeout:
            raise ValueError(f"it is stamped {-age:.2f} s ahead; synchronize the clocks")
        if age >= timeout:
            raise StopReason(f"{sensor}_stale", f"{age:.2f} s old; the limit is {timeout:g}")
        return check(reading.value)
    except (ValueError, TypeError) as error:
        raise StopReason(f"{sensor}_invalid", str(error)) from None
