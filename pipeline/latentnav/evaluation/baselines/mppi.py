"""The MPPI baseline: a classical local planner that uses only the robot's own sensors."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import njit

from latentnav.evaluation.baselines.kinematics import predict_step_motion
from latentnav.evaluation.baselines.mppi_optimizer import (
    MPPIConfig,
    MPPIOptimizer,
    PlanCostConfig,
    compute_plan_costs,
)
from latentnav.rl.modules.encoders import despeckle_mask
from latentnav.rl.modules.obstacle_memory import ObstacleMemory
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.agent import EpisodeSpec
from latentnav.task.robot_spec import ROBOT_RADIUS
from latentnav.task.se2 import convert_to_cartesian
from latentnav.task.types import MAX_RANGE, Frames, Observation

MPPI_CONFIG = MPPIConfig(
    candidate_count=256,
    horizon=30,
    knot_count=6,
    min_noise_std=0.05,
    max_noise_std=1.2,
    temperature=0.15,
    max_target_speed_ratio=1.3,
    plan_deviation_weight=1.0,
)
COST_CONFIG = PlanCostConfig(
    margin=0.7,  # large, because it is the only protection against dynamic obstacles
    proximity=2.0,
    safety=0.06,
    collision=30.0,
    discount=0.97,
    reversing=6.0,
    final_distance=4.0,
)
MEMORY_DIRECTION_COUNT = 128  # one obstacle point per direction, as in the default policy
ARRIVAL_RADIUS = 0.3  # m; below the task's goal radius of 0.4 m, to avoid near misses
OBSTRUCTION_PENALTY = 8.0  # m, if the straight line from a plan's end to the goal is blocked
ORIGIN_POSE = np.zeros(3)  # plans are in the robot frame


class MPPIAgent:
    """Plans around the points in its obstacle memory, treating unobserved space as free."""

    def __init__(self, camera: Camera, episode_specs: Sequence[EpisodeSpec]) -> None:
        torch.set_num_threads(1)  # workers use the other cores; threads would change rounding
        self._memory = ObstacleMemory(camera, MEMORY_DIRECTION_COUNT)
        self._optimizers = [MPPIOptimizer(MPPI_CONFIG, spec.seed) for spec in episode_specs]
        self._points = np.zeros((len(episode_specs), MEMORY_DIRECTION_COUNT, 2), np.float32)
        self._commands = np.zeros((len(episode_specs), 3), np.float32)

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        observation = frames.observation
        self._update_obstacle_memory(running, observation)
        goals = np.stack(convert_to_cartesian(*observation.goal.T.astype(float)), axis=-1)
        return np.array(
            [
                self._plan_command(*row)
                for row in zip(running, observation.command, goals, strict=True)
            ]
        )

    @torch.inference_mode()
    def _update_obstacle_memory(
        self, running: np.ndarray, observation: Observation[np.ndarray]
    ) -> None:
        motion = predict_step_motion(self._commands[running], observation.command).astype(
            np.float32
        )
        inputs = self._points[running], motion, observation.mask, observation.tilt
        points, motion_tensor, mask, tilt = map(torch.from_numpy, inputs)
        self._points[running] = self._memory.update_points(
            points, motion_tensor, despeckle_mask(mask), tilt
        ).numpy()
        self._commands[running] = observation.command

    def _plan_command(
        self, episode_index: int, command: np.ndarray, goal: np.ndarray
    ) -> np.ndarray:
        xs, ys = self._points[episode_index, self._points[episode_index].any(-1)].T.copy()

        def compute_costs(poses: np.ndarray) -> np.ndarray:
            clearances = compute_nearest_point_distances(xs, ys, poses, MAX_RANGE) - ROBOT_RADIUS
            penalties = OBSTRUCTION_PENALTY * is_goal_path_obstructed(
                xs, ys, poses[:, -1], goal, ROBOT_RADIUS
            )
            return (
                compute_plan_costs(
                    COST_CONFIG, ORIGIN_POSE, poses, clearances, goal[None], ARRIVAL_RADIUS
                )
                + penalties
            )

        return self._optimizers[episode_index].compute_next_command(
            ORIGIN_POSE, command, compute_costs
        )


@njit(cache=True, fastmath=True)
def compute_nearest_point_distances(
    xs: np.ndarray, ys: np.ndarray, poses: np.ndarray, max_distance: float
) -> np.ndarray:
    """Return the (K, H) distances in m from (K, H, 3) poses to the nearest obstacle point.

    `xs` and `ys` are the points' (P,) coordinates in the frame of `poses`. Distances are capped at
    `max_distance`.
    """
    x, y = poses[..., 0].astype(np.float32).ravel(), poses[..., 1].astype(np.float32).ravel()
    squared_distances = np.full(len(x), max_distance**2, np.float32)
    for point in range(len(xs)):
        for i in range(len(x)):  # the innermost loop, so that it is vectorized
            dx, dy = x[i] - xs[point], y[i] - ys[point]
            squared_distances[i] = min(squared_distances[i], dx * dx + dy * dy)
    return np.sqrt(squared_distances).reshape(poses.shape[:2])


@njit(cache=True, fastmath=True)
def is_goal_path_obstructed(
    xs: np.ndarray, ys: np.ndarray, end_poses: np.ndarray, goal: np.ndarray, radius: float
) -> np.ndarray:
    """Return whether a disk that moves straight from each pose to `goal` hits a point.

    `xs` and `ys` are the points' (P,) coordinates, `end_poses` is (K, 3), and the result is (K,).
    All inputs are in m in one frame.
    """
    is_obstructed = np.zeros(len(end_poses), np.bool_)
    for k in range(len(end_poses)):
        dx, dy = goal[0] - end_poses[k, 0], goal[1] - end_poses[k, 1]
        squared_length = dx * dx + dy * dy
        for point in range(len(xs)):
            x, y = xs[point] - end_poses[k, 0], ys[point] - end_poses[k, 1]
            longitudinal, lateral = x * dx + y * dy, y * dx - x * dy  # scaled by the length
            is_obstructed[k] |= (
                (longitudinal > 0)
                & (longitudinal < squared_length)
                & (lateral**2 < radius**2 * squared_length)
            )
    return is_obstructed
