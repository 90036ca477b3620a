"""Downsampling of an episode whose rows are less than 0.25 s apart."""

import math

import numpy as np

from latentnav.data.formats.common import compute_odometry
from latentnav.data.formats.field_mapping import Columns
from latentnav.data.formats.units import ANGLE_COMPONENTS, FieldValues
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.se2 import wrap_to_pi
from latentnav.utils.exceptions import FormatError

STORE_RATE = 1 / CONTROL_DT  # Hz
MAX_RATE = 10_000  # Hz
PERIOD_TOLERANCE = 0.05  # fraction of a step by which the median timestamp interval may deviate


def require_store_rate(columns: Columns, location: str) -> None:
    """Reject timestamps that contradict the default rate. Their unit is unknown."""
    if "time" not in columns or len(columns["time"]) < 2:
        return
    times = columns["time"].read_rows()
    if times.dtype.kind not in "iuf":
        return
    period = np.median(np.diff(times.astype(float), axis=0))
    if not any(abs(period / (CONTROL_DT * 1000**n) - 1) < PERIOD_TOLERANCE for n in range(4)):
        raise FormatError(
            f"{location}: {columns['time'].name} advances by {period:.3g} per row, not by "
            f"{CONTROL_DT} s; give the number of rows per second with --rate"
        )


def compute_sample_positions(row_count: int, rate: float, keep_last: bool) -> np.ndarray:
    """Return the fractional row index of each frame, for rows that were recorded at `rate` Hz.

    A remainder of less than one step is dropped from the end, or with `keep_last` from the start.
    """
    stride = rate / STORE_RATE
    positions = stride * np.arange(math.floor((row_count - 1) / stride + 1e-9) + 1)
    return positions + (row_count - 1 - positions[-1] if keep_last else 0)


def find_nearest_rows(positions: np.ndarray) -> np.ndarray:
    """Round half up, so that positions at least one row apart give distinct indices."""
    return np.floor(positions + 0.5).astype(int)


def downsample_values(values: FieldValues, positions: np.ndarray) -> FieldValues:
    """Return the numeric fields at the increasing fractional row indices `positions`.

    `command` is averaged over each step, and `motion` and `contact` are accumulated over it.
    `goal`, `tilt` and `pose` are interpolated. Other fields come from the nearest row.
    """
    nearest = find_nearest_rows(positions)
    result = {field: rows[nearest] for field, rows in values.items()}
    for field in values.keys() & {"goal", "tilt", "pose"}:
        rows, angles = values[field].astype(float), ANGLE_COMPONENTS[field]
        rows[:, angles] = np.unwrap(rows[:, angles], axis=0)
        result[field] = _interpolate_rows(rows, positions)
        result[field][:, angles] = wrap_to_pi(result[field][:, angles])
    # Row t's command is held from row t - 1 to row t, so its cumulative sum is its integral.
    integral = _interpolate_rows(values["command"].cumsum(axis=0, dtype=float), positions)
    result["command"][1:] = np.diff(integral, axis=0) / np.diff(positions)[:, None]
    if "motion" in values:
        poses = _interpolate_rows(_integrate_motion(values["motion"]), positions)
        result["motion"] = compute_odometry(poses, poses[0])
    if "contact" in values:
        result["contact"] = np.diff(values["contact"].cumsum()[nearest], prepend=0) > 0
    return {field: rows.astype(values[field].dtype) for field, rows in result.items()}


def _interpolate_rows(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    indices = np.arange(len(rows))
    return np.stack([np.interp(positions, indices, column) for column in rows.T], axis=-1)


def _integrate_motion(motion: np.ndarray) -> np.ndarray:
    """Return the (N, 3) poses, with unwrapped yaw, that the (N, 3) displacements lead to."""
    forward, left, turn = motion.astype(float).T
    yaw = turn.cumsum()
    position = ((forward + 1j * left) * np.exp(1j * (yaw - turn))).cumsum()
    return np.c_[position.real, position.imag, yaw]
