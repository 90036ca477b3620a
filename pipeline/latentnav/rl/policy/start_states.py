"""Samplers that draw the start states of imagined rollouts from the replay buffer."""

import math
from itertools import starmap
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.rl.policy.costmap import Costmap
from latentnav.rl.policy.wrappers import CostmapBelief, CostmapState, CostmapWrapper
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.filtering import (
    assemble_rows,
    compute_beliefs,
    filter_episodes,
    get_device,
    select_beliefs,
)
from latentnav.rl.world_model.hybrid.model import HybridBelief
from latentnav.rl.world_model.latent_dynamics import LatentState
from latentnav.task.types import tree_index, tree_map

MIN_CLEARANCE = 0.05  # m
MAX_TILT = 0.15  # rad, |roll| + |pitch|; normal walking stays below this
MIN_GOAL_DISTANCE, MAX_GOAL_DISTANCE = 0.5, 10.0  # m

# The most recent simulated frames are filtered: one per two rollouts, within these bounds.
MIN_FILTERED_FRAMES, MAX_FILTERED_FRAMES = 2000, 100_000
MAX_CACHED_COSTMAPS = 20_000  # A costmap of 64 x 64 cells takes 8 kB.
# Limits on the pool of states with a computed cost-to-go: in total, and per requested state.
MAX_POOL_SIZE, POOL_SIZE_PER_SAMPLE = 4096, 8
POOL_REFRESH_INTERVAL = 50  # calls of `sample_states`
# Value iterations per cell of costmap width. Each iteration propagates costs by one cell.
ITERATIONS_PER_CELL = 9 / 8
PLANNING_BATCH_SIZE = 32  # costmaps that fit in the CPU cache


class StartStateSampler[State: LatentState](Protocol):
    """Samples the first states of imagined rollouts from the replay buffer."""

    def sample_states(self, count: int, goal_resampling_probability: float) -> State:
        """Return `count` states, each given a random goal with `goal_resampling_probability`."""

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed training needs to continue with the same samples."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the result of `state_dict`."""


class StartFrameCache:
    """The beliefs, goals and commands at selected rows of a replay buffer."""

    def __init__(
        self, beliefs: tuple[Any, ...], replay_buffer: ReplayBuffer, rows: np.ndarray
    ) -> None:
        self._beliefs, device = beliefs, get_device(beliefs)
        self._goals, self._commands = (
            torch.from_numpy(values[rows]).to(device)
            for values in (replay_buffer.packed_frames.goal, replay_buffer.packed_frames.command)
        )

    def sample_rows_and_goals(
        self, count: int, goal_resampling_probability: float
    ) -> tuple[Tensor, Tensor]:
        """Return (count,) indices into the cache, and (count, 2) goals as distance and bearing.

        A goal is resampled with `goal_resampling_probability`, and always if the frame has none.
        This is valid for a world model whose belief does not depend on the goal.
        """
        device = self._goals.device
        rows = torch.randint(len(self._goals), (count,), device=device)
        distance, bearing_fraction, resampling_draw = torch.rand(3, count, device=device)
        distance = MIN_GOAL_DISTANCE + (MAX_GOAL_DISTANCE - MIN_GOAL_DISTANCE) * distance.square()
        new_goals = torch.stack([distance, math.tau * (bearing_fraction - 0.5)], -1)
        goals = self._goals[rows]
        is_resampled = (resampling_draw < goal_resampling_probability)[:, None] | goals.isnan()
        return rows, torch.where(is_resampled, new_goals, goals)

    def get_start_inputs(self, rows: Tensor, goals: Tensor) -> tuple[Any, Tensor, Tensor]:
        """Return the beliefs, goals and commands that `create_start_state` takes."""
        return select_beliefs(self._beliefs, rows), goals, self._commands[rows]


