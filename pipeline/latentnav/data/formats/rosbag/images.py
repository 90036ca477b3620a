"""Decoding of `Image` and `CompressedImage` messages, and conversion to masks in the trained view.

The decoding functions raise `ValueError`, to which `MaskConverter` adds the topic and the time.
"""

import io
import math
import struct
import zlib
from functools import reduce
from typing import Any

import numpy as np
from PIL import Image

from latentnav.data.formats.images import JPEG_MAGIC, PNG_MAGIC, convert_to_labels
from latentnav.data.formats.rosbag.bag import Bag, Topics
from latentnav.data.formats.rosbag.camera import build_preprocessor
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.transforms import StaticTransforms
from latentnav.runtime.perception import image_encodings
from latentnav.runtime.perception.preprocessor import BlindCameraError
from latentnav.runtime.perception.segmentation import MAX_LABEL_COUNT, PrecomputedMask
from latentnav.utils.exceptions import FormatError

DEPTH_ENCODINGS = ("16UC1", "32FC1")
# compressed_depth_image_transport: a format enum, then A and B of depth = A / (value - B).
DEPTH_HEADER = struct.Struct("<iff")
MIDTONE_RANGE = (64, 192)  # rare in a JPEG of a binary mask
MAX_MIDTONE_FRACTION = 0.1


def decode_image(message: Any) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB, or (H, W) uint8 gray, uint16 depth or float32 depth in m."""
    if hasattr(message, "format"):
        return _decompress_image(message.data.tobytes(), message.format)
    layout = (message.width, message.height, message.step, message.is_bigendian)
    return image_encodings.decode_image_bytes(message.data, message.encoding, *layout)


def is_lossy(message: Any) -> bool:
    """Return whether `message` is a JPEG `CompressedImage`."""
    return hasattr(message, "format") and message.data[: len(JPEG_MAGIC)].tobytes() == JPEG_MAGIC


def _decompress_image(data: bytes, image_format: str) -> np.ndarray:
    """Decode `data`. `image_format` is image_transport's `ENCODING; CODEC`, or only the codec."""
    encoding, _, codec = (field.strip() for field in image_format.partition(";"))
    if "compressedDepth" in image_format:
        return _decompress_depth(data, encoding, image_format)
    pixels = _read_image_file(data, image_format)
    if encoding in DEPTH_ENCODINGS and pixels.dtype == np.uint8:
        raise ValueError(
            f"format '{image_format}' reduced the depth to 8 bits; record the raw topic, "
            "or its compressedDepth transport"
        )
    if encoding.startswith("bayer") and pixels.ndim == 2:
        height, width = pixels.shape
        return image_encodings.decode_image_bytes(
            pixels.tobytes(), encoding, width, height, width * pixels.itemsize
        )
    # The codec assumes BGR input, so a publisher that gave it RGB stored the channels reversed.
    return pixels[..., ::-1] if "compressed rgb" in codec and pixels.ndim == 3 else pixels


def _decompress_depth(data: bytes, encoding: str, image_format: str) -> np.ndarray:
    if "rvl" in image_format:
        raise ValueError(
            f"format '{image_format}' is not supported; record with the compressedDepth "
            "transport's format set to png, or republish the topic as raw"
        )
    header_size = 0 if data.startswith(PNG_MAGIC) else DEPTH_HEADER.size
    values = _read_image_file(data[header_size:], image_format)
    if values.dtype != np.uint16:
        raise ValueError(f"format '{image_format}' needs a 16-bit PNG; fix its publisher")
    if encoding in ("16UC1", "mono16"):
        return values
    _, scale, offset = DEPTH_HEADER.unpack_from(data)
    if encoding != "32FC1" or not header_size or not scale > 0:
        raise ValueError(
            f"format '{image_format}' is neither 16UC1 nor 32FC1 with quantization parameters; "
            "fix its publisher"
        )
    depth = np.full(values.shape, np.nan, np.float32)
    return np.divide(scale, values - np.float32(offset), out=depth, where=values > max(offset, 0))


