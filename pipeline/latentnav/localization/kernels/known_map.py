"""The corridor with a known floor map that the speed and steps tasks share (section 4.1.1)."""

import math
from typing import Any, NamedTuple

import numpy as np

from latentnav.localization.kernels.geometry import compute_endpoint
from latentnav.localization.kernels.jit import compile_kernel
from latentnav.localization.kernels.rng import LAYOUT_STREAM, derive_key, sample_uniform
from latentnav.localization.kernels.state import (
    derive_measurement_key,
    measure_landmark,
    write_pose_features,
)
from latentnav.localization.kernels.ukf import KNOWN_LANDMARK_SLOT, Belief, correct_belief

TILE_SIZE = 0.5  # m; landmarks are sampled per tile on demand, so none is stored
WALL_SETBACK = 0.05  # m from the wall at which a robot stops after a collision
MIN_DETECTION_PROBABILITY = 1e-6  # below this, the frame is skipped


class CorridorParams(NamedTuple):
    """The fields of `CorridorConfig` that kernels read. params.yaml documents them."""

    half_width: float
    goal_radius: float
    wall_seconds: float
    time_limit: float
    arrival_reward: float
    density: float
    view_near: float
    view_far: float
    view_half_width: float
    range_noise: float
    bearing_noise: float
    true_pose: bool  # for the oracle bound: the estimate is set to the true pose


@compile_kernel
def observe_landmarks(
    corridor: CorridorParams, robot: Any, belief: Belief, detection_probability: float
) -> None:
    """Correct `belief` in place with the floor landmarks that one camera frame detects.

    Each landmark in the rectangular field of view is detected with `detection_probability`.
    """
    if corridor.true_pose:
        belief.mean[0], belief.mean[1], belief.mean[2] = robot.x, robot.y, robot.heading
    if corridor.true_pose or detection_probability < MIN_DETECTION_PROBABILITY:
        return
    half_length = (corridor.view_far - corridor.view_near) / 2
    cos, sin = math.cos(robot.heading), math.sin(robot.heading)
    center_x, center_y = compute_endpoint(
        robot.x, robot.y, robot.heading, corridor.view_near + half_length, 0.0
    )
    extent_x = abs(cos) * half_length + abs(sin) * corridor.view_half_width
    extent_y = abs(sin) * half_length + abs(cos) * corridor.view_half_width
    empty_tile_probability = math.exp(-corridor.density * TILE_SIZE * TILE_SIZE)
    for i in range(
        math.floor((center_x - extent_x) / TILE_SIZE), math.ceil((center_x + extent_x) / TILE_SIZE)
    ):
        for j in range(
            math.floor((center_y - extent_y) / TILE_SIZE),
            math.ceil((center_y + extent_y) / TILE_SIZE),
        ):
            # Knuth's Poisson sampler: multiply uniform samples until the product is below
            # exp(-mean).
            key = derive_key(derive_key(derive_key(robot.seed, LAYOUT_STREAM), i), j)
            product = sample_uniform(key, 0)
            while product > empty_tile_probability:
                key = derive_key(key, 1)
                product *= sample_uniform(key, 0)
                x, y = (
                    (i + sample_uniform(key, 2)) * TILE_SIZE,
                    (j + sample_uniform(key, 3)) * TILE_SIZE,
                )
                forward = cos * (x - center_x) + sin * (y - center_y)
                left = cos * (y - center_y) - sin * (x - center_x)
                if abs(forward) > half_length or abs(left) > corridor.view_half_width:
                    continue
                measurement_key = derive_measurement_key(robot, key)
                if sample_uniform(measurement_key, 1) < detection_probability:
                    measurement = measure_landmark(
                        robot, measurement_key, x, y, corridor.range_noise, corridor.bearing_noise
                    )
                    correct_belief(belief, measurement, KNOWN_LANDMARK_SLOT, x, y)


@compile_kernel
def resolve_wall_collision(corridor: CorridorParams, route: np.ndarray, robot: Any) -> float:
    """Move the robot back between the walls of its route leg, and return the time penalty in s.

    The penalty is 0 if there is no collision.
    """
    start, end = route[robot.leg], route[robot.leg + 1]
    dx, dy = end.x - start.x, end.y - start.y
    length = math.sqrt(dx * dx + dy * dy)
    lateral_offset = (dx * (robot.y - start.y) - dy * (robot.x - start.x)) / length
    if abs(lateral_offset) <= corridor.half_width:
        return 0.0
    penetration = lateral_offset - math.copysign(corridor.half_width - WALL_SETBACK, lateral_offset)
    robot.x, robot.y = robot.x + penetration * dy / length, robot.y - penetration * dx / length
    robot.speed, robot.contact = 0.0, True
    return corridor.wall_seconds


@compile_kernel
def finish_step(
    corridor: CorridorParams,
    route: np.ndarray,
    robot: Any,
    belief: Belief,
    features: Any,
    duration: float,
) -> None:
    """Update the route leg, cost, reward (eq. 5) and features after a step of `duration` seconds.

    A waypoint counts as reached when the true pose, not the estimate, is within `goal_radius`.
    """
    dx, dy = route[robot.leg + 1].x - robot.x, route[robot.leg + 1].y - robot.y
    if math.sqrt(dx * dx + dy * dy) <= corridor.goal_radius:
        robot.arrived = robot.leg + 2 == len(route)
        robot.leg += not robot.arrived
    robot.cost += duration
    robot.reward = corridor.arrival_reward if robot.arrived else -duration
    robot.done = robot.arrived or robot.cost >= corridor.time_limit - 1e-9
    write_pose_features(features, belief, route[robot.leg + 1].x, route[robot.leg + 1].y)
