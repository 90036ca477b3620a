"""Model predictive path integral (MPPI) optimization and the cost function of its plans.

A plan holds a target command for each of H time segments. Each iteration samples K noisy candidates
and replaces the plan with their cost-weighted mean. Costs are in meters: the remaining distance to
the goal, plus penalties.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from latentnav.evaluation.baselines.kinematics import roll_out_plans
from latentnav.task.robot_spec import MAX_SPEED, compute_command_norm, ramp_command

LOOKAHEAD_DISTANCE = 0.8  # m; closer waypoints count as passed, which rounds corners


STEPS_PER_SEGMENT = 3  # control steps per target; checked poses are at most 0.23 m apart
INITIAL_ITERATION_COUNT = 6  # at the first step, which has no plan to warm-start from


class PlanCostConfig(NamedTuple):
    """Cost weights. Penalties apply to each segment of a plan until it reaches the goal."""

    margin: float  # m of clearance below which the proximity penalty applies
    proximity: float  # m at zero clearance; falls quadratically to 0 at the margin
    safety: float  # m of clearance below which a pose counts as a collision
    collision: float  # m
    discount: float  # per segment, of both penalties, because later segments can be replanned
    reversing: float  # m per meter of backward motion
    final_distance: float  # m per meter of remaining distance at the horizon


class MPPIConfig(NamedTuple):
    """Sampling parameters of the optimizer."""

    candidate_count: int
    horizon: int  # number of segments
    knot_count: int  # independent noise samples along the horizon, linearly interpolated
    min_noise_std: float  # in command units; small noise refines the plan
    max_noise_std: float  # in command units; large noise explores other plans
    temperature: float  # m of cost that reduce a candidate's weight by a factor of e
    max_target_speed_ratio: float  # of MAX_SPEED; above 1, so that the mean can reach the limit
    plan_deviation_weight: float  # cost per m from the previous plan, at a third of the horizon


class MPPIOptimizer:
    """Optimizes the plan of one episode, warm-starting each step from the previous plan."""

    def __init__(self, config: MPPIConfig, seed: int) -> None:
        self.step_index = 0
        self._config = config
        self._rng = np.random.default_rng(seed)
        self._plan = np.zeros((config.horizon, 3))
        knot_coordinates = np.linspace(0, config.knot_count - 1, config.horizon)[:, None]
        self._knot_weights = np.maximum(1 - abs(knot_coordinates - np.arange(config.knot_count)), 0)
        self._noise_stds = np.geomspace(
            config.min_noise_std, config.max_noise_std, config.candidate_count
        )

    @property
    def segment_end_steps(self) -> np.ndarray:
        """The (H,) step indices at which the segments end, fixed until the first has elapsed."""
        return STEPS_PER_SEGMENT * (
            self.step_index // STEPS_PER_SEGMENT + 1 + np.arange(self._config.horizon)
        )

    def compute_next_command(
        self,
        pose: np.ndarray,
        command: np.ndarray,
        cost_function: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """Optimize the plan, advance it by one control step and return the (3,) command.

        Args:
            pose: (3,) current pose (x, y, yaw) in m and rad.
            command: (3,) current command.
            cost_function: Maps (K, H, 3) poses in the frame of `pose` to (K,) costs in m.
        """
        steps = np.diff(self.segment_end_steps, prepend=self.step_index)
        for _ in range(1 if self.step_index else INITIAL_ITERATION_COUNT):
            candidates = self._sample_candidates()
            poses = roll_out_plans(pose.astype(float), command.astype(float), candidates, steps)
            positions = poses[:, self._config.horizon // 3, :2]
            costs = cost_function(poses) + self._config.plan_deviation_weight * np.hypot(
                *(positions - positions[0]).T
            )
            weights = np.exp((costs.min() - costs) / self._config.temperature)
            mean = np.einsum("k,khc->hc", weights / weights.sum(), candidates)
            self._plan = _clamp_command_norm(mean, self._config.max_target_speed_ratio * MAX_SPEED)
        target = _clamp_command_norm(self._plan[0], MAX_SPEED)
        self.step_index += 1
        if steps[0] == 1:
            self._plan = np.vstack([self._plan[1:], self._plan[-1]])
        return ramp_command(command, target)

    def _sample_candidates(self) -> np.ndarray:
        knots = self._rng.standard_normal(
            (self._config.candidate_count, self._config.knot_count, 3)
        )
        candidates = self._plan + self._knot_weights @ (self._noise_stds[:, None, None] * knots)
        # Always include the unchanged plan and the stop plan, which sampling would rarely produce.
        candidates[0], candidates[-1] = self._plan, 0
        return candidates


@njit(cache=True, fastmath=True)
def compute_plan_costs(
    config: PlanCostConfig,
    start_pose: np.ndarray,
    poses: np.ndarray,
    clearances: np.ndarray,
    path: np.ndarray,
    arrival_radius: float,
) -> np.ndarray:
    """Return the (K,) costs in m of candidate plans. All positions are in one frame.

    Args:
        config: The cost weights.
        start_pose: (3,) current pose (x, y, yaw).
        poses: (K, H, 3) poses at the ends of the segments.
        clearances: (K, H) distances in m from the robot's footprint to the nearest obstacle.
        path: (N, 2) reference waypoints, of which the last is the goal.
        arrival_radius: A plan terminates within this distance in m of the goal, and remaining
            distances are measured to that circle.
    """
    goal_index, horizon = len(path) - 1, poses.shape[1]
    if (
        _compute_squared_distance(path, goal_index, start_pose[0], start_pose[1])
        < arrival_radius**2
    ):
        arrival_radius = 0.0  # the episode continues inside the radius, so track the goal itself
    remaining_lengths = np.full(len(path), -arrival_radius)
    for i in range(goal_index - 1, -1, -1):
        remaining_lengths[i] = remaining_lengths[i + 1] + math.sqrt(
            _compute_squared_distance(path, i, path[i + 1, 0], path[i + 1, 1])
        )

    total_costs = np.zeros(len(poses))
    for k in range(len(poses)):
        x, y, index, weight = start_pose[0], start_pose[1], 0, 1.0
        for h in range(horizon):
            dx, dy = poses[k, h, 0] - x, poses[k, h, 1] - y
            x, y, yaw = poses[k, h, 0], poses[k, h, 1], poses[k, h, 2]
            proximity = max(1 - clearances[k, h] / config.margin, 0.0) ** 2
            collides = clearances[k, h] < config.safety
            total_costs[k] += weight * (config.proximity * proximity + config.collision * collides)
            weight *= config.discount
            if config.reversing:
                total_costs[k] += config.reversing * max(
                    -dx * math.cos(yaw) - dy * math.sin(yaw), 0.0
                )
            index = find_next_waypoint(path, index, x, y)
            distance_to_go = (
                math.sqrt(_compute_squared_distance(path, index, x, y)) + remaining_lengths[index]
            )
            if distance_to_go < 0:
                break
            total_costs[k] += distance_to_go / horizon
        else:
            total_costs[k] += config.final_distance * distance_to_go
    return total_costs


@njit(cache=True)
def find_next_waypoint(path: np.ndarray, index: int, x: float, y: float) -> int:
    """Return the index of the first waypoint from `index` on that (x, y) has not passed.

    `path` holds (N, 2) waypoints in m.
    """
    while index + 1 < len(path):
        squared_distance = _compute_squared_distance(path, index, x, y)
        if (
            squared_distance > LOOKAHEAD_DISTANCE** 2
            and squared_distance < _compute_squared_distance(path, index + 1, x, y)
        ):
            break
        index += 1
    return index


@njit(cache=True, inline="always")
def _compute_squared_distance(path: np.ndarray, index: int, x: float, y: float) -> float:
    return (path[index, 0] - x) ** 2 + (path[index, 1] - y) ** 2


def _clamp_command_norm(commands: np.ndarray, limit: float) -> np.ndarray:
    return commands * (limit / np.maximum(compute_command_norm(commands), limit))[..., None]
