"""Split recordings, and ROS 2 storage files without their metadata."""

from compression import zstd
from itertools import pairwise

import numpy as np
import pytest
from benchmarks.recorder import write_bag

from helpers.rosbags import decode_mask_times, import_bag, make_goal_messages, make_log_messages
from latentnav.task.types import get_present_fields
from latentnav.utils.exceptions import FormatError

MESSAGES = make_log_messages(0, 1.5) + make_goal_messages(0, 3, 1)


def record_parts(directory, messages, suffix=".bag", boundaries=(0, 0.55, 1.05, 9)):
    directory.mkdir()
    paths = []
    for index, (start, stop) in enumerate(pairwise(boundaries), 9):
        part = [message for message in messages if start <= message.arrival < stop]
        path = write_bag(directory / f"run_{index}{suffix}", part)
        paths.append(next(path.glob("*.mcap"), path))
    return paths


def assert_equals_whole_recording(tmp_path, paths):
    (expected,), _ = import_bag(tmp_path / "whole.bag", MESSAGES)
    (episode,), _ = import_bag(paths)
    for name, values in get_present_fields(expected.frames).items():
        np.testing.assert_allclose(getattr(episode.frames, name), values, atol=1e-9)


@pytest.mark.parametrize("suffix", [".bag", ""], ids=["ros1", "ros2"])
def test_parts_in_any_order_equal_the_whole_recording(tmp_path, suffix):
    first, second, third = record_parts(tmp_path / "parts", MESSAGES, suffix)
    assert_equals_whole_recording(tmp_path, [third, first, second])


def test_empty_last_part_is_skipped(tmp_path):
    paths = record_parts(tmp_path / "parts", MESSAGES, "", (0, 1, 2, 3))
    assert_equals_whole_recording(tmp_path, paths)


@pytest.mark.parametrize("second_start", [0, 0.25, 5], ids=["same time", "overlap", "later"])
def test_separate_recordings_keep_their_order_and_share_no_goal(tmp_path, second_start):
    first = write_bag(
        tmp_path / "run_0.bag", make_log_messages(0, 0.5) + make_goal_messages(0, 3, 1)
    )
    second = write_bag(tmp_path / "run_1.bag", make_log_messages(second_start, second_start + 0.5))
    episodes, _ = import_bag([second, first])
    assert [decode_mask_times(episode)[0] for episode in episodes] == [second_start, 0]
    assert [episode.frames.goal is None for episode in episodes] == [True, False]


def test_simultaneous_split_recordings_are_not_interleaved(tmp_path):
    first = record_parts(tmp_path / "robot1", MESSAGES, boundaries=(0, 0.55, 9))
    second = record_parts(tmp_path / "robot2", make_log_messages(0, 1), boundaries=(0, 0.55, 9))
    episodes, _ = import_bag([first[0], second[1], second[0], first[1]])
    assert [episode.steps for episode in episodes] == [6, 4]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_compressed_storage_file_is_read_without_metadata(tmp_path, storage, compression):
    directory = write_bag(tmp_path / "run", MESSAGES, storage, compression)
    (directory / "metadata.yaml").unlink()
    assert_equals_whole_recording(tmp_path, list(directory.iterdir()))


def test_decompressed_copy_is_not_imported_twice(tmp_path):
    (path,) = write_bag(tmp_path / "run", MESSAGES, "SQLITE3", "FILE").glob("*.zstd")
    path.with_suffix("").write_bytes(zstd.decompress(path.read_bytes()))
    assert_equals_whole_recording(tmp_path, [path.with_suffix(""), path])


def test_truncated_zstd_file_is_rejected(tmp_path):
    (path,) = write_bag(tmp_path / "run", MESSAGES, "SQLITE3", "FILE").glob("*.zstd")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(FormatError, match=r"run\.db3\.zstd: truncated"):
        import_bag(path)
