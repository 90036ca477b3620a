"""Evaluate the baselines on a prefix of the scenes that the `evaluate` stage uses."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from latentnav.evaluation.baselines.registry import BASELINES
from latentnav.evaluation.episode_log import EpisodeLogEntry, write_episode_log
from latentnav.evaluation.metrics import summarize_metrics
from latentnav.evaluation.runner import evaluate_suites, generate_suite_scenes
from latentnav.project.stages.context import (
    BASELINE_EPISODES_PATH,
    BASELINE_METRICS_PATH,
    StageContext,
)
from latentnav.utils.io import write_json


def run(context: StageContext) -> None:
    suites, seed = context.params.evaluate.suites, context.params.evaluate.seed
    episode_count, robot = context.params.baselines.episodes, context.params.robot.build(Path())
    camera = replace(context.params.camera.build(), colour=False)  # no baseline uses RGB
    scenes = {suite: generate_suite_scenes(suite, episode_count, seed) for suite in suites}
    entries: list[EpisodeLogEntry] = []
    metrics: dict[str, Any] = {"episodes": episode_count}
    for name, create_baseline in BASELINES.items():
        metrics[name] = {}
        for suite, results in evaluate_suites(
            create_baseline(camera), camera, scenes, seed, name, robot
        ).items():
            metrics[name][suite] = {
                "clean_success": summarize_metrics(results, episode_count)["clean_success"]
            }
            entries += [
                EpisodeLogEntry(method=name, suite=suite, seed=seed, **episode.to_dict())
                for episode in results
            ]
    write_episode_log(BASELINE_EPISODES_PATH, entries)
    write_json(BASELINE_METRICS_PATH, metrics)
