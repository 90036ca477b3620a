"""The scene schema: a start pose, a goal, and obstacles that stand on the floor.

Positions are in the world frame. Units are meters, seconds and radians.
"""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, FailFast, Field

from latentnav.task.randomization import Perturbations
from latentnav.utils.schema import FiniteFloat, NonNegativeFloat, PositiveFloat, PositiveInt, Schema

MAX_OBSTACLES = 10_000
MAX_DYNAMIC_OBSTACLES = (
    1_000  # obstacles with a path; MuJoCo's memory use is quadratic in their count
)
MAX_TIME_LIMIT = 3_600  # s
MAX_COORDINATE = 10_000  # m from the origin; a float32 pose still resolves 1 mm there
MIN_LENGTH = 0.001  # m


def _validate_angle(angle: float) -> float:
    if abs(angle) > 2 * math.tau:
        raise ValueError(f"{angle:g} is more than two turns; give angles in radians")
    return angle


Angle = Annotated[FiniteFloat, AfterValidator(_validate_angle)]
Coordinate = Annotated[FiniteFloat, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Length = Annotated[FiniteFloat, Field(ge=MIN_LENGTH, le=MAX_COORDINATE)]
Time = Annotated[FiniteFloat, Field(ge=-1_000_000, le=1_000_000)]  # s since the episode began
Label = Annotated[PositiveInt, Field(le=255)]  # the value of an obstacle's pixels in the mask
Point = tuple[Coordinate, Coordinate]
Waypoints = tuple[tuple[Time, Coordinate, Coordinate], ...]


def _validate_waypoint_order(path: Waypoints) -> Waypoints:
    if any(later[0] <= earlier[0] for earlier, later in pairwise(path)):
        raise ValueError("the times of [time, x, y] points must increase")
    return path


Path = Annotated[Waypoints, FailFast(), AfterValidator(_validate_waypoint_order)]


class Box(Schema):
    """A box obstacle. If `path` has [time, x, y] waypoints, they override `position`."""

    shape: Literal["box"] = "box"
    position: Point
    yaw: Angle = 0.0
    size: tuple[Length, Length, Length]  # full length, width and height
    path: Path = ()
    label: Label = 1


class Cylinder(Schema):
    """An upright cylindrical obstacle. If `path` has waypoints, they override `position`."""

    shape: Literal["cylinder"] = "cylinder"
    position: Point
    radius: Length
    height: Length
    path: Path = ()
    label: Label = 1


Obstacle = Annotated[Box | Cylinder, Field(discriminator="shape")]


def _validate_obstacle_count(obstacles: object) -> object:
    """Check the count before the obstacles are validated, which takes much longer."""
    if isinstance(obstacles, list | tuple) and len(obstacles) > MAX_OBSTACLES:
        raise ValueError(f"more than {MAX_OBSTACLES}; merge or drop some")
    return obstacles


def _validate_dynamic_obstacle_count(obstacles: tuple[Obstacle, ...]) -> tuple[Obstacle, ...]:
    if sum(bool(obstacle.path) for obstacle in obstacles) > MAX_DYNAMIC_OBSTACLES:
        raise ValueError(f"more than {MAX_DYNAMIC_OBSTACLES} with a path; merge or drop some")
    return obstacles


Obstacles = Annotated[
    tuple[Obstacle, ...],
    FailFast(),
    BeforeValidator(_validate_obstacle_count),
    AfterValidator(_validate_dynamic_obstacle_count),
]


class Scene(Schema):
    """The definition of one episode. If `goal_path` has waypoints, they override `goal`."""

    id: Annotated[str, Field(coerce_numbers_to_str=True)]
    start: tuple[Coordinate, Coordinate, Angle]  # x, y, yaw
    goal: Point
    # With a radius of 0, the robot follows the goal until the time limit.
    goal_radius: Annotated[NonNegativeFloat, Field(le=MAX_COORDINATE)]
    time_limit: Annotated[PositiveFloat, Field(le=MAX_TIME_LIMIT)]
    obstacles: Obstacles
    goal_path: Path = ()
    # The perturbations of the robot's gait and sensors.
    flaws: Perturbations | None = Field(None, exclude_if=lambda value: value is None)

    def get_goal_position(self, time: float) -> Point:
        """Return the goal's position at `time`, in s since the start of the episode."""
        return interpolate_path(self.goal_path, time) if self.goal_path else self.goal


def interpolate_path(path: Waypoints, time: Any) -> tuple[Any, Any]:
    """Interpolate x and y linearly at a scalar or array `time`, clamped to the path's endpoints."""
    times, xs, ys = zip(*path, strict=True)
    return np.interp(time, times, xs), np.interp(time, times, ys)
