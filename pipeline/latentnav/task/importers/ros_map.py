"""Convert a ROS map_server map to box obstacles.

A map is a YAML file and the image of an occupancy grid. Its blocked cells are covered with
rectangles, and each rectangle becomes a box.
"""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, model_validator

from latentnav.task.importers.types import Layout, SamplingArea, round_coordinates
from latentnav.task.scenes.schema import MAX_OBSTACLES, Angle, Box, Coordinate, Length
from latentnav.task.se2 import compose_poses
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import read_text
from latentnav.utils.schema import Fraction, Schema
from latentnav.utils.yaml_loader import parse_yaml

MAX_YAML_BYTES = 100_000
MAX_CELLS = 64_000_000
IMAGE_FORMATS = ("PPM", "PNG", "BMP")  # Pillow's PPM includes PGM
UNKNOWN_GRAY = 205  # the value that map_saver writes for an unknown cell

Rectangle = tuple[slice, slice]  # rows and columns


class MapMetadata(Schema):
    """The keys of a map's YAML file, with map_server's names."""

    image: str
    resolution: Length  # m per cell
    origin: tuple[Coordinate, Coordinate, Angle]  # the pose of the image's lower left corner
    negate: bool
    occupied_thresh: Fraction
    free_thresh: Fraction
    mode: Annotated[
        Literal["trinary", "scale", "raw"], BeforeValidator(lambda mode: str(mode).lower())
    ] = "trinary"

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh is above occupied_thresh; swap them")
        return self


def read_ros_map(path: Path, height: float, unknown_is_free: bool) -> Layout:
    """Read a map, and return its obstacles in the map frame.

    Args:
        path: The map's YAML file.
        height: The height of every box in m.
        unknown_is_free: Whether unknown cells are free. Otherwise they are obstacles.
    """
    metadata, ignored_keys = read_map_file(path)
    image_path = find_image(path, metadata)
    occupied, free = classify_cells(read_pixels(image_path), metadata)
    blocked = occupied if unknown_is_free else ~free
    if blocked.all():
        raise FormatError(f"{path}: no free cell; check negate and the thresholds, or --unknown")
    rectangles = list(islice(cover_with_rectangles(blocked), MAX_OBSTACLES + 1))
    if len(rectangles) > MAX_OBSTACLES:
        raise FormatError(
            f"{path}: needs more than the {MAX_OBSTACLES:,} boxes that a scene may contain; "
            "crop the image, erase its speckles, or try --unknown free"
        )

    origin, cell_size, boxes = np.array(metadata.origin), metadata.resolution, []
    for rows, columns in rectangles:
        low, high = cell_size * np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        x, y, _ = round_coordinates(compose_poses(origin, np.append((low + high) / 2, 0)))
        box = {
            "position": (x, y),
            "yaw": metadata.origin[2],
            "size": (*round_coordinates(high - low), height),
        }
        boxes.append(Box.parse(box, str(path)))

    notes = [f"ignored the key {key!r}" for key in ignored_keys]
    xs, ys = (np.flatnonzero(~blocked.all(axis=axis)) for axis in (0, 1))
    low, high = cell_size * np.array([[xs[0], ys[0]], [xs[-1] + 1, ys[-1] + 1]])
    return Layout(path, tuple(boxes), SamplingArea(origin, low, high), tuple(notes), (image_path,))


def read_map_file(path: Path) -> tuple[MapMetadata, list[str]]:
    """Return the metadata in a map's YAML file, and the keys that map_server would ignore."""
    data = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    if not isinstance(data, dict):
        raise FormatError(f"{path}: not a map's YAML; it needs keys such as image and resolution")
    known_items = {key: value for key, value in data.items() if key in MapMetadata.model_fields}
    return MapMetadata.parse(known_items, str(path)), [
        str(key) for key in data if key not in known_items
    ]


def find_image(path: Path, metadata: MapMetadata) -> Path:
    """Return the path of the image that the YAML file at `path` names."""
    for name in (metadata.image, metadata.image.replace("\\", "/")):  # Windows separators
        if (image_path := path.parent / name).is_file():
            return image_path
    raise FormatError(
        f"{path}: image {metadata.image!r}: no such file; "
        "give its path relative to the YAML file's directory"
    )


