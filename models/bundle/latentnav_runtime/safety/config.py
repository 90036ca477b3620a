"""The watchdog's thresholds. The ROS nodes have an option for each."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

MAY_BE_ZERO = ("goal_radius", "goal_margin", "resume_seconds")


def _define_setting(default: float, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Safety:
    """When to stop, and how."""

    goal_radius: float = _define_setting(0.4, "m: stop this near the goal; 0 never stops there")
    goal_margin: float = _define_setting(0.2, "m: a goal must move this far out of its radius")
    max_tilt: float = _define_setting(0.35, "rad: stop when the trunk leans this far from upright")
    camera_timeout: float = _define_setting(0.5, "s: stop when the latest image is this old")
    imu_timeout: float = _define_setting(0.5, "s: stop when the latest tilt is this old")
    goal_timeout: float = _define_setting(1.0, "s: stop when a detection or odometry is this old")
    loop_timeout: float = _define_setting(0.75, "s: stop when two steps are this far apart")
    stop_seconds: float = _define_setting(0.5, "s: from full speed to a zero command")
    resume_seconds: float = _define_setting(1.0, "s: without a fault, before walking again")
    frozen_motion: float = _define_setting(0.25, "m or rad: after this, an image must have changed")
    outage_timeout: float = _define_setting(30.0, "s: a stop of this length expires the goal")
    stall_timeout: float = _define_setting(80.0, "s: give up after this long within 1 m of a spot")
    detour_timeout: float = _define_setting(90.0, "s: give up after this long without approaching")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_number = isinstance(value, (int, float)) and math.isfinite(value)
            if not (is_number and (value > 0 or (value == 0 and name in MAY_BE_ZERO))):
                bound = "0 or more" if name in MAY_BE_ZERO else "above 0"
                raise ValueError(f"{name} must be a finite number, {bound}, not {value!r}")
        if self.max_tilt > math.pi / 2:
            raise ValueError(f"max_tilt is in radians, so at most 1.57, not {self.max_tilt:g}")
        if self.outage_timeout <= self.resume_seconds:
            raise ValueError(
                f"outage_timeout is {self.outage_timeout:g} s, so the robot could never resume; "
                f"set it above resume_seconds, {self.resume_seconds:g} s"
            )
