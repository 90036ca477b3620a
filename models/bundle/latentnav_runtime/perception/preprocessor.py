"""The image preprocessor (the "front end"): converts a real camera's images to masks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from .camera_model import CameraExtrinsics, CameraIntrinsics, compute_rotation_matrix
from .depth import HeightThreshold, label_depth, project_points_to_mask
from .image_encodings import decode_image_bytes
from .obstacle_mask import BlindCameraError as BlindCameraError
from .obstacle_mask import ObstacleMask, build_mask, compute_checksum, remove_speckles
from .pinhole import Camera
from .reprojection import (
    BODY_TO_OPTICAL,
    CENTER_SAMPLES,
    Reprojection,
    compute_sample_rays,
    find_max_fov,
    project_rays_to_pixels,
)
from .segmentation import ColorKey, PrecomputedMask, check_contrast, resize_nearest

# From (H, W, 3) RGB to a plane of any size over the same view, non-zero where an obstacle is.
Segmenter = Callable[[np.ndarray], Any]

MIN_TRAINABLE_FOV = 0.3  # rad; a narrower camera is probably misconfigured


@dataclass(frozen=True)
class CameraConfig:
    """A real camera, and the method that segments its images."""

    lens: CameraIntrinsics
    mounting: CameraExtrinsics
    obstacles: ColorKey | HeightThreshold | PrecomputedMask | Segmenter
    speckle: int = 1  # radius of the erosion and dilation, in thirds of a mask's pixel
    partial_view: bool = False  # whether part of the trained view may stay unobserved


class ViewCoverageError(ValueError):
    """The camera does not see all of the trained view."""


class ImagePreprocessor:
    """Segments images and reprojects them to the training camera. It has no state."""

    def __init__(self, config: CameraConfig, training_camera: Camera, size: int = 64) -> None:
        self.camera_config, self.training_camera, self.size = config, training_camera, size
        self._upright_reprojection = Reprojection.from_cameras(
            config.lens, config.mounting, training_camera, size
        )
        self._pixels = project_rays_to_pixels(
            compute_sample_rays(config.mounting, training_camera, size, (0, 0)), config.lens
        )
        self.coverage = self._upright_reprojection.coverage
        if self.coverage < (1e-9 if config.partial_view else 1):
            raise ViewCoverageError(
                f"sees {int(100 * self.coverage)}% of the trained view; {self._suggest_settings()}"
            )

    def mask(self, image: Any, tilt: Any = (0.0, 0.0)) -> ObstacleMask:
        """Return the (size, size) obstacle mask of an image.

        Args:
            image: (H, W, 3) or (H, W, 4) uint8 RGB, (H, W) uint8 gray, or (H, W) depth as uint16
                or floats.
            tilt: The trunk's roll and pitch in radians.

        Raises:
            ValueError: The image is malformed, or shows nothing (`BlindCameraError`).
        """
        image, tilt, obstacles = (
            self._validate_image(image),
            _validate_tilt(tilt),
            self.camera_config.obstacles,
        )
        checksum, out_of_view = (
            compute_checksum(image),
            ~self._upright_reprojection.in_view[CENTER_SAMPLES],
        )
        if isinstance(obstacles, HeightThreshold):
            found, unobserved = self._segment_depth(image, tilt, obstacles)
            return build_mask(found, unobserved | out_of_view, checksum)
        view = self.compute_reprojection(tilt)
        if isinstance(obstacles, PrecomputedMask):
            found = obstacles.find_obstacles(view.gather_samples(image))
            return build_mask(
                self._downsample(found), out_of_view, checksum if image.any() else None
            )
        check_contrast(image)
        if isinstance(obstacles, ColorKey):
            found = obstacles.find_obstacles(_convert_to_rgb(view.gather_samples(image)))
        else:
            found = view.gather_samples(_run_segmenter(image, obstacles))
        return build_mask(self._downsample(found), out_of_view, checksum)

    def mask_of_bytes(
        self,
        data: Any,
        encoding: str,
        width: int,
        height: int,
        step: int,
        tilt: Any = (0.0, 0.0),
        big_endian: bool = False,
    ) -> ObstacleMask:
        """Return `mask` for the fields of a ROS `Image`."""
        try:
            image = decode_image_bytes(data, encoding, width, height, step, big_endian)
        except ValueError as error:
            raise ValueError(f"the image: {error}") from None
        return self.mask(image, tilt)

    def compute_reprojection(self, tilt: tuple[float, float]) -> Reprojection:
        """Return each sample's image pixel. Tilt matters only if the two cameras are offset.

        A sample that tilt moves out of the image takes the nearest pixel, to keep its obstacle.
        """
        if np.array_equal(
            self.camera_config.mounting.position, self.training_camera.position
        ) or not any(tilt):
            return self._upright_reprojection
        rays = compute_sample_rays(
            self.camera_config.mounting,
            self.training_camera,
            self.size,
            tilt,
            supersampling_factor=1,
        )
        return self._upright_reprojection.shift_samples(
            self._pixels,
            project_rays_to_pixels(rays, self.camera_config.lens),
            self.camera_config.lens,
        )

    def _segment_depth(
        self, image: np.ndarray, tilt: tuple[float, float], key: HeightThreshold
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (size, size) obstacle pixels, and those that have no reading."""
        mounting, trunk = self.camera_config.mounting, compute_rotation_matrix(*tilt)
        rays = compute_sample_rays(mounting, self.training_camera, self.size, tilt)
        view = Reprojection.from_rays(rays, self.camera_config.lens)
        to_level = (trunk @ mounting.axes @ BODY_TO_OPTICAL.T).astype(np.float32)
        level_rays = np.einsum("ij,jrc->irc", to_level, rays / np.maximum(rays[2], 1e-6))
        # Like the policy, this takes the trunk to turn about the trained camera.
        camera_position = self.training_camera.position + trunk @ np.subtract(
            mounting.position, self.training_camera.position
        )
        labels, points = label_depth(
            key,
            camera_position.astype(np.float32),
            level_rays,
            view.gather_samples(image),
            view.in_view,
        )
        mask = self._downsample(labels.blocked)
        obstacle_points = points[(slice(None), *CENTER_SAMPLES)][
            :, mask & labels.raised[CENTER_SAMPLES]
        ]
        mask |= project_points_to_mask(
            key.extend_to_floor(obstacle_points), self.training_camera, trunk, self.size
        )
        return mask, (labels.unobserved | ~view.in_view)[CENTER_SAMPLES]

    def _downsample(self, found: np.ndarray) -> np.ndarray:
        """Remove speckles from the samples, and return the one at each mask pixel's center."""
        in_view = self._upright_reprojection.in_view
        return (remove_speckles(found & in_view, self.camera_config.speckle) & in_view)[
            CENTER_SAMPLES
        ]

    def _validate_image(self, value: Any) -> np.ndarray:
        image = np.asarray(value)
        if image.ndim == 3 and image.shape[2] == 1:
            image = image[..., 0]
        if isinstance(self.camera_config.obstacles, HeightThreshold):
            expected = "depth, in uint16 millimeters or floating meters"
            is_valid = image.ndim == 2 and (image.dtype.kind == "f" or image.dtype.str[1:] == "u2")
        else:
            expected = "uint8 color or gray"
            is_valid = image.ndim >= 2 and image.shape[2:] in ((), (3,), (4,))
            is_mask = isinstance(self.camera_config.obstacles, PrecomputedMask)
            is_valid = is_valid and (image.dtype == np.uint8 or (image.dtype == bool and is_mask))
        if not is_valid:
            raise ValueError(
                f"the image is {image.dtype} of shape {image.shape}, but obstacles.method "
                f"needs {expected}; change one or the other"
            )
        if image.shape[1::-1] != tuple(self.camera_config.lens.size):
            width, height = self.camera_config.lens.size
            raise ValueError(
                f"the image is {image.shape[1]}×{image.shape[0]}, but the calibration is for "
                f"{width}×{height}; calibrate at the size that the camera sends"
            )
        return image[..., :3] if image.ndim == 3 else image

    def _suggest_settings(self) -> str:
        mounting = self.camera_config.mounting
        fov = math.floor(100 * find_max_fov(self.camera_config.lens, mounting, self.size)) / 100
        if fov < MIN_TRAINABLE_FOV:
            return "check its calibration, and that it faces forward"
        is_offset = not np.array_equal(mounting.position, self.training_camera.position)
        position = f", camera.position to {list(mounting.position)}" if is_offset else ""
        return (
            f"set camera.fov to {fov:g}{position} and camera.pitch to {mounting.pitch:g} "
            "in params.yaml and retrain"
        )


def _validate_tilt(value: Any) -> tuple[float, float]:
    tilt = np.asarray(value)
    if tilt.shape != (2,) or tilt.dtype.kind not in "uif" or not (abs(tilt) <= np.pi).all():
        raise ValueError(f"tilt must be (roll, pitch) in radians, not {value}")
    return float(tilt[0]), float(tilt[1])


def _run_segmenter(image: np.ndarray, segmenter: Segmenter) -> np.ndarray:
    plane = np.asarray(segmenter(np.array(_convert_to_rgb(image), np.uint8, order="C")))
    if plane.ndim != 2 or not plane.size or plane.dtype.kind not in "bui":
        raise ValueError(
            f"the segmenter gave {plane.dtype} of shape {plane.shape}; return (height, width) "
            "booleans or integers, such as scores > 0.5"
        )
    return resize_nearest(plane != 0, *image.shape[:2])


def _convert_to_rgb(image: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3))
