"""Frozen, blind and uncommanded images are omitted, which splits an episode."""

import numpy as np
import pytest

from helpers.rosbags import (
    BLUE_COLOR_KEY,
    build_images,
    decode_mask_times,
    encode_time_as_mask,
    import_bag,
    make_camera_messages,
    make_imu_messages,
    make_odometry_messages,
    stream_commands,
)
from latentnav.utils.exceptions import FormatError

COLOR_OPTIONS = {"names": {"camera_info": "none"}, "colour_key": BLUE_COLOR_KEY}
WALKING_MESSAGES = make_imu_messages(0, 4) + stream_commands(0, 4)


def render_color(time):
    """Return a gray image whose first 8 + 4 * time rows are blue."""
    pixels = np.full((64, 64, 3), 150, np.uint8)
    pixels[: 8 + round(4 * time)] = (20, 40, 200)
    return pixels


def decode_color_times(episode):
    return ((episode.frames.mask.sum((1, 2)) / 64 - 8) / 4).tolist()


def freeze_time(time):
    return 0.5 if 0.5 <= time < 3.5 else time


@pytest.mark.parametrize("poses", [make_odometry_messages(0, 4), []], ids=["odometry", "commands"])
def test_frozen_color_image_splits_the_episode(bag, poses):
    images = build_images(lambda time: render_color(freeze_time(time)), "rgb8", stop=4)
    episodes, notes = import_bag(bag, images + WALKING_MESSAGES + poses, **COLOR_OPTIONS)
    assert list(map(decode_color_times, episodes)) == [[0, 0.25, 0.5], [3.5, 3.75, 4]]
    assert "omitted 11 images that were frozen" in notes


def test_frozen_nonempty_mask_splits_the_episode(bag):
    images = build_images(lambda time: encode_time_as_mask(freeze_time(time)), "mono8", stop=4)
    episodes, _ = import_bag(bag, images + WALKING_MESSAGES + make_odometry_messages(0, 4))
    assert list(map(decode_mask_times, episodes)) == [[0, 0.25, 0.5], [3.5, 3.75, 4]]


@pytest.mark.parametrize(
    ("render_image", "encoding", "compute_pose"),
    [
        (lambda _: encode_time_as_mask(0), "mono8", lambda time: (0.4 * time, 0, 0.3 * time)),
        (lambda _: encode_time_as_mask(1), "mono8", lambda time: (0.1 * time, 0, 0)),
        (lambda _: render_color(0), "rgb8", lambda time: (0.01 * np.sin(9 * time), 0, 0)),
        (lambda time: render_color(time // 0.75), "rgb8", lambda time: (0.4 * time, 0, 0)),
    ],
    ids=["empty mask", "distant obstacle", "standing robot", "brief repeats"],
)
def test_plausible_repeats_are_kept(bag, render_image, encoding, compute_pose):
    messages = (
        build_images(render_image, encoding, stop=4)
        + WALKING_MESSAGES
        + make_odometry_messages(0, 4, compute_pose)
    )
    (episode,), _ = import_bag(bag, messages, **COLOR_OPTIONS)
    assert episode.steps == 16


def test_log_that_is_frozen_throughout_is_rejected(bag):
    images = build_images(lambda _: render_color(0), "rgb8")
    with pytest.raises(FormatError, match=r"/camera/image .*: .* 8 images .* frozen"):
        import_bag(bag, images + WALKING_MESSAGES, **COLOR_OPTIONS)


def test_blind_image_splits_the_episode_and_last_segment_keeps_the_outcome(bag):
    images = build_images(lambda time: render_color(time) * (time != 0.75), "rgb8")
    tilts = make_imu_messages(tilt=lambda time: (0, 1.5 * (time > 1.4)))
    episodes, notes = import_bag(bag, images + tilts + stream_commands(), **COLOR_OPTIONS)
    assert list(map(decode_color_times, episodes)) == [[0, 0.25, 0.5], [1, 1.25, 1.5]]
    assert [episode.outcome for episode in episodes] == ["timeout", "fall"]
    assert "omitted 1 frames whose image held no information" in notes


def test_log_that_is_blind_throughout_is_rejected(bag):
    images = build_images(lambda time: np.full((64, 64, 3), 4 * time, np.uint8), "rgb8")
    with pytest.raises(FormatError, match=r"/camera/image .*: .*uniform"):
        import_bag(bag, images + WALKING_MESSAGES, **COLOR_OPTIONS)


def test_motion_before_the_first_twist_is_omitted(bag):
    messages = (
        make_camera_messages(0, 4, rate=4)
        + make_imu_messages(0, 4)
        + make_odometry_messages(0, 4)
        + stream_commands(3.4, 4)
    )
    (episode,), notes = import_bag(bag, messages)
    assert decode_mask_times(episode) == [3.5, 3.75, 4]
    assert "omitted 14 images in which the robot moved before the first Twist" in notes
