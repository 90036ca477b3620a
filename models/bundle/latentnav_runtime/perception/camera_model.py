"""A real camera's intrinsics and distortion, as ROS and OpenCV model them, and extrinsics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .pinhole import Camera

COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
# Rational, thin prism and tilted sensor. ROS passes these to OpenCV under either pinhole name.
EXTENDED_COEFFICIENT_COUNTS = (8, 12, 14)
MAX_INCIDENCE_ANGLE = 1.55  # rad from the optical axis; a pinhole projection diverges at π/2


@dataclass(frozen=True)
class CameraIntrinsics:
    """Pairs are (x, y), in pixels. The center of the top left pixel is (0, 0).

    `rectification` is a CameraInfo's `r`, row by row: the rotation from the physical camera's
    optical frame to that of its rectified images. None stands for the identity.
    """

    size: tuple[int, int]
    focal_lengths: tuple[float, float]
    principal_point: tuple[float, float]
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()  # in OpenCV's order; omitted coefficients are 0
    rectification: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.model not in COEFFICIENT_COUNTS:
            known = ", ".join(COEFFICIENT_COUNTS)
            raise ValueError(f"distortion_model is '{self.model}'; calibrate with one of {known}")
        count = COEFFICIENT_COUNTS[self.model]
        extended = () if self.model == "equidistant" else EXTENDED_COEFFICIENT_COUNTS
        if any(self.distortion[count:]) and len(self.distortion) not in extended:
            counts = " or ".join(map(str, sorted({count, *extended})))
            raise ValueError(
                f"d has {len(self.distortion)} coefficients; {self.model} has {counts}"
            )
        numbers = (*self.focal_lengths, *self.principal_point, *self.distortion)
        if not np.isfinite(numbers).all() or min(*self.size, *self.focal_lengths) <= 0:
            raise ValueError(
                "the calibration must be finite, with positive sizes and focal lengths"
            )
        if self.rectification and not _is_rotation(np.reshape(self.rectification, (3, 3))):
            raise ValueError(
                f"r is {list(self.rectification)}, which is not a rotation matrix; "
                "copy it from the stereo calibration again"
            )

    @classmethod
    def from_fov(cls, fov: float, width: int, height: int) -> CameraIntrinsics:
        """Return the pinhole lens whose image spans `fov` radians along both axes."""
        side = 2 * math.tan(fov / 2)
        return cls(
            (width, height), (width / side, height / side), (width / 2 - 0.5, height / 2 - 0.5)
        )

    def project_rays(self, rays: np.ndarray) -> np.ndarray:
        """Return the (..., 2) pixels of (..., 3) rays, or NaN outside the model's domain.

        Rays are in the physical camera's optical frame: x right, y down and z forward.
        """
        right, down, ahead = np.moveaxis(rays, -1, 0)
        if self.rectification:
            right, down, ahead = _transform(
                np.reshape(self.rectification, (3, 3)), right, down, ahead
            )
        max_square = self._max_radius**2
        defined = (ahead > 0) & (right * right + down * down <= max_square * ahead * ahead)
        inverse = 1 / np.where(defined, ahead, np.nan)
        x, y = self._distort(right * inverse, down * inverse)
        if any(self._coefficients[12:]):
            x, y, z = _transform(_compute_tilt_matrix(*self._coefficients[12:]), x, y, 1.0)
            inverse = 1 / np.where(z > 0, z, np.nan)
            x, y = x * inverse, y * inverse
        (fx, fy), (cx, cy) = self.focal_lengths, self.principal_point
        return np.moveaxis(np.stack([x * fx + cx, y * fy + cy]), 0, -1)

    @property
    def _coefficients(self) -> tuple[float, ...]:
        return (*self.distortion, *[0.0] * 14)[:14]

    def _distort(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply the radial, tangential and thin prism terms to normalized coordinates."""
        square = x * x + y * y
        if self.model == "equidistant":
            radius = np.maximum(np.sqrt(square), 1e-9)
            angle = np.arctan(radius)
            scale = angle / radius * _evaluate_series(self._coefficients[:4], angle * angle)
            return x * scale, y * scale
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = self._coefficients[:12]
        scale = _evaluate_series((k1, k2, k3), square)
        if k4 or k5 or k6:
            scale = scale / _evaluate_series((k4, k5, k6), square)
        scale = scale + 2 * p1 * y + 2 * p2 * x
        x, y = x * scale + (p2 + s1) * square, y * scale + (p1 + s3) * square
        return (x + s2 * square * square, y + s4 * square * square) if s2 or s4 else (x, y)

    @cached_property
    def _max_radius(self) -> float:
        """Beyond this normalized radius the distortion folds unseen rays back into the image."""
        radii = np.tan(np.linspace(0, MAX_INCIDENCE_ANGLE, 1000))
        azimuths = np.linspace(0, 2 * np.pi, 16, endpoint=False)[:, None]
        cos, sin = np.cos(azimuths), np.sin(azimuths)
        x, y = self._distort(radii * cos, radii * sin)
        reversals = np.flatnonzero((np.diff(x * cos + y * sin) <= 0).any(axis=0))
        return float(radii[reversals[0] if len(reversals) else -1])


