"""Decodes the bytes of a ROS image. YUV and Bayer follow OpenCV, as cv_bridge does."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, Callable

import numpy as np

NEIGHBOR_OFFSETS = list(product((-1, 0, 1), repeat=2))


def convert_yuv_to_rgb(y: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB for limited-range BT.601 planes.

    Args:
        y: (H, W) uint8 luma.
        u: uint8 blue-difference chroma, subsampled by an integer factor along each axis.
        v: uint8 red-difference chroma, with the shape of `u`.
    """
    (height, width), (chroma_height, chroma_width) = y.shape, u.shape
    # 149 / 128 approximates 255 / 219, and keeps the product within 16 bits.
    luma = ((y.astype(np.uint16).clip(16, 255) - 16) * 149 + 64) >> 7
    luma = luma.view(np.int16).reshape(chroma_height, -1, width)
    blue, red = u.astype(np.float32) - 128, v.astype(np.float32) - 128
    planes = np.empty((3, height, width), np.uint8)
    for plane, offset in zip(planes, (1.596 * red, -0.391 * blue - 0.813 * red, 2.018 * blue)):
        upsampled = np.stack([np.rint(offset).astype(np.int16)] * (width // chroma_width), -1)
        plane[:] = (luma + upsampled.reshape(chroma_height, 1, width)).clip(0, 255).reshape(y.shape)
    return planes.transpose(1, 2, 0)


def demosaic_bayer(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB by bilinear interpolation.

    Args:
        mosaic: (H, W) uint8 sensor values.
        pattern: The colors of the top left 2×2 block in row-major order, such as "rggb".
    """
    height, width = mosaic.shape
    padded = np.pad(mosaic, 1, mode="reflect").astype(np.uint16)
    planes = np.empty((3, height, width), np.uint8)
    for (plane, color), row, column in product(zip(planes, "rgb"), (0, 1), (0, 1)):
        neighborhood = [(0, 0)] if pattern[2 * row + column] == color else NEIGHBOR_OFFSETS
        samples = [
            padded[1 + row + dy : 1 + height + dy : 2, 1 + column + dx : 1 + width + dx : 2]
            for dy, dx in neighborhood
            if pattern[2 * ((row + dy) % 2) + (column + dx) % 2] == color
        ]
        total = sum(samples[1:], samples[0])
        plane[row::2, column::2] = (total + len(samples) // 2) // len(samples)
    return planes.transpose(1, 2, 0)


@dataclass(frozen=True)
class Encoding:
    """A pixel format of `sensor_msgs/Image`."""

    sample_type: str
    channel_count: int
    convert: Callable[..., np.ndarray]  # takes each plane as (height, width, channels) samples
    subsampling: tuple[int, int] = (1, 1)  # (width, height) of a block that shares its chroma
    has_chroma_plane: bool = False  # interleaved U and V samples follow the luma plane


def _get_single_channel(samples: np.ndarray) -> np.ndarray:
    return samples[..., 0]


def _convert_rgb(samples: np.ndarray) -> np.ndarray:
    return _reduce_to_8_bits(samples[..., :3])


def _convert_bgr(samples: np.ndarray) -> np.ndarray:
    return _reduce_to_8_bits(samples[..., 2::-1])


def _convert_bayer(samples: np.ndarray, pattern: str) -> np.ndarray:
    return demosaic_bayer(_reduce_to_8_bits(samples[..., 0]), pattern)


def _convert_packed_yuv(samples: np.ndarray, luma_index: int) -> np.ndarray:
    chroma = samples[..., 1 - luma_index]
    return convert_yuv_to_rgb(samples[..., luma_index], chroma[:, 0::2], chroma[:, 1::2])


def _convert_planar_yuv(luma: np.ndarray, chroma: np.ndarray, u_index: int) -> np.ndarray:
    return convert_yuv_to_rgb(luma[..., 0], chroma[..., u_index], chroma[..., 1 - u_index])


def _reduce_to_8_bits(samples: np.ndarray) -> np.ndarray:
    return samples if samples.itemsize == 1 else (samples >> 8).astype(np.uint8)


YUYV = Encoding("u1", 2, partial(_convert_packed_yuv, luma_index=0), (2, 1))
UYVY = Encoding("u1", 2, partial(_convert_packed_yuv, luma_index=1), (2, 1))
ENCODINGS = {
    "rgb8": Encoding("u1", 3, _convert_rgb),
    "bgr8": Encoding("u1", 3, _convert_bgr),
    "rgba8": Encoding("u1", 4, _convert_rgb),
    "bgra8": Encoding("u1", 4, _convert_bgr),
    "rgb16": Encoding("u2", 3, _convert_rgb),
    "bgr16": Encoding("u2", 3, _convert_bgr),
    "rgba16": Encoding("u2", 4, _convert_rgb),
    "bgra16": Encoding("u2", 4, _convert_bgr),
    # cv_bridge gives these names to an OpenCV image that has no encoding, so the order is BGR.
    "8UC3": Encoding("u1", 3, _convert_bgr),
    "8UC4": Encoding("u1", 4, _convert_bgr),
    "yuyv": YUYV,
    "yuv422_yuy2": YUYV,
    "uyvy": UYVY,
    "yuv422": UYVY,
    "nv12": Encoding("u1", 1, partial(_convert_planar_yuv, u_index=0), (2, 2), True),
    "nv21": Encoding("u1", 1, partial(_convert_planar_yuv, u_index=1), (2, 2), True),
    "nv24": Encoding("u1", 1, partial(_convert_planar_yuv, u_index=0), (1, 1), True),
    **{
        f"bayer_{pattern}{8 * size}": Encoding(
            f"u{size}", 1, partial(_convert_bayer, pattern=pattern)
        )
        for size in (1, 2)
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
    },
    "mono8": Encoding("u1", 1, _get_single_channel),
    "8UC1": Encoding("u1", 1, _get_single_channel),
    "16UC1": Encoding("u2", 1, _get_single_channel),  # depth in mm
    "mono16": Encoding("u2", 1, _get_single_channel),  # some drivers' name for 16UC1 depth
    "32FC1": Encoding("f4", 1, _get_single_channel),  # depth in m
}


def decode_image_bytes(
    data: Any, encoding: str, width: int, height: int, step: int, big_endian: bool = False
) -> np.ndarray:
    """Return (height, width, 3) uint8 RGB, or (height, width) for a gray or depth image.

    The arguments are the fields of a `sensor_msgs/Image`; `step` is the row stride in bytes.
    The result may be a non-contiguous view of `data`.

    Raises:
        ValueError: The encoding is unsupported, or disagrees with the size or the stride.
    """
    if encoding not in ENCODINGS:
        raise ValueError(f"its encoding is '{encoding}'; use one of {', '.join(ENCODINGS)}")
    layout = ENCODINGS[encoding]
    block_width, block_height = layout.subsampling
    if width % block_width or height % block_height:
        raise ValueError(
            f"its size is {width}×{height}, but {encoding} needs a multiple of "
            f"{block_width}×{block_height}; fix its publisher"
        )
    dtype = np.dtype((">" if big_endian else "<") + layout.sample_type)
    raw = np.frombuffer(bytes(data) if isinstance(data, (list, tuple)) else data, np.uint8)
    pixel_size = layout.channel_count * dtype.itemsize
    chroma_height = height // block_height if layout.has_chroma_plane else 0
    chroma_step = 2 * step // block_width
    expected_size = height * step + chroma_height * chroma_step
    if min(height, width) <= 0 or step < width * pixel_size or len(raw) != expected_size:
        raise ValueError(
            f"{len(raw)} bytes in rows of {step} are no {width}×{height} {encoding} "
            "image; fix its publisher"
        )
    if _has_undeclared_channels(raw[: height * step].reshape(height, step), width, layout):
        raise ValueError(
            f"its step of {step} bytes holds {step // width} bytes for each of {width} pixels, "
            f"but {encoding} has {pixel_size}; set the true encoding in its publisher"
        )
    shape, strides = (height, width, layout.channel_count), (step, pixel_size, dtype.itemsize)
    planes = [np.ndarray(shape, dtype, raw, strides=strides)]
    if layout.has_chroma_plane:
        shape, strides = (chroma_height, width // block_width, 2), (chroma_step, 2, 1)
        planes.append(np.ndarray(shape, dtype, raw, offset=height * step, strides=strides))
    return layout.convert(*planes)


def _has_undeclared_channels(rows: np.ndarray, width: int, layout: Encoding) -> bool:
    """Return whether the (height, step) bytes hold more channels than `layout`, not padding.

    The stride alone is ambiguous: 96 RGB pixels aligned to 128 bytes are as long as 96 RGBA pixels.
    """
    step = rows.shape[1]
    channel_size = width * np.dtype(layout.sample_type).itemsize
    surplus = rows[:, layout.channel_count * channel_size :]
    if surplus.shape[1] < channel_size:
        return False
    if surplus.min() != surplus.max():
        return True
    # The right part of a mask is often constant too, so alignment must explain the stride.
    alignment = step & -step
    return step % channel_size == 0 and surplus.shape[1] >= alignment
