"""Batched rollouts, with a compiled simulator and a NumPy policy."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from latentnav.localization.kernels.state import RobotBatch
from latentnav.localization.policy import Features, Policy
from latentnav.localization.tasks import Task
from latentnav.utils.seeding import derive_seed

BATCH_SIZE = 1000  # episodes; bounds memory use and does not affect results


def generate_episode_seeds(
    purpose: Literal["train", "validate", "test"], count: int, *labels: str | int
) -> np.ndarray:
    """Return `count` episode seeds from the stream that `purpose` and `labels` identify.

    The result for a smaller `count` is a prefix of the result for a larger one.
    """
    generator = np.random.default_rng(derive_seed("localization", purpose, *labels))
    return generator.integers(2**63, size=count)


def iterate_decisions(task: Task, robots: RobotBatch) -> Iterator[tuple[np.ndarray, Features]]:
    """Yield the indices and features of the unfinished episodes until all are done.

    The caller must step those episodes after each iteration.
    """
    done, indices = robots.states["done"], np.arange(len(robots.states))
    columns = {name: robots.features[name] for name in task.features}
    while len(indices := indices[~done[indices]]):
        yield indices, {name: column[indices] for name, column in columns.items()}


def iterate_policy_commands(task: Task, policy: Policy, robots: RobotBatch) -> Iterator[np.ndarray]:
    """Run the episodes to termination, yielding each step's commands before they are applied."""
    commands = np.array([task.encode_action(action) for action in policy.actions])
    for indices, features in iterate_decisions(task, robots):
        yield (selected_commands := commands[policy.select_actions(features)])
        task.step(robots, indices, selected_commands)


def run_task_episodes(task: Task, policy: Policy, seeds: np.ndarray) -> np.ndarray:
    """Run one episode per seed, and return the final states as `ROBOT_DTYPE` records."""
    final_states = []
    for start in range(0, len(seeds), BATCH_SIZE):
        robots = task.start_episodes(seeds[start : start + BATCH_SIZE])
        for _ in iterate_policy_commands(task, policy, robots):
            pass
        final_states.append(robots.states)
    return np.concatenate(final_states)


def compute_mean_cost(task: Task, policy: Policy, seeds: np.ndarray) -> float:
    """Return the mean cost of one episode per seed, in `task.unit`."""
    return float(run_task_episodes(task, policy, seeds)["cost"].mean())


def select_best_policy(task: Task, candidates: Sequence[Policy], seeds: np.ndarray) -> Policy:
    """Return the candidate with the lowest mean cost, by successive halving with a factor of 3.

    Each round triples the number of episodes and eliminates the worst two thirds of the candidates.
    """
    round_count = max(int(np.ceil(np.log(len(candidates)) / np.log(3) - 1e-9)), 1)
    total_costs, seed_offset = dict.fromkeys(range(len(candidates)), 0.0), 0
    for remaining_rounds in reversed(range(round_count)):
        if len(total_costs) > 1 and len(
            round_seeds := seeds[seed_offset : -(-len(seeds) // 3**remaining_rounds)]
        ):
            seed_offset += len(round_seeds)
            for index in total_costs:
                total_costs[index] += len(round_seeds) * compute_mean_cost(
                    task, candidates[index], round_seeds
                )
        total_costs = {
            i: total_costs[i]
            for i in sorted(total_costs, key=total_costs.__getitem__)[: 3**remaining_rounds]
        }
    return candidates[next(iter(total_costs))]
