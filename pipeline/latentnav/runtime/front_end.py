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
    """The front end from the camera in a file to the one that a bundle was trained for.

    A ROS `camera_info` message takes the place of the file's calibration, and a `segmenter` of
    its way to find obstacles. A faulty file or a camera that sees too little raises `ValueError`.
    """
    rig = read_camera_config(Path(camera_file), camera_info, segmenter)
    try:
        return ImagePreprocessor(rig, parse_training_camera(manifest))
    except ViewCoverageError as error:
        raise ViewCoverageError(f"{camera_file}: this camera {error}") from None


def parse_training_camera(manifest: dict[str, Any]) -> Camera:
    try:
        entry = manifest["camera"]
        x, y, z = entry["position"]
        camera = Camera((x, y, z), entry["pitch"], entry["fov"])
        CameraExtrinsics.from_camera(camera)  # which refuses an absurd place
        if 0 < camera.fov < math.pi:
            return camera
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError("camera in the bundle's manifest.json is damaged; copy the bundle again")
