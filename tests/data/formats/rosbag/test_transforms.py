"""The IMU mounting, and the coordinate frames of odometry and goals."""

import math

import numpy as np
import pytest
from benchmarks import recorder
from scipy.spatial.transform import Rotation

from helpers.rosbags import (
    IMU,
    build_tf_static,
    import_bag,
    make_camera_messages,
    make_command_messages,
    make_goal_messages,
    make_imu_messages,
    make_odometry_messages,
    set_frame,
)
from latentnav.utils.exceptions import FormatError

TILT = (0.05, -0.1)
BASE_MESSAGES = make_camera_messages(0, 0.5, rate=4) + make_command_messages()
ENU_TO_NED = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])


def build_rotation(*angles):
    return Rotation.from_euler("xyz", angles)


def build_mounted_imu(mounting, frame="imu_link"):
    orientation = build_rotation(*TILT, 1.0) * mounting
    if frame.endswith("_ned"):
        orientation = ENU_TO_NED * orientation
    angles = orientation.as_euler("xyz")
    messages = [
        recorder.Message(time, "/imu", IMU, recorder.make_imu_fields(time, *angles))
        for time in (0, 0.25, 0.5)
    ]
    return set_frame(messages, frame)


def assert_trunk_tilt(path, messages=None, **options):
    (episode,), _ = import_bag(path, messages, **options)
    assert episode.frames.tilt == pytest.approx(np.array([TILT] * 3), abs=1e-6)


@pytest.mark.parametrize("mounting", [(0, 0.436, 0), (math.pi, 0, 0), (-1.57, 0, -1.57)])
def test_tilted_imu_is_rejected_until_mounting_is_given(bag, mounting):
    with pytest.raises(FormatError, match=r"/imu .*median roll.*--imu-mounting"):
        import_bag(bag, BASE_MESSAGES + build_mounted_imu(build_rotation(*mounting)))
    assert_trunk_tilt(bag, imu_mounting=mounting)


@pytest.mark.parametrize("seed", range(4))
def test_mounting_is_composed_from_tf_static_through_a_common_ancestor(tmp_path, seed):
    base, head, sensor = np.random.default_rng(seed).uniform(-3, 3, (3, 3))
    transforms = build_tf_static(("pelvis", "/base_link", *base), ("pelvis", "head", *head))
    transforms += build_tf_static(("head", "camera_imu", *sensor))
    mounting = build_rotation(*base).inv() * build_rotation(*head) * build_rotation(*sensor)
    messages = BASE_MESSAGES + transforms + build_mounted_imu(mounting, "camera_imu")
    assert_trunk_tilt(tmp_path / "run", messages)


def test_imu_mounting_option_overrides_tf_static(tmp_path):
    messages = BASE_MESSAGES + build_tf_static(("base_link", "imu_link", 0, 1, 0))
    messages += build_mounted_imu(build_rotation(0, 0.3, 0))
    assert_trunk_tilt(tmp_path / "run", messages, imu_mounting=(0, 0.3, 0))


def test_imu_in_camera_frame_without_transform_is_rejected(tmp_path):
    cycle = build_tf_static(("head", "camera_imu", 0, 0, 0), ("camera_imu", "head", 0, 0, 0))
    with pytest.raises(FormatError, match=r"camera frame 'camera_imu'.*--imu-mounting"):
        import_bag(
            tmp_path / "run", BASE_MESSAGES + cycle + set_frame(make_imu_messages(), "camera_imu")
        )


@pytest.mark.parametrize(
    ("transforms", "yaw"),
    [
        ([], 0),
        ([("base_link", "imu_link", 0, 0, 1.5)], 1.5),
        ([("base_link", "imu_link_ned", math.pi, 0, 1.5)], 1.5),
    ],
)
def test_ned_imu_is_converted(tmp_path, transforms, yaw):
    tilts = build_mounted_imu(build_rotation(math.pi, 0, yaw), "imu_link_ned")
    assert_trunk_tilt(tmp_path / "run", BASE_MESSAGES + build_tf_static(*transforms) + tilts)


@pytest.mark.parametrize("child_frame", ["camera_optical", "robot2/base_link", ""])
def test_odometry_child_frame_must_be_the_base_frame(bag, child_frame):
    poses = [
        message._replace(fields=message.fields | {"child_frame_id": child_frame})
        for message in make_odometry_messages(0, 0.5)
    ]
    with pytest.raises(FormatError, match=f"/odom: .* is '{child_frame}'.*--base-frame$"):
        import_bag(bag, BASE_MESSAGES + make_imu_messages() + poses)
    assert import_bag(bag, base_frame=child_frame or "trunk")[0][0].steps == 2


def test_odometry_in_ned_frame_is_rejected(bag):
    with pytest.raises(FormatError, match=r"/odom .*'odom_ned'"):
        import_bag(
            bag,
            BASE_MESSAGES
            + make_imu_messages()
            + set_frame(make_odometry_messages(0, 0.5), "odom_ned"),
        )


def test_relative_goal_must_be_in_the_base_frame(bag):
    goals = make_goal_messages(0, 0, 2, "robot2/base_link") + make_goal_messages(
        0.5, 0, 2, "robot2/base_link"
    )
    with pytest.raises(FormatError, match=r"/goal .*'robot2/base_link'.*--base-frame"):
        import_bag(bag, BASE_MESSAGES + make_imu_messages() + goals)
    (episode,), _ = import_bag(bag, base_frame="/robot2/base_link")
    assert episode.frames.goal[-1] == pytest.approx((2, math.pi / 2))
