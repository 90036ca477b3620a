"""Builders of ROS messages and bags for a robot that walks a circle at known velocities."""

import numpy as np
from benchmarks import recorder
from benchmarks.recorder import Message

from helpers.builders import CAMERA
from latentnav.data.formats.common import DatasetImportOptions
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.reader import read_bag_episodes
from latentnav.runtime.perception.segmentation import ColorKey

SPEED, TURN_RATE, FIRST_YAW = 0.2, 0.3, 3.0  # m/s, rad/s, and rad, so that the yaw passes π
GAINS = (0.5, 0.2, 0.8)
BLUE_COLOR_KEY = ColorKey((190, 260))
IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
IMU, ODOMETRY, TWIST = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry", "geometry_msgs/msg/Twist"


def compute_circle_pose(time):
    yaw, radius = FIRST_YAW + TURN_RATE * time, SPEED / TURN_RATE
    return radius * np.sin(yaw), -radius * np.cos(yaw), yaw


def encode_time_as_mask(time):
    """Return a mask with one pixel set for every 0.05 s of `time`."""
    return np.uint8(255) * (np.arange(64 * 64) < round(20 * time)).reshape(64, 64)


def decode_mask_times(episode):
    return (episode.frames.mask.sum((1, 2)) / 20).tolist()


def make_timestamps(start, stop, rate):
    return start + np.arange(round((stop - start) * rate) + 1) / rate


def make_camera_messages(start=0, stop=2, rate=20, latency=0.0):
    return [
        Message(
            t + latency,
            "/camera/image",
            IMAGE,
            recorder.make_image_fields(t, encode_time_as_mask(t), "mono8"),
        )
        for t in make_timestamps(start, stop, rate)
    ]


def make_imu_messages(start=0, stop=2, tilt=lambda t: (0.01 * t, -0.02 * t)):
    return [
        Message(t, "/imu", IMU, recorder.make_imu_fields(t, *tilt(t), 2))
        for t in make_timestamps(start, stop, 10)
    ]


def make_odometry_messages(start=0, stop=2, pose=compute_circle_pose):
    return [
        Message(t, "/odom", ODOMETRY, recorder.make_odometry_fields(t, *pose(t)))
        for t in make_timestamps(start, stop, 25)
    ]


def make_command_messages(time=0, velocity=(SPEED, 0, TURN_RATE), topic="/cmd_vel"):
    return [Message(time, topic, TWIST, recorder.make_twist_fields(*velocity))]


def stream_commands(start=0, stop=2, velocity=(SPEED, 0, TURN_RATE)):
    return [
        message
        for time in make_timestamps(start, stop, 4)
        for message in make_command_messages(time, velocity)
    ]


def set_frame(messages, frame):
    return [
        message._replace(
            fields=message.fields | {"header": message.fields["header"] | {"frame_id": frame}}
        )
        for message in messages
    ]


def build_images(pixels_at, encoding, start=0, stop=2, topic="/camera/image"):
    return [
        Message(time, topic, IMAGE, recorder.make_image_fields(time, pixels_at(time), encoding))
        for time in make_timestamps(start, stop, 4)
    ]


def build_tf_static(*transforms):
    """Return a /tf_static message. Each transform is (parent, child, roll, pitch, yaw)."""
    fields = {
        "transforms": [recorder.make_transform_fields(*transform) for transform in transforms]
    }
    return [Message(0, "/tf_static", "tf2_msgs/msg/TFMessage", fields)]


def make_goal_messages(time, x, y, frame="odom"):
    fields = recorder.make_pose_fields(time, frame, x, y)
    return [Message(time, "/goal", "geometry_msgs/msg/PoseStamped", fields)]


def make_log_messages(start=0, stop=2):
    sensors = (
        make_camera_messages(start, stop)
        + make_imu_messages(start, stop)
        + make_odometry_messages(start, stop)
    )
    return sensors + stream_commands(start, stop)


def import_bag(path, messages=None, names=None, **settings):
    """Return the episodes and the notes of `path`, which may be a list of paths."""
    if messages is not None:
        recorder.write_bag(path, messages)
    notes, options = [], DatasetImportOptions(names or {}, log=LogConfig(CAMERA, GAINS, **settings))
    paths = path if isinstance(path, list) else [path]
    return list(read_bag_episodes(paths, options, notes.append)), " ".join(notes)
