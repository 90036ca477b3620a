import math
import sys

import pytest
from benchmarks.recorder import Message, make_header, make_twist_fields, write_bag

from helpers.rosbags import (
    IMU,
    import_bag,
    make_camera_messages,
    make_command_messages,
    make_goal_messages,
    make_imu_messages,
    make_log_messages,
    make_odometry_messages,
)
from latentnav.utils.exceptions import ConfigError, DependencyError, FormatError

BASE_MESSAGES = make_camera_messages(0, 0.25) + make_command_messages()
STAMPED_TWIST = Message(
    0,
    "/safe",
    "geometry_msgs/msg/TwistStamped",
    {"header": make_header(0), "twist": make_twist_fields(0.1, 0, 0)},
)
IMU_FIELDS_WITHOUT_ORIENTATION = {"orientation": {"w": 1}, "orientation_covariance": [-1] + [0] * 8}


def set_topic(messages, topic):
    return [message._replace(topic=topic) for message in messages]


def test_select_topics_prefers_masks_and_requires_map_for_ambiguous_role(bag):
    messages = (
        BASE_MESSAGES + set_topic(make_camera_messages(0, 0.25), "/camera/mask") + [STAMPED_TWIST]
    )
    with pytest.raises(FormatError, match=r"/cmd_vel or /safe.*--map command="):
        import_bag(bag, messages, {"imu": "none"})
    (episode,), notes = import_bag(bag, names={"command": "/safe", "imu": ""})
    assert "read mask=/camera/mask, command=/safe" in notes
    assert episode.frames.command[1, 0] == pytest.approx(0.2)
    assert not episode.frames.tilt.any()


@pytest.mark.parametrize(
    ("extra_messages", "names", "cause"),
    [
        ([], {}, r"no Imu.*--map imu=none.*\n.* /camera/image \(Image\), /cmd_vel"),
        (
            make_imu_messages() + make_command_messages(1, (math.nan, 0, 0)),
            {},
            r"/cmd_vel at 1\.00 s: .*NaN",
        ),
        ([Message(0, "/imu", IMU, IMU_FIELDS_WITHOUT_ORIENTATION)], {}, "/imu .*no estimate"),
        (make_imu_messages(tilt=lambda time: (3.1, 0)), {}, "upside down"),
        (make_imu_messages(5, 6), {}, "--max-gap"),
        (
            make_imu_messages()
            + make_odometry_messages(0, 0.3)
            + make_goal_messages(0, 1, 1, "map"),
            {},
            "/goal .*'map'",
        ),
    ],
)
def test_unusable_bag_is_rejected(bag, extra_messages, names, cause):
    with pytest.raises(FormatError, match=cause):
        import_bag(bag, BASE_MESSAGES + extra_messages, names)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"imu": "/imu2"}, "/imu2.*'/imu'"),
        ({"comand": "/cmd_vel"}, "comand.*'command'"),
        ({"odometry": "/imu"}, "/imu .*Imu.* odometry"),
    ],
)
def test_select_topics_rejects_invalid_mapping(bag, names, cause):
    with pytest.raises(ConfigError, match=cause):
        import_bag(bag, BASE_MESSAGES + make_imu_messages(), names)


@pytest.mark.parametrize("name", ["run.bag", "recording"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.99])
def test_truncated_file_is_rejected(tmp_path, name, kept_fraction):
    path = write_bag(tmp_path / name, make_log_messages(0, 0.25))
    file = next(path.glob("*.mcap"), path)
    file.write_bytes(file.read_bytes()[: int(kept_fraction * file.stat().st_size)])
    with pytest.raises(FormatError, match=f"{file.name}: truncated"):
        import_bag(file)


def test_missing_rosbags_raises_dependency_error(bag, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(DependencyError, match="pip install rosbags"):
        import_bag(bag)
