"""Segments depth images by the height of each point above the floor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .obstacle_mask import BlindCameraError, dilate_mask, erode_mask
from .pinhole import Camera

SATURATED_DEPTH = 65535  # drivers report it for "no reading", like 0
MIN_VALID_FRACTION = 0.1  # of the samples below the horizon
DROP_TOLERANCE_FACTOR = 2  # a drop must be this many times deeper than the lowest obstacle is high

# The floor in front of the robot, on which a missing reading is not taken for free space.
PATH_HALF_WIDTH = 0.4  # m
AVOID_DISTANCE = 2.0  # m; a region without readings within it is an obstacle
STOP_DISTANCE = 1.0  # m
MAX_INVALID_FRACTION = 0.3  # of the samples within STOP_DISTANCE
DROPOUT_RADIUS = 2  # samples; regions without readings up to twice this across are sensor noise

# The floor on which the depth's scale is checked.
SCALE_CHECK_DISTANCE = 3.0  # m
MAX_FLOOR_ERROR = 0.3  # m below z = 0, for the median point


@dataclass(frozen=True)
class HeightThreshold:
    lowest: float = 0.05  # m above the floor
    slope: float = 0.02  # m more for each m of distance, for errors in the tilt and the mounting
    highest: float = 1.8  # m; the robot walks under what is above this
    scale: float | None = None  # m in one unit of depth; by default 0.001 for integers, else 1

    def __post_init__(self) -> None:
        if not 0 <= self.lowest < self.highest:
            raise ValueError(f"lowest is {self.lowest}; give meters from 0 up to highest")
        if not 0 <= self.slope < 1:
            raise ValueError(f"slope is {self.slope}; give meters per meter, from 0 up to 1")
        if self.scale is not None and not 1e-6 <= self.scale <= 1:
            raise ValueError(f"scale is {self.scale}; give the meters in one unit, such as 0.001")

    def match_points(self, points: np.ndarray) -> np.ndarray:
        """Return which of (3, ...) points are obstacles. The floor is z = 0; NaN is none."""
        return (points[2] > self._compute_min_height(points)) & (points[2] < self.highest)

    def matches_drop(self, points: np.ndarray) -> np.ndarray:
        """Return which of (3, ...) points lie below the floor, in a hole or down a step."""
        return points[2] < -DROP_TOLERANCE_FACTOR * self._compute_min_height(points)

    def extend_to_floor(self, points: np.ndarray) -> np.ndarray:
        """Return (3, 3N) points between (3, N) obstacle points' thresholds and the floor.

        Without those a wall would begin at `lowest`, and a table at its top, so both would seem
        further off than they are.
        """
        min_height = self._compute_min_height(points)
        return np.hstack(
            [np.vstack([points[:2], fraction * min_height]) for fraction in (0, 0.5, 1)]
        )

    def _compute_min_height(self, points: np.ndarray) -> np.ndarray:
        x, y, _ = points
        return self.lowest + self.slope * np.sqrt(x * x + y * y)


class DepthLabels(NamedTuple):
    """(H, W) bool arrays over the samples of the training camera's view."""

    raised: np.ndarray  # a reading above the floor
    blocked: np.ndarray  # raised, below the floor, too near, or without readings on the path ahead
    unobserved: np.ndarray


def convert_to_meters(depth: np.ndarray, scale: float | None = None) -> np.ndarray:
    """Return float32 depths, with NaN where there is no reading (REP 117 and 118)."""
    is_integer = depth.dtype.kind == "u"
    meters = depth.astype(np.float32) * np.float32(scale or (0.001 if is_integer else 1))
    return np.where((depth > 0) & (depth < SATURATED_DEPTH), meters, np.nan)


