"""Reads the JSON or YAML camera file, whose keys docs/guides/camera.md explains."""

from __future__ import annotations

from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from .calibration import fold_rectification, read_intrinsics
from .calibration_formats import extract_calibration, is_calibration, parse_camera_info
from .camera_model import CameraExtrinsics, CameraIntrinsics
from .config_reader import read_config, validate_section
from .depth import HeightThreshold
from .preprocessor import CameraConfig, Segmenter
from .segmentation import ColorKey, OnnxSegmenter, PrecomputedMask

FORMAT_VERSION = 1
MAX_SPECKLE = 30

FILE_SCHEMA = {
    "format_version": int,
    "calibration": (dict, str),
    "rectified": bool,
    "mounting": dict,
    "obstacles": dict,
    "speckle": int,
    "partial_view": bool,
}
MOUNTING_SCHEMA = {"position": 3, "pitch": float, "roll": float, "yaw": float}
METHOD_SCHEMAS: dict[str, dict[str, Any]] = {
    "colour": {"hue": 2, "saturation": 2, "value": 2},
    "depth": {"lowest": float, "slope": float, "highest": float, "scale": float},
    "onnx": {"model": str, "floor": tuple, "threshold": float},
    "mask": {},
}
# The snippets are valid in both JSON and YAML.
REMEDIES = {
    "mounting": (
        'add "mounting": {"position": [0.1, 0.0, 1.1], "pitch": 0.5} with your camera\'s values '
        "(meters forward, left and above the floor; radians downward)"
    ),
    "obstacles": (
        'add "obstacles": {"method": "depth"}, or {"method": "colour", "hue": [190, 260]}, '
        '{"method": "onnx", "model": "segmenter.onnx"} or {"method": "mask"}'
    ),
}


def read_camera_config(
    path: Path,
    camera_info: Any = None,
    segmenter: Segmenter | None = None,
    lens: CameraIntrinsics | None = None,
    default_rectified: bool = False,
) -> CameraConfig:
    """Return the camera that a camera file describes.

    For rectified stereo images, the result's mounting is that of the rectified camera.

    Args:
        path: The camera file. Paths in it are relative to its directory.
        camera_info: A ROS `CameraInfo` that overrides the file's calibration.
        segmenter: Overrides the file's `obstacles`, which is then optional.
        lens: Overrides `camera_info`, and the file's calibration and `rectified`.
        default_rectified: Applies if the file has no `rectified`.

    Raises:
        ValueError: The file, or one that it refers to, is unreadable or invalid.
    """
    with _prefix_errors(path):
        config = {"rectified": default_rectified, **_read_camera_file(path)}
        required = ["mounting"] if segmenter else ["mounting", "obstacles"]
        if missing := [key for key in required if key not in config]:
            raise ValueError(". ".join(f"{key} is missing; {REMEDIES[key]}" for key in missing))
        if not 0 <= config.get("speckle", 0) <= MAX_SPECKLE:
            raise ValueError(
                f"speckle is {config['speckle']}; give a radius from 0 to {MAX_SPECKLE}"
            )
        pose = validate_section(
            config["mounting"], "mounting.", MOUNTING_SCHEMA, "position", "pitch"
        )
        lens = lens or _build_lens(config, camera_info, path.parent)
        lens, mounting = fold_rectification(lens, CameraExtrinsics(**pose))
        obstacles = segmenter or _build_method(config["obstacles"], path.parent)
        options = {key: config[key] for key in ("speckle", "partial_view") if key in config}
        return CameraConfig(lens, mounting, obstacles, **options)


def read_rectified(path: Path, default: bool) -> bool:
    """Return the camera file's `rectified`, or `default` if it has none.

    Raises:
        ValueError: The camera file is unreadable or malformed.
    """
    with _prefix_errors(path):
        return bool(_read_camera_file(path).get("rectified", default))


def list_referenced_files(path: Path) -> list[Path]:
    """Return the calibration file and the ONNX model that a camera file names, unopened.

    Raises:
        ValueError: The camera file is unreadable or malformed.
    """
    with _prefix_errors(path):
        config = _read_camera_file(path)
    names = config.get("calibration"), config.get("obstacles", {}).get("model")
    return [path.parent / name for name in names if isinstance(name, str)]


@contextmanager
def _prefix_errors(prefix: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{prefix}: {error}") from None


def _read_camera_file(path: Path) -> dict[str, Any]:
    """Return the top-level keys. Those of a calibration tool's file move under `calibration`."""
    config = read_config(path)
    if (version := config.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ValueError(
            f"format_version is {version!r}, but this code reads {FORMAT_VERSION}; "
            "use a newer bundle"
        )
    if "calibration" not in config and is_calibration(config):
        tool_output = {key: config.pop(key) for key in list(config) if key not in FILE_SCHEMA}
        config["calibration"] = extract_calibration(tool_output, FILE_SCHEMA)
    return validate_section(config, "", FILE_SCHEMA)


def _build_lens(config: dict[str, Any], camera_info: Any, directory: Path) -> CameraIntrinsics:
    calibration, rectified = config.get("calibration"), config["rectified"]
    if camera_info is not None:
        with _prefix_errors("the CameraInfo message"):
            return _require_lens(camera_info, rectified)
    if calibration is None:
        raise ValueError(
            'calibration is missing; add "calibration": "calibration.yaml" with the path of the '
            "calibration file, or copy the camera's CameraInfo there"
        )
    if isinstance(calibration, dict):
        return _require_lens(parse_camera_info(calibration, "calibration."), rectified)
    with _prefix_errors(f"calibration {directory / calibration}"):
        tool_output = read_config(directory / calibration)
        for key in ("calibration", "rectified", "mounting", "obstacles"):
            if key in tool_output:
                raise ValueError(f"{key} has no effect in this file; move it to the camera file")
        return _require_lens(parse_camera_info(extract_calibration(tool_output, ()), ""), rectified)


def _require_lens(camera_info: Any, rectified: bool) -> CameraIntrinsics:
    lens = read_intrinsics(camera_info, rectified=rectified)
    if lens is None:
        raise ValueError("the camera's matrix k is zero; calibrate the camera")
    return lens


def _build_method(
    obstacles: dict[str, Any], directory: Path
) -> ColorKey | HeightThreshold | PrecomputedMask | Segmenter:
    if "method" not in obstacles:
        choices = " or ".join(f'"method": "{method}"' for method in METHOD_SCHEMAS)
        raise ValueError(f"obstacles.method is missing; add {choices}")
    method = obstacles.pop("method")
    if not isinstance(method, str) or method not in METHOD_SCHEMAS:
        raise ValueError(
            f"obstacles.method is '{method}'; choose one of {', '.join(METHOD_SCHEMAS)}"
        )
    required = ["model"] if method == "onnx" else []
    options = validate_section(obstacles, "obstacles.", METHOD_SCHEMAS[method], *required)
    if method == "onnx":
        return OnnxSegmenter(directory / options.pop("model"), **options)
    if method == "colour" and "hue" not in options:
        raise ValueError(
            "obstacles.hue is missing; add the obstacles' range in degrees, such as "
            '"hue": [190, 260] for blue or "hue": [340, 20] for red'
        )
    return {"colour": ColorKey, "depth": HeightThreshold, "mask": PrecomputedMask}[method](
        **options
    )
