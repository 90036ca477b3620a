"""The calibrations that ROS, OpenCV and Kalibr write, as the fields of a `CameraInfo`."""

from __future__ import annotations

import re
from difflib import get_close_matches
from types import SimpleNamespace
from typing import Any, Iterable

from .config_reader import build_mapping, validate_section

SCHEMA = {
    "width": int,
    "height": int,
    "k": 9,
    "d": tuple,
    "r": 9,
    "p": 12,
    "distortion_model": str,
    "binning_x": int,
    "binning_y": int,
    "roi": dict,
    "camera_model": str,  # ROS: a synonym of distortion_model. Kalibr: the projection
    "fisheye_model": int,  # OpenCV's calibration sample: 0 or 1
    "intrinsics": 4,  # Kalibr: fx, fy, cx, cy
    "resolution": 2,  # Kalibr: width, height
}
DEFAULTS = {"d": (), "r": (), "p": (0,) * 12, "binning_x": 0, "binning_y": 0}
ROI_DEFAULTS = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0}
ROI_SCHEMA = {**dict.fromkeys(ROI_DEFAULTS, int), "do_rectify": bool}
# Keys are compared in lower case, so ROS 1's K, D, R and P need no entries.
KEY_ALIASES = {
    "image_width": "width",
    "image_height": "height",
    "camera_matrix": "k",
    "cameramatrix": "k",
    "distortion_coefficients": "d",
    "distortion_coeffs": "d",
    "dist_coeff": "d",
    "dist_coeffs": "d",
    "distcoeffs": "d",
    "rectification_matrix": "r",
    "projection_matrix": "p",
}
METADATA_KEYS = {
    *("camera_name", "header"),  # ROS
    *("cam_overlaps", "rostopic", "t_cam_imu", "t_cn_cnm1", "timeshift_cam_imu"),  # Kalibr
}
KALIBR_CAMERA = re.compile(r"cam\d+")


def is_calibration(config: dict[str, Any]) -> bool:
    """Return whether a file has the keys of a calibration at its top level."""
    return any(_normalize_key(key) in SCHEMA or KALIBR_CAMERA.fullmatch(key) for key in config)


def extract_calibration(config: dict[str, Any], other_keys: Iterable[str]) -> dict[str, Any]:
    """Return the calibration in a file that a calibration tool wrote, without its metadata.

    Tools add arbitrary keys, so an unknown one is dropped unless it appears to be a misspelling
    of a calibration key or of one of `other_keys`.
    """
    cameras = [key for key in config if KALIBR_CAMERA.fullmatch(key)]
    if len(cameras) > 1:
        raise ValueError(
            f"it calibrates {' and '.join(cameras)}; keep only the section of the robot's camera"
        )
    if cameras:
        camera = validate_section({cameras[0]: config[cameras[0]]}, "", {cameras[0]: dict})
        config = build_mapping([*config.items(), *camera[cameras[0]].items()])
    calibration = {key: value for key, value in config.items() if _normalize_key(key) in SCHEMA}
    fields = _normalize_section(calibration)
    for key in sorted(config.keys() - calibration.keys()):
        matches = get_close_matches(key.lower(), [*KEY_ALIASES, *SCHEMA, *other_keys], 1, 0.85)
        if not matches and "dist" in key.lower() and "d" not in fields:
            matches = ["distortion_coefficients"]
        if matches and KEY_ALIASES.get(matches[0], matches[0]) not in fields:
            raise ValueError(f"{key} is no key here; rename it to {matches[0]}, or delete it")
    d = fields.get("d")
    if isinstance(d, list) and len(d) == 4 and any(d) and not _get_distortion_model(fields):
        raise ValueError(
            "4 distortion coefficients fit two models; add `distortion_model: equidistant` for "
            "OpenCV's fisheye calibration, or else `distortion_model: plumb_bob`"
        )
    return calibration


def parse_camera_info(calibration: dict[str, Any], prefix: str) -> SimpleNamespace:
    """Return a ROS 2 `CameraInfo`'s fields. `prefix` names the section in error messages."""
    fields = validate_section(_normalize_section(calibration), prefix, SCHEMA)
    model = _get_distortion_model(fields) or "plumb_bob"
    if "intrinsics" in fields:
        fx, fy, cx, cy = fields["intrinsics"]
        fields.setdefault("k", (fx, 0, cx, 0, fy, cy, 0, 0, 1))
    for name, value in zip(("width", "height"), fields.get("resolution", ())):
        fields.setdefault(name, round(value))
    for name, alias, content in (
        ("width", "image_width", "the width of the calibrated images in pixels"),
        ("height", "image_height", "the height of the calibrated images in pixels"),
        ("k", "camera_matrix", "[fx, 0, cx, 0, fy, cy, 0, 0, 1]"),
    ):
        if name not in fields:
            raise ValueError(f"{prefix}{name} is missing; give it, or {alias}, as {content}")
    roi = validate_section(fields.get("roi", {}), f"{prefix}roi.", ROI_SCHEMA)
    fields.update(distortion_model=model, roi=SimpleNamespace(**{**ROI_DEFAULTS, **roi}))
    return SimpleNamespace(**{**DEFAULTS, **fields})


def _normalize_key(key: str) -> str:
    return KEY_ALIASES.get(key.lower(), key.lower())


def _normalize_section(calibration: dict[str, Any]) -> dict[str, Any]:
    fields = build_mapping(
        (_normalize_key(key), _flatten_matrix(value))
        for key, value in calibration.items()
        if key.lower() not in METADATA_KEYS
    )
    projection = fields.get("camera_model")
    if projection in ("omni", "ds", "eucm"):
        raise ValueError(f"camera_model is '{projection}'; calibrate with the pinhole model")
    return fields


def _flatten_matrix(value: Any) -> Any:
    """Return `{rows, cols, data}` or a list of rows as a flat list, and other values unchanged."""
    if isinstance(value, dict):
        value = value.get("data", value)
    if isinstance(value, list) and all(isinstance(row, list) for row in value):
        return [number for row in value for number in row]
    return value


def _get_distortion_model(fields: dict[str, Any]) -> str | None:
    if "distortion_model" in fields:
        return fields["distortion_model"]
    if "fisheye_model" in fields:
        return "equidistant" if fields["fisheye_model"] else "plumb_bob"
    model = fields.get("camera_model")
    return None if model == "pinhole" else model
