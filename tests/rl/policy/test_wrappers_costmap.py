import math

import numpy as np
import pytest
import torch

from helpers.builders import make_box, make_cylinder
from helpers.kinematic_episodes import (
    compute_final_belief,
    make_kinematic_episode,
    use_identity_motion,
)
from helpers.small_models import (
    make_policy,
    make_world_model,
)
from latentnav.rl.modules.scene_flow import SceneFlowPrediction
from latentnav.rl.policy.costmap import CELL_SIZE, INFLATION_RADIUS, CostmapPlanner
from latentnav.rl.policy.wrappers import STATIC_SPEED_THRESHOLD, CostmapWrapper

COSTMAP_SIZE = 2 * round(3 / CELL_SIZE)


def make_costmap_wrapper(speed=0.0):
    """Return a wrapper with exact odometry, whose scene flow moves every point left at `speed`."""
    world = use_identity_motion(make_world_model())
    ray_count = len(world.memory.rays)
    scene_flow = SceneFlowPrediction(
        torch.full((1, ray_count), 20.0), torch.tensor([0, speed]).expand(1, ray_count, 2)
    )
    world.flow.forward = lambda *_: scene_flow
    return CostmapWrapper(world, CostmapPlanner(COSTMAP_SIZE, 3.0))


@pytest.mark.parametrize(
    ("speed", "is_in_costmap"),
    [(0.0, True), (STATIC_SPEED_THRESHOLD / 2, True), (2 * STATIC_SPEED_THRESHOLD, False)],
)
def test_dynamic_points_are_remembered_but_excluded_from_costmap(speed, is_in_costmap):
    world, costmap = compute_final_belief(
        make_costmap_wrapper(speed),
        make_kinematic_episode([make_cylinder(1.5, 0)], [(0, 0, 0)] * 2),
    )
    assert world.points.any()
    assert costmap.nearness.any() == is_in_costmap


def test_obstacle_keeps_world_position_after_robot_turns_away():
    poses = np.linspace((0, 0, 0), (0.4, -0.6, -3), 12)
    costmap = compute_final_belief(
        make_costmap_wrapper(), make_kinematic_episode([make_cylinder(1.5, 0.5, radius=0.1)], poses)
    ).costmap
    mean_cell = (costmap.nearness[0] > INFLATION_RADIUS - CELL_SIZE).nonzero().float().mean(0)
    position = (mean_cell - (COSTMAP_SIZE - 1) / 2) * CELL_SIZE - costmap.place[0, :2]
    assert (position.numpy() + poses[-1, :2]).tolist() == pytest.approx([1.45, 0.5], abs=CELL_SIZE)


@torch.no_grad()
def test_step_around_wall_reduces_path_length_but_increases_goal_distance():
    wrapper, goal = make_costmap_wrapper(), torch.tensor([[2.0, 0.0]])
    belief = compute_final_belief(
        wrapper, make_kinematic_episode([make_box(1.1, -0.2, (0.1, 1.8, 1))], [(0, 0, 0)] * 2)
    )
    belief = belief._replace(
        costmap=wrapper.planner.run_value_iteration(belief.costmap, goal, 3 * COSTMAP_SIZE)
    )
    state = wrapper.create_start_state(belief, goal, torch.zeros(1, 3))
    before = wrapper.predict_outcome(state)
    after = wrapper.predict_outcome(
        wrapper.imagine_step(state, torch.tensor([[0, 0.6, math.pi / 2]]))
    )
    assert after.features.shape == (1, wrapper.feature_size)
    assert after.goal[0, 0] > before.goal[0, 0]
    assert after.path_goal[0, 0] < before.path_goal[0, 0] - 0.2
    assert after.path_goal[0, 1] < 0 < before.path_goal[0, 1]


def test_only_hybrid_world_model_gets_costmap_wrapper():
    assert isinstance(make_policy().dynamics, CostmapWrapper)
    for policy in (make_policy(route_cells=0), make_policy(kind="thesis")):
        assert policy.dynamics is policy.world
