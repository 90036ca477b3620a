"""Ray casting against boxes and cylinders, for the obstacle mask and ranges, without OpenGL.

Constants from other modules are passed to compiled functions as arguments. Numba invalidates its
cache only when this file changes, so it would otherwise keep stale values.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from latentnav.task.types import MASK_SIZE, MAX_RANGE, RANGE_COUNT


def cast_mask(
    solids: np.ndarray, camera_position: np.ndarray, camera_axes: np.ndarray, focal_length: float
) -> np.ndarray:
    """Render the segmentation mask with one ray through the center of each pixel.

    Args:
        solids: (N,) obstacles from `pack_obstacles`.
        camera_position: (3,) position in the world frame, in m.
        camera_axes: (3, 3) matrix whose columns are the optical axis, the image's left and the
            image's up direction in the world frame.
        focal_length: Focal length in pixels.

    Returns:
        (MASK_SIZE, MASK_SIZE) uint8 label of the nearest obstacle, or 0 where none is hit.
    """
    return _cast_mask_kernel(solids, camera_position, camera_axes, focal_length, MASK_SIZE)


def cast_ranges(solids: np.ndarray, x: float, y: float, yaw: float) -> np.ndarray:
    """Cast a planar range scan from the world-frame pose (x, y, yaw).

    Returns:
        (RANGE_COUNT,) distances in m to the nearest obstacle, at most MAX_RANGE, ordered
        counterclockwise from the heading.
    """
    return _cast_ranges_kernel(solids, x, y, yaw, RANGE_COUNT, MAX_RANGE)


@njit(cache=True, inline="always")
def _intersect_slab(origin: float, direction: float, half_size: float) -> tuple[float, float]:
    """Return the ray parameters at which a ray enters and exits [-half_size, half_size]."""
    if direction == 0.0:
        return (-math.inf, math.inf) if abs(origin) <= half_size else (math.inf, -math.inf)
    a, b = (-half_size - origin) / direction, (half_size - origin) / direction
    return min(a, b), max(a, b)


@njit(cache=True, inline="always")
def _intersect_footprint(
    solid: Any, x: float, y: float, dx: float, dy: float
) -> tuple[float, float]:
    """Return the ray's entry and exit parameters for a 2D footprint; entry > exit is a miss."""
    x, y = x - solid.x, y - solid.y
    if solid.round:
        a, b = dx * dx + dy * dy, x * dx + y * dy
        discriminant = b * b - a * (x * x + y * y - solid.half_length**2)
        if discriminant <= 0.0:
            return math.inf, -math.inf
        return (-b - math.sqrt(discriminant)) / a, (-b + math.sqrt(discriminant)) / a
    cos, sin = solid.cos, solid.sin
    longitudinal = _intersect_slab(cos * x + sin * y, cos * dx + sin * dy, solid.half_length)
    lateral = _intersect_slab(cos * y - sin * x, cos * dy - sin * dx, solid.half_width)
    return max(longitudinal[0], lateral[0]), min(longitudinal[1], lateral[1])


@njit(cache=True)
def _compute_pixel_bounds(
    solid: Any, camera_position: np.ndarray, camera_axes: np.ndarray, focal_length: float, size: int
) -> tuple[int, int, int, int]:
    """Return a solid's half-open bounding box in the image as (top, bottom, left, right)."""
    half_size = size / 2
    top = left = math.inf
    bottom = right = -math.inf
    outcode = 0b1111  # one bit for each image edge that all corners so far are outside of
    for corner in range(8):
        longitudinal = solid.half_length if corner & 1 else -solid.half_length
        lateral = solid.half_width if corner & 2 else -solid.half_width
        x = solid.x + solid.cos * longitudinal - solid.sin * lateral - camera_position[0]
        y = solid.y + solid.sin * longitudinal + solid.cos * lateral - camera_position[1]
        z = (solid.height if corner & 4 else 0.0) - camera_position[2]
        depth = x * camera_axes[0, 0] + y * camera_axes[1, 0] + z * camera_axes[2, 0]
        u = -focal_length * (x * camera_axes[0, 1] + y * camera_axes[1, 1] + z * camera_axes[2, 1])
        v = -focal_length * (x * camera_axes[0, 2] + y * camera_axes[1, 2] + z * camera_axes[2, 2])
        edge = half_size * depth
        outcode &= (u > edge) + 2 * (-u > edge) + 4 * (v > edge) + 8 * (-v > edge)
        if depth > 1e-6:
            top, bottom = min(top, v / depth), max(bottom, v / depth)
            left, right = min(left, u / depth), max(right, u / depth)
        else:  # a corner behind the camera has no projection, so use the whole image
            top = left = -half_size
            bottom = right = half_size
    if outcode:
        return 0, 0, 0, 0
    return (
        int(max(top, -half_size) + half_size),
        math.ceil(min(bottom, half_size) + half_size),
        int(max(left, -half_size) + half_size),
        math.ceil(min(right, half_size) + half_size),
    )


@njit(cache=True)
def _cast_mask_kernel(
    solids: np.ndarray,
    camera_position: np.ndarray,
    camera_axes: np.ndarray,
    focal_length: float,
    size: int,
) -> np.ndarray:
    mask = np.zeros((size, size), np.uint8)
    depth = np.full((size, size), np.inf)
    center = (size - 1) / 2
    # With a single label, the depth order does not affect the mask.
    has_single_label = (solids["label"][1:] == solids["label"][:-1]).all()
    for solid in solids:
        top, bottom, first_column, end_column = _compute_pixel_bounds(
            solid, camera_position, camera_axes, focal_length, size
        )
        for row in range(top, bottom):
            up = (center - row) / focal_length
            for column in range(first_column, end_column):
                if has_single_label and mask[row, column]:
                    continue
                left = (center - column) / focal_length
                dx = camera_axes[0, 0] + left * camera_axes[0, 1] + up * camera_axes[0, 2]
                dy = camera_axes[1, 0] + left * camera_axes[1, 1] + up * camera_axes[1, 2]
                dz = camera_axes[2, 0] + left * camera_axes[2, 1] + up * camera_axes[2, 2]
                t_enter, t_exit = _intersect_footprint(
                    solid, camera_position[0], camera_position[1], dx, dy
                )
                t_enter_z, t_exit_z = _intersect_slab(
                    camera_position[2] - solid.height / 2, dz, solid.height / 2
                )
                t_hit = max(t_enter, t_enter_z, 0.0)
                if t_hit <= min(t_exit, t_exit_z, depth[row, column]):
                    mask[row, column], depth[row, column] = solid.label, t_hit
    return mask


@njit(cache=True)
def _cast_ranges_kernel(
    solids: np.ndarray, x: float, y: float, yaw: float, ray_count: int, max_range: float
) -> np.ndarray:
    ranges = np.full(ray_count, max_range)
    for ray in range(ray_count):
        angle = yaw + 2 * math.pi * ray / ray_count
        dx, dy = math.cos(angle), math.sin(angle)
        for solid in solids:
            t_enter, t_exit = _intersect_footprint(solid, x, y, dx, dy)
            if max(t_enter, 0.0) <= t_exit:
                ranges[ray] = min(ranges[ray], max(t_enter, 0.0))
    return ranges
