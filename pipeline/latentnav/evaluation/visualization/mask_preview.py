"""A preview of a camera image beside the mask that the image preprocessor computes from it."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from latentnav.runtime.perception.depth import convert_to_meters
from latentnav.runtime.perception.obstacle_mask import get_unobserved
from latentnav.runtime.perception.reprojection import SUPERSAMPLING_FACTOR, Reprojection
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import write_atomically

IMAGE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")
OUTLINE_COLOR = "#ff9500"
OUT_OF_VIEW_GRAY = 128
MAX_COLORMAP_DEPTH = 8.0  # m


def read_image(path: Path) -> np.ndarray:
    """Read an RGB, grayscale or depth image. Depth is a 16-bit PNG in mm or a float TIFF in m."""
    if not path.is_file():
        raise FormatError(f"{path}: no such file; check the path")
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as opened:
            photo = ImageOps.exif_transpose(opened)
            if photo.mode.startswith("I"):
                return np.asarray(photo).astype(np.uint16)
            target_modes = {"F": "F", "L": "L", "LA": "L", "1": "L"}
            return np.asarray(photo.convert(target_modes.get(photo.mode, "RGB")))
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        raise FormatError(
            f"{path}: truncated or unsupported image; save it as {', '.join(IMAGE_FORMATS)}"
        ) from None


def draw_segmentation(
    output_path: Path, image: np.ndarray, reprojection: Reprojection, mask: np.ndarray
) -> None:
    """Plot the image, its reprojection to the training camera, and the mask to `output_path`."""
    rgb, size = _convert_to_rgb(image), len(mask)
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    aspect_ratio = np.clip(image.shape[1] / image.shape[0], 0.5, 2)
    photo_axes, reprojected_axes, mask_axes = figure.subplots(
        1, 3, width_ratios=[aspect_ratio, 1, 1]
    )
    photo_axes.imshow(rgb)
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        photo_axes.plot(reprojection.columns[edge], reprojection.rows[edge], color=OUTLINE_COLOR)
    photo_axes.set_title("The photo, and the edge of the trained view")
    reprojected_axes.imshow(
        np.where(
            reprojection.in_view[..., None], reprojection.gather_samples(rgb), OUT_OF_VIEW_GRAY
        )
    )
    if 0 < mask.mean() < 1:
        reprojected_axes.contour(
            mask.repeat(SUPERSAMPLING_FACTOR, 0).repeat(SUPERSAMPLING_FACTOR, 1),
            [0.5],
            colors=OUTLINE_COLOR,
        )
    reprojected_axes.set_title("The trained view, and the obstacles found")
    mask_axes.imshow(np.where(get_unobserved(mask), 0.5, mask), cmap="gray", vmin=0, vmax=1)
    mask_axes.set_title(f"The {size}×{size} mask: white is an obstacle, gray is unobserved")
    for axes in figure.axes:
        axes.set(xticks=[], yticks=[])
    with write_atomically(output_path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)


def _convert_to_rgb(image: np.ndarray) -> np.ndarray:
    if image.ndim == 3:
        return image
    if image.dtype == np.uint8:
        return np.dstack([image if image.max() > 1 else 255 * image] * 3)
    rgba = colormaps["viridis"](convert_to_meters(image) / MAX_COLORMAP_DEPTH, bytes=True)
    return np.asarray(rgba)[..., :3]
