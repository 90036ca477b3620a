"""Cover the part of a triangle mesh that a robot can hit with upright boxes.

The surface between `FLOOR_TOLERANCE` and `HEADROOM` is rasterized into a height map, so rooms and
doorways stay open. Rasterization is conservative: a cell that the surface touches is occupied.
"""

import math
from itertools import islice

import numpy as np
from numba import njit
from scipy import ndimage

from latentnav.task.importers.ros_map import cover_with_rectangles
from latentnav.task.importers.types import round_coordinates
from latentnav.task.scenes.schema import MAX_OBSTACLES, MIN_LENGTH, Box
from latentnav.utils.exceptions import FormatError

FLOOR_TOLERANCE = 0.02  # m; anything up to this height is walked on
HEADROOM = 1.5  # m; anything from this height up is walked under
CELL_SIZE = 0.05  # m, at most
MAX_SLAB_HEIGHT = 0.3  # m; a lower surface may be a raised floor
# Cells between two of these heights in m may form one box. The low bands are narrow, so that a
# raised floor does not take the height of what stands on it.
HEIGHT_BAND_EDGES = np.array([0, 0.1, MAX_SLAB_HEIGHT, 0.6, 1.0, HEADROOM])
MAX_CELLS = 64_000_000
MIN_CAVITY_WIDTH = 7  # cells; a narrower enclosed region cannot contain a robot
# The winding number is 1 inside a closed solid and 0 outside. An open surface, such as a room of
# single-sided walls or a roof, gives about 0.5 or less.
MIN_SOLID_WINDING = 0.75
EPSILON = 1e-6  # m


def convert_triangles_to_boxes(triangles: np.ndarray, context: str) -> tuple[Box, ...]:
    """Return boxes that stand on the floor and contain the mesh's part below `HEADROOM`.

    Args:
        triangles: (N, 3, 3) vertices in m, with the floor at z = 0.
        context: The prefix of error messages.
    """
    z = triangles[..., 2]
    is_reachable = (z.max(axis=1) > FLOOR_TOLERANCE + EPSILON) & (
        z.min(axis=1) < HEADROOM - EPSILON
    )
    if not is_reachable.any():
        return ()
    yaw = _estimate_wall_direction(triangles[is_reachable])
    cos, sin = math.cos(yaw), math.sin(yaw)
    grid_to_world = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    triangles = triangles @ grid_to_world

    # The grid spans the mesh exactly, so that a box-shaped mesh gives that box.
    points = triangles[is_reachable, :, :2].reshape(-1, 2)
    extent = np.maximum(np.ptp(points, axis=0), 2 * MIN_LENGTH)
    origin = (points.min(axis=0) + points.max(axis=0) - extent) / 2
    cell_counts = np.ceil(extent / CELL_SIZE - EPSILON)
    if not cell_counts.prod() <= MAX_CELLS:
        raise FormatError(
            f"{context}: the shape spans {extent[0]:g} by {extent[1]:g} m, more than "
            f"{MAX_CELLS * CELL_SIZE**2:,.0f} m²; check its units and <scale>, or --skip it"
        )
    cell_size = extent / cell_counts
    triangles[..., :2] = (triangles[..., :2] - origin) / cell_size
    heights = np.zeros(cell_counts.astype(int), np.float32)
    _rasterize_triangles(triangles[is_reachable], heights)
    _fill_solid_interiors(heights, triangles * [*cell_size, 1], cell_size)

    boxes = []
    bands = np.searchsorted(HEIGHT_BAND_EDGES + EPSILON, heights).astype(np.uint8)
    for band in range(bands.max(), 0, -1):
        in_band = bands == band
        for cells in islice(cover_with_rectangles(bands >= band, in_band), MAX_OBSTACLES + 1):
            low, high = cell_size * np.array([(axis.start, axis.stop) for axis in cells]).T
            center = grid_to_world[:2, :2] @ (origin + (low + high) / 2)
            height = heights[cells][in_band[cells]].max()
            x, y, box_yaw, *size = round_coordinates(np.r_[center, yaw, high - low, height])
            boxes.append(Box.parse({"position": (x, y), "yaw": box_yaw, "size": size}, context))
    return tuple(boxes)


