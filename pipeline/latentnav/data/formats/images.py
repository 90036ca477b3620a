"""Decoding of masks and RGB images from raw arrays and from JPEG or PNG bytes."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from latentnav.data.formats.common import translate_read_errors
from latentnav.data.formats.field_mapping import Column
from latentnav.data.validation import validate_field
from latentnav.task.types import FIELDS, MASK_SIZE, get_present_fields
from latentnav.utils.exceptions import FormatError

DECODE_BATCH_SIZE = 512  # frames decoded at once
IMAGE_SIZE = (MASK_SIZE, MASK_SIZE)
JPEG_MAGIC, PNG_MAGIC = b"\xff\xd8\xff", b"\x89PNG"
MIN_JPEG_MASK_PEAK = 32  # a JPEG of a non-empty mask of 0 and 255 has a brighter pixel


def read_masks(column: Column, mask_type: str | None, location: str) -> np.ndarray:
    """Return the (N, 64, 64) uint8 labels of `column`. See `convert_to_labels` for `mask_type`."""
    masks = []
    for first_index, images, is_lossy in _iter_image_batches(column, location):
        if (images != images[..., :1]).any() and not np.isnan(images).any():
            raise FormatError(
                f"{location} is a color image, not a mask; name the mask with --map mask="
            )
        labels = convert_to_labels(images[..., 0], mask_type, is_lossy, location)
        masks.append(validate_field(labels, FIELDS.mask, location, first_index))
    return np.concatenate(masks)


def read_rgb_images(column: Column, location: str) -> np.ndarray:
    """Return the (N, 64, 64, 3) uint8 images of `column`."""
    batches, field = _iter_image_batches(column, location), get_present_fields(FIELDS)["rgb"]
    return np.concatenate(
        [validate_field(rows, field, location, first_index) for first_index, rows, _ in batches]
    )


def convert_to_labels(
    masks: np.ndarray, mask_type: str | None, is_lossy: bool, location: str
) -> np.ndarray:
    """Return `masks` as labels, in which 0 means no obstacle. Gray levels are thresholded.

    Args:
        masks: Pixel values, of any shape.
        mask_type: "labels" or "grey" (`--masks`), or None to infer the type from the values.
        is_lossy: Whether the values were decoded from JPEG.
        location: The file and array, for error messages.
    """
    max_value = masks.max()
    if masks.dtype == bool or not 0 <= masks.min() <= max_value <= 255:
        return masks  # `validate_field` reports an out-of-range value with its frame
    if is_lossy and (mask_type == "labels" or 0 < max_value < MIN_JPEG_MASK_PEAK):
        raise FormatError(
            f"{location} is a JPEG of labels or of 0 and 1, which JPEG destroys; "
            "save masks raw, or as 0 and 255"
        )
    if mask_type == "labels":
        return masks
    if max_value <= 1:
        return masks > 0.5
    if is_lossy or mask_type == "grey" or ((masks == 0) | (masks == 255)).all():
        return masks > 127
    if max_value > 127:
        raise FormatError(
            f"{location} has values up to {max_value:g} that may be labels or gray levels; "
            "give --masks labels or --masks grey"
        )
    return masks


def _iter_image_batches(column: Column, location: str) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Yield each batch's first index, its (N, 64, 64, C) images, and whether they were JPEG."""
    for first_index in range(0, len(column), DECODE_BATCH_SIZE):
        rows, magic = column[first_index : first_index + DECODE_BATCH_SIZE].read_rows(), b""
        if rows.dtype.kind in "OSV" or (rows.ndim == 2 and rows.dtype == np.uint8):
            magic = bytes(rows[0])[:4]
        if magic.startswith((JPEG_MAGIC, PNG_MAGIC)):
            indexed_rows = enumerate(rows, first_index)
            rows = np.stack(
                [
                    _decode_image(bytes(row), f"{location}, frame {index}")
                    for index, row in indexed_rows
                ]
            )
        yield first_index, _convert_to_channels_last(rows, location), magic.startswith(JPEG_MAGIC)


def _decode_image(content: bytes, location: str) -> np.ndarray:
    # Without `formats`, Pillow would pass some formats to an external interpreter.
    with translate_read_errors(location):
        try:
            image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        except Image.DecompressionBombError as error:
            raise ValueError(error) from None
        if image.size != IMAGE_SIZE:
            raise FormatError(
                f"{location} is {image.width}×{image.height} pixels; resize it to 64×64"
            )
        return np.asarray(image)


def _convert_to_channels_last(rows: np.ndarray, location: str) -> np.ndarray:
    shape = rows.shape[1:]
    if rows.dtype.kind not in "biuf":
        raise FormatError(
            f"{location} holds neither numbers nor JPEG or PNG images; choose with --map"
        )
    if shape in (IMAGE_SIZE, (MASK_SIZE**2,)):
        return rows.reshape(-1, *IMAGE_SIZE, 1)
    if shape in ((1, *IMAGE_SIZE), (3, *IMAGE_SIZE)):
        return np.moveaxis(rows, 1, -1)
    if shape in ((*IMAGE_SIZE, 1), (*IMAGE_SIZE, 3)):
        return rows
    raise FormatError(
        f"{location} has frames of shape {shape}; resize them to 64×64, in 1 or 3 channels"
    )
