"""Looking at a real camera's image through the camera that a model was trained for.

A policy reads where obstacles meet the floor. So each sample of the trained view is followed to
the floor, and that place is looked up in the real image. This is exact for obstacles' feet from
any mounting. What rises above the floor leans away from the real camera, over floor that it hides.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .camera_model import CameraExtrinsics, CameraIntrinsics, compute_rotation_matrix
from .pinhole import Camera

# Samples across a mask's pixel. The count is odd, so that one lies on the pixel's centre.
SUPERSAMPLING_FACTOR = 3
CENTER_SAMPLES = (slice(SUPERSAMPLING_FACTOR // 2, None, SUPERSAMPLING_FACTOR),) * 2
BODY_TO_OPTICAL = np.array(
    [[0, -1, 0], [0, 0, -1], [1, 0, 0]]
)  # ahead, left, up to right, down, ahead


@dataclass(frozen=True)
class Reprojection:
    """For each sample of the trained view, the image's pixel, and whether the image has one."""

    rows: np.ndarray
    columns: np.ndarray
    in_view: np.ndarray

    @classmethod
    def from_rays(cls, rays: np.ndarray, lens: CameraIntrinsics) -> Reprojection:
        """For rays as `compute_sample_rays` gives them. One that misses takes the image's nearest pixel."""
        across, down = project_rays_to_pixels(rays, lens)
        width, height = lens.size
        seen = (across >= 0) & (across < width) & (down >= 0) & (down < height)
        return cls(_index(down, height), _index(across, width), seen)

    @classmethod
    def from_cameras(
        cls, lens: CameraIntrinsics, mounting: CameraExtrinsics, trained: Camera, size: int
    ) -> Reprojection:
        """For the upright robot."""
        return cls.from_rays(compute_sample_rays(mounting, trained, size, (0, 0)), lens)

    def shift_samples(
        self, pixels: np.ndarray, centres: np.ndarray, lens: CameraIntrinsics
    ) -> Reprojection:
        """With the samples at `pixels` following the middle one of their mask pixel to `centres`.

        That is exact for the middle ones, which make the mask, and takes a ninth of the projecting.
        """
        shifts = centres - pixels[(slice(None), *CENTER_SAMPLES)]
        columns, rows = (
            _index(
                places + shift.repeat(SUPERSAMPLING_FACTOR, 1).repeat(SUPERSAMPLING_FACTOR, 0),
                count,
            )
            for places, shift, count in zip(pixels, shifts, lens.size)
        )
        return Reprojection(rows, columns, self.in_view)

    @property
    def coverage(self) -> float:
        """The share of the mask's pixels that the image holds. The others are unobserved."""
        return float(self.in_view[CENTER_SAMPLES].mean())

    def gather_samples(self, image: np.ndarray) -> np.ndarray:
        """The samples of a (height, width) or (height, width, channels) image."""
        if image.ndim == 2:
            return image[self.rows, self.columns]
        # Plane by plane is several times faster than pixel by pixel, here and for what follows.
        planes = np.moveaxis(image, -1, 0).reshape(image.shape[2], -1)
        flat = (self.rows * image.shape[1] + self.columns).astype(np.intp)
        return np.moveaxis(np.stack([plane[flat] for plane in planes]), 0, -1)

    def resample_mask(self, mask: np.ndarray) -> np.ndarray:
        """A (height, width) mask of any size, in the trained view."""
        return (
            mask[self.rows[CENTER_SAMPLES], self.columns[CENTER_SAMPLES]]
            * self.in_view[CENTER_SAMPLES]
        )


def compute_sample_rays(
    mounting: CameraExtrinsics,
    trained: Camera,
    size: int,
    tilt: tuple[float, float],
    supersampling_factor: int = SUPERSAMPLING_FACTOR,
) -> np.ndarray:
    """(3, rows, columns): right, down and ahead from the real camera to each sample's place.

    Above the horizon that place is infinitely far, so only the direction counts.
    """
    count = supersampling_factor * size
    offsets = (count / 2 - 0.5 - np.arange(count, dtype=np.float32)) / trained.compute_focal_length(
        count
    )

    def over_samples(weights: np.ndarray) -> np.ndarray:
        ahead, left, up = weights.astype(np.float32).T[..., None, None]
        return ahead + left * offsets + up * offsets[:, None]

    to_real = BODY_TO_OPTICAL @ mounting.axes.T
    descent = over_samples(-compute_rotation_matrix(*tilt)[2] @ trained.axes / trained.position[2])
    baseline = (to_real @ np.subtract(trained.position, mounting.position)).astype(np.float32)
    return over_samples(to_real @ trained.axes) + baseline[:, None, None] * np.maximum(descent, 0)


def project_rays_to_pixels(rays: np.ndarray, lens: CameraIntrinsics) -> np.ndarray:
    """(2, rows, columns): across and down from the image's corner."""
    return np.moveaxis(lens.project_rays(np.moveaxis(rays, 0, -1)), -1, 0) + np.float32(0.5)


def find_max_fov(lens: CameraIntrinsics, mounting: CameraExtrinsics, size: int) -> float:
    """The largest `fov` that a lens fills, for a policy trained at its position and pitch."""
    fits, exceeds = 0.0, math.pi
    while exceeds - fits > 0.002:
        fov = (fits + exceeds) / 2
        view = Reprojection.from_cameras(
            lens, mounting, Camera(mounting.position, mounting.pitch, fov), size
        )
        fits, exceeds = (fov, exceeds) if view.coverage == 1 else (fits, fov)
    return fits


def _index(pixels: np.ndarray, count: int) -> np.ndarray:
    return np.fmin(np.fmax(pixels, 0), count - 1).astype(np.int32)  # unlike `clip`, it drops NaN
