"""Conversion of one episode's numeric fields to the store's units and reference frames."""

import math
from collections.abc import Iterable

import numpy as np

from latentnav.data.formats.common import DatasetImportOptions, compute_odometry
from latentnav.data.formats.field_mapping import Columns
from latentnav.task.robot_spec import MAX_SPEED
from latentnav.task.se2 import (
    compose_poses,
    convert_to_cartesian,
    convert_to_polar,
    transform_to_local,
    wrap_to_pi,
)
from latentnav.utils.exceptions import ConfigError, FormatError
from latentnav.utils.schema import format_unknown_choice

FieldValues = dict[str, np.ndarray]  # (N, ...) rows by field name

ANGLE_COMPONENTS = {"goal": [1], "tilt": [0, 1], "pose": [2], "motion": [2]}
ANGLE_UNITS = ("degrees", "radians")
ALL_FIELDS = "all"
ANGLES_HINT = "give --angles degrees or --angles radians, or one per field, as in goal=degrees"
GOAL_FORMAT_HINT = (
    "give --goal-format world (x, y in the pose's frame), robot (forward, left) or polar "
    "(distance, bearing), or omit the field with --map goal="
)
MAX_COMMAND = 1.0  # gait units; no gait command is larger
MIN_GOAL_DRIFT = 0.5  # m; a smaller drift of a static goal may be odometry error
EVIDENCE_RATIO = 5  # by which another goal format must reduce that drift
MOTION_TOLERANCE = 0.02  # m per step, between `motion` and the differences of `pose`


def parse_angle_units(arguments: Iterable[str]) -> dict[str, str]:
    """Parse each `[FIELD=]UNIT` of `--angles`. A bare unit has the key `ALL_FIELDS`."""
    units: dict[str, str] = {}
    for argument in arguments:
        field, _, unit = (part.strip() for part in argument.rpartition("="))
        if field and field not in ANGLE_COMPONENTS:
            raise ConfigError(
                f"--angles {argument}: {format_unknown_choice('field', field, ANGLE_COMPONENTS)}"
            )
        if unit not in ANGLE_UNITS:
            raise ConfigError(
                f"--angles {argument}: {format_unknown_choice('unit', unit, ANGLE_UNITS)}"
            )
        if units.setdefault(field or ALL_FIELDS, unit) != unit:
            raise ConfigError(
                f"--angles {argument}: conflicts with an earlier --angles; give only one"
            )
    return units


def convert_units(values: FieldValues, options: DatasetImportOptions, location: str) -> FieldValues:
    """Return `values` in the store's units: rad, a polar goal and gait units.

    Args:
        values: One episode's (N, ...) fields, in the source's units.
        options: `angles`, `goal_format` and `command_scale` declare those units.
        location: The file and episode, for error messages.
    """
    values = dict(values)
    for field, components in ANGLE_COMPONENTS.items():
        if field not in values or (field == "goal" and options.goal_format in ("robot", "world")):
            continue
        if unit := options.angles.get(field) or options.angles.get(ALL_FIELDS):
            values[field] = rows = values[field].copy()
            angles = np.radians(rows[:, components]) if unit == "degrees" else rows[:, components]
            if field != "pose" and (max_magnitude := abs(angles).max()) > math.tau + 0.01:
                raise FormatError(
                    f"{location}: {field} has an angle of {max_magnitude:.3g} rad, over a full "
                    f"turn; correct --angles, which gives its unit as {unit}"
                )
            rows[:, components] = np.where(abs(angles) > math.pi, wrap_to_pi(angles), angles)
        elif "degrees" in options.angles.values():
            raise FormatError(
                f"{location}: another field is in degrees, so {field} may be too; "
                f"give --angles {field}=degrees or --angles {field}=radians"
            )
    if "goal" in values and options.goal_format:
        if options.goal_format == "world" and "pose" not in values:
            raise FormatError(
                f"{location}: --goal-format world needs a pose (x, y, yaw) for every frame; "
                "name it with --map pose=NAME, or omit the goal with --map goal="
            )
        values["goal"] = _convert_goal(values, options.goal_format)
    if options.command_scale:
        values["command"] = values["command"] / np.array(options.command_scale, np.float32)
    return values


def require_unambiguous_units(
    values: FieldValues, columns: Columns, options: DatasetImportOptions, location: str
) -> None:
    """Reject converted `values` that suggest other units, unless an option has declared them."""
    if not options.command_scale and (max_magnitude := abs(values["command"]).max()) > MAX_COMMAND:
        raise FormatError(
            f"{location}: command reaches {max_magnitude:.3g}, but gait units end at {MAX_SPEED}; "
            "give --command-scale X Y YAW, the file's values for a command of 1 (1 1 1 keeps them)"
        )
    if "pose" in values:
        is_declared = options.angles.keys() & {"pose", ALL_FIELDS}
        if not is_declared and abs(yaw := values["pose"][0, 2]) > math.tau + 0.01:
            raise FormatError(
                f"{location}: pose starts at a yaw of {yaw:.3g}, beyond ±2π; {ANGLES_HINT}"
            )
        if "goal" in values and not options.goal_format:
            _require_polar_goal(values, f"{location}: {columns['goal'].name}")
        if "motion" in values and len(values["pose"]) > 1:
            _require_consistent_motion(values, columns, location)


def _convert_goal(values: FieldValues, goal_format: str) -> np.ndarray:
    """Return the (N, 2) distance and bearing of a goal that is given in `goal_format`."""
    goal = values["goal"]
    if goal_format == "polar":
        return goal
    offset = transform_to_local(values["pose"], *goal.T) if goal_format == "world" else goal.T
    return np.stack(convert_to_polar(*offset), axis=-1)


def _require_polar_goal(values: FieldValues, location: str) -> None:
    """Reject a goal that is static only if it is read as Cartesian coordinates."""

    def compute_drift(goal_format: str) -> float:
        forward, left = convert_to_cartesian(*_convert_goal(values, goal_format).T)
        positions = compose_poses(values["pose"], np.c_[forward, left, np.zeros_like(left)])[:, :2]
        first_half, second_half = np.array_split(positions, 2)  # means cancel sensor noise
        return float(np.linalg.norm(second_half.mean(axis=0) - first_half.mean(axis=0)))

    if len(values["goal"]) < 2 or (drift := compute_drift("polar")) < MIN_GOAL_DRIFT:
        return
    for goal_format in ("world", "robot"):
        if EVIDENCE_RATIO * compute_drift(goal_format) < drift:
            raise FormatError(
                f"{location} drifts by {drift:.2g} m as a distance and bearing, but is static as a "
                f"position in the {goal_format} frame; {GOAL_FORMAT_HINT}"
            )


def _require_consistent_motion(values: FieldValues, columns: Columns, location: str) -> None:
    expected = compute_odometry(values["pose"], values["pose"][0])[1:, :2]
    errors = np.linalg.norm(values["motion"][1:, :2] - expected, axis=1)
    if np.median(errors - np.linalg.norm(expected, axis=1) / 2) > MOTION_TOLERANCE:
        raise FormatError(
            f"{location}: {columns['motion'].name} differs from the change of "
            f"{columns['pose'].name} by typically {np.median(errors):.2g} m per row; omit the "
            "wrong one with --map motion= or --map pose="
        )