def _is_rotation(matrix: np.ndarray) -> bool:
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) and np.linalg.det(matrix) > 0


def _compute_tilt_matrix(tau_x: float, tau_y: float) -> np.ndarray:
    """Return the homography of OpenCV's tilted sensor model, for angles in radians."""
    (cx, cy), (sx, sy) = np.cos([tau_x, tau_y]), np.sin([tau_x, tau_y])
    return np.array([[cx, 0, 0], [-sx * sy, cy, 0], [sy, -cy * sx, cy * cx]])


def _transform(matrix: np.ndarray, x: Any, y: Any, z: Any) -> list[np.ndarray]:
    """Return the components of `matrix @ (x, y, z)`, in the precision of `x`."""
    return [a * x + b * y + c * z for a, b, c in matrix.tolist()]


def _evaluate_series(coefficients: tuple[float, ...], x: np.ndarray) -> np.ndarray:
    """Return 1 + c₁x + c₂x² + … in the precision of `x`, which `np.polyval` would double."""
    initial: Any = 0.0
    return 1 + reduce(lambda total, c: (total + c) * x, reversed(coefficients), initial)


@dataclass(frozen=True)
class CameraExtrinsics:
    """The camera's pose on the upright robot, as a URDF's `rpy` with x along the optical axis."""

    position: tuple[float, float, float]  # m: forward, left and up from the floor below the trunk
    pitch: float  # rad, downwards
    roll: float = 0.0  # rad, clockwise as seen from behind; π is upside down
    yaw: float = 0.0  # rad, to the left

    def __post_init__(self) -> None:
        if not (0 < self.position[2] <= 5 and math.hypot(*self.position[:2]) <= 5):
            raise ValueError(f"position is {self.position}; give meters, with z above the floor")
        for name, limit in (("pitch", math.pi / 2), ("roll", math.pi), ("yaw", math.pi)):
            if not abs(getattr(self, name)) <= limit + 0.01:
                raise ValueError(
                    f"{name} is {getattr(self, name)}; give radians up to ±{limit:.2f}"
                )

    @classmethod
    def from_camera(cls, camera: Camera) -> CameraExtrinsics:
        return cls(camera.position, camera.pitch)

    @property
    def axes(self) -> np.ndarray:
        """(3, 3) with the optical axis, image left and image up as columns, in the trunk frame."""
        return compute_rotation_matrix(self.roll, self.pitch, self.yaw)


def compute_rotation_matrix(roll: float, pitch: float, yaw: float = 0.0) -> np.ndarray:
    """Return the (3, 3) rotation about the fixed x, y and z axes, in that order, in radians."""
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )
