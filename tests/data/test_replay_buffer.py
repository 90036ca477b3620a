from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from helpers.builders import make_episode, make_logged_episode
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.data.store import write_store
from latentnav.task.types import Outcome, create_frames, tree_map

LENGTHS = st.lists(st.integers(2, 40), min_size=1, max_size=8)


def make_replay_buffer(lengths, imported_count=0):
    starts, empty_strings = np.cumsum(lengths) - lengths, np.full(len(lengths), "")
    is_imported = np.arange(len(lengths)) >= len(lengths) - imported_count
    return ReplayBuffer(
        None,
        starts,
        np.array(lengths),
        outcomes=empty_strings,
        scenes=empty_strings,
        is_imported=is_imported,
    )


def test_from_stores_preserves_labels_and_rgb_images(tmp_path):
    rng = np.random.default_rng(0)
    rgb, labels = rng.integers(256, size=(4, 64, 64, 3)), rng.integers(256, size=(4, 64, 64))
    episodes = [make_episode(3, rgb=rgb), make_episode(3, rgb=rgb[::-1], mask=labels)]
    stores = [
        write_store(tmp_path / f"{index}.zarr", [episode], {})
        for index, episode in enumerate(episodes)
    ]
    expected = tree_map(
        lambda *rows: np.concatenate(rows), *(episode.frames for episode in episodes)
    )
    np.testing.assert_equal(ReplayBuffer.from_stores(stores).get_frames(np.arange(8)), expected)


def test_from_stores_fills_missing_fields_of_a_log_and_keeps_it_non_terminal(tmp_path):
    logged, simulated = (
        make_logged_episode(2, extra_fields=["motion"]),
        make_episode(1, 1, Outcome.FALL, contact=[0, 1]),
    )
    stores = [
        write_store(tmp_path / f"{index}.zarr", [episode], {})
        for index, episode in enumerate([logged, simulated])
    ]
    replay = ReplayBuffer.from_stores(stores)
    frames = replay.get_frames(np.arange(5))
    for name in ("goal", "pose", "clearance", "ranges"):
        assert np.isnan(getattr(frames, name)[:3]).all()
        np.testing.assert_array_equal(
            getattr(frames, name)[3:], getattr(simulated.frames, name), strict=True
        )
    assert (frames.motion[:3] == logged.frames.motion).all()
    assert (
        frames.contact.tolist()
        == replay.get_episode_progress(np.arange(5)).fell.tolist()
        == [0, 0, 0, 0, 1]
    )


def test_get_rows_until_contact_stops_at_first_contact_of_each_episode(tmp_path):
    episodes = [
        make_episode(3, contact=flags) for flags in ([0, 1, 0, 1], [0, 0, 0, 0], [0, 0, 1, 1])
    ]
    replay = ReplayBuffer.from_stores([write_store(tmp_path / "a.zarr", episodes, {})])
    assert replay.get_rows_until_contact().tolist() == [0, 1, 4, 5, 6, 7, 8, 9, 10]


def test_get_episode_progress_sets_outcome_flags_only_on_last_frame(tmp_path):
    episodes = [make_episode(1, seed, outcome) for seed, outcome in enumerate(Outcome)]
    progress = ReplayBuffer.from_stores(
        [write_store(tmp_path / "a.zarr", episodes, {})]
    ).get_episode_progress(np.arange(6))
    assert progress.step.tolist() == [0, 1] * 3
    assert (progress.succeeded.nonzero(), progress.fell.nonzero()) == (([1],), ([3],))
    assert (progress.first_goal[5] == episodes[2].frames.goal[0]).all()


def test_from_stores_concatenates_episodes_and_preserves_masks(tmp_path):
    first_episode, second_episode, third_episode = (
        make_episode(3, 0),
        make_episode(5, 1),
        make_episode(2, 2),
    )
    stores = [
        write_store(tmp_path / "1.zarr", [first_episode, second_episode], {}),
        write_store(tmp_path / "2.zarr", [third_episode], {}),
    ]
    replay = ReplayBuffer.from_stores(stores)
    assert (replay.episode_starts.tolist(), replay.episode_lengths.tolist()) == (
        [0, 4, 10],
        [4, 6, 3],
    )
    expected = tree_map(
        lambda *rows: np.concatenate(rows)[None],
        first_episode.frames,
        second_episode.frames,
        third_episode.frames,
    )
    np.testing.assert_equal(replay.get_frames(np.arange(13)[None]), expected)


