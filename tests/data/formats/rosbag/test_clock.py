import numpy as np
import pytest
from benchmarks.recorder import make_header
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.rosbags import (
    decode_mask_times,
    import_bag,
    make_camera_messages,
    make_command_messages,
    make_imu_messages,
    make_odometry_messages,
    stream_commands,
)
from latentnav.data.formats.rosbag.clock import Clock, Timestamps
from latentnav.utils.exceptions import FormatError

FRAME_TIMES = [index / 4 for index in range(9)]


def delay_arrivals(messages, seconds):
    return [message._replace(arrival=message.arrival + seconds) for message in messages]


@pytest.mark.parametrize("offset", [-0.9, 0.2, 0.9, 3600])
def test_recorder_clock_offset_does_not_shift_commands(bag, offset):
    messages = (
        make_camera_messages(latency=0.08)
        + make_imu_messages()
        + make_odometry_messages()
        + stream_commands(1)
    )
    (episode,), _ = import_bag(bag, delay_arrivals(messages, offset))
    assert decode_mask_times(episode) == FRAME_TIMES
    assert episode.frames.command[:, 0] == pytest.approx([0] * 5 + [0.4] * 4, abs=1e-6)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.floats(0.5, 4))
def test_clock_inverts_any_offset_and_rate(offset, rate):
    stamps, expected = np.arange(100) / 50, np.array([0.013, 0.9, 1.7])
    clock = Clock("run.bag", [Timestamps("/imu", offset + rate * stamps, stamps)], None)
    assert clock.convert_arrivals(offset + rate * expected) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("camera_offset", [0.9, -60])
def test_camera_on_another_clock_is_timed_by_arrival(bag, camera_offset):
    images = [
        message._replace(
            fields=message.fields | {"header": make_header(message.arrival + camera_offset)}
        )
        for message in make_camera_messages()
    ]
    (episode,), notes = import_bag(bag, images + make_imu_messages() + stream_commands())
    assert episode.frames.tilt[:, 0] == pytest.approx(0.01 * np.array(decode_mask_times(episode)))
    assert "stamps of /camera/image are not on the robot's clock" in notes


def test_delay_that_may_be_latency_or_offset_requires_timestamps_option(bag):
    with pytest.raises(FormatError, match=r"/camera/image .* 0\.90 s .*/imu.*--timestamps"):
        import_bag(
            bag, make_camera_messages(latency=0.9) + make_imu_messages(0, 3) + stream_commands(0, 3)
        )
    for source, expected_roll in (("header", 0), ("arrival", 0.009)):
        (episode,), _ = import_bag(bag, timestamps=source)
        assert episode.frames.tilt[0, 0] == pytest.approx(expected_roll)


def test_decreasing_stamps_are_rejected(bag):
    tilts = make_imu_messages(0, 1) + delay_arrivals(make_imu_messages(0, 1), 1.1)
    with pytest.raises(
        FormatError, match=r"/imu at 1\.10 s: .* back by 1\.00 s.*--timestamps arrival"
    ):
        import_bag(bag, make_camera_messages() + tilts + stream_commands())
    assert decode_mask_times(import_bag(bag, timestamps="arrival")[0][0]) == FRAME_TIMES


def test_silence_after_nonzero_twist_requires_command_timeout(bag):
    with pytest.raises(FormatError, match=r"/cmd_vel .* 2\.0 s .*--command-timeout"):
        import_bag(bag, make_camera_messages() + make_imu_messages() + make_command_messages())
    for timeout, step_count in ((0.5, 2), (60, 8)):
        (episode,), _ = import_bag(bag, command_timeout=timeout)
        expected = [0] + [0.4] * step_count + [0] * (8 - step_count)
        assert episode.frames.command[:, 0] == pytest.approx(expected)
