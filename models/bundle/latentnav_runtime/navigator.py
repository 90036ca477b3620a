"""Runs a latentnav policy on a robot. It needs only NumPy and onnxruntime.

navigator = Navigator("models/bundle")
command = navigator.step(mask, goal=(distance, bearing), tilt=(roll, pitch))  # every 0.25 s
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is first imported

import onnxruntime

from .manifest import read_manifest
from .perception.obstacle_mask import ObstacleMask, get_unobserved

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

OBSERVATION_INPUTS = ("mask", "goal", "tilt")  # the graph's other inputs are its state
UNOBSERVED = -1.0  # in the graph's mask, from format version 2: neither floor nor obstacle
ROUNDING_MARGIN = (
    2e-7  # commands stay this far inside their limits, so float32 cannot round them out
)
MAX_GOAL_DISTANCE = 1e6  # m
# A moving obstacle has at least this many remembered points, this near and this fast.
MIN_MOVING_POINT_COUNT = 3
MOVING_POINT_RANGE = 2.5  # m
MIN_MOVING_POINT_SPEED = 0.008  # m in a step


def _validate_array(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = value if isinstance(value, ObstacleMask) else np.asarray(value)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array


def _validate_pair(name: str, value: ArrayLike) -> tuple[float, float]:
    first, second = _validate_array(name, value, (2,)).tolist()
    if not (math.isfinite(first) and math.isfinite(second)):
        raise ValueError(f"{name} holds NaN or infinity")
    return first, second


def validate_goal(goal: ArrayLike) -> tuple[float, float]:
    """Return (distance in m, bearing in rad) as floats, or raise `ValueError`."""
    distance, bearing = _validate_pair("goal", goal)
    if not 0 <= distance <= MAX_GOAL_DISTANCE:
        description = "negative" if distance < 0 else f"{distance:g} m"
        raise ValueError(f"goal must be (distance, bearing), and the distance is {description}")
    return distance, bearing if abs(bearing) <= math.tau else math.remainder(bearing, math.tau)


def validate_tilt(tilt: ArrayLike) -> tuple[float, float]:
    """Return (roll, pitch) in radians as floats, or raise `ValueError`."""
    roll, pitch = _validate_pair("tilt", tilt)
    if max(abs(roll), abs(pitch)) > math.pi + ROUNDING_MARGIN:
        raise ValueError("tilt must be (roll, pitch) in radians, and one of them exceeds π")
    return roll, pitch


def clamp_command(
    previous: Sequence[float], target: Sequence[float], speed: float, increment: float
) -> list[float]:
    """Move a command from `previous` towards `target`, within both limits.

    `speed` bounds the norm, and `increment` the change of each component.
    """
    scale = speed / max(math.hypot(*target), speed)
    change = [scale * new - old for old, new in zip(previous, target)]
    fraction = increment / max(*map(abs, change), increment)
    return [old + fraction * step for old, step in zip(previous, change)]


class Navigator:
    """Turns observations into gait commands. It has no clock: call `step` four times a second."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.directory = Path(folder)
        self.manifest = read_manifest(self.directory)
        self._limits = [
            self.manifest["limits"][name] - ROUNDING_MARGIN for name in ("speed", "increment")
        ]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_reuse = False  # planning it costs more than these small tensors save
        try:
            self._session = onnxruntime.InferenceSession(
                str(self.directory / "policy.onnx"), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ValueError(
                f"{folder}: onnxruntime {onnxruntime.__version__} cannot load policy.onnx; "
                f"upgrade it, or export the policy again\n{' '.join(str(error).split())}"
            ) from None
        shapes = {node.name: tuple(node.shape) for node in self._session.get_inputs()}
        self._state_shapes = {
            name: shapes[name] for name in shapes if name not in OBSERVATION_INPUTS
        }
        self._output_names = [f"next_{name}" for name in self._state_shapes]
        missing = {*OBSERVATION_INPUTS, "command"} - set(shapes)
        missing |= set(self._output_names) - {node.name for node in self._session.get_outputs()}
        if missing:
            raise ValueError(
                f"{folder}: policy.onnx lacks {', '.join(sorted(missing))}; export the policy again"
            )
        self._mask_shape = shapes["mask"][1:]
        self.reset()

    def reset(self) -> None:
        """Clear the obstacle memory, and start from a zero command."""
        self.state = {
            name: np.zeros(shape, np.float32) for name, shape in self._state_shapes.items()
        }

    def step(self, mask: ArrayLike, goal: ArrayLike, tilt: ArrayLike) -> np.ndarray:
        """Return the gait command (forward, left, turn), within the manifest's limits.

        Args:
            mask: (64, 64), with row 0 at the top, and non-zero at obstacles.
            goal: The distance in m, and the bearing in rad to the left.
            tilt: Roll and pitch in rad. A positive pitch leans forward.

        Raises:
            ValueError: An input is invalid. The state is unchanged.
        """
        checked_mask = self.validate_mask(mask)
        labels = np.array(checked_mask, np.float32)
        if self.manifest["format_version"] > 1:
            labels[get_unobserved(checked_mask)] = UNOBSERVED
        inputs = {
            "mask": labels[None],
            "goal": np.array([validate_goal(goal)], np.float32),
            "tilt": np.array([validate_tilt(tilt)], np.float32),
            **self.state,
        }
        state = dict(zip(self._state_shapes, self._session.run(self._output_names, inputs)))
        target = state["command"].ravel().tolist()
        if len(target) != 3 or not math.isfinite(sum(target)):
            raise ValueError("the policy's command is not three finite numbers; reset it")
        previous = self.state["command"][0].tolist()
        self.state = state
        return self.override_command(previous, target)

    def override_command(self, start: Sequence[float], target: Sequence[float]) -> np.ndarray:
        """Return the command one increment from `start` towards `target`, and tell the policy."""
        self.state["command"] = np.array([clamp_command(start, target, *self._limits)], np.float32)
        return self.state["command"][0].copy()

    def has_moving_obstacle(self) -> bool:
        """Return whether the policy tracks something nearby that moves. Some policies cannot."""
        if "velocities" not in self.state:
            return False
        is_near = np.hypot(*self.state["points"][0].T) < MOVING_POINT_RANGE
        is_moving = np.hypot(*self.state["velocities"][0].T) > MIN_MOVING_POINT_SPEED
        return bool(np.count_nonzero(is_near & is_moving) >= MIN_MOVING_POINT_COUNT)

    def validate_mask(self, mask: ArrayLike) -> np.ndarray:
        """Return the mask as labels up to 255, in which every non-zero value stays non-zero."""
        array = _validate_array("mask", mask, self._mask_shape)
        if array.dtype.char in "?B":  # bool and uint8 are labels already
            return array
        if not np.isfinite(array).all():
            raise ValueError("mask holds NaN or infinity")
        return np.minimum(np.ceil(np.abs(array, dtype=float)), 255).astype(np.uint8)