@given(LENGTHS, st.integers(1, 20))
def test_sample_sequences_returns_consecutive_frames_of_one_episode(lengths, length):
    rows, valid = make_replay_buffer(lengths).sample_sequences(np.random.default_rng(0), 50, length)
    episodes = np.repeat(np.arange(len(lengths)), lengths)[rows]
    assert (episodes == episodes[:, :1]).all()
    assert (np.diff(rows) == valid[:, 1:]).all()
    assert (valid.sum(axis=1) == np.minimum(np.array(lengths)[episodes[:, 0]], length)).all()


def test_sample_sequences_does_not_undersample_short_episodes_or_last_frames():
    rows, valid = make_replay_buffer([3, 60]).sample_sequences(np.random.default_rng(0), 40_000, 8)
    counts = np.bincount(rows[valid])
    assert counts[[3, 62]] / counts[30] == pytest.approx(1, abs=0.06)
    assert counts.min() > 0.94 * counts[30]


@given(LENGTHS, st.integers(1, 4))
def test_iter_episode_batches_yields_every_frame_once(lengths, batch_size):
    rows = [
        batch.rows[batch.valid]
        for batch in make_replay_buffer(lengths).iter_episode_batches(batch_size)
    ]
    assert sorted(np.concatenate(rows)) == list(range(sum(lengths)))


def test_split_held_out_selects_one_in_twenty_and_is_stable_under_appending():
    training, held_out = make_replay_buffer([5] * 40).split_held_out()
    assert len(held_out.episode_starts) == 2
    assert sorted([*training.episode_starts, *held_out.episode_starts]) == list(range(0, 200, 5))
    later_training, later_held_out = make_replay_buffer([5] * 67).split_held_out()
    assert set(training.episode_starts) < set(later_training.episode_starts)
    assert set(held_out.episode_starts) < set(later_held_out.episode_starts)
    sampled_starts = training.sample_sequences(np.random.default_rng(0), 500, 3).rows // 5 * 5
    assert set(sampled_starts.ravel()) == set(training.episode_starts)


def test_compute_priority_mask_selects_newest_episodes():
    replay = make_replay_buffer([5, 4, 3, 2, 6])
    assert replay.compute_priority_mask(8).tolist() == [False, False, False, True, True]
    assert replay.compute_priority_mask(9).tolist() == [False, False, True, True, True]


def test_compute_priority_mask_adds_a_bounded_uniform_sample_of_imported_episodes():
    collected_mask, imported_mask = np.split(
        make_replay_buffer([2] * 1100, imported_count=1000).compute_priority_mask(160), [100]
    )
    assert collected_mask.tolist() == [False] * 20 + [True] * 80
    assert imported_mask.sum() == 20
    assert np.flatnonzero(imported_mask).mean() == pytest.approx(500, abs=200)


@given(LENGTHS, st.integers(2, 200))
@example([6, 2], 6)
def test_subsample_episodes_keeps_whole_episodes_including_the_newest(lengths, frame_count):
    rows = np.arange(sum(lengths))
    replay = replace(make_replay_buffer(lengths), packed_frames=create_frames(command=rows))
    subset = replay.subsample_episodes(frame_count)
    original_starts = subset.packed_frames.command[subset.episode_starts]
    assert dict(zip(original_starts, subset.episode_lengths, strict=True)).items() <= (
        dict(zip(replay.episode_starts, lengths, strict=True)).items()
    )
    for start, length, original_start in zip(
        subset.episode_starts, subset.episode_lengths, original_starts, strict=True
    ):
        assert (
            subset.packed_frames.command[start : start + length]
            == original_start + np.arange(length)
        ).all()
    assert (
        min(frame_count, len(rows))
        <= len(subset.packed_frames.command)
        < frame_count + max(lengths)
    )
    # Prioritized episodes are taken in random order, so the others may reach `frame_count` first.
    is_prioritized = replay.compute_priority_mask(frame_count // 2)
    if replay.episode_lengths[is_prioritized][:-1].sum() < frame_count:
        assert original_starts[-1] == replay.episode_starts[-1]


def test_subsample_episodes_also_samples_older_episodes():
    replay = replace(
        make_replay_buffer([2] * 1000), packed_frames=create_frames(command=np.arange(2000))
    )
    rows = replay.subsample_episodes(400).packed_frames.command
    assert rows[-200:].tolist() == list(range(1800, 2000))
    assert rows[:-200].mean() == pytest.approx(900, abs=150)
