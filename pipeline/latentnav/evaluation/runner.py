"""Generation of test episodes, and evaluation of an agent on them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.robot import BIPED, Robot
from latentnav.sim.rollout import run_episodes
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.scenes.schema import Scene
from latentnav.task.scenes.suites import generate_scene
from latentnav.utils.seeding import derive_seed

if TYPE_CHECKING:  # keeps the learner's source out of the baselines stage's dependencies
    from latentnav.evaluation.agents import AgentSpec


def generate_suite_scenes(name: str, scene_count: int, seed: int) -> list[Scene]:
    """Generate test scenes of the suite `name`, from a seed stream disjoint from training."""
    return [
        generate_scene(name, derive_seed(seed, "test", name, i), f"{name}-{i:03}")
        for i in range(scene_count)
    ]


def create_episode_specs(
    scenes: Sequence[Scene], episode_count: int, seed: int
) -> list[EpisodeSpec]:
    """Return `episode_count` episode specs that cycle through `scenes` in order."""
    return [
        EpisodeSpec(scenes[i % len(scenes)], derive_seed(seed, "test", i))
        for i in range(episode_count)
    ]


def evaluate_agent(
    agent_spec: AgentSpec,
    scenes: Sequence[Scene],
    episode_count: int,
    seed: int,
    description: str,
    robot: Robot = BIPED,
) -> list[EpisodeMetrics]:
    """Run `episode_count` episodes over `scenes`, and return the metrics of each in order.

    `description` is the label of the progress bar.
    """
    episode_specs = create_episode_specs(scenes, episode_count, seed)
    return list(
        run_episodes(*agent_spec, episode_specs, description, EpisodeMetrics.from_episode, robot)
    )


def evaluate_suites(
    agent_factory: AgentFactory,
    camera: Camera,
    suites: Mapping[str, Sequence[Scene]],
    seed: int,
    description: str,
    robot: Robot = BIPED,
) -> dict[str, list[EpisodeMetrics]]:
    """Run one episode in each scene, and return the metrics by suite name.

    All suites are submitted together, so that no worker is idle between suites.
    """
    episode_specs = [
        spec
        for scenes in suites.values()
        for spec in create_episode_specs(scenes, len(scenes), seed)
    ]
    episode_metrics = iter(
        list(
            run_episodes(
                agent_factory,
                camera,
                episode_specs,
                description,
                EpisodeMetrics.from_episode,
                robot,
            )
        )
    )
    return {name: list(islice(episode_metrics, len(scenes))) for name, scenes in suites.items()}
