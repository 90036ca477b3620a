"""Evaluate the exported policy on held-out scenes."""

import json
from pathlib import Path
from typing import Any

from latentnav.evaluation.agents import load_bundle_agent, load_checkpoint_agent
from latentnav.evaluation.episode_log import (
    POLICY_METHOD,
    EpisodeLogEntry,
    select_worst_trajectories,
    write_episode_log,
)
from latentnav.evaluation.metrics import summarize_metrics
from latentnav.evaluation.runner import evaluate_suites, generate_suite_scenes
from latentnav.evaluation.visualization.trajectories import plot_trajectories
from latentnav.project.stages.context import (
    EVALUATION_DIRECTORY,
    EXPORT_DIRECTORY,
    EXPORTED_CHECKPOINT_PATH,
    POLICY_EPISODES_PATH,
    PROVENANCE_PATH,
    TRAJECTORIES_PLOT_PATH,
    StageContext,
)
from latentnav.task.command_response import parse_response, serialize_response
from latentnav.task.scenes.suites import SUITES
from latentnav.utils.io import copy_user_files, write_atomically, write_json


def run(context: StageContext) -> None:
    config, episodes_by_suite, entries = context.params.evaluate, {}, []
    agent_spec = (
        load_checkpoint_agent(EXPORTED_CHECKPOINT_PATH)
        if EXPORTED_CHECKPOINT_PATH.exists()
        else load_bundle_agent(EXPORT_DIRECTORY)
    )
    robot = context.params.robot.build(Path())
    suites = {
        suite: generate_suite_scenes(suite, config.episodes, config.seed) for suite in config.suites
    }
    results = evaluate_suites(*agent_spec, suites, config.seed, "episodes", robot)
    with write_atomically(EVALUATION_DIRECTORY) as output_directory:
        if EVALUATION_DIRECTORY.is_dir():
            copy_user_files(
                EVALUATION_DIRECTORY, output_directory, {Path(f"{suite}.json") for suite in SUITES}
            )
        for suite, scenes in suites.items():
            episode_metrics = results[suite]
            write_json(
                output_directory / f"{suite}.json", summarize_metrics(episode_metrics, len(scenes))
            )
            episodes_by_suite[suite] = list(zip(scenes, episode_metrics, strict=True))
            trajectories, seed = select_worst_trajectories(scenes, episode_metrics), config.seed
            entries += [
                EpisodeLogEntry(
                    method=POLICY_METHOD,
                    suite=suite,
                    seed=seed,
                    walk=trajectories.get(episode.scene),
                    **episode.to_dict(),
                )
                for episode in episode_metrics
            ]
    plot_trajectories(TRAJECTORIES_PLOT_PATH, episodes_by_suite)
    write_episode_log(POLICY_EPISODES_PATH, entries)
    provenance = _read_policy_provenance()
    write_json(PROVENANCE_PATH, provenance | {"stages": provenance["stages"] | context.provenance})


def _read_policy_provenance() -> dict[str, Any]:
    """Return the provenance of the export. The bundle may still hold an earlier policy."""
    if EXPORTED_CHECKPOINT_PATH.exists():
        from latentnav.rl.policy.policy import load_policy

        return {"checksums": {}, "data": {}, "stages": load_policy(EXPORTED_CHECKPOINT_PATH)[1]}
    manifest = json.loads((EXPORT_DIRECTORY / "manifest.json").read_bytes())
    response = serialize_response(parse_response(manifest, str(EXPORT_DIRECTORY / "manifest.json")))
    return {"checksums": manifest["checksums"], **manifest["provenance"], **response}
