"""The physical plausibility check of `data import`, `data verify` and the `check_imported` stage.

The limits hold for any walking robot, so a violation means wrong units or a missed episode reset.
"""

import math
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from latentnav.task.robot_spec import CONTROL_DT, FALL_TILT_THRESHOLD
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import Episode, Frames
from latentnav.utils.exceptions import FormatError

MAX_STEP_LENGTH = 5.0 * CONTROL_DT  # m per step: 5 m/s
MAX_STEP_CHANGE = 9.81 * CONTROL_DT**2  # m per step²: 1 g, the limit of foot friction
MAX_STEP_ROTATION = math.tau * CONTROL_DT  # rad per step: one revolution per second
MAX_ANGLE = math.pi + 0.01  # rad, with a margin for rounding
# Beyond this inclination, a fall can translate and rotate the trunk arbitrarily.
UPRIGHT_INCLINATION = FALL_TILT_THRESHOLD / 2  # rad
MIN_BEARING_DISTANCE = 2.0  # m; the bearing of a nearer goal changes quickly as the robot passes
NOISE_MULTIPLE = 8  # tolerance, in units of a sensor's noise level
MIN_MEDIAN_STEPS = 8  # below this, one outlier can dominate a median


class ViolationCause(Enum):
    """The likely cause of a violation. Each caller maps it to its own hint."""

    ANGLE_UNIT = auto()
    LENGTH_UNIT = auto()
    GOAL_FORMAT = auto()
    JUMP = auto()


class Violation(NamedTuple):
    """An implausible value, and the index of the frame in which it occurs."""

    cause: ViolationCause
    frame_index: int
    description: str


def require_plausible_motion(
    frames: Frames[np.ndarray],
    scene: Scene | None,
    location: str,
    hints: Mapping[ViolationCause, str],
    allow_jumps: bool = False,
) -> None:
    """Raise a `FormatError` for the first violation in one episode.

    Args:
        frames: The episode's fields in the store's units. Only `tilt` is required.
        scene: The simulated scene, if any; it declares sensor noise and goal motion.
        location: The file and episode, for the error message.
        hints: The hint that the error message gives for each cause.
        allow_jumps: Whether to check only units, since the caller will split at `find_jumps`.
    """
    violation = next(_find_unit_errors(frames, scene), None)
    if violation is None and not allow_jumps:
        violation = min(find_jumps(frames, scene), key=lambda jump: jump.frame_index, default=None)
    if violation:
        cause, index, description = violation
        raise FormatError(f"{location}, frame {index}: {description}; {hints[cause]}")


def find_jumps(frames: Frames[np.ndarray], scene: Scene | None) -> Iterator[Violation]:
    """Yield a violation for each frame that cannot follow its predecessor, field by field."""
    inclination = _compute_inclination(frames.tilt)
    is_fallen = inclination > FALL_TILT_THRESHOLD + _get_tilt_tolerance(scene)
    is_upright = inclination < UPRIGHT_INCLINATION
    for index in _find_indices(np.r_[False, is_fallen[:-1]] & is_upright):
        change = f"from {inclination[index - 1]:.3g} to {inclination[index]:.3g} rad"
        yield Violation(
            ViolationCause.JUMP, index, f"tilt recovers {change}, from a fall, in one step"
        )

    is_self_propelled = is_upright
    if frames.contact is not None:
        # A simulated obstacle has infinite mass, and can throw the robot for several steps.
        is_self_propelled = is_upright & ~(frames.contact.cumsum() > 0 if scene else frames.contact)
    for field, steps in _compute_steps(frames).items():
        yield from _find_odometry_jumps(field, steps, is_self_propelled)
    if _has_static_goal(frames, scene) and len(frames.goal) > 1:
        yield from _find_goal_jumps(frames.goal, scene, is_self_propelled)


def _find_unit_errors(frames: Frames[np.ndarray], scene: Scene | None) -> Iterator[Violation]:
    tolerance = _get_tilt_tolerance(scene)
    if frames.goal is not None:
        distance, bearing = frames.goal.T
        for index in _find_indices(distance < 0):
            yield Violation(
                ViolationCause.GOAL_FORMAT, index, f"goal distance is {distance[index]:.3g} m"
            )
        for index in _find_indices(abs(bearing) > MAX_ANGLE):
            description = f"goal bearing is {bearing[index]:.3g}, outside ±π rad"
            yield Violation(ViolationCause.ANGLE_UNIT, index, description)
    for index, axis in np.argwhere(abs(frames.tilt) > MAX_ANGLE + tolerance):
        description = f"tilt is {frames.tilt[index, axis]:.3g}, outside ±π rad"
        yield Violation(ViolationCause.ANGLE_UNIT, index, description)

    if len(frames.tilt) <= MIN_MEDIAN_STEPS:
        return
    if (initial := _compute_inclination(frames.tilt[:2]).min()) > FALL_TILT_THRESHOLD + tolerance:
        description = f"tilt is {initial:.3g} rad from vertical, so the robot starts fallen"
        yield Violation(ViolationCause.ANGLE_UNIT, 0, description)
    if scene:  # simulated, so in SI units
        return
    steps = _compute_steps(frames)
    for field, rows in steps.items():
        if (rotation := float(np.median(abs(rows[:, 2])))) > MAX_STEP_ROTATION:
            description = _describe_step(f"{field} typically turns", rotation, "rad")
            yield Violation(ViolationCause.ANGLE_UNIT, 0, description)
    lengths = {field: np.hypot(rows[:, 0], rows[:, 1]) for field, rows in steps.items()}
    if frames.goal is not None:
        lengths["goal"] = np.diff(frames.goal[:, 0])  # signed, so that sensor noise cancels
    for field, rows in lengths.items():
        if (length := abs(np.median(rows))) > MAX_STEP_LENGTH:
            description = _describe_step(f"{field} typically moves", length, "m")
            yield Violation(ViolationCause.LENGTH_UNIT, 0, description)