def label_depth(
    key: HeightThreshold,
    camera_position: np.ndarray,
    rays: np.ndarray,
    readings: np.ndarray,
    in_view: np.ndarray,
) -> tuple[DepthLabels, np.ndarray]:
    """Classify depth samples, and return the labels and the (3, H, W) points in the level frame.

    Args:
        key: The heights at which obstacles begin and end.
        camera_position: (3,) in m. The floor is z = 0, x is forward and y is left.
        rays: (3, H, W) each sample's displacement in that frame for 1 m of depth.
        readings: (H, W) depths, as the sensor gave them.
        in_view: (H, W) whether the image contains the sample.

    Raises:
        BlindCameraError: Too much of the floor, or of the path just ahead, has no reading.
        ValueError: The floor is not at z = 0, so the depth's unit or the mounting is wrong.
    """
    depths = np.where(in_view, convert_to_meters(readings, key.scale), np.nan)
    points = camera_position[:, None, None] + rays * depths
    too_near = in_view & np.isneginf(readings)  # REP 117
    valid = np.isfinite(depths) | too_near
    on_floor = in_view & (rays[2] < 0)
    if np.count_nonzero(valid & on_floor) <= MIN_VALID_FRACTION * np.count_nonzero(on_floor):
        raise BlindCameraError(
            "the depth image has almost no readings of the floor; uncover the camera"
        )
    floor_x, floor_y = camera_position[:2, None, None] + rays[:2] * (
        camera_position[2] / np.maximum(-rays[2], 1e-6)
    )
    _check_floor_height(points[2][on_floor & (floor_x < SCALE_CHECK_DISTANCE)])

    invalid = in_view & ~dilate_mask(valid, 1)  # an isolated dropout takes its neighbors' label
    on_path = on_floor & (np.abs(floor_y) < PATH_HALF_WIDTH)
    _check_path_observed(invalid[on_path & (floor_x < STOP_DISTANCE)])
    gaps = dilate_mask(erode_mask(in_view & ~valid, DROPOUT_RADIUS), DROPOUT_RADIUS)

    raised = key.match_points(points)
    blocked = raised | key.matches_drop(points) | too_near
    blocked |= ~valid & dilate_mask(blocked, 1)
    blocked |= gaps & on_path & (floor_x < AVOID_DISTANCE)
    return DepthLabels(raised, blocked, invalid), points


def _check_floor_height(heights: np.ndarray) -> None:
    """Obstacles only raise points above the floor, so points below it show an error."""
    too_low = heights < -MAX_FLOOR_ERROR
    if 2 * np.count_nonzero(too_low) > np.count_nonzero(np.isfinite(heights)):
        raise ValueError(
            f"the depth image puts the floor {-np.median(heights[too_low]):.1f} m too low; set "
            "obstacles.scale to the meters in one unit of depth, and check the mounting"
        )


def _check_path_observed(invalid: np.ndarray) -> None:
    if np.count_nonzero(invalid) > MAX_INVALID_FRACTION * invalid.size:
        raise BlindCameraError(
            f"{invalid.mean():.0%} of the floor within {STOP_DISTANCE:g} m ahead has no depth "
            f"reading, and the limit is {MAX_INVALID_FRACTION:.0%}; look for glass, a black "
            "surface or a covered lens"
        )


def project_points_to_mask(
    points: np.ndarray, training_camera: Camera, trunk_rotation: np.ndarray, size: int
) -> np.ndarray:
    """Return the (size, size) pixels of (3, N) level-frame points, for a (3, 3) trunk rotation."""
    ahead, left, up = (trunk_rotation @ training_camera.axes).T @ (
        points - np.array(training_camera.position)[:, None]
    )
    scale = training_camera.compute_focal_length(size) / np.maximum(ahead, 1e-6)
    # A foot's row is the lowest one whose center is on the obstacle.
    rows, columns = np.floor(size / 2 - up * scale - 0.5), np.floor(size / 2 - left * scale)
    inside = (rows >= 0) & (rows < size) & (columns >= 0) & (columns < size)
    mask = np.zeros((size, size), bool)
    mask[rows[inside].astype(int), columns[inside].astype(int)] = True
    return mask
