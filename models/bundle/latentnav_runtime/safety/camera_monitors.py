"""Checks that masks come from a live camera and show floor, and records where they looked."""

from __future__ import annotations

import cmath
import math

import numpy as np

from ..perception.obstacle_mask import get_unobserved
from ..perception.pinhole import Camera
from .monitors import Pose, RepetitionMonitor, StopReason

NEAR_ROW_COUNT = 16  # the lowest observed rows: the floor within 0.8 m, for the default camera
MAX_BLOCKED_FRACTION = 0.9  # of those rows; beside a wall, an obstacle fills at most 0.7

# A mask has no sensor noise, and a far obstacle hardly moves in it. So the motion, in m plus rad,
# after which an unchanged mask counts as frozen grows with the obstacle's distance.
MAX_FROZEN_MOTION = 1.5
FROZEN_MOTION_PER_DISTANCE = 0.25

VIEW_COUNT = 240  # a minute of policy steps
FOOTPRINT_RADIUS = 0.25  # m
START_CLEARANCE = 0.12  # m around the footprint that count as free where the robot starts
LOOKAHEAD_SECONDS = 0.5
MAX_FORWARD_BEARING = math.pi / 4  # rad; turning shows no more of the floor within this angle


class CameraMonitor(RepetitionMonitor):
    """Raises `StopReason` for a mask that shows no floor, or that repeats as the robot moves."""

    def __init__(self, camera: Camera, frozen_motion: float) -> None:
        super().__init__()
        self._camera, self._frozen_motion = camera, frozen_motion

    def check(self, mask: np.ndarray) -> None:
        """`mask` is (size, size), and may be the front end's `ObstacleMask`."""
        obstacles, observed = np.asarray(mask) != 0, ~get_unobserved(mask)
        near_rows = np.flatnonzero(observed.any(1))[-NEAR_ROW_COUNT:]
        blocked_count = np.count_nonzero(obstacles[near_rows])
        if blocked_count >= MAX_BLOCKED_FRACTION * np.count_nonzero(observed[near_rows]):
            raise StopReason(
                "camera_invalid",
                "the mask shows no floor in front of the robot; clear the way, or check that "
                "the mask is 0 on the floor",
            )
        fingerprint, max_motion = getattr(mask, "image_checksum", None), self._frozen_motion
        if fingerprint is None and obstacles.any():
            fingerprint, max_motion = obstacles.tobytes(), self._compute_max_motion(obstacles)
        if self.measure_repetition(fingerprint) > max_motion:
            raise StopReason(
                "camera_stale",
                "the image has fresh timestamps, but did not change while the robot moved; "
                "restart the camera's driver, or raise frozen_motion for a noise-free simulator",
            )

    def _compute_max_motion(self, obstacles: np.ndarray) -> float:
        size, camera = len(obstacles), self._camera
        lowest_row = np.flatnonzero(obstacles.any(1))[-1]
        depression = camera.pitch + math.atan2(
            lowest_row - size / 2, camera.compute_focal_length(size)
        )
        distance = camera.position[2] / math.tan(min(max(depression, 0.01), 1.5))
        motion = FROZEN_MOTION_PER_DISTANCE * distance
        return max(min(motion, MAX_FROZEN_MOTION), self._frozen_motion)


class ViewHistory:
    """The floor that the camera has shown since the policy was last reset.

    The policy takes floor that it has never seen for free, and may back or sidestep onto it.
    """

    def __init__(self, camera: Camera, size: int) -> None:
        self._camera, self._size = camera, size
        self._positions, self._yaws = np.zeros(VIEW_COUNT, complex), np.zeros(VIEW_COUNT)
        self._observed = np.zeros((VIEW_COUNT, size, size), bool)
        self._pose, self._view_count = Pose(), 0
        self._target: complex | None = None  # an unobserved point that the robot turns to face

    def record_motion(self, displacement: np.ndarray) -> None:
        self._pose = self._pose.advance(displacement)

    def record_view(self, mask: np.ndarray) -> None:
        index = self._view_count % VIEW_COUNT
        self._positions[index], self._yaws[index] = self._pose
        self._observed[index] = ~get_unobserved(mask)
        self._view_count += 1

    def find_blind_bearing(self, velocity: np.ndarray) -> float | None:
        """Return the bearing in rad to turn to before moving on, or None if no turn is needed.

        Args:
            velocity: What the policy asks for: m/s forward, m/s left and rad/s.
        """
        position, heading = self._pose.position, cmath.exp(1j * self._pose.yaw)
        translation = complex(velocity[0], velocity[1]) * heading
        if self._target is None and translation:
            reach = FOOTPRINT_RADIUS + LOOKAHEAD_SECONDS * abs(translation)
            leading_edge = position + reach * translation / abs(translation)
            self._target = None if self._is_observed(leading_edge) else leading_edge
        if self._target is None:
            return None
        bearing = cmath.phase((self._target - position) / heading)
        if abs(bearing) > MAX_FORWARD_BEARING:
            return bearing
        self._target = None
        return None

    def _is_observed(self, point: complex) -> bool:
        if abs(point) < FOOTPRINT_RADIUS + START_CLEARANCE:
            return True
        count, camera = min(self._view_count, VIEW_COUNT), self._camera
        local = (point - self._positions[:count]) * np.exp(-1j * self._yaws[:count])
        if (np.abs(local) < FOOTPRINT_RADIUS).any():
            return True
        offsets = np.column_stack([local.real, local.imag, np.zeros(count)]) - camera.position
        ahead, left, up = (offsets @ camera.axes).T
        scale = camera.compute_focal_length(self._size) / np.maximum(ahead, 1e-6)
        pixels = np.floor(self._size / 2 - np.stack([up, left]) * scale)
        in_view = np.flatnonzero(((pixels >= 0) & (pixels < self._size)).all(0))
        rows, columns = pixels[:, in_view].astype(int)
        return bool(self._observed[in_view, rows, columns].any())
