"""Batched episode rollouts, run in parallel on worker processes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.robot import BIPED, Robot
from latentnav.sim.simulator import Simulator
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.types import Episode, tree_stack
from latentnav.utils.parallel.pool import map_jobs
from latentnav.utils.progress import show_progress

# Floating-point rounding depends on the batch, so its size is independent of the worker count.
EPISODE_BATCH_SIZE = 50


def run_episode_batch(
    agent_factory: AgentFactory,
    camera: Camera,
    episode_specs: Sequence[EpisodeSpec],
    robot: Robot = BIPED,
) -> list[Episode]:
    """Run a batch of episodes in lockstep in this process, and return them in order."""
    agent = agent_factory(episode_specs)
    simulators = [Simulator(spec.scene, camera, spec.seed, robot) for spec in episode_specs]
    histories = [[simulator.frame] for simulator in simulators]
    while running := [i for i, simulator in enumerate(simulators) if simulator.outcome is None]:
        commands = agent.act(np.array(running), tree_stack([histories[i][-1] for i in running]))
        for i, command in zip(running, commands, strict=True):
            histories[i].append(simulators[i].step(command))
    return [
        Episode(simulator.scene, tree_stack(history), simulator.outcome)
        for simulator, history in zip(simulators, histories, strict=True)
        if simulator.outcome
    ]


def run_episodes[Result](
    agent_factory: AgentFactory,
    camera: Camera,
    episode_specs: Sequence[EpisodeSpec],
    description: str,
    postprocess: Callable[[Episode], Result],
    robot: Robot = BIPED,
) -> Iterator[Result]:
    """Run episodes in parallel and yield `postprocess(episode)` for each, in order.

    Args:
        agent_factory: Creates the agent for each batch. It must be picklable.
        camera: The robot's nominal camera.
        episode_specs: The scene and seed of each episode.
        description: The label of the progress bar.
        postprocess: Runs in the worker, to reduce the data that is sent back.
        robot: The simulated robot.
    """
    batches = [
        episode_specs[i : i + EPISODE_BATCH_SIZE]
        for i in range(0, len(episode_specs), EPISODE_BATCH_SIZE)
    ]
    run_batch = partial(_run_and_postprocess_batch, agent_factory, camera, robot, postprocess)
    with show_progress(description, len(episode_specs)) as progress_bar:
        for results in map_jobs(run_batch, batches):
            progress_bar.advance(len(results))
            yield from results


def keep_episode(episode: Episode) -> Episode:
    """Return the episode unchanged. This is the identity `postprocess` for `run_episodes`."""
    return episode


def _run_and_postprocess_batch[Result](
    agent_factory: AgentFactory,
    camera: Camera,
    robot: Robot,
    postprocess: Callable[[Episode], Result],
    episode_specs: Sequence[EpisodeSpec],
) -> list[Result]:
    return [
        postprocess(episode)
        for episode in run_episode_batch(agent_factory, camera, episode_specs, robot)
    ]
