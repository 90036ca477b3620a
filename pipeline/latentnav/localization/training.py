"""Train each method of a task on training episodes, and select a policy on validation episodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latentnav.localization.baselines import BOUND_ROLE, LEARNED_ROLE, create_baselines
from latentnav.localization.cmaes_search import search_policy
from latentnav.localization.config import LearningConfig, TrialConfig
from latentnav.localization.policy import Policy
from latentnav.localization.q_learning import train_q_function
from latentnav.localization.rollout import (
    compute_mean_cost,
    generate_episode_seeds,
    run_task_episodes,
    select_best_policy,
)
from latentnav.localization.tasks import KnownMapTask, Task
from latentnav.utils.seeding import derive_seed

Learner = Callable[[Task, LearningConfig, Sequence[str], int], Iterator[Policy]]


def get_learners(task: Task) -> dict[str, Learner]:
    """Return the training functions that apply to `task`, by method name."""
    paper_method = "sarsa-rbf" if isinstance(task, KnownMapTask) else "monte-carlo-knn"
    return {"search": search_policy, paper_method: train_q_function}


class FitResult(NamedTuple):
    """The selected policy of one method, and its evaluation."""

    policy: Policy
    role: str | None  # None for learners and for baselines without a role
    validation_cost: float | None  # None for baselines
    test_states: np.ndarray  # the final state of each test episode


@dataclass(frozen=True)
class FitJob:
    """The training of one method on one task, which can run in a worker process."""

    task: Task
    method: str
    learning: LearningConfig
    trials: TrialConfig
    seed: int

    def run(self) -> FitResult:
        """Train or tune the method, select its best policy, and run the test episodes."""
        task, trials, role, validation_cost = self.task, self.trials, None, None
        validation_seeds = generate_episode_seeds("validate", trials.validation_episodes, self.seed)
        if learner := get_learners(task).get(self.method):
            seed = derive_seed(self.seed, task.name, self.method)
            checkpoints = list(learner(task, self.learning, task.features, seed))
            policy = select_best_policy(task, checkpoints, validation_seeds)
            validation_cost = compute_mean_cost(task, policy, validation_seeds)
        else:
            _, role, candidates = next(
                baseline for baseline in create_baselines(task) if baseline.name == self.method
            )
            task = replace(task, privileged=role == BOUND_ROLE)
            policy = select_best_policy(task, candidates, validation_seeds)
        test_seeds = generate_episode_seeds("test", trials.test_episodes, trials.test_seed)
        return FitResult(policy, role, validation_cost, run_task_episodes(task, policy, test_seeds))


def list_method_names(task: Task) -> list[str]:
    """Return the method names, roughly from slowest to fastest to balance the workers' load."""
    return [*get_learners(task), *(baseline.name for baseline in create_baselines(task))]


def assign_roles(results: dict[str, FitResult]) -> dict[str, str]:
    """Return the method name for each role.

    The `learned` role goes to the learner with the lowest validation cost. Test costs are not used.
    """
    costs = {
        name: result.validation_cost
        for name, result in results.items()
        if result.validation_cost is not None
    }
    roles = {result.role: name for name, result in results.items() if result.role}
    return {LEARNED_ROLE: min(costs, key=costs.__getitem__), **dict(sorted(roles.items()))}