def _find_odometry_jumps(
    field: str, steps: np.ndarray, is_checked: np.ndarray
) -> Iterator[Violation]:
    """Check the (N, 3) `steps` into the frames at which the (N,) mask `is_checked` is set."""
    lengths = np.hypot(steps[:, 0], steps[:, 1])
    changes = np.linalg.norm(np.diff(steps[:, :2], axis=0, prepend=0, append=0), axis=1)
    # A jump differs from the steps on both sides of it; a fast robot's steps resemble each other.
    isolated = np.minimum.reduce([lengths, changes[:-1], changes[1:]]) > MAX_STEP_CHANGE
    for index in _find_indices(is_checked & (isolated | (lengths > MAX_STEP_LENGTH))):
        yield Violation(
            ViolationCause.JUMP, index, _describe_step(f"{field} jumps", lengths[index], "m")
        )
    for index in _find_indices(is_checked & (abs(steps[:, 2]) > MAX_STEP_ROTATION)):
        yield Violation(
            ViolationCause.JUMP, index, _describe_step(f"{field} turns", steps[index, 2], "rad")
        )


def _find_goal_jumps(
    goal: np.ndarray, scene: Scene | None, is_checked: np.ndarray
) -> Iterator[Violation]:
    """Yield jumps of the (N, 2) `goal`, with limits that grow with the detector's noise.

    The noise is estimated as the median absolute deviation of the changes between frames.
    """
    distance, bearing = goal.T
    noise = scene.flaws.goal_noise if scene and scene.flaws else 0.0
    is_distant = np.minimum(distance[1:], distance[:-1]) > MIN_BEARING_DISTANCE
    components = (
        ("distance", "m", np.diff(distance), MAX_STEP_LENGTH, is_checked[1:]),
        (
            "bearing",
            "rad",
            _compute_angle_differences(bearing),
            MAX_STEP_ROTATION,
            is_checked[1:] & is_distant,
        ),
    )
    for name, unit, changes, limit, applies in components:
        trend = np.median(changes) if len(changes) >= MIN_MEDIAN_STEPS else 0.0
        tolerance = NOISE_MULTIPLE * max(noise, float(np.median(abs(changes - trend))))
        for index in _find_indices(applies & (abs(changes) > limit + tolerance)):
            description = _describe_step(f"goal {name} jumps", changes[index], unit)
            yield Violation(ViolationCause.JUMP, index + 1, description)


def _compute_steps(frames: Frames[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the (N, 3) displacement into each frame, by each odometry field that is present."""
    steps = {}
    if frames.pose is not None:
        steps["pose"] = np.diff(frames.pose.astype(float), axis=0, prepend=frames.pose[:1])
        steps["pose"][1:, 2] = _compute_angle_differences(frames.pose[:, 2])
    if frames.motion is not None:
        steps["motion"] = frames.motion.astype(float)
    return steps


def _compute_inclination(tilt: np.ndarray) -> np.ndarray:
    """Return the trunk's angle from vertical, which has no singularity, unlike roll and pitch."""
    inclination: np.ndarray = np.arccos(np.cos(tilt).prod(axis=1))
    return inclination


def _find_indices(mask: np.ndarray) -> list[int]:
    return [int(index) for index in np.flatnonzero(mask)]


def _compute_angle_differences(angles: np.ndarray) -> np.ndarray:
    return (np.diff(angles) + math.pi) % math.tau - math.pi


def _get_tilt_tolerance(scene: Scene | None) -> float:
    return NOISE_MULTIPLE * scene.flaws.tilt_noise if scene and scene.flaws else 0.0


def _has_static_goal(frames: Frames[np.ndarray], scene: Scene | None) -> bool:
    return frames.goal is not None and not (scene and scene.goal_path)


def _describe_step(subject: str, value: float, unit: str) -> str:
    rate = f"{abs(value) / CONTROL_DT:.3g} {unit}/s"
    return f"{subject} by {abs(value):.3g} {unit} in one step, an implausible {rate}"


def require_plausible_stored_episode(episode: Episode, location: str) -> None:
    """Apply `require_plausible_motion` to an episode that is already in a store.

    An episode with a scene is the simulator's ground truth, so it is not checked.
    """
    if episode.scene:
        return
    hint = (
        "import its source again with 'latentnav data import --force', which names the option "
        "that corrects it"
    )
    require_plausible_motion(episode.frames, None, location, dict.fromkeys(ViolationCause, hint))
