"""The schema of params.yaml. No field has a default, so that DVC tracks every value."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from latentnav.localization.config import LocalizationConfig
from latentnav.rl.config import TrainingConfig, WorldModelConfig
from latentnav.rl.policy.config import PolicyConfig
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.robot import BUILTIN_ROBOT_NAME, ROBOTS_DIRECTORY, Robot, parse_gait_reference
from latentnav.task.randomization import DomainRandomizationConfig
from latentnav.task.rewards.navigation import RewardConfig
from latentnav.task.scenes.sampler import SceneSource
from latentnav.task.scenes.suites import SuiteName
from latentnav.utils.schema import (
    FiniteFloat,
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Schema,
)

FIRST_ROUND = "r1"


def _validate_robot_file(name: str) -> str:
    if name != BUILTIN_ROBOT_NAME and (
        ROBOTS_DIRECTORY not in Path(name).parents or ".." in Path(name).parts
    ):
        raise ValueError(
            f"'{name}' is neither {BUILTIN_ROBOT_NAME} nor a file in {ROBOTS_DIRECTORY}/, "
            "which DVC watches; "
            f"move the robot there, and start the name with {ROBOTS_DIRECTORY}/"
        )
    return name


def _validate_gait_reference(name: str) -> str:
    if name != BUILTIN_ROBOT_NAME:
        _validate_robot_file(parse_gait_reference(name)[0])
    return name


class RobotConfig(Schema):
    """The `robot` section: the MJCF model and its gait controller."""

    model: Annotated[str, AfterValidator(_validate_robot_file)]
    gait: Annotated[str, AfterValidator(_validate_gait_reference)]

    def build(self, project: Path) -> Robot:
        return Robot.from_names(self.model, self.gait, project, allowed_directory=ROBOTS_DIRECTORY)


class CameraConfig(Schema):
    """The `camera` section. `position` is in m (forward, left, up), and the angles are in rad."""

    position: tuple[FiniteFloat, FiniteFloat, PositiveFloat]
    pitch: Annotated[FiniteFloat, Field(gt=-math.pi / 2, lt=math.pi / 2)]
    fov: Annotated[PositiveFloat, Field(lt=math.pi)]
    colour: StrictBool

    def build(self) -> Camera:
        return Camera(self.position, self.pitch, self.fov, self.colour)


class CollectConfig(Schema):
    agent: Literal["wanderer", "random"]
    episodes: Annotated[PositiveInt, Field(ge=20)]  # one in twenty is held out
    scenes: dict[SceneSource, NonNegativeFloat]

    @model_validator(mode="after")
    def _validate_scene_weights(self) -> Self:
        if not any(self.scenes.values()):
            raise ValueError("give at least one of the scenes a weight above 0")
        return self


def _validate_store_names(names: list[str]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name) or name.endswith(".zarr"):
            raise ValueError(
                f"'{name}' is not a store's name; for datasets/imported/NAME.zarr give NAME alone, "
                "in letters, digits, '_', '-' and '.'"
            )
        if names.count(name) > 1:
            raise ValueError(f"'{name}' is listed twice; name each store once")
    return names


def build_rounds_section(count: int) -> dict[str, Any]:
    """Return the `rounds` section for `count` rounds. DVC's `foreach` needs an explicit mapping."""
    later = {f"r{n}": {"after": f"r{n - 1}"} for n in range(2, count + 1)}
    return {"last": f"r{count}", "later": later}


class RoundLink(Schema):
    after: str


class RoundsConfig(Schema):
    last: str
    later: dict[str, RoundLink]

    @property
    def names(self) -> list[str]:
        """The names of all rounds, in execution order."""
        return [FIRST_ROUND, *build_rounds_section(len(self.later) + 1)["later"]]

    @model_validator(mode="after")
    def _validate_round_order(self) -> Self:
        if self.model_dump() != build_rounds_section(len(self.later) + 1):
            raise ValueError(
                "r2, r3, ... must each come after the one before, and 'last' must name the last; "
                "'latentnav retrain --rounds N' writes that"
            )
        return self


class LaterRoundConfig(Schema):
    episodes: PositiveInt
    noise: NonNegativeFloat
    noise_seconds: NonNegativeFloat
    world_updates: PositiveInt
    policy_updates: PositiveInt
    policy_noise: PositiveFloat
    learning_rate_share: Annotated[Fraction, Field(gt=0)]


class EvaluateConfig(Schema):
    suites: Annotated[list[SuiteName], Field(min_length=1)]
    episodes: PositiveInt
    seed: NonNegativeInt


class BaselineConfig(Schema):
    episodes: PositiveInt


class Params(Schema):
    """The validated content of params.yaml, whose comments document each key."""

    seed: NonNegativeInt
    robot: RobotConfig
    camera: CameraConfig
    collect: CollectConfig
    imported: Annotated[list[str], AfterValidator(_validate_store_names)]
    randomisation: DomainRandomizationConfig
    world_model: WorldModelConfig
    reward: RewardConfig
    policy: PolicyConfig
    rounds: RoundsConfig
    later_rounds: LaterRoundConfig
    training: TrainingConfig
    evaluate: EvaluateConfig
    baselines: BaselineConfig
    localization: LocalizationConfig

    @model_validator(mode="after")
    def _validate_rgb_camera(self) -> Self:
        if self.world_model.kind == "dreamer" and not self.camera.colour:
            raise ValueError("camera.colour: the dreamer model sees only RGB; set it to true")
        return self

    @model_validator(mode="after")
    def _validate_termination_weights(self) -> Self:
        is_used = self.policy.method == "dynamics" and self.world_model.kind != "dreamer"
        if any(self.policy.termination_weights) and not is_used:
            raise ValueError(
                "policy.termination_weights: only the dynamics method uses them, and dreamer "
                "predicts no termination; set them to [0, 0]"
            )
        return self

    @model_validator(mode="after")
    def _validate_failure_cost(self) -> Self:
        step_cost = self.reward.time + self.reward.nearness + self.reward.facing_away
        waiting_cost = step_cost * self.policy.hold / (1 - self.policy.discount)
        if self.world_model.kind == "surroundings" and self.reward.failure <= waiting_cost:
            raise ValueError(
                f"reward.failure: {self.reward.failure:g} is no more than the cost of standing "
                f"still for ever, {waiting_cost:.3g}, so a stuck robot would learn to collide; "
                "raise it, or lower the costs per step or policy.discount"
            )
        return self
