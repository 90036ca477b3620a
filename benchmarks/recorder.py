"""Write ROS bags without ROS: a .bag file for ROS 1, or an MCAP directory for ROS 2."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

EPOCH = 1_700_000_000  # s; times are counted from here


class Message(NamedTuple):
    arrival: float  # s
    topic: str
    message_type: str  # such as sensor_msgs/msg/Imu
    fields: dict[str, Any]  # nested, by their ROS 2 names; omitted fields are zero


def write_bag(
    path: Path, messages: Iterable[Message], storage: str = "MCAP", compression: str = "NONE"
) -> Path:
    """Write `messages`. For ROS 2, `storage` and `compression` name members of rosbags' enums."""
    ros1, connections = path.suffix == ".bag", {}
    typestore = _get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    if ros1:
        writer = rosbag1.Writer(path)
        writer.set_compression(writer.CompressionFormat.LZ4)
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for arrival, topic, message_type, fields in sorted(
            messages, key=lambda message: message.arrival
        ):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            writer.write(
                connections[topic],
                _to_nanoseconds(arrival),
                serialize_message(message_type, fields, ros1),
            )
    return path


def build_message(message_type: str, fields: dict[str, Any]) -> Any:
    """Return a ROS 2 message as rosbags would decode it."""
    return _build_from_fields(_get_typestore(Stores.ROS2_JAZZY), message_type, fields)


def serialize_message(message_type: str, fields: dict[str, Any], ros1: bool = False) -> bytes:
    typestore = _get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    encode = typestore.serialize_ros1 if ros1 else typestore.serialize_cdr
    return bytes(encode(_build_from_fields(typestore, message_type, fields), message_type))


def make_header(time: float, frame: str = "") -> dict[str, Any]:
    seconds, nanoseconds = divmod(_to_nanoseconds(time), 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame}


def make_image_fields(
    time: float, pixels: np.ndarray, encoding: str, padding: int = 0
) -> dict[str, Any]:
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1), [(0, 0), (0, padding)], constant_values=255)
    layout = {"height": height, "width": width, "step": rows.shape[1], "encoding": encoding}
    return {"header": make_header(time), "data": rows.ravel(), **layout}


def make_imu_fields(time: float, roll: float, pitch: float, yaw: float) -> dict[str, Any]:
    return {"header": make_header(time), "orientation": _make_quaternion_fields(roll, pitch, yaw)}


def make_odometry_fields(time: float, x: float, y: float, yaw: float) -> dict[str, Any]:
    pose = {"position": {"x": x, "y": y}, "orientation": _make_quaternion_fields(0, 0, yaw)}
    return {
        "header": make_header(time, "odom"),
        "child_frame_id": "base_link",
        "pose": {"pose": pose},
    }


def make_point_fields(time: float, frame: str, x: float, y: float) -> dict[str, Any]:
    return {"header": make_header(time, frame), "point": {"x": x, "y": y}}


def make_pose_fields(time: float, frame: str, x: float, y: float) -> dict[str, Any]:
    return {"header": make_header(time, frame), "pose": {"position": {"x": x, "y": y}}}


def make_twist_fields(forward: float, left: float, turn: float) -> dict[str, Any]:
    return {"linear": {"x": forward, "y": left}, "angular": {"z": turn}}


def make_transform_fields(
    parent: str, child: str, roll: float, pitch: float, yaw: float
) -> dict[str, Any]:
    rotation = {"rotation": _make_quaternion_fields(roll, pitch, yaw)}
    return {"header": make_header(0, parent), "child_frame_id": child, "transform": rotation}


def _make_quaternion_fields(roll: float, pitch: float, yaw: float) -> dict[str, float]:
    return dict(zip("xyzw", Rotation.from_euler("xyz", (roll, pitch, yaw)).as_quat(), strict=True))


def _to_nanoseconds(time: float) -> int:
    return EPOCH * 10**9 + round(time * 1e9)


_get_typestore = cache(get_typestore)


def _build_from_fields(typestore: Typestore, message_type: str, fields: dict[str, Any]) -> Any:
    values = {}
    for name, (node, detail) in typestore.fielddefs[message_type][1]:
        value = fields.get(name.lower())
        if node == Nodetype.NAME:
            value = _build_from_fields(typestore, detail, value or {})
        elif node == Nodetype.BASE:
            value = ("" if detail[0] == "string" else 0) if value is None else value
        elif detail[0][0] == Nodetype.NAME:
            value = [_build_from_fields(typestore, detail[0][1], item) for item in value or ()]
        else:
            (_, (base, _)), length = detail
            value = np.zeros(length, base) if value is None else np.asarray(value, base)
        values[name] = value
    return typestore.types[message_type](**values)