def _read_image_file(data: bytes, image_format: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as image:
            if image.mode.startswith("I"):
                return np.asarray(image, np.uint16)
            return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    except OSError, SyntaxError, Image.DecompressionBombError:
        raise ValueError(
            f"not a complete JPEG or PNG ('{image_format}'); record one of those"
        ) from None


class MaskConverter:
    """Converts a bag's images to masks. All images must have the size of the first.

    Args:
        mask_type: The value of `--masks`.

    Attributes:
        is_mask: Whether the topic carries precomputed masks instead of camera images.
        preprocessor: The image preprocessor for the bag's camera.
        blind_error: The preprocessor's error for the last image that had no information.
    """

    def __init__(
        self,
        bag: Bag,
        topics: Topics,
        transforms: StaticTransforms,
        config: LogConfig,
        mask_type: str | None,
    ) -> None:
        self._bag, self._topics, self._mask_type = bag, topics, mask_type
        self._has_camera_file = config.camera_file is not None
        first_image = self._decode_message(bag.read_first_message(topics.camera), 0.0)
        self._shape = first_image.shape[:2]
        is_single_channel = first_image.ndim == 2 and not config.camera_file
        self.is_mask = topics.camera_role == "mask" if topics.camera_role else is_single_channel
        if self.is_mask:
            self._convert_to_uint8(first_image, 0.0)  # reports depth before any calibration error
        elif not (config.camera_file or config.colour_key):
            raise FormatError(
                f"{bag.name}: {topics.camera} has camera images, and no option says what an "
                "obstacle looks like; pass --hue FROM TO (190 260 is blue) or --camera FILE, or "
                f"--map mask={topics.camera} if they are masks"
            )
        size = (first_image.shape[1], first_image.shape[0])
        self.preprocessor = build_preprocessor(bag, topics, transforms, config, size, self.is_mask)
        self.is_mask |= isinstance(self.preprocessor.camera_config.obstacles, PrecomputedMask)
        self.blind_error: BlindCameraError | None = None
        self._last_checksum: int | None = None
        self._is_empty_by_checksum: dict[int, bool] = {}

    def compute_checksum(self, message: Any) -> float:
        """Return the CRC-32 of the image data, or NaN if it repeats an empty mask."""
        checksum = zlib.crc32(message.data)
        is_repeat, self._last_checksum = checksum == self._last_checksum, checksum
        if not (self.is_mask and is_repeat):
            return checksum
        if checksum not in self._is_empty_by_checksum:
            self._is_empty_by_checksum[checksum] = not decode_image(message).any()
        return math.nan if self._is_empty_by_checksum[checksum] else checksum

    def convert_image(
        self, message: Any, arrival: float, tilt: tuple[float, float]
    ) -> np.ndarray | None:
        """Return the (64, 64) uint8 mask, or None if the image holds no information.

        Args:
            message: An `Image` or a `CompressedImage`.
            arrival: Its time in the bag in s, for error messages.
            tilt: The trunk's roll and pitch in rad.
        """
        pixels, location = self._decode_message(message, arrival), self._format_location(arrival)
        if pixels.shape[:2] != self._shape:
            raise FormatError(
                f"{location}: its size changes from {self._shape[1]}×{self._shape[0]} to "
                f"{pixels.shape[1]}×{pixels.shape[0]}; split the bag there"
            )
        if self.is_mask:
            return self._resample_mask(pixels, is_lossy(message), arrival, tilt)
        try:
            return np.asarray(self.preprocessor.mask(pixels, tilt))
        except BlindCameraError as error:
            self.blind_error = error
            return None
        except ValueError as error:
            hint = (
                "" if self._has_camera_file else "; without --camera, use --map mask=TOPIC or --hue"
            )
            raise FormatError(f"{location}: {error}{hint}") from None

    def _resample_mask(
        self, pixels: np.ndarray, is_jpeg: bool, arrival: float, tilt: tuple[float, float]
    ) -> np.ndarray:
        channels = np.moveaxis(np.atleast_3d(self._convert_to_uint8(pixels, arrival)), -1, 0)
        values, reprojection = (
            reduce(np.maximum, channels),
            self.preprocessor.compute_reprojection(tilt),
        )
        location = self._format_location(arrival)
        is_declared = self._topics.is_camera_role_explicit or self._mask_type
        if not is_declared and _is_photograph(reprojection.resample_mask(values), is_jpeg):
            raise FormatError(
                f"{location}: it looks like a photograph; if it is a mask, pass --map mask=TOPIC, "
                "and to key its brightness, --map image=TOPIC --hue 0 360 --saturation 0 1 --value"
            )
        return reprojection.resample_mask(
            convert_to_labels(values, self._mask_type, is_jpeg, location)
        ).astype(np.uint8)

    def _convert_to_uint8(self, pixels: np.ndarray, arrival: float) -> np.ndarray:
        if pixels.dtype == np.uint8:
            return pixels
        is_16_bit_mask = pixels.dtype.kind == "u" and self._topics.camera_role == "mask"
        if is_16_bit_mask and ((pixels <= 255) | (pixels == 65535)).all():
            return pixels.astype(np.uint8)
        raise FormatError(
            f"{self._format_location(arrival)}: depth, not a mask; pass --map image=TOPIC and "
            "--camera FILE"
        )

    def _decode_message(self, message: Any, arrival: float) -> np.ndarray:
        try:
            return decode_image(message)
        except ValueError as error:
            raise FormatError(f"{self._format_location(arrival)}: {error}") from None

    def _format_location(self, arrival: float) -> str:
        return f"{self._bag.name}: {self._topics.camera} at {arrival:.2f} s"


def _is_photograph(values: np.ndarray, is_jpeg: bool) -> bool:
    if is_jpeg:
        low, high = MIDTONE_RANGE
        return bool(np.mean((values > low) & (values < high)) > MAX_MIDTONE_FRACTION)
    return len(np.unique(values)) > MAX_LABEL_COUNT
