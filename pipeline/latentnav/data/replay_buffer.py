"""The replay buffer: stored episodes in memory, and the sequences that training samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentnav.data.store import Store
from latentnav.task.types import EpisodeProgress, Frames, Outcome, tree_index

HELD_OUT_INTERVAL = 20  # one in this many episodes is held out for validation
IMPORTED_FRAME_RATIO = 1 / 4  # prioritized imported frames per prioritized collected frame


class SequenceIndices(NamedTuple):
    """The frame indices of a batch of sequences.

    Attributes:
        rows: (B, T) indices into the buffer's frames. A sequence that is longer than its episode is
            padded with the last index.
        valid: (B, T) mask that is False on the padding.
    """

    rows: np.ndarray
    valid: np.ndarray


@dataclass(frozen=True)
class ReplayBuffer:
    """The concatenated frames of all episodes, and an index of the E selected episodes.

    Attributes:
        packed_frames: (N, ...) fields, with masks in the layout of `pack_masks`. A row is an index
            into these.
        episode_starts: (E,) row of each episode's first frame, in increasing order.
        episode_lengths: (E,) frame counts.
        outcomes: (E,) values of `Outcome`.
        scenes: (E,) scenes as JSON, or empty strings for episodes without a scene.
        is_imported: (E,) mask that is False for collected episodes, which are in collection order.
    """

    packed_frames: Frames[np.ndarray]
    episode_starts: np.ndarray
    episode_lengths: np.ndarray
    outcomes: np.ndarray
    scenes: np.ndarray
    is_imported: np.ndarray

    @classmethod
    def from_stores(
        cls, collected_stores: Sequence[Store], imported_stores: Sequence[Store] = ()
    ) -> Self:
        """Load and concatenate the stores.

        A store without a label or the goal contributes NaN, and one without `contact` contributes
        False. `rgb` is loaded only if the first store has it.
        """
        stores = [*collected_stores, *imported_stores]

        def read_column(name: str) -> np.ndarray:
            blocks = (block for store in stores for block in store.iter_filled_blocks(name))
            return pack_masks(blocks) if name == "frames/mask" else np.concatenate(list(blocks))

        names = [name for name in Frames._fields if name != "rgb" or name in stores[0].field_names]
        frames = Frames(**{name: read_column(f"frames/{name}") for name in names})
        lengths = read_column("episodes/steps") + 1
        return cls(
            frames,
            np.cumsum(lengths) - lengths,
            lengths,
            read_column("episodes/outcome"),
            read_column("episodes/scene"),
            np.arange(len(lengths)) >= sum(store.summary["episodes"] for store in collected_stores),
        )

    def split_held_out(self) -> tuple[Self, Self]:
        """Return the training and held-out episodes. Appending episodes preserves the split."""
        is_held_out = np.arange(len(self.episode_starts)) % HELD_OUT_INTERVAL == 1
        return self.select_episodes(~is_held_out), self.select_episodes(is_held_out)

    def select_episodes(self, episodes: np.ndarray) -> Self:
        """Return a buffer of `episodes`, given as indices or a mask. Frames are not copied."""
        columns = (
            self.episode_starts,
            self.episode_lengths,
            self.outcomes,
            self.scenes,
            self.is_imported,
        )
        return type(self)(self.packed_frames, *(values[episodes] for values in columns))

    def get_rows(self) -> np.ndarray:
        """Return the rows of all selected episodes, in order."""
        return np.concatenate(self._get_rows_by_episode())

    def compute_priority_mask(self, frame_count: int) -> np.ndarray:
        """Return an (E,) mask of the newest collected episodes and a sample of imported ones.

        Imported episodes are limited to `IMPORTED_FRAME_RATIO * frame_count` frames, since they
        lack the states that the current policy visits.

        Args:
            frame_count: The number of collected frames to select, rounded up to whole episodes.
        """
        is_prioritized = np.zeros_like(self.is_imported)
        newest_first = np.flatnonzero(~self.is_imported)[::-1]
        shuffled_imports = np.random.default_rng(0).permutation(np.flatnonzero(self.is_imported))
        for order, frame_budget in (
            (newest_first, frame_count),
            (shuffled_imports, IMPORTED_FRAME_RATIO * frame_count),
        ):
            lengths = self.episode_lengths[order]
            is_prioritized[order] = lengths.cumsum() - lengths < frame_budget
        return is_prioritized

    def subsample_episodes(self, frame_count: int) -> Self:
        """Return a buffer of whole episodes with about `frame_count` frames in total.

        Episodes that `compute_priority_mask` selects for half of `frame_count` are taken first, and
        the others in a random order.
        """
        if self.episode_lengths.sum() <= frame_count:
            return self
        random_keys = np.random.default_rng(len(self.episode_lengths)).random(
            len(self.episode_lengths)
        )
        order = np.argsort(random_keys - self.compute_priority_mask(frame_count // 2))
        subset = self.select_episodes(
            np.sort(order[: self.episode_lengths[order].cumsum().searchsorted(frame_count) + 1])
        )
        starts = subset.episode_lengths.cumsum() - subset.episode_lengths
        return replace(
            subset,
            packed_frames=tree_index(self.packed_frames, subset.get_rows()),
            episode_starts=starts,
        )

    def get_frames(self, rows: np.ndarray) -> Frames[np.ndarray]:
        """Return the frames at `rows`, an index array of any shape, with unpacked masks."""
        frames = tree_index(self.packed_frames, rows)
        return frames._replace(mask=unpack_masks(frames.mask))

    def get_episode_progress(self, rows: np.ndarray) -> EpisodeProgress[np.ndarray]:
        """Return each row's step index, its episode's initial goal, and success and fall flags."""
        episodes = np.searchsorted(self.episode_starts, rows, side="right") - 1
        starts, outcomes = self.episode_starts[episodes], self.outcomes[episodes]
        is_last = rows - starts == self.episode_lengths[episodes] - 1
        terminal_flags = (
            is_last & (outcomes == outcome.value) for outcome in (Outcome.SUCCESS, Outcome.FALL)
        )
        return EpisodeProgress(rows - starts, self.packed_frames.goal[starts], *terminal_flags)

    def get_rows_until_contact(self) -> np.ndarray:
        """Return each episode's rows up to and including its first contact."""
        contact, episodes = self.packed_frames.contact, self._get_rows_by_episode()
        return np.concatenate([rows[contact[rows].cumsum() == contact[rows]] for rows in episodes])

    def sample_sequences(
        self, rng: np.random.Generator, batch_size: int, sequence_length: int
    ) -> SequenceIndices:
        """Sample (batch_size, sequence_length) indices of consecutive frames.

        Windows that overlap an episode are sampled uniformly and then shifted into it, so its first
        and last frames are sampled as often as its middle frames.
        """
        window_counts = self.episode_lengths + sequence_length - 1
        episodes = rng.choice(len(window_counts), batch_size, p=window_counts / window_counts.sum())
        max_offsets = np.maximum(self.episode_lengths[episodes] - sequence_length, 0)
        offsets = np.clip(
            rng.integers(window_counts[episodes]) - (sequence_length - 1), 0, max_offsets
        )
        return self._build_sequence_indices(episodes, offsets, sequence_length)

    def iter_episode_batches(self, batch_size: int) -> Iterator[SequenceIndices]:
        """Yield every episode once, in padded batches of `batch_size`, the longest first."""
        order = np.argsort(-self.episode_lengths, kind="stable")
        for start in range(0, len(order), batch_size):
            episodes = order[start : start + batch_size]
            yield self._build_sequence_indices(
                episodes, np.zeros_like(episodes), self.episode_lengths[episodes[0]]
            )

    def _get_rows_by_episode(self) -> list[np.ndarray]:
        return [
            start + np.arange(length)
            for start, length in zip(self.episode_starts, self.episode_lengths, strict=True)
        ]

    def _build_sequence_indices(
        self, episodes: np.ndarray, offsets: np.ndarray, sequence_length: int
    ) -> SequenceIndices:
        steps = offsets[:, None] + np.arange(sequence_length)
        last_steps = self.episode_lengths[episodes, None] - 1
        return SequenceIndices(
            self.episode_starts[episodes, None] + np.minimum(steps, last_steps), steps <= last_steps
        )


