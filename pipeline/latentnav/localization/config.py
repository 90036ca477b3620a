"""The schema of the `localization` section of params.yaml, which documents each key."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from latentnav.utils.schema import (
    FiniteFloat,
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Schema,
)

TaskName = Literal["speed", "steps", "landmarks-goal", "landmarks-round-trip"]


def _validate_waypoints(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if any(math.dist(*leg) < 0.01 for leg in pairwise([(0.0, 0.0), *points])):
        raise ValueError("a point repeats the one before, or the start at [0, 0]; remove it")
    return points


# These limits bound the cost of an episode, and catch values given in mm or ms.
MAX_VIEW_DISTANCE = 20  # m
MAX_TIME_LIMIT = 3600  # s
Period = Annotated[FiniteFloat, Field(ge=0.02)]
Route = Annotated[
    list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1), AfterValidator(_validate_waypoints)
]


class CorridorConfig(Schema):
    """The corridor and camera settings that the speed and steps tasks share."""

    distance: PositiveFloat
    half_width: Annotated[FiniteFloat, Field(ge=0.1)]
    goal_radius: PositiveFloat
    wall_seconds: NonNegativeFloat
    time_limit: Annotated[PositiveFloat, Field(le=MAX_TIME_LIMIT)]
    arrival_reward: FiniteFloat
    density: Annotated[NonNegativeFloat, Field(le=1000)]
    view_near: NonNegativeFloat
    view_far: Annotated[PositiveFloat, Field(le=MAX_VIEW_DISTANCE)]
    view_half_width: Annotated[PositiveFloat, Field(le=MAX_VIEW_DISTANCE)]
    range_noise: PositiveFloat
    bearing_noise: PositiveFloat

    @model_validator(mode="after")
    def _validate_view_range(self) -> Self:
        if self.view_far <= self.view_near:
            raise ValueError("view_far must exceed view_near; raise it")
        return self


class SpeedConfig(CorridorConfig):
    """The wheeled robot of the speed task."""

    waypoints: Route
    step_seconds: Period
    acceleration: PositiveFloat
    turn_gain: PositiveFloat
    turn_limit: PositiveFloat
    drift: NonNegativeFloat
    distance_noise: NonNegativeFloat
    heading_noise: NonNegativeFloat
    assumed_along: NonNegativeFloat
    assumed_across: NonNegativeFloat
    assumed_heading: NonNegativeFloat
    detection_peak: Fraction
    detection_midpoint: FiniteFloat
    detection_width: PositiveFloat
    turn_blur: NonNegativeFloat


class StepsConfig(CorridorConfig):
    """The humanoid of the steps task."""

    stride: PositiveFloat
    turn: Annotated[PositiveFloat, Field(lt=math.pi)]
    move_seconds: Period
    stand_seconds: Period
    drift: NonNegativeFloat
    position_noise: NonNegativeFloat
    walk_noise: NonNegativeFloat
    turn_noise: NonNegativeFloat
    standing_detection: Fraction
    moving_detection: Fraction
    blurred_share: Fraction


class LandmarksConfig(Schema):
    """The environment and robot of the landmark selection tasks."""

    count: Annotated[PositiveInt, Field(le=500)]
    capacity: Annotated[PositiveInt, Field(le=100)]
    length: PositiveFloat
    width: PositiveFloat
    distance: Annotated[PositiveFloat, Field(le=1000)]
    goal_radius: PositiveFloat
    stride: Annotated[FiniteFloat, Field(ge=0.05)]
    drift: NonNegativeFloat
    distance_noise: NonNegativeFloat
    heading_noise: NonNegativeFloat
    sensor_range: PositiveFloat
    range_noise: PositiveFloat
    bearing_noise: PositiveFloat


class LearningConfig(Schema):
    """The hyperparameters of CMA-ES (the first two) and of Q-function training."""

    generations: PositiveInt
    search_episodes: PositiveInt
    updates: PositiveInt
    update_episodes: PositiveInt
    exploration: Fraction
    trace_decay: Fraction


class TrialConfig(Schema):
    """The validation and test episodes."""

    validation_episodes: PositiveInt
    test_episodes: Annotated[PositiveInt, Field(ge=2)]
    test_seed: NonNegativeInt


class LocalizationConfig(Schema):
    trials: TrialConfig
    speed: SpeedConfig
    steps: StepsConfig
    landmarks: LandmarksConfig
    learning: dict[TaskName, LearningConfig]

    @model_validator(mode="after")
    def _validate_learning_keys(self) -> Self:
        if missing := [name for name in get_args(TaskName) if name not in self.learning]:
            raise ValueError(f"learning.{missing[0]}: missing; add it")
        return self