def _estimate_wall_direction(triangles: np.ndarray) -> float:
    """Return the yaw, from -π/4 to π/4, with which the largest vertical area is aligned."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    fourth_powers = (normals[:, 0] + 1j * normals[:, 1]) ** 4  # equal for perpendicular walls
    yaws, areas = np.angle(fourth_powers) / 4, abs(fourth_powers) ** 0.25
    bins = np.rint(np.degrees(yaws)).astype(int) % 90
    in_mode = bins == np.bincount(bins, areas).argmax()
    return float(yaws[in_mode][areas[in_mode].argmax()]) if areas.any() else 0.0


def _fill_solid_interiors(
    heights: np.ndarray, triangles: np.ndarray, cell_size: np.ndarray
) -> None:
    """Occupy the enclosed regions of `heights` that are inside a solid, such as a tall pillar.

    Args:
        heights: (X, Y) height map, modified in place.
        triangles: (N, 3, 3) the whole mesh in m, relative to the corner of cell (0, 0).
        cell_size: (2,) in m.
    """
    labels, _ = ndimage.label(heights == 0)
    open_labels = set(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]].tolist())
    for label, bounds in enumerate(ndimage.find_objects(labels), 1):
        if label in open_labels:
            continue
        window = tuple(slice(axis.start - 1, axis.stop + 1) for axis in bounds)
        region = labels[window] == label
        clearance = ndimage.distance_transform_cdt(region)
        if 2 * clearance.max() > MIN_CAVITY_WIDTH:
            cell = np.add(
                np.unravel_index(clearance.argmax(), region.shape), [axis.start for axis in window]
            )
            point = np.r_[(cell + 0.5) * cell_size, HEADROOM / 2]
            if _compute_winding_number(triangles - point) < MIN_SOLID_WINDING:
                continue
        boundary = ndimage.binary_dilation(region) & ~region
        heights[window][region] = heights[window][boundary].min()


def _compute_winding_number(triangles: np.ndarray) -> float:
    """Return the signed solid angle of the triangles from the origin, as a fraction of 4π."""
    a, b, c = (triangles / np.linalg.norm(triangles, axis=2, keepdims=True)).swapaxes(0, 1)
    denominators = 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a)
    return float(np.arctan2(np.vecdot(a, np.cross(b, c)), denominators).sum() / math.tau)


@njit(cache=True)
def _rasterize_triangles(triangles: np.ndarray, heights: np.ndarray) -> None:
    """Raise each cell of `heights` to the top of the surface in it. x and y are in cells."""
    scratch, band, strip, cell = np.empty((4, 16, 3))  # each half-space adds at most one vertex
    for triangle in triangles:
        band_count = _clip_polygon(triangle, 3, 2, FLOOR_TOLERANCE, HEADROOM, scratch, band)
        for i in range(*_compute_cell_range(band, band_count, 0, heights.shape[0])):
            strip_count = _clip_polygon(band, band_count, 0, i - 0.0, i + 1.0, scratch, strip)
            for j in range(*_compute_cell_range(strip, strip_count, 1, heights.shape[1])):
                count = _clip_polygon(strip, strip_count, 1, j - 0.0, j + 1.0, scratch, cell)
                for k in range(count):
                    top = cell[k, 2]
                    if top >= HEADROOM:  # clipped, so the surface continues upward
                        top = max(triangle[0, 2], triangle[1, 2], triangle[2, 2])
                    heights[i, j] = max(heights[i, j], top)


@njit(cache=True)
def _compute_cell_range(polygon: np.ndarray, count: int, axis: int, size: int) -> tuple[int, int]:
    """Return the start and stop index of the cells that the first `count` vertices span."""
    if count == 0:
        return 0, 0
    low = high = polygon[0, axis]
    for k in range(1, count):
        low, high = min(low, polygon[k, axis]), max(high, polygon[k, axis])
    start = min(max(math.floor(low + EPSILON), 0), size - 1)
    return start, min(max(math.ceil(high - EPSILON), start + 1), size)


@njit(cache=True)
def _clip_polygon(
    polygon: np.ndarray,
    count: int,
    axis: int,
    low: float,
    high: float,
    scratch: np.ndarray,
    output: np.ndarray,
) -> int:
    """Clip a convex polygon to [low, high] along `axis` (Sutherland-Hodgman).

    Reads the first `count` vertices of `polygon`, and returns the vertex count in `output`.
    """
    count = _clip_to_half_space(polygon, count, axis, low - 2 * EPSILON, 1.0, scratch)
    return _clip_to_half_space(scratch, count, axis, high + 2 * EPSILON, -1.0, output)


@njit(cache=True)
def _clip_to_half_space(
    polygon: np.ndarray, count: int, axis: int, bound: float, sign: float, output: np.ndarray
) -> int:
    output_count = 0
    for k in range(count):
        start, end = polygon[k], polygon[(k + 1) % count]
        start_distance, end_distance = sign * (start[axis] - bound), sign * (end[axis] - bound)
        if start_distance >= 0 and output_count < len(output):
            for a in range(3):
                output[output_count, a] = start[a]
            output_count += 1
        if start_distance * end_distance < 0 and output_count < len(output):
            fraction = start_distance / (start_distance - end_distance)
            for a in range(3):
                output[output_count, a] = start[a] + fraction * (end[a] - start[a])
            output_count += 1
    return output_count