def read_pixels(image_path: Path) -> np.ndarray:
    """Return the (H, W, 2) uint8 luma and alpha of an image, with row 0 at the bottom."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(image_path, formats=IMAGE_FORMATS) as image,
        ):
            if image.width * image.height > MAX_CELLS:
                raise Image.DecompressionBombError
            return _convert_to_luma_alpha(image)[::-1]
    except Image.DecompressionBombError:
        raise FormatError(f"{image_path}: more than {MAX_CELLS:,} pixels; crop it") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise FormatError(f"{image_path}: {error}; save it again as a PGM or PNG") from None


def _convert_to_luma_alpha(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no defined white level")
    if not image.mode.startswith("I"):
        return np.asarray(image.convert("RGBA").convert("LA"))
    # Pillow scales any PGM maxval above 255 to 16 bits, which `convert` would clip to 8.
    samples = np.asarray(image)
    is_opaque = samples != image.info.get("transparency", -1)
    return np.dstack([(samples >> 8).astype(np.uint8), is_opaque * np.uint8(255)])


def classify_cells(pixels: np.ndarray, metadata: MapMetadata) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W) masks of occupied and of free cells. All other cells are unknown.

    The rules are those of Nav2's map_io.cpp from Jazzy on, except for `UNKNOWN_GRAY`.

    Args:
        pixels: (H, W, 2) luma and alpha, from `read_pixels`.
        metadata: The mode and the thresholds.
    """
    levels, luma = np.arange(256), pixels[..., 0]
    if metadata.mode == "raw":  # a percentage, or unknown above 100
        occupancy, is_known = levels / 100, luma <= 100
    else:
        occupancy = (levels if metadata.negate else 255 - levels) / 255
        is_known = pixels[..., 1] == 255
    is_occupied = occupancy >= metadata.occupied_thresh
    is_free = ~is_occupied  # scale and raw publish intermediate costs, which are traversable
    if metadata.mode == "trinary":
        is_free &= occupancy <= metadata.free_thresh
        # Older map_saver releases wrote free_thresh: 0.25, which classifies this value as free.
        is_free[UNKNOWN_GRAY] = False
    return is_occupied[luma] & is_known, is_free[luma] & is_known


def cover_with_rectangles(
    marked: np.ndarray, required: np.ndarray | None = None
) -> Iterator[Rectangle]:
    """Yield rectangles of marked cells. They may overlap, which reduces their number.

    Args:
        marked: (H, W) mask of the cells that a rectangle may contain.
        required: The subset of `marked` that must be covered. Defaults to all of it.
    """
    pending = (marked if required is None else required).copy()
    for row in range(len(marked)):
        while pending[row].any():
            candidates = _grow_rectangles(marked, row, int(pending[row].argmax()))
            best = max(candidates, key=lambda rectangle: np.count_nonzero(pending[rectangle]))
            pending[best] = False
            yield best


def _grow_rectangles(marked: np.ndarray, row: int, column: int) -> tuple[Rectangle, Rectangle]:
    """Return the widest and the tallest marked rectangle whose first row contains a cell."""
    rows = slice(row, row + _count_leading_marked(marked[row:, column]))
    columns = _find_marked_run(marked[row], column)
    block, offset = marked[rows, columns], column - columns.start
    is_full_column = np.asarray(block.all(axis=0))
    widest = slice(row, row + _count_leading_marked(np.asarray(block.all(axis=1)))), columns
    run = _find_marked_run(is_full_column, offset)
    tallest = rows, slice(columns.start + run.start, columns.start + run.stop)
    return widest, tallest


def _find_marked_run(line: np.ndarray, index: int) -> slice:
    """Return the run of consecutive marked cells of `line` that contains `index`."""
    start = index - _count_leading_marked(line[:index][::-1])
    return slice(start, index + _count_leading_marked(line[index:]))


def _count_leading_marked(line: np.ndarray) -> int:
    """Return the number of consecutive marked cells at the start of `line`."""
    return len(line) if line.all() else int(line.argmin())
