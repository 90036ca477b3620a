import numpy as np
import pytest

from helpers.rosbags import (
    SPEED,
    TURN_RATE,
    compute_circle_pose,
    decode_mask_times,
    import_bag,
    make_camera_messages,
    make_command_messages,
    make_goal_messages,
    make_imu_messages,
    make_log_messages,
    make_odometry_messages,
    stream_commands,
)
from latentnav.data.formats.rosbag import resampling
from latentnav.utils.exceptions import FormatError

FRAME_TIMES = np.arange(9) / 4
STEP_MOTION = (
    SPEED / TURN_RATE * np.sin(TURN_RATE / 4),
    SPEED / TURN_RATE * (1 - np.cos(TURN_RATE / 4)),
    TURN_RATE / 4,
)


def approximate_array(expected, tolerance=1e-4):
    return pytest.approx(np.array(expected), abs=tolerance)


@pytest.mark.parametrize("name", ["run.bag", "recording"])
def test_circular_motion_is_resampled_at_4_hz_despite_image_latency(tmp_path, name):
    delayed_images = [
        message._replace(arrival=message.arrival + 0.3 * (index % 2))
        for index, message in enumerate(make_camera_messages(latency=0.1))
    ]
    (episode,), _ = import_bag(
        tmp_path / name,
        delayed_images + make_imu_messages() + make_odometry_messages() + stream_commands(),
    )
    frames = episode.frames
    assert decode_mask_times(episode) == approximate_array(FRAME_TIMES)
    assert frames.tilt == approximate_array(np.outer(FRAME_TIMES, (0.01, -0.02)))
    assert frames.command == approximate_array([(0, 0, 0)] + [(0.4, 0, 0.375)] * 8)
    assert frames.motion == approximate_array([(0, 0, 0)] + [STEP_MOTION] * 8)
    assert frames.pose[-1] == approximate_array(
        np.subtract(compute_circle_pose(2), (0, 0, 2 * np.pi))
    )
    assert (episode.outcome, frames.goal, frames.clearance) == ("timeout", None, None)


@pytest.mark.parametrize(
    ("timeout", "expected_left"),
    [
        (None, [0, 0, 0.5, 0.5, 0.1, 0]),
        (9, [0, 0, 0.5, 0.5, 0.1, 0]),
        (0.3, [0, 0, 0.5, 0.1, 0, 0]),
    ],
)
def test_command_is_averaged_over_the_preceding_step(bag, timeout, expected_left):
    commands = make_command_messages(0.25, (0, 0.1, 0)) + make_command_messages(0.8, (0, 0, 0))
    (episode,), _ = import_bag(
        bag, make_camera_messages() + make_imu_messages() + commands, command_timeout=timeout
    )
    assert episode.frames.command[:6, 1] == approximate_array(expected_left)


def test_gaps_split_episodes_and_short_episodes_are_kept(bag):
    episodes, _ = import_bag(
        bag,
        make_log_messages(0, 1)
        + make_log_messages(3.1, 3.35)
        + make_log_messages(5, 5)
        + make_log_messages(7, 7.5),
    )
    assert list(map(decode_mask_times, episodes)) == [
        [0, 0.25, 0.5, 0.75, 1],
        [3.1, 3.35],
        [5],
        [7, 7.25, 7.5],
    ]
    assert {episode.outcome for episode in episodes} == {"timeout"}


def test_early_last_image_is_kept_with_extrapolated_motion(bag):
    images = make_camera_messages(0, 1.75, rate=4) + make_camera_messages(1.9, 1.9)
    (episode,), _ = import_bag(
        bag,
        images + make_imu_messages(0, 1.9) + make_odometry_messages(0, 1.88) + stream_commands(),
    )
    assert decode_mask_times(episode)[-1] == 1.9
    assert episode.frames.motion[-1] == approximate_array(STEP_MOTION, 2e-3)


