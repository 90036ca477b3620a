"""SIFT feature detection in floor images, with positions in the robot frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from latentnav.floor.camera import FloorCamera, TopView
from latentnav.floor.opencv import cv2
from latentnav.utils.exceptions import FormatError

DESCRIPTOR_SIZE = 128
MAX_FEATURE_COUNT = 2000
CONTRAST_THRESHOLD = 0.02  # half of OpenCV's default, since floors have low contrast

Image = np.ndarray | Path  # a file, or a uint8 array in grayscale or BGR


class Features(NamedTuple):
    """The features of one image, in order of decreasing strength."""

    points: np.ndarray  # (N, 2) m
    descriptors: np.ndarray  # (N, 128) float32, with an L2 norm of 512
    strengths: np.ndarray  # (N,) the detector's response


class FeatureDetector:
    """A SIFT detector that operates on the top view of a camera's images."""

    def __init__(self, camera: FloorCamera) -> None:
        self.view = TopView(camera)
        # Without the precise upscaling, every keypoint is off by a quarter of a pixel.
        self._sift = cv2.SIFT.create(
            contrastThreshold=CONTRAST_THRESHOLD, enable_precise_upscale=True
        )

    def detect_features(self, image: Image) -> Features:
        """Return the strongest features of `image`, up to `MAX_FEATURE_COUNT`."""
        top_view_image = self.view.warp_image(_load_grayscale(image, self.view.camera.size))
        keypoints, descriptors = self._sift.detectAndCompute(top_view_image, self.view.mask)
        if not keypoints:
            descriptors = np.empty((0, DESCRIPTOR_SIZE), np.float32)
        pixels = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
        strengths = np.array([keypoint.response for keypoint in keypoints])
        strongest = np.argsort(-strengths, kind="stable")[:MAX_FEATURE_COUNT]
        return Features(
            self.view.grid.compute_floor_points(*pixels[strongest].T),
            descriptors[strongest],
            strengths[strongest],
        )


def _load_grayscale(image: Image, size: tuple[int, int]) -> np.ndarray:
    """Return `image` as a grayscale array, and check that its (width, height) equals `size`."""
    name, pixels = (
        ("image", image) if isinstance(image, np.ndarray) else (image, _decode_image_file(image))
    )
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise FormatError(
            f"{name}: {pixels.dtype} of shape {pixels.shape}; give grayscale or BGR uint8"
        )
    height, width = pixels.shape[:2]
    if (width, height) != size:
        raise FormatError(
            f"{name}: {width}x{height} pixels, but the camera's size is {size[0]}x{size[1]}; "
            "calibrate at the size at which you record"
        )
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if pixels.ndim == 3 else pixels


def _decode_image_file(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    # The calibration refers to the sensor's pixel layout, so ignore the EXIF orientation.
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(content, flags) if content.size else None
    if pixels is None:
        raise FormatError(f"{path}: damaged, or not an image; save it as PNG or JPEG")
    return pixels
