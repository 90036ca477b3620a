"""Converts a ROS `CameraInfo` to camera intrinsics."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .camera_model import CameraExtrinsics, CameraIntrinsics, compute_rotation_matrix
from .reprojection import BODY_TO_OPTICAL

# The names that Kalibr, EuRoC and some drivers use for ROS's distortion models.
MODEL_ALIASES = {"radtan": "plumb_bob", "radial-tangential": "plumb_bob", "fisheye": "equidistant"}


def read_intrinsics(
    info: Any, size: tuple[int, int] | None = None, rectified: bool = False
) -> CameraIntrinsics | None:
    """Return the lens of a ROS 1 or ROS 2 `CameraInfo`, or None if it is uncalibrated.

    Args:
        info: The message. Its region of interest and binning are applied.
        size: The images' (width, height), if they are scaled from the calibrated size.
        rectified: The images are rectified, so `p` and `r` apply instead of `k` and `d`.
    """
    k, d, r, p = (
        np.array(getattr(info, name, getattr(info, name.upper(), ())), float) for name in "kdrp"
    )
    if k[0] == 0:
        return None
    if k[3] or k[6] or k[7]:
        raise ValueError("k is not fx, 0, cx, 0, fy, cy, 0, 0, 1; give the matrix row by row")
    matrix = (p.reshape(3, 4) if rectified and p[0] else k.reshape(3, 3))[:2]
    region = np.array([info.roi.width or info.width, info.roi.height or info.height])
    binning = np.maximum([info.binning_x, info.binning_y], 1)
    width, height = size or (region // binning).tolist()
    scale = np.array([width, height]) / region.clip(min=1)
    if not math.isclose(scale[0] * binning[0], scale[1] * binning[1], rel_tol=0.02):
        raise ValueError(f"it is for {region[0]}×{region[1]} images, not for {width}×{height}")
    fx, fy = (matrix.diagonal() * scale).tolist()
    cx, cy = ((matrix[:, 2] - (info.roi.x_offset, info.roi.y_offset) + 0.5) * scale - 0.5).tolist()
    pinhole = CameraIntrinsics((width, height), (fx, fy), (cx, cy))
    if rectified:
        # Drivers of monocular cameras leave `r` as zeros or as the identity.
        is_rotated = r.any() and not np.array_equal(r, np.eye(3).ravel())
        return replace(pinhole, rectification=tuple(r.tolist())) if is_rotated else pinhole
    model = MODEL_ALIASES.get(info.distortion_model, info.distortion_model)
    if d.any() or model == "equidistant":
        return replace(pinhole, model=model, distortion=tuple(d.tolist()))
    return pinhole


def fold_rectification(
    lens: CameraIntrinsics, mounting: CameraExtrinsics
) -> tuple[CameraIntrinsics, CameraExtrinsics]:
    """Return the equivalent camera whose mounting, not its lens, holds the rectifying rotation.

    A rectified depth image measures along the rectified optical axis, so unprojecting it needs
    the orientation of that virtual camera. `mounting` describes the physical camera.
    """
    if lens.rectification is None:
        return lens, mounting
    axes = (
        mounting.axes
        @ BODY_TO_OPTICAL.T
        @ np.reshape(lens.rectification, (3, 3)).T
        @ BODY_TO_OPTICAL
    )
    yaw = math.atan2(axes[1, 0], axes[0, 0])
    pitch = math.atan2(-axes[2, 0], math.hypot(axes[0, 0], axes[1, 0]))
    # Taking the roll from the remaining rotation stays exact when the camera faces straight down.
    remainder = compute_rotation_matrix(0, pitch, yaw).T @ axes
    roll = math.atan2(remainder[2, 1], remainder[1, 1])
    return replace(lens, rectification=None), replace(mounting, roll=roll, pitch=pitch, yaw=yaw)
