"""Episode boundaries: end flags, outcome inference and splitting at unflagged resets.

`DATASET_HINTS` and `LOG_HINTS` are the hints of plausibility errors, for datasets and ROS logs.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from latentnav.data.formats.common import DatasetImportOptions
from latentnav.data.formats.field_mapping import Columns
from latentnav.data.formats.units import ANGLES_HINT, GOAL_FORMAT_HINT
from latentnav.data.plausibility import ViolationCause, find_jumps
from latentnav.task.robot_spec import FALL_TILT_THRESHOLD
from latentnav.task.scenes.suites import GOAL_RADIUS
from latentnav.task.types import Episode, Outcome, tree_index
from latentnav.utils.exceptions import FormatError

STEP_DISTANCE_MARGIN = 0.1  # m; an upper bound on the robot's travel in one step
END_FLAGS = ("terminal", "timeout", "done", "discount")
DATASET_HINTS = {
    ViolationCause.ANGLE_UNIT: f"{ANGLES_HINT}; for a Cartesian goal, give --goal-format",
    ViolationCause.LENGTH_UNIT: "convert that field to meters, or omit it with --map FIELD=",
    ViolationCause.GOAL_FORMAT: GOAL_FORMAT_HINT,
    ViolationCause.JUMP: "if an episode flag is late or missing, give --split-at-jumps; "
    "if angles are in degrees, give --angles degrees",
}
LOG_HINTS = dict.fromkeys(
    ViolationCause,
    "publish that topic in meters and radians (REP 103), or omit it with --map odometry=none, "
    "--map goal=none or --map imu=none",
)


def read_flags(columns: Columns, role: str, location: str) -> np.ndarray:
    """Return the (N,) Boolean flags of the column `role`. A discount is flagged where it is 0."""
    column = columns[role]
    values = column.read_rows()
    is_numeric_scalar = values.dtype.kind in "biuf" and values.size == len(values)
    if not is_numeric_scalar or not np.isfinite(values).all():
        raise FormatError(
            f"{location}: {column.name} is not one finite number per row; correct it, "
            f"or name another with --map {role}=NAME"
        )
    return (values.ravel() == 0) if role == "discount" else (values.ravel() != 0)


def infer_outcome(
    flags: dict[str, bool],
    frame: dict[str, np.ndarray],
    is_final: bool,
    options: DatasetImportOptions,
    location: str,
) -> Outcome:
    """Return an episode's outcome from its last flags and its last frame.

    Only a terminal flag without a timeout reliably marks a terminal state. Many tools also set
    `done`, or a discount of 0, at the time limit, so the frame or `--ending` must disambiguate
    those.

    Args:
        flags: The last step's flags, by role.
        frame: The numeric fields of the last recorded frame, in the store's units.
        is_final: Whether `frame` follows the last step. Otherwise it precedes that step.
        options: `ending` is the outcome if the flags are ambiguous.
        location: The file and episode, for error messages.
    """
    is_terminal = flags.get("terminal") and not flags.get("timeout")
    has_explicit_flags = "terminal" in flags or flags.get("timeout")
    if not (
        flags.get("terminal") if has_explicit_flags else flags.get("done") or flags.get("discount")
    ):
        return Outcome.TIMEOUT
    if flags.get("success"):
        return Outcome.SUCCESS
    is_before_terminal_frame = is_terminal and not is_final
    if abs(frame["tilt"]).sum() > (
        FALL_TILT_THRESHOLD / 2 if is_before_terminal_frame else FALL_TILT_THRESHOLD
    ):
        return Outcome.FALL
    if "success" in flags:
        if is_terminal:
            return Outcome.FALL
    elif "goal" in frame and frame["goal"][0] < GOAL_RADIUS + (
        STEP_DISTANCE_MARGIN if is_before_terminal_frame else 0
    ):
        return Outcome.SUCCESS
    if options.ending:
        return Outcome(options.ending)
    if flags.get("timeout"):
        return Outcome.TIMEOUT
    signal = (
        "a terminal flag"
        if is_terminal
        else "a done flag"
        if flags.get("done")
        else "a discount of 0"
    )
    raise FormatError(
        f"{location} has {signal}, but the robot is upright and not at a goal; give "
        "--ending success, fall or timeout, or name a success flag with --map success=NAME"
    )


def split_at_jumps(episode: Episode) -> Iterator[Episode]:
    """Yield the continuous segments of `episode`.

    A jump shows that the flags do not mark the true ends, so each segment's outcome is inferred
    from its last frame.
    """
    jumps = {jump.frame_index for jump in find_jumps(episode.frames, episode.scene)}
    if not jumps:
        yield episode
        return
    for start, stop in pairwise(sorted({0, *jumps, episode.steps + 1})):
        frames = tree_index(episode.frames, slice(start, stop))
        if frames.motion is not None and start in jumps:
            frames = frames._replace(motion=frames.motion.copy())
            frames.motion[0] = 0
        outcome = Outcome.TIMEOUT
        if abs(frames.tilt[-1]).sum() > FALL_TILT_THRESHOLD:
            outcome = Outcome.FALL
        elif frames.goal is not None and frames.goal[-1, 0] < GOAL_RADIUS:
            outcome = Outcome.SUCCESS
        # A scene's start and obstacle paths describe only the first segment.
        segment = Episode(None if start else episode.scene, frames, outcome)
        yield from split_at_jumps(segment)  # a large jump can mask a smaller one
