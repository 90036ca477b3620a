"""Reprojects a real camera's image to the training camera, through the floor plane.

A policy reads where obstacles meet the floor. So each sample's ray is intersected with the floor,
and that point is looked up in the real image. This is exact for the bases of obstacles, from any
mounting. Their upper parts are displaced onto floor that they occlude from the real camera.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .camera_model import CameraExtrinsics, CameraIntrinsics, compute_rotation_matrix
from .pinhole import Camera

# Samples across a mask's pixel. The count is odd, so that one lies on the pixel's center.
SUPERSAMPLING_FACTOR = 3
CENTER_SAMPLES = (slice(SUPERSAMPLING_FACTOR // 2, None, SUPERSAMPLING_FACTOR),) * 2
# From (forward, left, up) to the optical frame's (right, down, forward).
BODY_TO_OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@dataclass(frozen=True)
class Reprojection:
    """The image pixel of each sample of the training view, and whether it is in the image."""

    rows: np.ndarray
    columns: np.ndarray
    in_view: np.ndarray

    @classmethod
    def from_rays(cls, rays: np.ndarray, lens: CameraIntrinsics) -> Reprojection:
        """Project `compute_sample_rays`. A ray outside the image takes the nearest pixel."""
        x, y = project_rays_to_pixels(rays, lens)
        width, height = lens.size
        in_view = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return cls(_convert_to_index(y, height), _convert_to_index(x, width), in_view)

    @classmethod
    def from_cameras(
        cls, lens: CameraIntrinsics, mounting: CameraExtrinsics, training_camera: Camera, size: int
    ) -> Reprojection:
        """Return the reprojection for the upright robot."""
        return cls.from_rays(compute_sample_rays(mounting, training_camera, size, (0, 0)), lens)

    def shift_samples(
        self, pixels: np.ndarray, centers: np.ndarray, lens: CameraIntrinsics
    ) -> Reprojection:
        """Translate each mask pixel's samples, so that its central one lands on `centers`.

        This is exact for the central samples, which form the mask, at a ninth of the cost.
        """
        shifts = centers - pixels[(slice(None), *CENTER_SAMPLES)]
        columns, rows = (
            _convert_to_index(
                positions + shift.repeat(SUPERSAMPLING_FACTOR, 1).repeat(SUPERSAMPLING_FACTOR, 0),
                count,
            )
            for positions, shift, count in zip(pixels, shifts, lens.size)
        )
        return Reprojection(rows, columns, self.in_view)

    @property
    def coverage(self) -> float:
        """The fraction of the mask's pixels that are in the image. The others are unobserved."""
        return float(self.in_view[CENTER_SAMPLES].mean())

    def gather_samples(self, image: np.ndarray) -> np.ndarray:
        """Return the samples of a (height, width) or (height, width, channels) image."""
        if image.ndim == 2:
            return image[self.rows, self.columns]
        # Plane by plane is several times faster than pixel by pixel, here and for what follows.
        planes = np.moveaxis(image, -1, 0).reshape(image.shape[2], -1)
        flat_index = (self.rows * image.shape[1] + self.columns).astype(np.intp)
        return np.moveaxis(np.stack([plane[flat_index] for plane in planes]), 0, -1)

    def resample_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return a (height, width) mask of the real camera in the training view."""
        return (
            mask[self.rows[CENTER_SAMPLES], self.columns[CENTER_SAMPLES]]
            * self.in_view[CENTER_SAMPLES]
        )


def compute_sample_rays(
    mounting: CameraExtrinsics,
    training_camera: Camera,
    size: int,
    tilt: tuple[float, float],
    supersampling_factor: int = SUPERSAMPLING_FACTOR,
) -> np.ndarray:
    """Return (3, rows, columns) rays to each sample's floor point, in the real optical frame.

    Above the horizon that point is at infinity, so only the direction counts.
    """
    count = supersampling_factor * size
    offsets = (
        count / 2 - 0.5 - np.arange(count, dtype=np.float32)
    ) / training_camera.compute_focal_length(count)

    def evaluate_at_samples(weights: np.ndarray) -> np.ndarray:
        ahead, left, up = weights.astype(np.float32).T[..., None, None]
        return ahead + left * offsets + up * offsets[:, None]

    to_real = BODY_TO_OPTICAL @ mounting.axes.T
    descent = evaluate_at_samples(
        -compute_rotation_matrix(*tilt)[2] @ training_camera.axes / training_camera.position[2]
    )
    baseline = (to_real @ np.subtract(training_camera.position, mounting.position)).astype(
        np.float32
    )
    return evaluate_at_samples(to_real @ training_camera.axes) + baseline[
        :, None, None
    ] * np.maximum(descent, 0)


def project_rays_to_pixels(rays: np.ndarray, lens: CameraIntrinsics) -> np.ndarray:
    """Return (2, rows, columns) x and y in pixels, from the image's top left corner."""
    return np.moveaxis(lens.project_rays(np.moveaxis(rays, 0, -1)), -1, 0) + np.float32(0.5)


def find_max_fov(lens: CameraIntrinsics, mounting: CameraExtrinsics, size: int) -> float:
    """Return the largest `fov` that a lens covers, for training at its position and pitch."""
    low, high = 0.0, math.pi
    while high - low > 0.002:
        fov = (low + high) / 2
        view = Reprojection.from_cameras(
            lens, mounting, Camera(mounting.position, mounting.pitch, fov), size
        )
        low, high = (fov, high) if view.coverage == 1 else (low, fov)
    return low


def _convert_to_index(pixels: np.ndarray, count: int) -> np.ndarray:
    return np.fmin(np.fmax(pixels, 0), count - 1).astype(np.int32)  # unlike `clip`, it drops NaN