def pack_masks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Pack blocks of (n, 64, 64) labels into one (N, plane_count, 64, 8) array of bit planes.

    Binary masks need one plane.
    """
    packed = [np.stack(list(_pack_bit_planes(block)), 1) for block in blocks]
    plane_count = max(block.shape[1] for block in packed)
    return np.concatenate(
        [
            np.pad(block, [(0, 0), (0, plane_count - block.shape[1]), (0, 0), (0, 0)])
            for block in packed
        ]
    )


def unpack_masks(packed: np.ndarray) -> np.ndarray:
    """Return the (..., 64, 64) labels of (..., plane_count, 64, 8) bit planes."""
    lowest_plane, *higher_planes = np.moveaxis(np.unpackbits(packed, -1), -3, 0)
    return sum(
        (plane << bit for bit, plane in enumerate(higher_planes, start=1)), start=lowest_plane
    )


def _pack_bit_planes(masks: np.ndarray) -> Iterator[np.ndarray]:
    """Yield an (N, 64, 8) array for each bit of the labels, the least significant first."""
    # Packing the flattened array is ten times as fast as packing along an axis.
    for bit in range(int(masks.max(initial=1)).bit_length()):
        yield np.packbits(masks & (1 << bit)).reshape(*masks.shape[:-1], masks.shape[-1] // 8)
