"""The paper's navigation tasks: their actions, features and batched simulation interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from latentnav.localization.config import (
    LandmarksConfig,
    LocalizationConfig,
    SpeedConfig,
    StepsConfig,
)
from latentnav.localization.kernels import slam, speed_task, step_task
from latentnav.localization.kernels.known_map import CorridorParams
from latentnav.localization.kernels.state import (
    CANDIDATE_FEATURES,
    POINT_DTYPE,
    POSE_FEATURES,
    RobotBatch,
    allocate_robots,
    write_pose_features,
)
from latentnav.localization.kernels.ukf import Belief
from latentnav.localization.policy import Action, Policy
from latentnav.utils.exceptions import ConfigError
from latentnav.utils.schema import Schema, format_unknown_choice

Point = tuple[float, float]


def _create_kernel_params(params_class: Any, config: Schema, **overrides: object) -> Any:
    """Convert `config` and `overrides` to the named tuple that the kernels read."""
    values = dict(config) | overrides
    return params_class(*(values[name] for name in params_class._fields))


@dataclass(frozen=True)
class Task(ABC):
    """A navigation task with a discrete action set, simulated in batches of episodes."""

    settings: Any
    privileged: bool = False  # for the oracle bound: true pose, or capacity for all landmarks

    name: ClassVar[str]
    section: ClassVar[str]  # the attribute of `LocalizationConfig` that configures the task
    schema: ClassVar[type[Schema]]
    unit: ClassVar[str]  # of the cost
    actions: ClassVar[tuple[Action, ...]]
    features: ClassVar[tuple[str, ...]]

    @abstractmethod
    def start_episodes(self, seeds: np.ndarray) -> RobotBatch:
        """Return one episode per seed, advanced to its first decision."""

    @abstractmethod
    def step(self, robots: RobotBatch, indices: np.ndarray, commands: np.ndarray) -> None:
        """Apply `commands[i]` to the unfinished episode `indices[i]`, up to its next decision."""

    def encode_action(self, action: Action) -> float:
        """Return the numeric command for `action` that `step` accepts."""
        return float(self.actions.index(action))

    def compute_min_cost_to_go(self, robots: RobotBatch, indices: np.ndarray) -> np.ndarray:
        """Return an optimistic estimate of each episode's remaining cost, which is 0 on arrival."""
        return np.zeros(len(indices))

    def supports_policy(self, policy: Policy) -> bool:
        """Return whether `policy` uses only the features and actions of this task."""
        try:
            commands = [self.encode_action(action) for action in policy.actions]
        except ValueError, TypeError:
            return False
        return min(commands) >= 0 and set(policy.features) <= set(self.features)

    def get_waypoints(self) -> list[Point]:
        """Return the world (x, y) in m of each waypoint, excluding the start."""
        return [(self.settings.distance, 0.0)]

    @cached_property
    def route(self) -> np.ndarray:
        """The start and the waypoints, as `POINT_DTYPE` records."""
        return np.array([(0.0, 0.0), *self.get_waypoints()], POINT_DTYPE)

    def override_config(self, **overrides: object) -> Self:
        """Return a copy of the task with validated `overrides` applied to its settings."""
        return replace(self, settings=self.schema.parse(dict(self.settings) | overrides, self.name))


class KnownMapTask(Task):
    """A task that minimizes the travel time along a corridor with a known map."""

    unit, features = "s", POSE_FEATURES

    @property
    @abstractmethod
    def max_speed(self) -> float:
        """The maximum speed in m/s."""

    @property
    def corridor(self) -> CorridorParams:
        return _create_kernel_params(CorridorParams, self.settings, true_pose=self.privileged)

    def start_episodes(self, seeds: np.ndarray) -> RobotBatch:
        robots = allocate_robots(seeds, capacity=0, landmark_count=0)
        belief = Belief(robots.means[0], robots.covariances[0], 0)
        write_pose_features(robots.features[0], belief, *self.get_waypoints()[0])
        robots.features[1:] = robots.features[0]
        return robots

    @cached_property
    def _remaining_route_lengths(self) -> np.ndarray:
        """The route length in m that remains after each leg."""
        cumulative_lengths = np.hypot(np.diff(self.route["x"]), np.diff(self.route["y"])).cumsum()
        return cumulative_lengths[-1] - cumulative_lengths

    def compute_min_cost_to_go(self, robots: RobotBatch, indices: np.ndarray) -> np.ndarray:
        remaining_distance = (
            robots.features["distance"][indices]
            + self._remaining_route_lengths[robots.states["leg"][indices]]
        )
        return np.where(robots.states["arrived"][indices], 0, remaining_distance / self.max_speed)


