"""The paper's heuristic policies, and the parameter grids on which they are tuned."""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from latentnav.localization.policy import Action, Curve, Policy, Rules
from latentnav.localization.tasks import SpeedTask, StepsTask, Task

LEARNED_ROLE = "learned"
PAPER_BASELINE_ROLE = "paper-baseline"
TUNED_BASELINE_ROLE = "tuned-baseline"
BOUND_ROLE = "bound"

FEATURE_BOUND = 1000.0  # exceeds the magnitude of every feature
PAPER_TURN_THRESHOLD = 35  # heading error in degrees at which the paper's humanoid turns
CONSTANT_SPEEDS = [tenths / 10 for tenths in range(1, 11)]  # m/s
SLOW_SPEEDS = (0.1, 0.2, 0.3)  # m/s
SLOW_ENTROPY_THRESHOLDS = [quarters / 4 for quarters in range(-16, 3)]  # nats
STAND_ENTROPY_THRESHOLDS = range(-6, 0)  # nats
TURN_THRESHOLDS = range(13, 36, 2)  # degrees
ROUTE_FRACTIONS = (0.55, 0.7, 0.85, 1.0)
MAX_BEARINGS = (45, 60, 90, 180)  # degrees to either side


def create_threshold_curve(threshold: float, slope: float = 1.0) -> Curve:
    """Return the curve `slope * x - threshold`."""
    return [-FEATURE_BOUND, FEATURE_BOUND], [
        -slope * FEATURE_BOUND - threshold,
        slope * FEATURE_BOUND - threshold,
    ]


def create_constant_policy(task: Task, action: Action) -> Rules:
    """Return a policy that always takes `action`. With "accept", this is the M-first heuristic."""
    return Rules(list(task.features), [action], [])


def create_dual_mode_speed_policy(
    task: Task, entropy_threshold: float, slow_speed: float = 0.1
) -> Rules:
    """Return a policy that drives at `slow_speed` m/s above an entropy in nats, else at 1 m/s."""
    return Rules(
        list(task.features),
        [slow_speed, 1.0],
        [{"entropy": create_threshold_curve(entropy_threshold)}],
    )


def create_dual_mode_steps_policy(
    task: Task, entropy_threshold: float, turn_threshold_degrees: float
) -> Rules:
    """Return a policy that stands above an entropy in nats, turns if off course, else walks."""
    angle = math.radians(turn_threshold_degrees)
    rules = [
        {"entropy": create_threshold_curve(entropy_threshold)},
        {"angle": create_threshold_curve(angle)},
        {"angle": create_threshold_curve(angle, -1)},
    ]
    return Rules(list(task.features), ["stand", "left", "right", "walk"], rules)


def create_equidistant_policy(
    task: Task,
    initial_count: int = 1,
    route_fraction: float = 1.0,
    max_bearing_degrees: float = 180,
) -> Rules:
    """Return a policy that accepts landmarks at equal intervals. The defaults are the paper's.

    Args:
        task: A landmark selection task.
        initial_count: The number of landmarks that are accepted immediately.
        route_fraction: The fraction of the route over which the others are accepted.
        max_bearing_degrees: Landmarks at a larger absolute bearing are rejected.
    """
    capacity, route_length = task.settings.capacity, task.settings.distance
    landmark_counts = np.arange(capacity)
    accept_distances = (
        (landmark_counts - initial_count + 1)
        * route_fraction
        * route_length
        / (capacity - initial_count + 1)
    )  # m from the start
    accept_distances[:initial_count] = -FEATURE_BOUND
    rule = {
        "distance": create_threshold_curve(-route_length, -1),
        "landmarks": (landmark_counts.tolist(), (-accept_distances).tolist()),
    }
    if max_bearing_degrees < 180:
        max_bearing, penalty = math.radians(max_bearing_degrees), -2 * FEATURE_BOUND
        rule["bearing"] = (
            [-max_bearing - 1e-6, -max_bearing, max_bearing, max_bearing + 1e-6],
            [penalty, 0, 0, penalty],
        )
    return Rules(list(task.features), ["accept", "reject"], [rule])


class Baseline(NamedTuple):
    """A heuristic, with one candidate policy for each point of its parameter grid."""

    name: str
    role: str | None
    candidates: list[Policy]  # the one with the lowest validation cost is selected


def create_baselines(task: Task) -> list[Baseline]:
    """Return the paper's heuristics, a fully tuned version of the best one, and the oracle bound.

    The paper's heuristics have a candidate for each value of the parameters that it tuned by hand.
    The bound must be run on the privileged task.
    """
    if isinstance(task, SpeedTask):
        pairs = product(SLOW_ENTROPY_THRESHOLDS, SLOW_SPEEDS)
        return [
            Baseline(
                "tuned-dual-mode",
                TUNED_BASELINE_ROLE,
                [create_dual_mode_speed_policy(task, *pair) for pair in pairs],
            ),
            Baseline(
                "dual-mode",
                None,
                [
                    create_dual_mode_speed_policy(task, entropy)
                    for entropy in SLOW_ENTROPY_THRESHOLDS
                ],
            ),
            Baseline(
                "constant-speed",
                PAPER_BASELINE_ROLE,
                [create_constant_policy(task, speed) for speed in CONSTANT_SPEEDS],
            ),
            Baseline("true-pose", BOUND_ROLE, [create_constant_policy(task, task.max_speed)]),
        ]
    if isinstance(task, StepsTask):

        def create_grid(entropies: Iterable[float], angles: Iterable[float]) -> list[Policy]:
            return [
                create_dual_mode_steps_policy(task, *pair) for pair in product(entropies, angles)
            ]

        return [
            Baseline(
                "tuned-dual-mode",
                TUNED_BASELINE_ROLE,
                create_grid(STAND_ENTROPY_THRESHOLDS, TURN_THRESHOLDS),
            ),
            Baseline(
                "dual-mode",
                PAPER_BASELINE_ROLE,
                create_grid(STAND_ENTROPY_THRESHOLDS, [PAPER_TURN_THRESHOLD]),
            ),
            Baseline("true-pose", BOUND_ROLE, create_grid([FEATURE_BOUND], TURN_THRESHOLDS)),
        ]
    initial_counts = sorted(
        {math.ceil(task.settings.capacity * tenths / 10) for tenths in range(2, 7)}
    )
    triples = product(initial_counts, ROUTE_FRACTIONS, MAX_BEARINGS)
    return [
        Baseline(
            "tuned-equidistant",
            TUNED_BASELINE_ROLE,
            [create_equidistant_policy(task, *triple) for triple in triples],
        ),
        Baseline("all-landmarks", BOUND_ROLE, [create_constant_policy(task, "accept")]),
        Baseline("equidistant", PAPER_BASELINE_ROLE, [create_equidistant_policy(task)]),
        Baseline("m-first", None, [create_constant_policy(task, "accept")]),
    ]
