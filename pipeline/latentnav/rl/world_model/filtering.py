"""Run stored episodes through a world model's filter, exactly as the runtime does."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentnav.data.replay_buffer import ReplayBuffer, SequenceIndices
from latentnav.rl.world_model.base import WorldModel
from latentnav.task.types import Observation, tree_assign, tree_flatten, tree_index, tree_map
from latentnav.utils.parallel.pool import get_worker_count

FILTER_BATCH_SIZE = 64  # a larger batch pushes the floor scan out of the CPU cache
MAX_THREAD_COUNT = 3  # about a third of a filter step holds the GIL, which limits the speedup


def to_tensors(record: tuple[Any, ...], device: torch.device) -> Any:
    """Convert a named tuple of NumPy arrays to one of tensors on `device`."""
    return tree_map(lambda values: torch.from_numpy(values).to(device), record)


def get_device(record: tuple[Any, ...]) -> torch.device:
    """Return the device of the first tensor in the named tuple `record`."""
    device: torch.device = next(iter(tree_flatten(record).values())).device
    return device


def select_beliefs[Belief: Any](beliefs: Belief, rows: Any) -> Belief:
    """Return the given `rows` of the result of `compute_beliefs`, in float32."""
    return tree_map(Tensor.float, tree_index(beliefs, rows))


def filter_episodes[Belief: Any](
    observe: Callable[[Belief, Observation[Tensor]], Belief],
    initial_belief: Belief,
    replay_buffer: ReplayBuffer,
) -> Iterator[tuple[np.ndarray, Belief]]:
    """Filter every episode, and yield replay buffer row indices with the beliefs after those rows.

    Batches of episodes run concurrently in threads, which does not affect the results.

    Args:
        observe: The filter step.
        initial_belief: The belief before an episode's first frame, with a batch size of 1.
        replay_buffer: The episodes to filter.
    """

    def filter_batch(episodes: SequenceIndices) -> Iterator[tuple[np.ndarray, Belief]]:
        belief = tree_index(initial_belief, np.zeros(len(episodes.rows), int))
        for rows, is_active in zip(episodes.rows.T, episodes.valid.T, strict=True):
            rows = rows[is_active]  # episodes are sorted longest first, so this is a prefix
            observation = to_tensors(
                replay_buffer.get_frames(rows).observation, get_device(initial_belief)
            )
            with torch.no_grad():
                belief = observe(tree_index(belief, slice(len(rows))), observation)
            yield rows, belief

    batch_iterators = map(filter_batch, replay_buffer.iter_episode_batches(FILTER_BATCH_SIZE))
    thread_count = min(get_worker_count(), MAX_THREAD_COUNT)
    set_thread_count = partial(torch.set_num_threads, torch.get_num_threads())
    with ThreadPoolExecutor(thread_count, initializer=set_thread_count) as pool:
        for group in batched(batch_iterators, thread_count, strict=False):
            while results := list(
                filter(None, pool.map(lambda iterator: next(iterator, None), group))
            ):
                yield from results


def assemble_rows[Record: tuple[Any, ...]](
    parts: Iterable[tuple[np.ndarray, Record]], row_count: int
) -> Record:
    """Scatter (row indices, record) `parts` into one record of `row_count` rows, zero elsewhere."""
    assembled: Any = None
    for rows, part in parts:
        assembled = assembled or tree_map(
            lambda field: field.new_zeros((row_count, *field.shape[1:])), part
        )
        tree_assign(assembled, rows, part)
    return assembled


def compute_beliefs[Belief: Any](
    model: WorldModel[Belief, Any, Any], replay_buffer: ReplayBuffer
) -> Belief:
    """Return the float16 belief after each replay buffer row, from which imagination can start."""
    beliefs = filter_episodes(model.observe, model.create_initial_belief(1), replay_buffer)
    parts = (
        (rows, tree_map(Tensor.half, model.strip_filter_state(belief))) for rows, belief in beliefs
    )
    return assemble_rows(parts, len(replay_buffer.packed_frames.command))
