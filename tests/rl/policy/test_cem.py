from functools import partial

import torch

from helpers.builders import CAMERA, make_scene
from helpers.small_models import (
    PARAMS,
    make_ideal_policy,
)
from latentnav.rl.policy import cem
from latentnav.rl.policy.cem import CEMPlanner, optimize_with_cem
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec


def test_optimize_with_cem_converges_to_optimum_of_each_plan():
    torch.manual_seed(0)
    optimum = torch.tensor([[[0.5, -0.5, 0.0]], [[-0.8, 0.2, 0.7]]])
    result = optimize_with_cem(
        lambda actions: -(actions - optimum[:, None]).square().sum((2, 3)), 0 * optimum
    )
    torch.testing.assert_close(result, optimum, atol=0.1, rtol=0)


def test_cem_planner_reaches_goals_on_both_sides_with_ideal_model(monkeypatch):
    monkeypatch.setattr(cem, "load_world_model", lambda _: (make_ideal_policy().world, {}))
    agent_factory = partial(CEMPlanner, None, PARAMS.policy, PARAMS.reward)
    episode_specs = [EpisodeSpec(make_scene(goal=(1, side), time_limit=15), 0) for side in (-1, 1)]
    assert [
        episode.outcome for episode in run_episode_batch(agent_factory, CAMERA, episode_specs)
    ] == ["success"] * 2
