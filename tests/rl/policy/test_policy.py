from typing import get_args

import pytest
import torch

from helpers.small_models import (
    PARAMS,
    make_policy,
)
from latentnav.rl.config import WorldModelConfig
from latentnav.rl.policy.imagination import create_rollout_generator
from latentnav.rl.policy.policy import Policy
from latentnav.rl.world_model.factory import WORLD_MODEL_TYPES
from latentnav.task.command_response import AxisResponse, CommandResponse
from latentnav.task.types import tree_flatten

BATCH_SIZE = 2


def make_policy_with_response(kind, route_cells, response):
    nominal = make_policy(kind, route_cells=route_cells, decisions=2, hold=1)
    nominal.world.response = response
    return Policy(nominal.world, nominal.config)


def test_world_model_registry_matches_config_types():
    assert set(WORLD_MODEL_TYPES) == set(get_args(WorldModelConfig.model_fields["kind"].annotation))


@torch.no_grad()
@pytest.mark.parametrize("kind", WORLD_MODEL_TYPES)
@pytest.mark.parametrize("route_cells", [0, 16])
@pytest.mark.parametrize("response", [None, CommandResponse(forward=AxisResponse(gain=0.6))])
def test_each_world_model_type_rolls_out_inside_supported_wrappers(kind, route_cells, response):
    policy = make_policy_with_response(kind, route_cells, response)
    dynamics, is_hybrid = policy.dynamics, kind == "surroundings"
    belief = dynamics.create_initial_belief(BATCH_SIZE)
    assert ("nearness" in tree_flatten(belief)) == (is_hybrid and route_cells > 0)
    assert ("effective" in tree_flatten(belief)) == (is_hybrid and response is not None)

    command = torch.zeros(BATCH_SIZE, 3)
    state = dynamics.create_start_state(belief, torch.ones(BATCH_SIZE, 2), command)
    state = dynamics.randomize_gait(state, PARAMS.randomisation.gait)
    rollout_generator = create_rollout_generator(
        policy.world, dynamics, policy.config, PARAMS.reward
    )
    rollout = rollout_generator.imagine_rollout(state, lambda *_: command)
    assert rollout.features.shape == (3, BATCH_SIZE, dynamics.feature_size)
    assert rollout.rewards.isfinite().all()
    torch.testing.assert_close(rollout.features[0], dynamics.compute_features(state))
