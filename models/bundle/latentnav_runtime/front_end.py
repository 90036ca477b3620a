"""Turns a robot's camera images into the masks that `Navigator` takes.

front_end = open_front_end(navigator.manifest, "camera.json")
mask = front_end.mask(rgb, tilt=(roll, pitch))
"""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

from .perception.camera_config import read_camera_config
from .perception.camera_model import CameraExtrinsics
from .perception.pinhole import Camera
from .perception.preprocessor import ImagePreprocessor, Segmenter, ViewCoverageError


def open_front_end(
    manifest: dict[str, Any],
    camera_file: str | os.PathLike[str],
    camera_info: Any = None,
    segmenter: Segmenter | None = None,
) -> ImagePreprocessor:
    """Return the preprocessor that converts a camera's images to the bundle's masks.

    Args:
        manifest: The bundle's manifest, which describes the training camera.
        camera_file: The real camera's calibration, mounting and segmentation method.
        camera_info: A ROS `CameraInfo` that overrides the file's calibration.
        segmenter: A function that overrides the file's `obstacles`.

    Raises:
        ValueError: The file is invalid, or the camera does not cover the training view.
    """
    camera_config = read_camera_config(Path(camera_file), camera_info, segmenter)
    try:
        return ImagePreprocessor(camera_config, parse_training_camera(manifest))
    except ViewCoverageError as error:
        raise ViewCoverageError(f"{camera_file}: this camera {error}") from None


def parse_training_camera(manifest: dict[str, Any]) -> Camera:
    """Return the camera that a bundle's policy was trained with."""
    try:
        entry = manifest["camera"]
        x, y, z = entry["position"]
        camera = Camera((x, y, z), entry["pitch"], entry["fov"])
        CameraExtrinsics.from_camera(camera)  # raises for an implausible position
        if 0 < camera.fov < math.pi:
            return camera
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError("camera in the bundle's manifest.json is damaged; copy the bundle again")
