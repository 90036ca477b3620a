"""Episode collection, shared by the `collect` and `collect_again` stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentnav.data.manifest import write_store_manifest
from latentnav.data.store import Store, write_store
from latentnav.project.stages.context import StageContext
from latentnav.sim.rollout import keep_episode, run_episodes
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.scenes.sampler import SceneSampler
from latentnav.task.scenes.schema import Scene


def collect_episodes(
    context: StageContext,
    agent_factory: AgentFactory,
    episode_count: int,
    provenance: dict[str, Any],
    earlier_stores: Sequence[Store] = (),
) -> None:
    """Simulate episodes in sampled scenes, and write the round's store and manifest.

    Args:
        context: Provides the parameters, the seeds and the output paths.
        agent_factory: Creates the agent of each episode.
        episode_count: The number of episodes to collect.
        provenance: Metadata to save in the store.
        earlier_stores: The stores of earlier rounds, which the manifest lists before the new one.
    """
    scenes = SceneSampler(context.params.collect.scenes, Path()).sample_scenes(
        episode_count, context.derive_seed
    )
    episode_specs = [
        EpisodeSpec(_randomize_scene(context, scene, index), context.derive_seed("episode", index))
        for index, scene in enumerate(scenes)
    ]
    camera, robot = context.params.camera.build(), context.params.robot.build(Path())
    episodes = run_episodes(agent_factory, camera, episode_specs, "episodes", keep_episode, robot)
    store = write_store(context.round.store_path, episodes, provenance)
    write_store_manifest(context.round.manifest_path, [*earlier_stores, store])


def _randomize_scene(context: StageContext, scene: Scene, index: int) -> Scene:
    """Apply sensor domain randomization to `scene`, unless it defines its own perturbations."""
    perturbations = scene.flaws or context.params.randomisation.sensors.sample_perturbations(
        context.derive_seed("flaws", index)
    )
    return scene.model_copy(update={"flaws": perturbations})
