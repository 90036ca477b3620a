"""The registry of baselines, by name."""

from collections.abc import Callable
from functools import partial

from latentnav.evaluation.baselines.astar import AStarAgent
from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.agent import AgentFactory
from latentnav.task.scripted_agents import GoalSeekingAgent


def _create_mppi_factory(camera: Camera) -> AgentFactory:
    # Imported lazily, because no other baseline needs torch.
    from latentnav.evaluation.baselines.mppi import MPPIAgent

    return partial(MPPIAgent, camera)


BASELINES: dict[str, Callable[[Camera], AgentFactory]] = {
    "blind": lambda _: GoalSeekingAgent,
    "astar": lambda _: AStarAgent,
    "mppi": _create_mppi_factory,
}
