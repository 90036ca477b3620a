"""Detects faults that no single reading shows: a slow loop, a frozen input, a lack of progress.

Motion is dead-reckoned from the commands that were sent, so no monitor depends on the sensor that
it checks. A displacement is (forward in m, left in m, turn in rad) in the robot's frame.
"""

from __future__ import annotations

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from .config import Safety

PERIOD_TOLERANCE = 1.15  # a loop may be this many times slower than the policy's step
MAX_LAG_PERIODS = 1.9  # a single late call, or two calls at half the rate, stay below it

RECENT_VALUE_COUNT = 4  # a stuck driver may cycle through its buffers

STALL_RADIUS = 1.0  # m
MIN_APPROACH = 0.25  # m beyond the closest approach so far, that count as progress
GOAL_JUMP_THRESHOLD = 0.3  # m further in one step, as when the caller moves on to a waypoint
MAX_INEFFECTIVE_APPROACH = 2.0  # m commanded towards the goal, without a change in its distance
FROZEN_GOAL_TOLERANCE = 0.01  # m
DISTANCE_TOLERANCE = 0.3  # m; sway and detector noise change the distance by less


class StopReason(Exception):
    """Its arguments are the state and the detail of a `Status`."""


class Pose(NamedTuple):
    position: complex = 0j  # x + iy, in m
    yaw: float = 0.0  # rad

    def advance(self, displacement: np.ndarray) -> Pose:
        forward, left, turn = displacement.tolist()
        offset = complex(forward, left) * cmath.exp(1j * (self.yaw + turn / 2))
        return Pose(self.position + offset, self.yaw + turn)


def measure_motion(displacement: np.ndarray) -> float:
    """Return the m walked plus the rad turned."""
    forward, left, turn = displacement.tolist()
    return math.hypot(forward, left) + abs(turn)


class LoopRateMonitor:
    """The policy integrates its motion over a fixed step, so a slower loop displaces its map."""

    def __init__(self, period: float) -> None:
        self._period, self._lag = period, 0.0

    def check(self, elapsed: float) -> None:
        """Raise `StopReason` while the intervals between calls stay longer than the period."""
        max_lag = MAX_LAG_PERIODS * self._period
        lag = self._lag + elapsed - PERIOD_TOLERANCE * min(elapsed, self._period)
        self._lag = min(max(lag, 0.0), max_lag)
        if lag > max_lag:
            raise StopReason(
                "loop_stalled",
                f"steps are {elapsed:.2f} s apart, but the policy needs one every "
                f"{self._period:g} s; process images in another thread, or use smaller ones",
            )


class RepetitionMonitor:
    """Measures how far the robot has moved while an input only repeated its recent values."""

    def __init__(self) -> None:
        self._recent_values: deque[object] = deque(maxlen=RECENT_VALUE_COUNT)
        self._motion = 0.0

    def record_motion(self, displacement: np.ndarray) -> None:
        self._motion += measure_motion(displacement)

    def measure_repetition(self, value: object) -> float:
        """Return the motion in m plus rad since the last new value. None is always new."""
        if value is None or value not in self._recent_values:
            self._recent_values.append(value)
            self._motion = 0.0
        return self._motion


class ProgressMonitor:
    """Decides when the robot is held back, or the goal is out of reach.

    A detour walks away from the goal, so either a new position or a new closest approach counts as
    progress for a time. A robot that follows its goal (a `goal_radius` of 0) need not approach.
    """

    def __init__(self, safety: Safety) -> None:
        self._safety = safety
        self._offset = Pose()  # from the position at which `_stall_seconds` began
        self._stall_seconds = self._detour_seconds = 0.0
        self._min_distance = self._last_distance = math.inf
        self._reference_distance, self._ineffective_approach = math.inf, 0.0
        self._reference_goal, self._frozen_motion = complex(math.inf), 0.0

    def check(
        self, goal: tuple[float, float], displacement: np.ndarray, seconds: float, is_waiting: bool
    ) -> None:
        """Record one interval of walking, and raise `StopReason` if the robot should give up.

        Args:
            goal: The distance in m and the bearing in rad, at the end of the interval.
            displacement: What was commanded during the interval.
            seconds: The length of the interval.
            is_waiting: Whether a moving obstacle is near, which pauses the timeouts.
        """
        distance, bearing = goal
        approach = displacement[0] * math.cos(bearing) + displacement[1] * math.sin(bearing)
        is_following = self._safety.goal_radius == 0
        self._check_goal_changes(cmath.rect(distance, bearing), displacement)
        if not is_following:
            self._check_effect(distance, approach)
        if not (is_waiting or (is_following and distance < STALL_RADIUS)):
            self._stall_seconds += seconds
            self._detour_seconds += seconds
        self._offset = self._offset.advance(displacement)
        if abs(self._offset.position) > STALL_RADIUS:
            self._offset, self._stall_seconds = Pose(), 0.0
        is_replaced = distance - self._last_distance > GOAL_JUMP_THRESHOLD
        if is_following or is_replaced or distance < self._min_distance - MIN_APPROACH:
            self._min_distance, self._detour_seconds = distance, 0.0
        self._last_distance = distance
        if self._stall_seconds >= self._safety.stall_timeout:
            raise StopReason(
                "goal_unreachable",
                f"the robot stayed within {STALL_RADIUS:g} m for {self._stall_seconds:.0f} s",
            )
        if self._detour_seconds >= self._safety.detour_timeout:
            raise StopReason(
                "goal_unreachable", f"the robot came no closer for {self._detour_seconds:.0f} s"
            )

    def _check_goal_changes(self, goal: complex, displacement: np.ndarray) -> None:
        self._frozen_motion += measure_motion(displacement)
        if abs(goal - self._reference_goal) > FROZEN_GOAL_TOLERANCE:
            self._reference_goal, self._frozen_motion = goal, 0.0
        if self._frozen_motion > MAX_INEFFECTIVE_APPROACH:
            detail = "the goal has fresh timestamps, but did not change while the robot moved"
            raise StopReason("no_progress", detail)

    def _check_effect(self, distance: float, approach: float) -> None:
        if abs(distance - self._reference_distance) > DISTANCE_TOLERANCE:
            self._reference_distance, self._ineffective_approach = distance, 0.0
        self._ineffective_approach += approach
        if self._ineffective_approach > MAX_INEFFECTIVE_APPROACH:
            raise StopReason(
                "no_progress",
                f"the goal stayed {distance:.1f} m away while the robot was commanded "
                f"{MAX_INEFFECTIVE_APPROACH:g} m towards it (to follow a receding goal, set "
                "goal_radius to 0)",
            )
