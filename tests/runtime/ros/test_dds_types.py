"""The DDS types against rosbags, which holds ROS 2's own message definitions."""

import dataclasses
from itertools import count

import numpy as np
import pytest
from benchmarks.recorder import build_message
from rosbags.typesys import Stores, get_typestore

from helpers.ros_peer import MESSAGE_TYPES

pytest.importorskip("cyclonedds", reason="needs pip install '.[ros2]'")

from latentnav.runtime.ros import dds_types

PUBLISHED_TYPES = [
    "geometry_msgs/msg/Twist",
    "geometry_msgs/msg/TwistStamped",
    "std_msgs/msg/String",
]


def fill_with_unique_values(value, numbers):
    """Return a copy of a message with a distinct value in every field."""
    if dataclasses.is_dataclass(value):
        return type(value)(
            **{
                name: fill_with_unique_values(field, numbers)
                for name, field in get_fields(value).items()
            }
        )
    if isinstance(value, np.ndarray):
        return np.array([next(numbers) for _ in range(len(value) or 5)], value.dtype)
    return f"text {next(numbers)}" if isinstance(value, str) else next(numbers)


def get_fields(message):
    return {name: value for name, value in vars(message).items() if name != "__msgtype__"}


def convert_to_builtins(value):
    if dataclasses.is_dataclass(value):
        return {name: convert_to_builtins(field) for name, field in get_fields(value).items()}
    return list(value) if isinstance(value, np.ndarray | bytes) else value


@pytest.mark.parametrize("release", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
@pytest.mark.parametrize("message_type", [*MESSAGE_TYPES.values(), *PUBLISHED_TYPES])
def test_dds_types_round_trip_with_the_ros2_definitions(message_type, release):
    typestore, (package, _, name) = get_typestore(release), message_type.split("/")
    dds_type, message = (
        getattr(dds_types, name),
        fill_with_unique_values(build_message(message_type, {}), count(1)),
    )
    assert dds_type.__idl_typename__ == f"{package}::msg::dds_::{name}_"
    decoded = dds_type.deserialize(bytes(typestore.serialize_cdr(message, message_type)))
    if name != "Empty":  # its single byte is a placeholder
        assert convert_to_builtins(decoded) == convert_to_builtins(message)
        assert convert_to_builtins(
            typestore.deserialize_cdr(decoded.serialize(), message_type)
        ) == convert_to_builtins(message)
