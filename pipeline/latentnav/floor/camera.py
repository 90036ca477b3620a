"""The floor camera's calibration, and inverse perspective mapping of its images to a top view.

In the top view, the appearance of a floor patch does not depend on the camera's perspective.
"""

import math
import tomllib
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator
from scipy.spatial.transform import Rotation

from latentnav.floor.opencv import cv2
from latentnav.utils.exceptions import ConfigError
from latentnav.utils.io import read_text
from latentnav.utils.schema import FiniteFloat, PositiveFloat, PositiveInt, Schema

MAX_CONFIG_BYTES = 100_000
DISTORTION_LENGTHS = (0, 4, 5, 8, 12, 14)
# The columns are the image's right, its down and the optical axis, for a camera that faces +x.
OPTICAL_TO_ROBOT_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
MAX_TOP_VIEW_SIZE = 800  # pixels per side; bounds the processing time for any camera
COARSE_GRID_SIZE = 400  # pixels per side of the grid that locates the visible floor
BORDER_MARGIN = 6  # pixels; closer to the border, too much of a feature is truncated


class FloorCamera(Schema):
    """A pinhole camera with OpenCV's distortion model, and its pose in the robot frame."""

    size: tuple[PositiveInt, PositiveInt]  # pixels, width and height
    focal_length: tuple[PositiveFloat, PositiveFloat]  # pixels, fx and fy
    principal_point: tuple[FiniteFloat, FiniteFloat]  # pixels, cx and cy
    distortion: tuple[FiniteFloat, ...] = ()  # k1, k2, p1, p2[, k3, ...]
    position: tuple[FiniteFloat, FiniteFloat, PositiveFloat]  # m; z is the height above the floor
    pitch: FiniteFloat  # rad, downwards
    yaw: FiniteFloat = 0.0  # rad, to the left
    roll: FiniteFloat = 0.0  # rad, right-handed about the optical axis
    reach: Annotated[PositiveFloat, Field(le=20)] = (
        1.5  # m; maximum ground distance from the camera
    )

    @field_validator("distortion")
    @classmethod
    def _validate_distortion(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(values) not in DISTORTION_LENGTHS:
            raise ValueError(f"{len(values)} values; give OpenCV's 4, 5, 8, 12 or 14")
        return values

    @field_validator("pitch", "yaw", "roll")
    @classmethod
    def _validate_radians(cls, angle: float) -> float:
        if abs(angle) > 2 * math.pi:
            raise ValueError(f"{angle:g} looks like degrees; give radians")
        return angle

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load and validate a TOML calibration file."""
        text = read_text(path, MAX_CONFIG_BYTES)
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(
                f"{path}: not valid TOML: {error}; write 'key = value' lines"
            ) from None
        except RecursionError, ValueError:
            raise ConfigError(f"{path}: too deeply nested, or a number too long") from None
        return cls.parse(values, str(path))

    @property
    def intrinsics(self) -> np.ndarray:
        """The (3, 3) camera matrix."""
        (fx, fy), (cx, cy) = self.focal_length, self.principal_point
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def floor_to_ray(self) -> np.ndarray:
        """The (3, 3) homography from robot-frame floor points (x, y, 1) to the optical frame."""
        rotation = Rotation.from_euler("ZYX", [self.yaw, self.pitch, self.roll]).as_matrix()
        x, y, height = self.position
        return (rotation @ OPTICAL_TO_ROBOT_AXES).T @ np.array(
            [[1, 0, -x], [0, 1, -y], [0, 0, -height]]
        )


class FloorGrid(NamedTuple):
    """A pixel grid on the floor in the robot frame. Image up is forward, and image left is left."""

    corner: np.ndarray  # m, x and y of the top left pixel
    step: float  # m per pixel
    shape: tuple[int, int]

    @property
    def pixel_to_floor(self) -> np.ndarray:
        """The affine map from (column, row, 1) to (x, y, 1)."""
        x, y = self.corner
        return np.array([[0, -self.step, x], [-self.step, 0, y], [0, 0, 1]])

    def compute_floor_points(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (..., 2) robot-frame positions in m of the given pixels."""
        pixels = np.stack([columns, rows, np.ones_like(rows)], axis=-1)
        return (pixels @ self.pixel_to_floor.T)[..., :2]


class TopView:
    """The warp from camera images to a metric top view of the visible floor.

    Attributes:
        camera: The calibration.
        grid: The pixels of the top view.
        mask: A uint8 image that is 1 where features can be detected.
    """

    def __init__(self, camera: FloorCamera) -> None:
        self.camera = camera
        camera_xy = np.array(camera.position[:2])
        coarse_grid = FloorGrid(
            camera_xy + camera.reach, 2 * camera.reach / COARSE_GRID_SIZE, (COARSE_GRID_SIZE,) * 2
        )
        rows, columns = np.nonzero(_compute_remap(camera, coarse_grid)[1])
        if not len(rows):
            raise ConfigError(
                f"the camera sees no floor within its reach of {camera.reach:g} m; "
                "check that its pitch is positive downwards and its position in meters"
            )
        visible_points = coarse_grid.compute_floor_points(columns, rows)
        extent = np.ptp(visible_points, axis=0) + 2 * coarse_grid.step
        depth = float(
            np.median(np.c_[visible_points, np.ones(len(visible_points))] @ camera.floor_to_ray[2])
        )
        native_step = depth / max(camera.focal_length)
        step = max(native_step, extent.max() / MAX_TOP_VIEW_SIZE)
        height, width = np.ceil(extent / step).astype(int).tolist()
        self.grid = FloorGrid(visible_points.max(axis=0) + coarse_grid.step, step, (height, width))
        self._source_pixels, visible = _compute_remap(camera, self.grid)
        erosion_kernel = np.ones((2 * BORDER_MARGIN + 1,) * 2, np.uint8)
        self.mask = cv2.erode(visible.astype(np.uint8), erosion_kernel, borderValue=(0,))
        # Anti-aliasing: increase the blur from half a source pixel to half a top-view pixel.
        self._blur_sigma = math.sqrt((step / native_step) ** 2 - 1) / 2

    def warp_image(self, image: np.ndarray) -> np.ndarray:
        """Return the undistorted top view of a grayscale camera image."""
        if self._blur_sigma:
            image = cv2.GaussianBlur(image, (0, 0), self._blur_sigma)
        columns, rows = self._source_pixels
        return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return whether a feature can be detected at each of the (N, 2) robot-frame `points`."""
        pixels = np.rint((self.grid.corner - points) / self.grid.step).astype(int)
        inside = ((pixels >= 0) & (pixels < self.grid.shape)).all(axis=1)
        inside[inside] = self.mask[tuple(pixels[inside].T)]
        return inside


def _compute_remap(
    camera: FloorCamera, grid: FloorGrid
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Return the image (columns, rows) for each pixel of `grid`, and a visibility mask."""
    columns, rows = _project_grid(camera, camera.floor_to_ray @ grid.pixel_to_floor, grid.shape)
    points = grid.compute_floor_points(*np.indices(grid.shape)[::-1])
    rays = points @ camera.floor_to_ray[:, :2].T + camera.floor_to_ray[:, 2]
    width, height = camera.size
    visible = (
        (np.hypot(rays[..., 0], rays[..., 1]) < _compute_max_ray_slope(camera) * rays[..., 2])
        & (np.linalg.norm(points - camera.position[:2], axis=-1) <= camera.reach)
        & (np.abs(2 * columns - (width - 1)) <= width - 1)
        & (np.abs(2 * rows - (height - 1)) <= height - 1)
    )
    return (columns, rows), visible


def _compute_max_ray_slope(camera: FloorCamera) -> float:
    """Return the tangent of the off-axis angle up to which the distortion model is monotonic.

    Beyond it, the polynomial maps rays back into the image.
    """
    step, count = 0.01, 500
    columns = _project_grid(camera, np.diag([step, step, 1]), (1, count))[0][0]
    return step * int(np.argmax(np.diff(columns, append=-np.inf) <= 0))


def _project_grid(
    camera: FloorCamera, pixel_to_ray: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distorted image (columns, rows) of the rays of a pixel grid with `shape`."""
    distortion = np.array(camera.distortion or (0.0,) * 4)
    ray_to_pixel = np.linalg.inv(pixel_to_ray)
    return cv2.initUndistortRectifyMap(
        camera.intrinsics, distortion, ray_to_pixel, np.eye(3), shape[::-1], cv2.CV_32FC1
    )
