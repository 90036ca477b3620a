"""Repeated training runs, each scored on test episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentnav.localization.config import LearningConfig, LocalizationConfig
from latentnav.localization.policy import Policy, QFunction
from latentnav.localization.rollout import compute_mean_cost, generate_episode_seeds
from latentnav.localization.tasks import Task
from latentnav.localization.training import get_learners
from latentnav.utils.parallel.pool import map_jobs
from latentnav.utils.progress import show_progress
from latentnav.utils.seeding import derive_seed


@dataclass(frozen=True)
class Budget:
    """The number of training runs, and a factor for all episode and update counts."""

    config: LocalizationConfig
    runs: int
    scale: float

    def scale_episode_count(self, count: int) -> int:
        return max(math.ceil(count * self.scale), 2)

    def generate_test_seeds(self, count: int) -> np.ndarray:
        """Return (runs, episodes) seeds. No two runs have a test episode in common."""
        seeds = generate_episode_seeds(
            "test", self.runs * self.scale_episode_count(count), "benchmark"
        )
        return seeds.reshape(self.runs, -1)

    def create_learning_config(self, task: str, **overrides: int) -> LearningConfig:
        """Return the pipeline's config for `task`, with `overrides` applied and then scaled."""
        values = dict(self.config.learning[task]) | overrides
        for key in ("generations", "updates"):
            values[key] = math.ceil(values[key] * self.scale)
        return LearningConfig(**values)


def _rescale_for_capacity(policy: Policy, training_task: Task, test_task: Task) -> Policy:
    """Make `policy` read the landmark count as a fraction of `test_task`'s capacity."""
    if training_task == test_task or not isinstance(policy, QFunction):
        return policy
    _, grid = policy.axes["landmarks"]
    return replace(
        policy, axes=policy.axes | {"landmarks": ([0, test_task.settings.capacity], grid)}
    )


@dataclass(frozen=True)
class TrainingExperiment:
    task: Task
    method: str
    learning: LearningConfig
    tests: Sequence[Task]
    omitted_feature: str | None = None  # hidden from the learner

    def train_and_evaluate(self, run: tuple[int, np.ndarray]) -> list[float]:
        """Train once, and return the final policy's mean cost in each test task."""
        run_index, seeds = run
        features = [name for name in self.task.features if name != self.omitted_feature]
        seed = derive_seed("benchmark", self.task.name, run_index)
        *_, policy = get_learners(self.task)[self.method](self.task, self.learning, features, seed)
        return [
            compute_mean_cost(task, _rescale_for_capacity(policy, self.task, task), seeds)
            for task in self.tests
        ]

    def repeat_runs(self, seeds: np.ndarray) -> np.ndarray:
        """Train once per row of `seeds`, and return the (tests, runs) mean costs."""
        costs = []
        with show_progress(f"{self.task.name} {self.method}", len(seeds)) as progress:
            for scores in map_jobs(self.train_and_evaluate, list(enumerate(seeds))):
                costs.append(scores)
                progress.advance()
        return np.transpose(costs)


def compute_run_costs(task: Task, policy: Policy, seeds: np.ndarray) -> np.ndarray:
    """Return a fixed policy's mean cost on each run's episodes."""
    return np.array([compute_mean_cost(task, policy, row) for row in seeds])