def test_odometry_is_not_interpolated_across_gaps_or_resets(bag):
    poses = (
        make_odometry_messages(0, 0.4)
        + make_odometry_messages(1.6, 2)
        + make_odometry_messages(2.04, 3, lambda time: (9 + SPEED * time, 0, 0))
    )
    episodes, notes = import_bag(
        bag,
        make_camera_messages(0, 3, rate=4)
        + make_imu_messages(0, 3)
        + poses
        + stream_commands(0, 3),
    )
    assert list(map(decode_mask_times, episodes)) == [
        [0, 0.25, 0.5],
        [1.5, 1.75, 2],
        [2.25, 2.5, 2.75, 3],
    ]
    assert max(abs(episode.frames.motion[:, 0]).max() for episode in episodes) < 0.051
    assert "omitted 3 images" in notes


def test_commands_are_converted_to_slow_simulated_time(bag):
    messages = (
        make_camera_messages() + make_imu_messages() + make_odometry_messages() + stream_commands(1)
    )
    (episode,), _ = import_bag(
        bag, [message._replace(arrival=500 + 3 * message.arrival) for message in messages]
    )
    assert decode_mask_times(episode) == approximate_array(FRAME_TIMES)
    assert episode.frames.command[:, 0] == approximate_array([0] * 5 + [0.4] * 4)


def test_unstamped_messages_use_arrival_time(bag):
    (episode,), _ = import_bag(
        bag,
        [
            message._replace(fields=message.fields | {"header": {}})
            for message in make_log_messages()
        ],
    )
    assert decode_mask_times(episode) == approximate_array(FRAME_TIMES)


def test_fall_ends_an_episode_and_recovery_starts_the_next(bag):
    tilts = make_imu_messages(tilt=lambda time: (0, 1.5 * (0.65 < time < 1.35)))
    episodes, notes = import_bag(bag, make_camera_messages() + tilts + stream_commands())
    assert list(map(decode_mask_times, episodes)) == [[0, 0.25, 0.5, 0.75], [1.5, 1.75, 2]]
    assert [episode.outcome for episode in episodes] == ["fall", "timeout"]
    assert "omitted 2 frames" in notes


@pytest.mark.parametrize(
    "first_goal", [make_goal_messages(0, 0.5, 0.5), make_goal_messages(0.4, 0.42, 0.5, "base_link")]
)
def test_goal_is_fixed_in_odometry_frame_and_new_goal_starts_an_episode(bag, first_goal):
    straight_odometry = make_odometry_messages(pose=lambda time: (SPEED * time, 0, 0))
    messages = (
        make_camera_messages(rate=4) + make_imu_messages() + stream_commands() + straight_odometry
    )
    frame = first_goal[0].fields["header"]["frame_id"]
    second_goal = make_goal_messages(1.1, 0.6 if frame == "odom" else 0.38, -0.2, frame)
    first_episode, second_episode = import_bag(bag, messages + first_goal + second_goal)[0]
    forward = 0.5 - SPEED * FRAME_TIMES[:5]
    assert first_episode.frames.goal == approximate_array(
        np.c_[np.hypot(forward, 0.5), np.arctan2(0.5, forward)]
    )
    assert second_episode.frames.goal[-1] == approximate_array((0.2 * 2**0.5, -np.pi / 4))
    assert (first_episode.outcome, second_episode.outcome) == ("timeout", "success")


def test_base_frame_goal_is_interpolated_without_odometry(bag):
    detections = [
        message
        for time in (0, 0.5, 1, 1.5, 2)
        for message in make_goal_messages(time, 0, 3 - time, "base_footprint")
    ]
    (episode,), notes = import_bag(
        bag, make_camera_messages() + make_imu_messages() + stream_commands() + detections
    )
    assert episode.frames.goal == approximate_array([(3 - time, np.pi / 2) for time in FRAME_TIMES])
    assert episode.frames.motion is None
    assert "no odometry" in notes


def test_long_segment_is_split_without_losing_steps(bag, monkeypatch):
    monkeypatch.setattr(resampling, "MAX_SEGMENT_STEPS", 4)
    episodes, _ = import_bag(bag, make_log_messages(0, 2.25))
    assert [(times[0], times[-1]) for times in map(decode_mask_times, episodes)] == [
        (0, 1),
        (1, 2),
        (2, 2.25),
    ]


def test_camera_period_above_max_gap_is_rejected(bag):
    with pytest.raises(FormatError, match="--max-gap"):
        import_bag(bag, make_camera_messages(rate=1) + make_imu_messages() + stream_commands())
    assert import_bag(bag, max_gap=1.5)[0][0].steps == 8
