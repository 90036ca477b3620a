"""Collect the first round's episodes with a scripted agent."""

from latentnav.project.stages.collection import collect_episodes
from latentnav.project.stages.context import StageContext
from latentnav.task.agent import AgentFactory
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent, RandomAgent

AGENTS: dict[str, AgentFactory] = {"wanderer": NoisyGoalSeekingAgent, "random": RandomAgent}


def run(context: StageContext) -> None:
    config = context.params.collect
    provenance = {"agent": config.agent, "stages": context.provenance}
    collect_episodes(context, AGENTS[config.agent], config.episodes, provenance)