class UniformStartStateSampler[State: LatentState]:
    """Samples uniformly from the frames in which the robot was upright and collision-free."""

    def __init__(
        self, world_model: WorldModel[Any, State, Any], replay_buffer: ReplayBuffer
    ) -> None:
        self._world_model, rows = world_model, find_valid_start_rows(replay_buffer)
        self._frame_cache = StartFrameCache(
            tree_index(compute_beliefs(world_model, replay_buffer), rows), replay_buffer, rows
        )

    def sample_states(self, count: int, goal_resampling_probability: float) -> State:
        rows, goals = self._frame_cache.sample_rows_and_goals(count, goal_resampling_probability)
        return self._world_model.create_start_state(
            *self._frame_cache.get_start_inputs(rows, goals)
        )

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Do nothing, because this sampler is stateless."""


def find_valid_start_rows(replay_buffer: ReplayBuffer) -> np.ndarray:
    """Return the rows in which the robot was upright and collision-free.

    Frames without clearance and contact labels are assumed to be collision-free.
    """
    rows, frames = replay_buffer.get_rows(), replay_buffer.packed_frames
    is_upright = np.abs(frames.tilt).sum(-1) < MAX_TILT
    return rows[(is_upright & ~(frames.clearance <= MIN_CLEARANCE) & ~frames.contact)[rows]]


class _CachedBelief(NamedTuple):
    """A `CostmapBelief` without the cost-to-go field, which depends on the goal."""

    world: HybridBelief
    costmap_pose: Tensor
    obstacle_layer: Tensor


class CostmapStartStateSampler:
    """Samples from a periodically refreshed pool of states with a computed cost-to-go field.

    The pool amortizes value iteration, which is too slow to run for every rollout.

    Args:
        dynamics: The world model with its costmap planner.
        replay_buffer: The episodes to sample from.
        rollout_count: The total for the training run, which determines how many frames are
            filtered.
    """

    def __init__(
        self, dynamics: CostmapWrapper, replay_buffer: ReplayBuffer, rollout_count: int
    ) -> None:
        frame_count = min(max(rollout_count // 2, MIN_FILTERED_FRAMES), MAX_FILTERED_FRAMES)
        self._frame_cache = _build_costmap_cache(
            dynamics,
            replay_buffer.select_episodes(replay_buffer.compute_priority_mask(frame_count)),
        )
        self._dynamics, self._sample_call_count = dynamics, 0

    def sample_states(self, count: int, goal_resampling_probability: float) -> CostmapState:
        if self._sample_call_count % POOL_REFRESH_INTERVAL == 0:
            batch_count = math.ceil(
                min(MAX_POOL_SIZE, POOL_SIZE_PER_SAMPLE * count) / PLANNING_BATCH_SIZE
            )
            rows_and_goals = [
                self._frame_cache.sample_rows_and_goals(
                    PLANNING_BATCH_SIZE, goal_resampling_probability
                )
                for _ in range(batch_count)
            ]
            self._rebuild_pool(rows_and_goals)
        self._sample_call_count += 1
        costmap_pose = self._pool.costmap_pose
        return tree_index(
            self._pool, torch.randint(len(costmap_pose), (count,), device=costmap_pose.device)
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the sample count, and the rows and goals from which the pool can be rebuilt."""
        return {"draws": self._sample_call_count, "choices": self._rows_and_goals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sample_call_count = state["draws"]
        self._rebuild_pool(state["choices"])

    def _rebuild_pool(self, rows_and_goals: list[tuple[Tensor, Tensor]]) -> None:
        self._rows_and_goals = rows_and_goals
        self._pool = tree_map(
            lambda *parts: torch.cat(parts), *starmap(self._compute_start_states, rows_and_goals)
        )

    def _compute_start_states(self, rows: Tensor, goals: Tensor) -> CostmapState:
        cached_belief, goals, commands = self._frame_cache.get_start_inputs(rows, goals)
        world, costmap_pose, obstacle_layer = cached_belief
        initial_costmap = Costmap(costmap_pose, obstacle_layer, torch.zeros_like(obstacle_layer))
        planner = self._dynamics.planner
        costmap = planner.run_value_iteration(
            initial_costmap, goals, round(ITERATIONS_PER_CELL * planner.costmap_size)
        )
        return self._dynamics.create_start_state(CostmapBelief(world, costmap), goals, commands)


def _build_costmap_cache(dynamics: CostmapWrapper, replay_buffer: ReplayBuffer) -> StartFrameCache:
    """Filter the episodes, and cache float16 beliefs and obstacle layers at valid start rows."""
    shuffled_rows = np.random.default_rng(0).permutation(find_valid_start_rows(replay_buffer))
    rows = np.sort(shuffled_rows[:MAX_CACHED_COSTMAPS])

    def select_cached_beliefs(
        step_rows: np.ndarray, belief: CostmapBelief
    ) -> tuple[np.ndarray, _CachedBelief]:
        indices, (world, costmap) = np.flatnonzero(np.isin(step_rows, rows)), belief
        cached = tree_index(
            _CachedBelief(
                dynamics.world.strip_filter_state(world), costmap.place, costmap.nearness
            ),
            indices,
        )
        return np.searchsorted(rows, step_rows[indices]), tree_map(Tensor.half, cached)

    parts = starmap(
        select_cached_beliefs,
        filter_episodes(dynamics.update_costmap, dynamics.create_initial_belief(1), replay_buffer),
    )
    return StartFrameCache(assemble_rows(parts, len(rows)), replay_buffer, rows)