class SpeedTask(KnownMapTask):
    """Speed selection for a wheeled robot with motion blur."""

    name, section, schema, actions = "speed", "speed", SpeedConfig, speed_task.SPEED_ACTIONS
    max_speed = max(speed_task.SPEED_ACTIONS)

    @cached_property
    def kernel_params(self) -> speed_task.WheeledParams:
        return _create_kernel_params(
            speed_task.WheeledParams, self.settings, corridor=self.corridor
        )

    def encode_action(self, action: Action) -> float:
        return float(action)  # any speed is valid, since figure 9 uses intermediate ones

    def step(self, robots: RobotBatch, indices: np.ndarray, commands: np.ndarray) -> None:
        speed_task.step_wheeled_robots(self.kernel_params, self.route, robots, indices, commands)


class SpeedWaypointsTask(SpeedTask):
    """The speed task on a route with several waypoints."""

    name = "speed-waypoints"

    def get_waypoints(self) -> list[Point]:
        return self.settings.waypoints


class StepsTask(KnownMapTask):
    """Step selection for a humanoid that can stand still to get a sharp image."""

    name, section, schema, actions = "steps", "steps", StepsConfig, step_task.STEP_ACTIONS

    @property
    def max_speed(self) -> float:
        return self.settings.stride / self.settings.move_seconds

    @cached_property
    def kernel_params(self) -> step_task.HumanoidParams:
        return _create_kernel_params(
            step_task.HumanoidParams, self.settings, corridor=self.corridor
        )

    def step(self, robots: RobotBatch, indices: np.ndarray, commands: np.ndarray) -> None:
        step_task.step_humanoid_robots(self.kernel_params, self.route, robots, indices, commands)


class StepsBlurredTask(StepsTask):
    """The steps task with a lower detection probability while moving."""

    name = "steps-blurred"

    @cached_property
    def kernel_params(self) -> step_task.HumanoidParams:
        detection_probability = self.settings.moving_detection * self.settings.blurred_share
        return super().kernel_params._replace(moving_detection=detection_probability)


class LandmarksTask(Task):
    """Landmark selection for SLAM that minimizes the final distance from the goal."""

    name, section, schema = "landmarks-goal", "landmarks", LandmarksConfig
    unit, actions, features = "m", slam.LANDMARK_ACTIONS, (*POSE_FEATURES, *CANDIDATE_FEATURES)

    @cached_property
    def kernel_params(self) -> slam.SlamParams:
        capacity = self.settings.count if self.privileged else self.settings.capacity
        return _create_kernel_params(
            slam.SlamParams, self.settings, landmark_count=self.settings.count, capacity=capacity
        )

    def start_episodes(self, seeds: np.ndarray) -> RobotBatch:
        robots = allocate_robots(
            seeds, self.kernel_params.capacity, self.kernel_params.landmark_count
        )
        slam.sample_landmarks(self.kernel_params, robots)
        self.step(robots, np.arange(len(seeds)), np.full(len(seeds), self.encode_action("reject")))
        return robots

    def step(self, robots: RobotBatch, indices: np.ndarray, commands: np.ndarray) -> None:
        slam.step_slam_robots(self.kernel_params, self.route, robots, indices, commands)


class RoundTripTask(LandmarksTask):
    """Landmark selection that minimizes the mean position error over two round trips."""

    name = "landmarks-round-trip"

    def get_waypoints(self) -> list[Point]:
        return [(self.settings.distance, 0.0), (0.0, 0.0)] * 2


TASKS: dict[str, type[Task]] = {
    task_class.name: task_class
    for task_class in (
        SpeedTask,
        SpeedWaypointsTask,
        StepsTask,
        StepsBlurredTask,
        LandmarksTask,
        RoundTripTask,
    )
}
# A variant is trained in the same stage and with the same settings as its base task.
BASE_TASK_BY_VARIANT = {
    SpeedWaypointsTask.name: SpeedTask.name,
    StepsBlurredTask.name: StepsTask.name,
}


def get_task_class(name: str) -> type[Task]:
    """Return the class of the task `name`, or raise ConfigError."""
    if name not in TASKS:
        raise ConfigError(format_unknown_choice("task", name, TASKS))
    return TASKS[name]


def make_task(name: str, config: LocalizationConfig) -> Task:
    """Create the task `name` from its section of `config`."""
    task_class = get_task_class(name)
    return task_class(getattr(config, task_class.section))
