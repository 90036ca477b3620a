from functools import cache, partial

import numpy as np
import pytest
import torch

from helpers.builders import make_cylinder
from helpers.kinematic_episodes import (
    compute_final_belief,
    make_kinematic_episode,
    use_identity_motion,
)
from helpers.small_models import (
    make_replay_buffer,
    make_world_model,
)
from latentnav.rl.policy import start_states
from latentnav.rl.policy.costmap import CostmapPlanner
from latentnav.rl.policy.start_states import (
    MAX_GOAL_DISTANCE,
    MIN_GOAL_DISTANCE,
    CostmapStartStateSampler,
    UniformStartStateSampler,
)
from latentnav.rl.policy.wrappers import CostmapWrapper
from latentnav.task.types import tree_flatten, tree_index

FRAME_COUNT = 6


@cache
def make_indexed_episodes():
    """Return two episodes in which each frame's goal distance is its row index plus 1."""
    poses = np.linspace((0, 0, 0), (0.3, 0.1, 0.5), FRAME_COUNT)
    episodes = [
        make_kinematic_episode([make_cylinder(1.1, side, radius=0.2)], poses)
        for side in (-0.3, 0.4)
    ]
    for index, episode in enumerate(episodes):
        episode.frames.goal[:, 0] = 1 + FRAME_COUNT * index + np.arange(FRAME_COUNT)
        episode.frames.clearance[:] = 1
    return episodes


def get_source_rows(state):
    return getattr(state, "world", state).goal[:, 0].long() - 1


@pytest.fixture
def costmap_wrapper():
    return CostmapWrapper(use_identity_motion(make_world_model()), CostmapPlanner(16, 3.0))


@pytest.fixture(params=["uniform", "costmap"])
def dynamics_and_sampler(request, costmap_wrapper):
    """Latent dynamics, and the constructor of its start state sampler from a replay buffer."""
    if request.param == "costmap":
        return costmap_wrapper, partial(
            CostmapStartStateSampler, costmap_wrapper, rollout_count=100
        )
    return costmap_wrapper.world, partial(UniformStartStateSampler, costmap_wrapper.world)


def test_samplers_exclude_tilted_contact_and_low_clearance_frames(dynamics_and_sampler):
    _, create_sampler = dynamics_and_sampler
    replay_buffer = make_replay_buffer(make_indexed_episodes())
    frames = replay_buffer.packed_frames
    frames.tilt[1], frames.contact[4], frames.clearance[8] = 0.3, True, 0.01
    sampled = get_source_rows(create_sampler(replay_buffer).sample_states(100, 0)).tolist()
    assert set(sampled) == set(range(2 * FRAME_COUNT)) - {1, 4, 8}


def test_samplers_draw_random_goals_for_unlabeled_frames(dynamics_and_sampler):
    dynamics, create_sampler = dynamics_and_sampler
    replay_buffer = make_replay_buffer(make_indexed_episodes())
    replay_buffer.packed_frames.goal[:] = replay_buffer.packed_frames.clearance[:] = np.nan
    state = create_sampler(replay_buffer).sample_states(8, 0)
    assert dynamics.compute_features(state).isfinite().all()
    assert all(
        MIN_GOAL_DISTANCE <= distance <= MAX_GOAL_DISTANCE
        for distance in tree_flatten(state)["goal"][:, 0]
    )


@torch.no_grad()
def test_costmap_start_state_matches_filtered_belief_and_converged_cost_to_go(costmap_wrapper):
    sampled = CostmapStartStateSampler(
        costmap_wrapper, make_replay_buffer(make_indexed_episodes()), 100
    ).sample_states(64, 0)
    state = tree_index(sampled, (get_source_rows(sampled) == 2 * FRAME_COUNT - 1).nonzero()[0])
    belief, last_frame = (
        compute_final_belief(costmap_wrapper, make_indexed_episodes()[1]),
        tree_index(make_indexed_episodes()[1].frames, [-1]),
    )
    goal, command = torch.from_numpy(last_frame.goal), torch.from_numpy(last_frame.command)
    belief = belief._replace(
        costmap=costmap_wrapper.planner.run_value_iteration(belief.costmap, goal, 200)
    )
    assert belief.costmap.detours.max() > 0.2
    expected = tree_flatten(costmap_wrapper.create_start_state(belief, goal, command))
    torch.testing.assert_close(tree_flatten(state), expected, atol=5e-3, rtol=1e-2)


def test_costmap_sampler_caches_limited_number_of_recent_frames(costmap_wrapper, monkeypatch):
    monkeypatch.setattr(start_states, "MAX_FILTERED_FRAMES", FRAME_COUNT)
    monkeypatch.setattr(start_states, "MAX_CACHED_COSTMAPS", 3)
    sampled = set(
        get_source_rows(
            CostmapStartStateSampler(
                costmap_wrapper, make_replay_buffer(make_indexed_episodes()), 100
            ).sample_states(32, 0)
        ).tolist()
    )
    assert len(sampled) == 3
    assert min(sampled) >= FRAME_COUNT
