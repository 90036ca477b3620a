"""Detection of images that contradict the robot's motion. Removing them leaves a gap in the log."""

from typing import NamedTuple

import numpy as np

from latentnav.data.formats.rosbag.resampling import CommandHistory
from latentnav.data.formats.rosbag.time_series import BagTimeSeries


class MotionThreshold(NamedTuple):
    """The translation and the rotation above which the robot counts as having moved."""

    distance: float  # m
    angle: float  # rad

    def is_exceeded(self, displacements: np.ndarray) -> np.ndarray:
        """Return which of (N, 3) changes in x, y and yaw exceed the threshold."""
        x, y, yaw = displacements.T
        return (np.hypot(x, y) > self.distance) | (abs(yaw) > self.angle)


IMAGE_MOTION = MotionThreshold(0.1, 0.1)  # changes a raw image
MASK_MOTION = MotionThreshold(0.5, 0.15)  # changes a 64×64 mask of a distant obstacle
UNCOMMANDED_MOTION = MotionThreshold(0.5, 0.5)
MOTION_WINDOW = 10.0  # s; over a longer time, a standing robot's odometry drifts as far


def find_frozen_images(
    series: BagTimeSeries, commands: CommandHistory, threshold: MotionThreshold, max_gap: float
) -> np.ndarray:
    """Return which images repeat the previous one, for over `max_gap` s in which the robot moves.

    Motion comes from the odometry, or else from `commands`. A NaN checksum never repeats.
    """
    times, checksums = series.camera.times, series.camera.values[:, 1]
    is_repeat = np.r_[False, checksums[1:] == checksums[:-1]]
    run_ids = (~is_repeat).cumsum()
    run_starts = np.searchsorted(run_ids, run_ids)
    run_ends = np.searchsorted(run_ids, run_ids, side="right") - 1
    window_ends = np.minimum(run_ends, np.searchsorted(times, times + MOTION_WINDOW))
    poses = (
        series.pose.interpolate_values(times) if series.pose else commands.integrate_velocity(times)
    )
    has_moved = threshold.is_exceeded(poses[window_ends] - poses)
    is_long = times[run_ends] - times[run_starts] > max_gap
    return is_repeat & is_long & np.isin(run_ids, run_ids[has_moved])


def find_uncommanded_images(series: BagTimeSeries) -> np.ndarray:
    """Return which images precede the first `Twist`, if the robot was already moving.

    It then followed a command that was sent before the recording started.
    """
    is_early = series.camera.times < series.velocity.times[0]
    if series.pose is None:
        return np.zeros_like(is_early)
    poses = series.pose.interpolate_values(series.camera.times[is_early])
    return is_early & UNCOMMANDED_MOTION.is_exceeded(poses - poses[:1]).any()
