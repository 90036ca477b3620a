"""Record types for observations, labeled frames and episodes, and functions on nested records.

The robot frame has x forward and y left, with its origin on the floor below the trunk. Each record
holds NumPy arrays or torch tensors, with any leading dimensions before the shapes in `FIELDS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from latentnav.task.scenes.schema import Scene

Array = TypeVar("Array", bound=Any)

MASK_SIZE = 64
RANGE_COUNT = 32
MAX_RANGE = 5.0  # m; clearance and ranges saturate here


class Observation[Array: Any](NamedTuple):
    """The policy's input: the obstacle mask and seven scalar observations (thesis eq. 4.5)."""

    mask: Array
    command: Array
    goal: Array
    tilt: Array
    rgb: Array | None = None  # present only with an RGB camera


class Frames[Array: Any](NamedTuple):
    """Observations with the simulator's ground-truth labels. `FIELDS` describes each field.

    An imported log is guaranteed only the `REQUIRED_FIELDS`. Absent fields are None.
    """

    mask: Array
    command: Array
    goal: Array
    tilt: Array
    pose: Array
    motion: Array
    clearance: Array
    ranges: Array
    contact: Array
    rgb: Array | None = None

    @property
    def observation(self) -> Observation[Array]:
        return Observation(self.mask, self.command, self.goal, self.tilt, self.rgb)


class EpisodeProgress[Array: Any](NamedTuple):
    """The step index, initial goal and termination flags of each frame."""

    step: Array
    first_goal: Array
    succeeded: Array  # True only on the last frame of a successful episode
    fell: Array


class FieldSpec(NamedTuple):
    """The per-frame shape, dtype, unit and description of a field. Stores record all four."""

    shape: tuple[int, ...]
    dtype: str
    unit: str
    meaning: str


FIELDS = Frames(
    mask=FieldSpec(
        (MASK_SIZE, MASK_SIZE), "uint8", "label", "0 where no obstacle is; row 0 on top"
    ),
    command=FieldSpec(
        (3,), "float32", "gait units", "forward, left, turn; held since the last frame"
    ),
    goal=FieldSpec((2,), "float32", "m, rad", "distance, and bearing to the left"),
    tilt=FieldSpec((2,), "float32", "rad", "roll and pitch of the trunk"),
    pose=FieldSpec((3,), "float32", "m, m, rad", "x, y and yaw in the scene"),
    motion=FieldSpec((3,), "float32", "m, m, rad", "this pose, seen from the last frame's"),
    clearance=FieldSpec(
        (), "float32", "m", "gap between the robot's disc and the nearest obstacle"
    ),
    ranges=FieldSpec((RANGE_COUNT,), "float16", "m", "rays on the floor, anticlockwise from ahead"),
    contact=FieldSpec((), "bool", "", "touched an obstacle since the last frame"),
    rgb=FieldSpec((MASK_SIZE, MASK_SIZE, 3), "uint8", "0-255", "the colour image; row 0 on top"),
)
REQUIRED_FIELDS = ("mask", "command", "tilt")


class Outcome(StrEnum):
    """How an episode ended."""

    SUCCESS = "success"
    FALL = "fall"
    TIMEOUT = "timeout"  # truncation, including the end of a log; never a terminal state


@dataclass(frozen=True)
class Episode:
    """An episode of N steps has N + 1 frames. Step t's action is `command[t + 1] - command[t]`."""

    scene: Scene | None  # None for an imported log
    frames: Frames[np.ndarray]
    outcome: Outcome

    @property
    def steps(self) -> int:
        return len(self.frames.command) - 1

    @property
    def scene_id(self) -> str:
        return self.scene.id if self.scene else ""


def create_frames(**fields: Any) -> Frames[np.ndarray]:
    """Create `Frames` with the given fields, and None for the others."""
    return Frames(**{**dict.fromkeys(Frames._fields), **fields})


def tree_map[Record: tuple[Any, ...]](
    function: Callable[..., Any], first: Record, *others: Record
) -> Record:
    """Apply `function` to corresponding arrays of nested named tuples. None fields stay None."""

    def map_field(*fields: Any) -> Any:
        if isinstance(fields[0], tuple):
            return tree_map(function, *fields)
        return None if fields[0] is None else function(*fields)

    return type(first)(*map(map_field, first, *others, strict=True))


def get_present_fields(record: Any) -> dict[str, Any]:
    """Return the fields of a named tuple that are not None, by name."""
    return {name: value for name, value in record._asdict().items() if value is not None}


def tree_flatten(record: Any) -> dict[str, Any]:
    """Return the arrays of nested named tuples in order, keyed by their bare field names.

    Field names must be unique across the nesting levels, or later arrays overwrite earlier ones.
    """
    leaves: dict[str, Any] = {}
    for name, value in get_present_fields(record).items():
        leaves |= tree_flatten(value) if isinstance(value, tuple) else {name: value}
    return leaves


def tree_index[Record: tuple[Any, ...]](record: Record, index: Any) -> Record:
    """Apply the same index to every array of `record`."""
    return tree_map(lambda values: values[index], record)


def tree_assign[Record: tuple[Any, ...]](record: Record, index: Any, values: Record) -> None:
    """Assign `values` to `record[index]` for every array, in place."""
    tree_map(lambda field, value: field.__setitem__(index, value), record, values)


def tree_stack[Record: tuple[Any, ...]](records: list[Record]) -> Record:
    """Stack records of NumPy arrays along a new first dimension."""
    return tree_map(lambda *values: np.array(values), *records)
