"""ROS 2's messages as DDS types. Fields are in the order of their .msg files."""

from typing import Any

from cyclonedds.idl import make_idl_struct, types
from cyclonedds.idl.types import array, float64, int32, sequence, uint32

# A .msg's uint8 must be announced as an octet, which cyclonedds 0.10 calls uint8. What later
# releases call uint8 is another type, and 0.10 matches no topic that holds one.
byte = getattr(types, "byte", types.uint8)


def _define_message(name: str, **fields: Any) -> Any:
    """ROS 2 calls the message `package/Kind` `package::msg::dds_::Kind_` on the wire."""
    package, type_name = name.split("/")
    return make_idl_struct(type_name, f"{package}::msg::dds_::{type_name}_", fields)


Time = _define_message("builtin_interfaces/Time", sec=int32, nanosec=uint32)
Clock = _define_message("rosgraph_msgs/Clock", clock=Time)
Header = _define_message("std_msgs/Header", stamp=Time, frame_id=str)
String = _define_message("std_msgs/String", data=str)
Empty = _define_message("std_msgs/Empty", structure_needs_at_least_one_member=byte)
Vector3 = _define_message("geometry_msgs/Vector3", x=float64, y=float64, z=float64)
Point = _define_message("geometry_msgs/Point", x=float64, y=float64, z=float64)
Quaternion = _define_message("geometry_msgs/Quaternion", x=float64, y=float64, z=float64, w=float64)
Pose = _define_message("geometry_msgs/Pose", position=Point, orientation=Quaternion)
Twist = _define_message("geometry_msgs/Twist", linear=Vector3, angular=Vector3)
PointStamped = _define_message("geometry_msgs/PointStamped", header=Header, point=Point)
PoseStamped = _define_message("geometry_msgs/PoseStamped", header=Header, pose=Pose)
TwistStamped = _define_message("geometry_msgs/TwistStamped", header=Header, twist=Twist)
Odometry = _define_message(
    "nav_msgs/Odometry",
    header=Header,
    child_frame_id=str,
    pose=_define_message(
        "geometry_msgs/PoseWithCovariance", pose=Pose, covariance=array[float64, 36]
    ),
    twist=_define_message(
        "geometry_msgs/TwistWithCovariance", twist=Twist, covariance=array[float64, 36]
    ),
)
Imu = _define_message(
    "sensor_msgs/Imu",
    header=Header,
    orientation=Quaternion,
    orientation_covariance=array[float64, 9],
    angular_velocity=Vector3,
    angular_velocity_covariance=array[float64, 9],
    linear_acceleration=Vector3,
    linear_acceleration_covariance=array[float64, 9],
)

_LAYOUT = {
    "header": Header,
    "height": uint32,
    "width": uint32,
    "encoding": str,
    "is_bigendian": byte,
    "step": uint32,
}
# A sequence is decoded into a list with an int for each byte, and `bytes` cannot be announced as a
# topic's type. They are the same on the wire, so the one is announced and the other decoded.
Image = _define_message("sensor_msgs/Image", **_LAYOUT, data=sequence[byte])
Image.deserialize = _define_message("sensor_msgs/Image", **_LAYOUT, data=bytes).deserialize
