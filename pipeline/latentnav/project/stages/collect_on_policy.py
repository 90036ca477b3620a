"""Collect a later round's episodes with the previous round's policy."""

from functools import partial

from latentnav.data.manifest import read_store_manifest
from latentnav.project.stages.collection import collect_episodes
from latentnav.project.stages.context import StageContext
from latentnav.rl.policy.policy import PolicyAgent, load_policy
from latentnav.sim.perturbations import wrap_with_command_response
from latentnav.utils.exceptions import ConfigError


def run(context: StageContext) -> None:
    if context.previous is None:
        raise ConfigError("the first round has no policy to collect with; run 'collect'")
    config, policy_path = context.params.later_rounds, context.previous.policy_path
    policy, stages = load_policy(policy_path)
    policy_agent = partial(PolicyAgent, policy_path, config.noise, config.noise_seconds)
    provenance = {"agent": policy_path.as_posix(), "stages": stages | context.provenance}
    agent_factory = wrap_with_command_response(policy_agent, policy.world.response)
    collect_episodes(
        context,
        agent_factory,
        config.episodes,
        provenance,
        read_store_manifest(context.previous.manifest_path),
    )
