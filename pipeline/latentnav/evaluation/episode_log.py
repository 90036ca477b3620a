"""The episode log: one JSON line per test episode, with trajectories of the worst failures."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import Outcome
from latentnav.utils.io import write_atomically
from latentnav.utils.schema import FiniteFloat, NonNegativeInt, Schema

POLICY_METHOD = "policy"  # the `method` of the trained policy; all others are baselines
MAX_LOGGED_FAILURES = 3


class LoggedTrajectory(Schema):
    """A scene and the robot's trajectory through it, which suffice to plot an episode."""

    scene: Scene
    trajectory: list[tuple[FiniteFloat, FiniteFloat]]  # world-frame (x, y) in m, for each frame


class EpisodeLogEntry(Schema):
    """One line of the episode log. The field names are the stored JSON keys."""

    method: str
    suite: str
    seed: NonNegativeInt  # of the suite; a scene ID is unique only for one seed
    scene: str
    outcome: Outcome
    contact: bool
    steps: NonNegativeInt
    thesis_return: FiniteFloat
    walk: LoggedTrajectory | None = None  # stored only for the worst failures

    def to_metrics(self) -> EpisodeMetrics:
        trajectory = np.array(self.walk.trajectory if self.walk else []).reshape(-1, 2)
        return EpisodeMetrics(
            self.scene, self.outcome, self.contact, self.steps, self.thesis_return, trajectory
        )


def compute_final_goal_distance(scene: Scene, metrics: EpisodeMetrics) -> float:
    """Return the distance in m between the robot and the goal at the end of the episode."""
    return math.dist(metrics.trajectory[-1], scene.get_goal_position(metrics.steps * CONTROL_DT))


def compute_failure_severity(scene: Scene, metrics: EpisodeMetrics) -> tuple[bool, bool, float]:
    """Return a sort key that ranks falls worst, then contacts, then the final goal distance."""
    return (
        metrics.outcome == Outcome.FALL,
        metrics.contact,
        compute_final_goal_distance(scene, metrics),
    )


def select_worst_trajectories(
    scenes: Sequence[Scene], episode_metrics: Sequence[EpisodeMetrics]
) -> dict[str, LoggedTrajectory]:
    """Return the trajectories of the MAX_LOGGED_FAILURES worst failures, keyed by scene ID."""
    failures = [
        pair for pair in zip(scenes, episode_metrics, strict=True) if not pair[1].clean_success
    ]
    failures.sort(key=lambda pair: compute_failure_severity(*pair), reverse=True)
    return {
        scene.id: LoggedTrajectory(
            scene=scene, trajectory=metrics.trajectory.astype(float).round(2).tolist()
        )
        for scene, metrics in failures[:MAX_LOGGED_FAILURES]
    }


def write_episode_log(path: Path, entries: Iterable[EpisodeLogEntry]) -> None:
    """Write the entries atomically in the JSON Lines format."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.writelines(entry.model_dump_json(exclude_none=True) + "\n" for entry in entries)
