"""Construction of a log's image preprocessor from its `CameraInfo` and the import options."""

import math

import numpy as np

from latentnav.data.formats.rosbag.bag import Bag, Topics
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.transforms import StaticTransforms
from latentnav.runtime.perception.calibration import read_intrinsics
from latentnav.runtime.perception.camera_config import read_camera_config, read_rectified
from latentnav.runtime.perception.camera_model import (
    CameraExtrinsics,
    CameraIntrinsics,
    compute_rotation_matrix,
)
from latentnav.runtime.perception.preprocessor import (
    CameraConfig,
    ImagePreprocessor,
    ViewCoverageError,
)
from latentnav.runtime.perception.segmentation import PrecomputedMask
from latentnav.runtime.ros.conversions import get_frame
from latentnav.task.types import MASK_SIZE
from latentnav.utils.exceptions import ConfigError, FormatError, UserError

MAX_ORIENTATION_ERROR = 0.05  # rad between /tf_static and the trained camera; about one pixel
OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # right, down and forward, as columns


def build_preprocessor(
    bag: Bag,
    topics: Topics,
    transforms: StaticTransforms,
    config: LogConfig,
    size: tuple[int, int],
    is_mask: bool,
) -> ImagePreprocessor:
    """Return the preprocessor that converts the bag's images to masks in the trained view.

    Args:
        bag: The recording.
        topics: The selected camera and `CameraInfo` topics.
        transforms: The static transforms, against which the camera's orientation is checked.
        config: The import options.
        size: The images' width and height in pixels.
        is_mask: Whether the images are already segmented.
    """
    camera_file, has_rectified_name = config.camera_file, "_rect" in topics.camera
    try:
        if camera_file:
            intrinsics = _read_camera_intrinsics(
                bag, topics, size, read_rectified(camera_file, has_rectified_name)
            )
            camera_config = read_camera_config(
                camera_file, lens=intrinsics, default_rectified=has_rectified_name
            )
        else:
            if (
                intrinsics := _read_camera_intrinsics(bag, topics, size, has_rectified_name)
            ) is None:
                _require_trained_view(bag, topics, config, size, is_mask)
            elif config.camera_pitch is None:
                _require_trained_orientation(bag, topics.camera, transforms, config.camera.pitch)
            camera_config = _build_camera_config(
                config, intrinsics or CameraIntrinsics.from_fov(config.camera.fov, *size), is_mask
            )
        return ImagePreprocessor(camera_config, config.camera, MASK_SIZE)
    except ViewCoverageError as error:
        hint = f"set partial_view in {camera_file}" if camera_file else "pass --partial-view"
        raise FormatError(
            f"{bag.name}: {topics.camera} {error}, or {hint} to treat the rest as free floor"
        ) from None
    except UserError:
        raise
    except ValueError as error:  # the runtime rejects a camera configuration with a `ValueError`
        raise ConfigError(str(error)) from None


def _build_camera_config(
    config: LogConfig, intrinsics: CameraIntrinsics, is_mask: bool
) -> CameraConfig:
    pitch = config.camera.pitch if config.camera_pitch is None else config.camera_pitch
    obstacles = PrecomputedMask() if is_mask or not config.colour_key else config.colour_key
    extrinsics = CameraExtrinsics(config.camera.position, pitch)
    return CameraConfig(intrinsics, extrinsics, obstacles, config.speckle, config.partial_view)


def _read_camera_intrinsics(
    bag: Bag, topics: Topics, size: tuple[int, int], is_rectified: bool
) -> CameraIntrinsics | None:
    if not (topic := topics.camera_info):
        return None
    try:
        return read_intrinsics(bag.read_first_message(topic), size, is_rectified)
    except ValueError as error:
        raise FormatError(
            f"{bag.name}: {topic} is invalid for {topics.camera}: {error}; pass "
            "--map camera_info=TOPIC, or camera_info=none if the images span the trained view"
        ) from None


def _require_trained_view(
    bag: Bag, topics: Topics, config: LogConfig, size: tuple[int, int], is_mask: bool
) -> None:
    """Accept uncalibrated images only if they are policy inputs, or the user says so."""
    if config.camera_pitch is not None:
        raise ConfigError(
            f"{bag.name}: --camera-pitch needs a calibrated CameraInfo; "
            "record one, or omit the option"
        )
    if topics.is_camera_info_disabled or (is_mask and size == (MASK_SIZE, MASK_SIZE)):
        return
    if topics.camera_info:
        cause = f"the matrix k of {topics.camera_info} is zero"
    else:
        info_topics = ", ".join(
            name for name, info in bag.topics.items() if info.message_type == "CameraInfo"
        )
        cause = "no CameraInfo shares its namespace or frame_id"
        if info_topics:
            cause += f" (found {info_topics})"
    raise FormatError(
        f"{bag.name}: {topics.camera} has no calibration, since {cause}; pass --camera FILE or "
        "--map camera_info=TOPIC, or --map camera_info=none if the images span the trained view "
        f"of {math.degrees(config.camera.fov):.0f}° both ways"
    )


def _require_trained_orientation(
    bag: Bag, topic: str, transforms: StaticTransforms, trained_pitch: float
) -> None:
    frame = get_frame(bag.read_first_message(topic))
    if (axes := transforms.find_axes(frame)) is None:
        return
    # Images should be in an optical frame, but many drivers give one with x forward.
    axes = max(axes, axes @ OPTICAL_AXES.T, key=lambda candidate: candidate[1, 1])
    cosine = (np.trace(compute_rotation_matrix(0, trained_pitch).T @ axes) - 1) / 2
    if cosine < math.cos(MAX_ORIENTATION_ERROR):
        pitch = math.atan2(-axes[2, 0], axes[0, 0])
        is_only_pitched = axes[1, 1] >= math.cos(MAX_ORIENTATION_ERROR)
        hint = f"--camera-pitch {pitch:.3f} or " if is_only_pitched else ""
        raise FormatError(
            f"{bag.name}: in /tf_static, the frame '{frame}' of {topic} does not face forward at "
            f"camera.pitch, {trained_pitch:g} rad; give its mounting with {hint}--camera FILE"
        )
