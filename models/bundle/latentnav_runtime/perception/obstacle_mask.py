"""The obstacle mask with its unobserved pixels, and binary morphology on masks."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    dilated = mask.copy()
    for lines in (dilated, dilated.T):
        for _ in range(radius):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return dilated


def erode_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Pixels beyond the border count as set, so the border erodes nothing."""
    return ~dilate_mask(~mask, radius)


def remove_speckles(mask: np.ndarray, radius: int) -> np.ndarray:
    """Remove specks, then fill holes, that are at most 2 * radius pixels across."""
    return erode_mask(dilate_mask(erode_mask(mask, radius), 2 * radius), radius)


CHECKSUM_ROW_COUNT = 120  # larger images are subsampled to about this many rows


class BlindCameraError(ValueError):
    """An image is well-formed, but does not show whether the floor ahead is free."""


class ObstacleMask(np.ndarray):
    """A (size, size) uint8 array that is 1 at obstacles and 0 elsewhere.

    Attributes:
        unobserved: (size, size) bool, true where a 0 means "no reading" and not "free floor".
            `Navigator` keeps the obstacles that it remembers there.
        image_checksum: Identifies the source image, so that `Watchdog` detects a frozen camera.
            It is None if the image may repeat, as an empty mask does.
    """

    unobserved: np.ndarray | None
    image_checksum: int | None

    def __array_finalize__(self, source: Any) -> None:
        """Copies keep the attributes; slices and other shapes do not."""
        is_whole = getattr(source, "shape", None) == self.shape
        self.unobserved = getattr(source, "unobserved", None) if is_whole else None
        self.image_checksum = getattr(source, "image_checksum", None) if is_whole else None

    def __reduce__(self) -> Any:
        """Keep the attributes when a mask is sent to another process."""
        return build_mask, (np.asarray(self), get_unobserved(self), self.image_checksum)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Reductions such as `mask.sum()` return scalars, as they do for a plain array."""
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)


def build_mask(
    obstacles: np.ndarray, unobserved: np.ndarray, image_checksum: int | None
) -> ObstacleMask:
    """Combine two (size, size) bool arrays. An obstacle takes precedence over `unobserved`."""
    mask = np.asarray(obstacles, np.uint8).view(ObstacleMask)
    mask.unobserved, mask.image_checksum = unobserved & (obstacles == 0), image_checksum
    return mask


def get_unobserved(mask: np.ndarray) -> np.ndarray:
    """Return which pixels of a mask have no reading. In a plain array, none do."""
    unobserved = getattr(mask, "unobserved", None)
    return (
        np.zeros(mask.shape, bool) if unobserved is None else unobserved & (np.asarray(mask) == 0)
    )


def compute_checksum(image: np.ndarray) -> int:
    """Return a CRC that differs between two exposures, and is equal for a repeated image."""
    stride = max(1, len(image) // CHECKSUM_ROW_COUNT)
    return zlib.crc32(image[::stride].tobytes())
