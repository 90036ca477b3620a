"""Segments color and gray images: by an HSV key (thesis section 5.5), an ONNX model or a mask."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .obstacle_mask import BlindCameraError, dilate_mask

MAX_GRAY_CHROMA = 2  # of 255: the rounding error of a gray image after YUV or JPEG coding
MAX_NOISE_FRACTION = 0.002  # of the samples, that may match by chance
MIN_LIT_FRACTION = 0.02  # of the samples, that are bright enough for the key to match


@dataclass(frozen=True)
class ColorKey:
    """Finds obstacles by their color. Each HSV range includes both of its bounds."""

    hue: tuple[float, float]  # degrees; (190, 260) is blue, and (340, 20) is red
    saturation: tuple[float, float] = (0.35, 1)
    value: tuple[float, float] = (0.15, 1)

    def __post_init__(self) -> None:
        if not all(0 <= end <= 360 for end in self.hue):
            raise ValueError(f"hue is {self.hue}; give two angles from 0 to 360 degrees")
        for name, (low, high) in (("saturation", self.saturation), ("value", self.value)):
            if not 0 <= low <= high <= 1:
                raise ValueError(
                    f"{name} is {(low, high)}; give two increasing numbers from 0 to 1"
                )

    @property
    def matches_gray(self) -> bool:
        first, last = self.hue
        return self.saturation[0] == 0 and (first == 0 or first > last)

    def find_obstacles(self, samples: np.ndarray) -> np.ndarray:
        """Return `match_pixels` of (H, W, 3) uint8 samples. Raise if no pixel could match."""
        found = self.match_pixels(samples)
        if found.mean() > MAX_NOISE_FRACTION:
            return found
        red, green, blue = np.moveaxis(samples, -1, 0)
        brightest = np.maximum(np.maximum(red, green), blue)
        chroma = brightest - np.minimum(np.minimum(red, green), blue)
        if np.mean(brightest >= 255 * self.value[0]) < MIN_LIT_FRACTION and not self.matches_gray:
            raise BlindCameraError(
                f"the image is darker than the key's lowest value, {self.value[0]:g}; "
                "uncover the lens, or correct the lighting or the exposure"
            )
        if chroma.max() <= MAX_GRAY_CHROMA and not self.matches_gray:
            raise ValueError(
                "the image is gray, so the key's hue cannot match; for a finished mask set "
                "obstacles.method to mask, and to key by brightness set hue to [0, 360], "
                "saturation to [0, 1] and a range of value"
            )
        return found

    def match_pixels(self, rgb: np.ndarray) -> np.ndarray:
        """Return which of (..., 3) uint8 RGB pixels are within all three ranges."""
        hue, saturation, value = convert_rgb_to_hsv(rgb)
        first, last = self.hue
        after, before = hue >= first, hue <= last
        return (
            (after & before if first <= last else after | before)
            & (saturation >= self.saturation[0])
            & (saturation <= self.saturation[1])
            & (value >= self.value[0])
            & (value <= self.value[1])
        )


def convert_rgb_to_hsv(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return hue in degrees, and saturation and value from 0 to 1. Gray has hue 0."""
    red, green, blue = (rgb[..., channel].astype(np.int16) for channel in range(3))
    max_channel = np.maximum(np.maximum(red, green), blue)
    chroma = max_channel - np.minimum(np.minimum(red, green), blue)
    scaled_hue = np.where(
        max_channel == red,
        green - blue + 6 * chroma * (green < blue),
        np.where(max_channel == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    divide = partial(np.divide, dtype=np.float32)  # integers until here halve the time
    hue = divide(np.float32(60) * scaled_hue, chroma + (chroma == 0))
    return hue, divide(chroma, max_channel + (max_channel == 0)), divide(max_channel, 255)


class OnnxSegmenter:
    """Runs a user's segmentation model.

    Its input is (1, 3, H, W) or (1, H, W, 3) RGB: uint8, or float32 from 0 to 1. Its
    first output spans the same view at any size. It is (1, classes, h, w) scores, or one
    plane: integers are classes, and a float above `threshold` is class 1.
    `floor` lists the classes that are free space.
    """

    def __init__(self, model: Path, floor: tuple[int, ...] = (0,), threshold: float = 0.5) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is first imported
        import onnxruntime

        self._model, self._floor, self._threshold = model, floor, threshold
        if not model.is_file():
            raise ValueError(f"{model}: no such file; check the path")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                str(model), options, providers=["CPUExecutionProvider"]
            )
        except Exception:  # onnxruntime's errors have no other common base class
            raise ValueError(f"{model}: onnxruntime cannot load it; export it again") from None
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        is_supported = len(shape) == 4 and 3 in (shape[1], shape[3])
        if others or not is_supported or self._input.type not in ("tensor(float)", "tensor(uint8)"):
            raise ValueError(
                f"{model}: it takes {self._input.type} {shape}; export it with one float32 or "
                "uint8 input of shape (1, 3, H, W) or (1, H, W, 3)"
            )

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        is_planar = self._input.shape[1] == 3
        height, width = self._input.shape[2:] if is_planar else self._input.shape[1:3]
        image = resize_nearest(rgb, height, width)
        batch = (image.transpose(2, 0, 1) if is_planar else image)[None]
        if self._input.type == "tensor(float)":
            batch = batch.astype(np.float32) / 255
        try:
            output = self._session.run(None, {self._input.name: np.ascontiguousarray(batch)})[0]
        except Exception:
            raise ValueError(
                f"{self._model}: it fails on an image of shape {batch.shape}; export it for that"
            ) from None
        return ~np.isin(self._decode_classes(output, is_planar), self._floor)

    def _decode_classes(self, output: np.ndarray, is_planar: bool) -> np.ndarray:
        scores = np.squeeze(output)
        if scores.ndim not in (2, 3) or not np.isfinite(scores).all():
            raise ValueError(
                f"{self._model}: its output {output.shape} is not finite scores or classes for "
                "each pixel; make those its first output"
            )
        if scores.ndim == 3:
            return scores.argmax(0 if is_planar else -1)
        return scores > self._threshold if scores.dtype.kind == "f" else scores


def resize_nearest(image: np.ndarray, height: object, width: object) -> np.ndarray:
    """Resize by nearest neighbor. An axis whose length is not an int keeps its size."""
    for axis, length in enumerate((height, width)):
        if isinstance(length, int) and length != image.shape[axis]:
            nearest = (np.arange(length) + 0.5) * image.shape[axis] / length
            image = image.take(nearest.astype(int), axis)
    return image


BLOCK_SIZE = 3  # pixels that are averaged in each direction, which suppresses sensor noise
BLOCK_COUNT = 32  # in each direction
MIN_EDGE_CONTRAST = 16  # of 255, between two adjacent blocks
NOISE_EDGE_RATIO = 2.4  # an edge must exceed this many times the median step between two pixels
MIN_EDGE_COUNT = 6  # a hot pixel makes 4
MAX_BORDER_BRIGHTNESS = 10  # of 255: the black outside a fisheye's circle or a rectified image
BORDER_MARGIN = 2  # blocks over which that black fades


def check_contrast(image: np.ndarray) -> None:
    """Raise `BlindCameraError` unless an (H, W) or (H, W, 3) uint8 image contains edges.

    A covered, dark or overexposed lens gives noise on a smooth gradient, which has none.
    """
    count, (height, width) = BLOCK_COUNT * BLOCK_SIZE, image.shape[:2]
    rows, columns = (np.arange(count) * length // count for length in (height, width))
    lines = np.atleast_3d(image)[rows]
    samples = lines[:, columns].astype(np.int16)
    strips = samples.reshape(BLOCK_COUNT, BLOCK_SIZE, count, -1).sum(1)
    blocks = strips.reshape(BLOCK_COUNT, BLOCK_COUNT, BLOCK_SIZE, -1).sum(2) / BLOCK_SIZE**2

    offsets = (np.arange(BLOCK_COUNT) + 0.5) / BLOCK_COUNT - 0.5
    is_outer = np.hypot(height * offsets[:, None], width * offsets) > 0.4 * min(height, width)
    is_black = (samples <= MAX_BORDER_BRIGHTNESS).all(-1)
    has_black = is_black.reshape(BLOCK_COUNT, BLOCK_SIZE, BLOCK_COUNT, BLOCK_SIZE).any((1, 3))
    is_scene = ~(is_outer & dilate_mask(has_black, BORDER_MARGIN))

    center = slice(count // 3, 2 * count // 3)
    noise = np.median(
        np.abs(samples[center, center] - lines[center, (columns[center] + 1) % width])
    )
    repetition = count / min(height, width, count)  # a small image's pixels are sampled repeatedly
    threshold = max(MIN_EDGE_CONTRAST, NOISE_EDGE_RATIO * repetition * noise)
    edge_count = sum(
        np.count_nonzero((np.abs(np.diff(b, axis=0)).max(-1) >= threshold) & s[1:] & s[:-1])
        for b, s in ((blocks, is_scene), (blocks.swapaxes(0, 1), is_scene.T))
    )
    if edge_count < MIN_EDGE_COUNT:
        raise BlindCameraError(
            f"the image is uniform: its brightness is {samples.mean():.0f} of 255, with almost no "
            f"edge of {threshold:.0f} or more; uncover the lens, or correct the lighting"
        )


MAX_LABEL_COUNT = 16  # an image with more distinct values is a photograph


@dataclass(frozen=True)
class PrecomputedMask:
    """The camera file's `method: mask`: a pixel is 0 on the floor and non-zero at an obstacle."""

    def find_obstacles(self, samples: np.ndarray) -> np.ndarray:
        """Return which of (H, W) or (H, W, 3) uint8 samples are obstacles."""
        labels = np.atleast_3d(samples).max(-1)
        values = np.flatnonzero(np.bincount(labels.ravel()))
        if len(values) > MAX_LABEL_COUNT or (len(values) > 1 and values[0] > 0):
            raise ValueError(
                f"the image has {len(values)} distinct values from {values[0]} to {values[-1]}, "
                f"but a mask has at most {MAX_LABEL_COUNT}, with 0 on the floor; send a mask, "
                "or choose another obstacles.method"
            )
        return labels != 0
