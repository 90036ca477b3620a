import math

import pytest
import torch

from helpers import small_models
from helpers.builders import make_cylinder
from helpers.kinematic_episodes import (
    compute_final_belief,
    make_kinematic_episode,
    use_identity_motion,
)

GOAL, ZERO_COMMAND = torch.tensor([[3.0, 0.0]]), torch.zeros(1, 3)


def make_state_with_point(model, point, velocity):
    belief = model.create_initial_belief(1)
    belief.points[0, 7], belief.velocities[0, 7] = torch.tensor(point), torch.tensor(velocity)
    return model.create_start_state(belief, GOAL, ZERO_COMMAND)


def make_model_variant(**changes):
    config = small_models.PARAMS.world_model.surroundings.model_copy(update=changes)
    return use_identity_motion(small_models.make_world_model(surroundings=config))


def test_imagine_step_extrapolates_points_and_transforms_to_robot_frame():
    model = use_identity_motion(small_models.make_world_model())
    state = make_state_with_point(model, (2.0, 1.0), (0.0, -0.1))
    for motion in ([0.5, 0, 0], [0.5, 0, 0], [0, 0, math.pi / 2]):
        state = model.imagine_step(state, torch.tensor([motion]))
    assert state.predict_points()[0, 7].tolist() == pytest.approx([2, 0.7])
    assert state.predict_points().any(-1).sum() == 1
    assert state.predict_dynamic_points()[0, 0].tolist() == pytest.approx(
        [0.7, -1, -0.1, 0], abs=1e-6
    )


def test_risk_features_use_extrapolated_points():
    model = use_identity_motion(small_models.make_world_model())
    state = make_state_with_point(model, (2.0, 1.0), (-0.25, -0.125))
    for _ in range(4):
        state = model.imagine_step(state, ZERO_COMMAND)
    expected_state = make_state_with_point(model, (1.0, 0.5), (0.0, 0.0))
    expected_state = expected_state._replace(recurrent=state.recurrent, latent=state.latent)
    torch.testing.assert_close(
        model.compute_risk_features(state), model.compute_risk_features(expected_state)
    )


def test_dynamic_points_exclude_static_points():
    state = make_state_with_point(small_models.make_world_model(), (2.0, 0.1), (0.0, 0.0))
    assert state.predict_dynamic_points()[..., :2].norm(dim=-1).min() > 20


@pytest.mark.parametrize("flow", [False, True])
@pytest.mark.parametrize("remember", [False, True])
def test_out_of_view_point_persists_only_with_obstacle_memory(flow, remember):
    model = make_model_variant(flow=flow, remember=remember)
    belief = compute_final_belief(
        model, make_kinematic_episode([make_cylinder(1.5, 0)], [(0, 0, 0), (0, 0, 3)])
    )
    assert belief.points.any() == remember
    assert model.compute_features(model.create_start_state(belief, GOAL, ZERO_COMMAND)).shape == (
        1,
        model.feature_size,
    )


@pytest.mark.parametrize("flow", [False, True])
def test_parameter_groups_contain_every_parameter_once(flow):
    model = make_model_variant(flow=flow)
    grouped = [
        id(weight) for group in model.get_parameter_groups(1e-3) for weight in group["params"]
    ]
    assert sorted(grouped) == sorted(map(id, model.parameters()))
