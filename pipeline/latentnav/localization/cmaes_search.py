"""Direct policy search with CMA-ES over piecewise linear versions of the paper's heuristics."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from cmaes import CMA

from latentnav.localization import baselines
from latentnav.localization.config import LearningConfig
from latentnav.localization.policy import Curve, Rules
from latentnav.localization.rollout import generate_episode_seeds, run_task_episodes
from latentnav.localization.tasks import KnownMapTask, SpeedTask, StepsTask, Task

POPULATION_SIZE = 16
AVERAGING_FRACTIONS = (0.5, 0.25, 0.1)  # trailing fractions of the generations to average
PAPER_ENTROPY_THRESHOLD = -2  # nats; the paper's best dual-mode threshold

# Returns the next n elements of the parameter vector, whose initial distribution is N(0, I).
ParameterReader = Callable[[int], np.ndarray]


def _create_curve(
    knots: Sequence[float] | np.ndarray, values: Sequence[float] | np.ndarray
) -> Curve:
    return np.round(knots, 4).tolist(), np.round(values, 4).tolist()


def _create_symmetric_curve(knots: Sequence[float] | np.ndarray, values: np.ndarray) -> Curve:
    """Return an even function of an angle that is 0 at angle 0, given its positive half."""
    return _create_curve([*-np.flip(knots), 0, *knots], [*np.flip(values), 0, *values])


def _build_speed_rules(task: Task, read_parameters: ParameterReader) -> Rules:
    """Build a dual-mode policy with four distance segments and a rule for the final approach."""
    segment_boundaries = np.sort(
        task.settings.distance * np.array([0.2, 0.4, 0.6]) * np.exp(0.1 * read_parameters(3))
    )
    entropy_offsets = -PAPER_ENTROPY_THRESHOLD + read_parameters(4)
    slow_rule = {
        "distance": _create_curve(
            np.add.outer(segment_boundaries, [0, 0.01]).ravel(), entropy_offsets.repeat(2)[1:-1]
        ),
        "angle": _create_symmetric_curve([0.3, 1.0], read_parameters(2)),
        "entropy": baselines.create_threshold_curve(0),
    }
    approach_rule = {
        "distance": _create_curve(
            [0, 0.3, 0.6, 1.2], [*(read_parameters(3) - np.array([0, 1, 2])), -10]
        ),
        "angle": _create_symmetric_curve([0.15, 0.5], read_parameters(2)),
        "entropy": _create_curve([-7, -5, -3], [*read_parameters(2), 0]),
    }
    return Rules(list(task.features), [0.2, 0.3, 1.0], [approach_rule, slow_rule])


def _build_steps_rules(task: Task, read_parameters: ParameterReader) -> Rules:
    """Build a dual-mode policy whose entropy and angle thresholds depend on the goal distance."""
    distance_knots = task.settings.distance * np.array([1, 2, 4, 8, 16]) / 16
    stand_rule = {
        "distance": _create_curve(distance_knots[::2], 3 + read_parameters(3)),
        "entropy": baselines.create_threshold_curve(0),
    }
    log_scales = 0.3 * read_parameters(1) + 0.15 * read_parameters(len(distance_knots))
    angles = math.radians(baselines.PAPER_TURN_THRESHOLD) * np.exp(log_scales)
    turn_rules = [
        {
            "distance": _create_curve(distance_knots, -angles),
            "angle": baselines.create_threshold_curve(0, sign),
        }
        for sign in (1, -1)
    ]
    return Rules(list(task.features), ["stand", "left", "right", "walk"], [stand_rule, *turn_rules])


def _build_landmark_rules(task: Task, read_parameters: ParameterReader) -> Rules:
    """Build an equidistant policy with a learned schedule, shifted by the candidate's features."""
    config = task.settings
    route_length, sensor_range = config.distance, config.sensor_range
    fractions, offset_scale = np.array([0, 0.3, 0.5, 0.7, 0.9]), route_length * 3 / 16
    schedule_offsets = route_length / 4 * read_parameters(1) + route_length / 8 * read_parameters(
        len(fractions)
    )
    accept_rule = {
        "distance": baselines.create_threshold_curve(-route_length, -1),
        "landmarks": _create_curve(
            fractions * config.capacity, schedule_offsets - fractions * route_length
        ),
        "bearing": _create_symmetric_curve(
            np.radians([20, 45, 70, 100, 180]), offset_scale * read_parameters(5)
        ),
        "spacing": _create_curve(
            sensor_range * np.array([0, 0.3, 0.6, 0.9, 1.2]),
            [*offset_scale * read_parameters(4), 0],
        ),
        "entropy": _create_curve([-9, -6, -4, -2], [*offset_scale * read_parameters(3), 0]),
    }
    return Rules(list(task.features), ["accept", "reject"], [accept_rule])


def _build_rules(task: Task, features: Sequence[str], read_parameters: ParameterReader) -> Rules:
    """Build the policy for `task`, without the terms whose feature is not in `features`."""
    builders = (
        (SpeedTask, _build_speed_rules),
        (StepsTask, _build_steps_rules),
        (Task, _build_landmark_rules),
    )
    policy = next(builder for task_class, builder in builders if isinstance(task, task_class))(
        task, read_parameters
    )
    rules = [{name: rule[name] for name in rule if name in features} for rule in policy.rules]
    return replace(policy, features=list(features), rules=rules)


def search_policy(
    task: Task, config: LearningConfig, features: Sequence[str], seed: int
) -> Iterator[Rules]:
    """Run CMA-ES, and yield one policy for each of `AVERAGING_FRACTIONS`.

    Each policy averages the distribution means of the last generations, which reduces their noise.
    """
    parameter_counts = []

    def count_parameters(count: int) -> np.ndarray:
        parameter_counts.append(count)
        return np.zeros(count)

    def decode_policy(parameters: np.ndarray) -> Rules:
        stream = iter(parameters)
        return _build_rules(task, features, lambda count: np.fromiter(stream, float, count))

    _build_rules(task, features, count_parameters)
    optimizer = CMA(
        np.zeros(sum(parameter_counts)), 1.0, population_size=POPULATION_SIZE, seed=seed % 2**32
    )
    # The SLAM error has high variance, and the filter's own uncertainty predicts it with far less
    # noise. That fails under drift, which accumulates faster than the filter assumes.
    objective = (
        "cost" if isinstance(task, KnownMapTask) or task.settings.drift else "uncertainty_cost"
    )
    means = []
    for generation in range(config.generations):
        # Candidates share their episodes (common random numbers), and each generation has new ones.
        seeds = generate_episode_seeds("train", config.search_episodes, seed, generation)
        candidates = [optimizer.ask() for _ in range(POPULATION_SIZE)]
        optimizer.tell(
            [
                (x, run_task_episodes(task, decode_policy(x), seeds)[objective].mean())
                for x in candidates
            ]
        )
        means.append(optimizer.mean.copy())
    for fraction in AVERAGING_FRACTIONS:
        yield decode_policy(np.mean(means[-math.ceil(fraction * len(means)) :], axis=0))
