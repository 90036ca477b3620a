"""Per-episode metrics, and their summary with confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np

from latentnav.evaluation.statistics import compute_mean_interval, compute_wilson_interval
from latentnav.task.ground_truth import restore_true_goal
from latentnav.task.rewards.terms import THESIS_EPISODE_STEPS
from latentnav.task.rewards.thesis import APPENDIX_B_WEIGHTS, compute_thesis_return
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.types import Episode, Outcome

METRIC_DECIMALS = 5


@dataclass(frozen=True)
class EpisodeMetrics:
    """The result of one evaluation episode. `scene` is the scene's ID."""

    scene: str
    outcome: Outcome
    contact: bool
    steps: int
    thesis_return: float
    trajectory: np.ndarray  # (steps + 1, 2) world-frame positions in m
    step_limit: float = math.inf  # the step count at which the episode times out

    @classmethod
    def from_episode(cls, episode: Episode) -> Self:
        frames, scene = episode.frames, episode.scene
        return cls(
            scene=episode.scene_id,
            outcome=episode.outcome,
            contact=bool(frames.contact.any()),
            steps=episode.steps,
            thesis_return=round(compute_thesis_return(restore_true_goal(episode)), METRIC_DECIMALS),
            trajectory=frames.pose[:, :2],
            step_limit=math.ceil(scene.time_limit / CONTROL_DT) if scene else math.inf,
        )

    @property
    def clean_success(self) -> bool:
        """Whether the robot reached the goal without touching an obstacle."""
        return self.outcome == Outcome.SUCCESS and not self.contact

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are written to metrics files."""
        omitted_fields = ("trajectory", "step_limit")
        return {name: value for name, value in vars(self).items() if name not in omitted_fields}


def summarize_metrics(
    episode_metrics: Sequence[EpisodeMetrics], scene_count: int
) -> dict[str, Any]:
    """Return outcome rates and means with their 95% confidence intervals.

    Episodes in the same scene are strongly correlated, so the intervals use `scene_count` as the
    sample size in place of the number of episodes.
    """
    scene_count = min(scene_count, len(episode_metrics))  # scenes without an episode do not count
    rates = {
        "clean_success": fmean(metrics.clean_success for metrics in episode_metrics),
        "contact": fmean(metrics.contact for metrics in episode_metrics),
        **{
            outcome.value: fmean(metrics.outcome == outcome for metrics in episode_metrics)
            for outcome in Outcome
        },
    }
    samples: dict[str, list[float]] = {
        "steps": [metrics.steps for metrics in episode_metrics],
        "thesis_return": [metrics.thesis_return for metrics in episode_metrics],
    }
    step_limit = max(metrics.step_limit for metrics in episode_metrics)
    # Only the distance and success terms are positive; the latter scales with the remaining steps.
    max_return = max(
        APPENDIX_B_WEIGHTS.distance * step_limit, APPENDIX_B_WEIGHTS.success * THESIS_EPISODE_STEPS
    )
    bounds = {"steps": (1.0, step_limit), "thesis_return": (-math.inf, max_return)}
    intervals = {
        **{name: compute_wilson_interval(rate, scene_count) for name, rate in rates.items()},
        **{
            name: compute_mean_interval(values, scene_count, bounds[name])
            for name, values in samples.items()
        },
    }
    means = rates | {name: fmean(values) for name, values in samples.items()}
    return {
        "episodes": len(episode_metrics),
        **{name: round(mean, METRIC_DECIMALS) for name, mean in means.items()},
        "intervals": {
            name: interval and [round(bound, METRIC_DECIMALS) for bound in interval]
            for name, interval in intervals.items()
        },
    }
