"""The paper's learners: Sarsa(λ) with radial basis functions, and Monte Carlo control with k-NN.

Both store a Q-value for each action at each center, and differ only in the kernel that weights the
centers. They therefore share one update, which is computed from the λ-returns of a batch of
episodes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from latentnav.localization.config import LearningConfig
from latentnav.localization.kernels.state import RobotBatch
from latentnav.localization.policy import Curve, NearestNeighbours, QFunction, RadialBasis
from latentnav.localization.rollout import generate_episode_seeds, iterate_decisions
from latentnav.localization.tasks import KnownMapTask, RoundTripTask, SpeedTask, Task
from latentnav.utils.seeding import derive_seed

RBF_WIDTH = 0.5  # relative to the spacing between centers
KNN_CENTER_COUNT = 200
KNN_NEIGHBOR_COUNT = 8
VISIT_WEIGHT_DECAY = 0.9  # fraction of the accumulated visit weight that is kept per update
CHECKPOINT_COUNT = 4
GREEDY = -1  # an exploration action that defers to the greedy policy
# Among hundreds of candidates, noise alone makes some look worth accepting, which fills the map
# immediately. Rejecting is reversible, so accepting must be better by this fraction of the cost.
ACCEPT_COST_MARGIN = 0.1


def create_rbf_q_function(task: Task, features: Sequence[str]) -> RadialBasis:
    """Return a Q-function without values, on a grid that is finest at small distance and angle."""
    route_length = task.settings.distance
    if isinstance(task, SpeedTask):
        knots = {
            "distance": route_length * np.array([0, 1, 2, 3, 4, 6, 9, 12, 16]) / 16,
            "angle": np.array([-1, 0, 1]),
            "entropy": np.array([-6, -4, -3, -2, -1, 0, 1]),
        }
    else:
        knots = {
            "distance": route_length * np.array([0, 1, 3, 8]) / 8,
            "angle": task.settings.turn * np.array([-5, -2, -1, -0.5, 0, 0.5, 1, 2, 5]),
            "entropy": np.array([-6, -4, -2]),
        }
    axes: dict[str, Curve] = {
        name: (knots[name].tolist(), list(range(len(knots[name])))) for name in features
    }
    centers = [
        list(center) for center in product(*(coordinates for _, coordinates in axes.values()))
    ]
    return RadialBasis(list(features), list(task.actions), axes, centers, [], RBF_WIDTH)


def create_knn_q_function(task: Task, features: Sequence[str], seed: int) -> NearestNeighbours:
    """Return a Q-function without values, centered on states in which random policies accept.

    The centers stay fixed and later returns are averaged into them, which keeps the policy small.
    """
    config = task.settings
    all_axes: dict[str, Curve] = {  # (feature range, coordinate range)
        "distance": ([0, config.distance], [0, 4]),
        "angle": ([-math.pi, math.pi], [0, 0.3]),
        "entropy": ([-10, 5], [0, 0.3]),
        "bearing": ([-math.pi, 0, math.pi], [2, 0, 2]),  # symmetric
        "landmarks": ([0, config.capacity], [0, 4]),
        "spacing": ([0, config.sensor_range], [0, 0.5]),
    }
    axes = {name: all_axes[name] for name in features}
    q_function = NearestNeighbours(
        list(features), list(task.actions), axes, [], [], KNN_NEIGHBOR_COUNT
    )

    generator = np.random.default_rng(derive_seed(seed, "centres"))
    robots = task.start_episodes(generate_episode_seeds("train", KNN_CENTER_COUNT, seed, "centres"))
    accept_probabilities = np.geomspace(0.01, 0.06, KNN_CENTER_COUNT)  # one per episode
    accepted_points = [np.zeros((KNN_NEIGHBOR_COUNT, len(axes)))]  # in case no landmark is in range
    for indices, state in iterate_decisions(task, robots):
        accept = generator.random(len(indices)) < accept_probabilities[indices]
        accepted_points.append(q_function.compute_coordinates(state)[accept])
        task.step(
            robots,
            indices,
            np.where(accept, task.encode_action("accept"), task.encode_action("reject")),
        )
    centers = generator.permutation(np.concatenate(accepted_points))[:KNN_CENTER_COUNT]
    return replace(q_function, centres=centers.round(3).tolist())


class TransitionBatch(NamedTuple):
    """One transition of each of the B unfinished episodes. Fields are (B,) unless noted."""

    indices: np.ndarray
    weights: np.ndarray  # (B, centers)
    actions: np.ndarray
    values: np.ndarray  # Q-values of `actions`
    rewards: np.ndarray
    costs: np.ndarray  # episode cost before the transition
    move_counts: np.ndarray  # move count before the transition


def _get_cost_multipliers(task: Task) -> np.ndarray:
    return np.array([1 + ACCEPT_COST_MARGIN * (action == "accept") for action in task.actions])


def collect_transitions(
    task: Task,
    robots: RobotBatch,
    basis: QFunction,
    values: np.ndarray,
    exploration_actions: np.ndarray,
) -> list[TransitionBatch]:
    """Run the episodes of `robots` to termination, and return one batch per decision step.

    Args:
        task: The task to simulate.
        robots: The episodes, which are modified in place.
        basis: Provides the centers and the kernel.
        values: (centers, actions) Q-values.
        exploration_actions: (episodes, centers) index of the action to take when that center is the
            nearest, or `GREEDY`.
    """
    transitions, states, cost_multipliers = [], robots.states, _get_cost_multipliers(task)
    commands = np.array([task.encode_action(action) for action in task.actions])
    for indices, features in iterate_decisions(task, robots):
        weights = basis.compute_weights(basis.compute_coordinates(features))
        q_values = weights @ values
        exploration_action = exploration_actions[indices, weights.argmax(1)]
        actions = np.where(
            exploration_action == GREEDY,
            (q_values * cost_multipliers).argmax(1),
            exploration_action,
        )
        previous_totals = states["cost"][indices], states["moves"][indices]
        # Potential-based reward shaping preserves the optimal policy, and removes a steep slope
        # that all actions share and that the coarse basis cannot represent.
        potential = task.compute_min_cost_to_go(robots, indices)
        task.step(robots, indices, commands[actions])
        rewards = (
            states["reward"][indices] + potential - task.compute_min_cost_to_go(robots, indices)
        )
        action_values = q_values[np.arange(len(indices)), actions]
        transitions.append(
            TransitionBatch(indices, weights, actions, action_values, rewards, *previous_totals)
        )
    if isinstance(task, RoundTripTask):
        _assign_round_trip_rewards(transitions, states)
    return transitions


def _assign_round_trip_rewards(
    transitions: list[TransitionBatch], final_states: np.ndarray
) -> None:
    """Overwrite the rewards so that the return from each decision is that of eq. 9."""
    next_returns = np.zeros(len(final_states))
    for batch in reversed(transitions):
        cost = final_states["cost"][batch.indices]
        move_counts = final_states["moves"][batch.indices]
        returns = -(cost * move_counts - batch.costs * batch.move_counts) / (
            move_counts - batch.move_counts
        )
        batch.rewards[:] = returns - next_returns[batch.indices]
        next_returns[batch.indices] = returns


def compute_sarsa_lambda_returns(
    transitions: list[TransitionBatch], episode_count: int, td_lambda: float
) -> list[np.ndarray]:
    """Return the undiscounted (eq. 2) λ-returns G = r + (1 - λ) Q' + λ G' of each batch."""
    bootstrap_values, returns = np.zeros(episode_count), []
    for batch in reversed(transitions):
        returns.append(batch.rewards + bootstrap_values[batch.indices])
        bootstrap_values[batch.indices] = (1 - td_lambda) * batch.values + td_lambda * returns[-1]
    return returns[::-1]


def train_q_function(
    task: Task, config: LearningConfig, features: Sequence[str], seed: int
) -> Iterator[QFunction]:
    """Train a Q-function, and yield its greedy policy at `CHECKPOINT_COUNT` even intervals."""
    has_known_map = isinstance(task, KnownMapTask)
    basis = (
        create_rbf_q_function(task, features)
        if has_known_map
        else create_knn_q_function(task, features, seed)
    )
    generator = np.random.default_rng(derive_seed(seed, "exploration"))
    values = np.zeros((len(basis.centres), len(task.actions)), np.float32)
    visit_weights, one_hot = np.zeros_like(values), np.eye(len(task.actions), dtype=np.float32)
    for update, exploration_scale in enumerate(np.geomspace(1, 0.1, config.updates), 1):
        seeds = generate_episode_seeds("train", config.update_episodes, seed, update)
        # A single random action has almost no effect: one step of braking is small, and a rejected
        # landmark becomes a candidate again. So a random action is fixed per center for a whole
        # episode.
        exploration_actions = generator.integers(len(task.actions), size=(len(seeds), len(values)))
        exploration_actions[
            generator.random(exploration_actions.shape) >= config.exploration * exploration_scale
        ] = GREEDY
        transitions = collect_transitions(
            task, task.start_episodes(seeds), basis, values, exploration_actions
        )
        targets = compute_sarsa_lambda_returns(transitions, len(seeds), config.trace_decay)

        # Policy improvement raises all Monte Carlo returns, including those of untried actions.
        mean_offset = (
            np.mean(targets[0] - transitions[0].values)
            if transitions and not has_known_map
            else 0.0
        )
        errors, visited = np.zeros_like(values), np.zeros(exploration_actions.shape, bool)
        visit_weights *= VISIT_WEIGHT_DECAY
        for batch, target in zip(transitions, targets, strict=True):
            # Use first visits only, so that episodes that stay near one center do not dominate.
            visit = batch.indices, batch.weights.argmax(1)
            action_mask = one_hot[batch.actions] * ~visited[visit][:, None]
            visited[visit] = True
            error = (target - mean_offset - batch.values).astype(np.float32)
            errors += batch.weights.T @ (action_mask * error[:, None])
            visit_weights += batch.weights.T @ action_mask
        values += mean_offset + errors / (visit_weights + 1)
        if update * CHECKPOINT_COUNT % config.updates < CHECKPOINT_COUNT:
            yield replace(basis, values=(values * _get_cost_multipliers(task)).round(4).tolist())
