"""The first pass over a bag, which extracts each topic's numeric values on a common clock."""

from array import array
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentnav.data.formats.common import NoteCallback, count_progress
from latentnav.data.formats.rosbag.bag import Bag, Topics
from latentnav.data.formats.rosbag.clock import Clock, Timestamps
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.transforms import (
    StaticTransforms,
    require_level_trunk,
    resolve_imu_mounting,
)
from latentnav.runtime.ros.conversions import (
    DEFAULT_BASE_FRAMES,
    NED_SUFFIX,
    check_odometry_frame,
    get_frame,
    get_pose_2d,
    get_position,
    get_roll_pitch,
    is_base_frame,
    require_finite,
)
from latentnav.utils.exceptions import FormatError, UserError

type Parser = Callable[[Any], tuple[float, ...]]  # an empty result skips the message


class TimeSeries(NamedTuple):
    """One topic's values, sorted by time."""

    times: np.ndarray  # (N,) s, in order
    values: np.ndarray  # (N, width)

    def find_latest_indices(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the last message at or before each time, or else 0."""
        return (np.searchsorted(self.times, times, side="right") - 1).clip(min=0)

    def interpolate_values(self, times: np.ndarray) -> np.ndarray:
        """Return (len(times), width) values, which are constant beyond the series' ends."""
        return np.stack([np.interp(times, self.times, column) for column in self.values.T], -1)


class BagTimeSeries(NamedTuple):
    """The time series of each role, in m, rad and s. A role without a topic is None."""

    camera: TimeSeries  # each image's index in its topic, and its checksum
    tilt: TimeSeries | None  # the trunk's roll and pitch
    velocity: TimeSeries  # as commanded: m/s forward, m/s left, rad/s
    pose: TimeSeries | None  # x, y and unwrapped yaw
    goal: TimeSeries | None  # x and y
    goal_is_relative: bool  # in the base frame, and not the odometry's


def read_time_series(
    bag: Bag,
    topics: Topics,
    transforms: StaticTransforms,
    compute_checksum: Callable[[Any], float],
    config: LogConfig,
    note: NoteCallback,
) -> BagTimeSeries:
    """Read the time series of all selected topics, without keeping any pixels.

    Args:
        bag: The recording.
        topics: The topic of each role.
        transforms: The static transforms, which give the IMU's mounting.
        compute_checksum: Reduces an image message to a number, to detect frozen images.
        config: The import options.
        note: Receives a note for each topic whose header stamps are rejected.
    """
    is_relative = _is_goal_relative(bag, topics, config.base_frame)
    mounting = resolve_imu_mounting(bag, topics.imu, transforms, config) if topics.imu else None
    parsers: dict[str | None, Parser] = {
        topics.imu: lambda message: get_roll_pitch(message, mounting) or (),
        topics.odometry: partial(_parse_pose, bag, topics, config.base_frame),
        topics.camera: lambda message: (compute_checksum(message),),
        topics.command: _parse_velocity,
        topics.goal: get_position,
    }
    timestamps, values = _read_topics(bag, {key: value for key, value in parsers.items() if key})
    values[topics.camera] = np.c_[np.arange(len(values[topics.camera])), values[topics.camera]]
    if topics.imu and config.imu_mounting is None:
        require_level_trunk(bag, topics.imu, values[topics.imu])

    sensors = [topic for topic in (topics.imu, topics.odometry, topics.camera) if topic]
    clock = Clock(bag.name, [timestamps[topic] for topic in sensors], config.timestamps)
    series_by_topic: dict[str | None, TimeSeries] = {}
    for topic, topic_times in timestamps.items():
        if topic in sensors or (topic == topics.goal and is_relative):
            times = clock.compute_measurement_times(topic_times)
        else:  # a command or a fixed goal takes effect when it is received
            times = clock.convert_arrivals(topic_times.arrivals)
        order = np.argsort(times, kind="stable")
        series_by_topic[topic] = TimeSeries(times[order], values[topic][order])
    for topic in clock.unsynchronized_topics:
        note(f"the stamps of {topic} are not on the robot's clock, so its arrival times were used")

    tilt, pose, goal = map(series_by_topic.get, (topics.imu, topics.odometry, topics.goal))
    if pose:
        pose.values[:, 2] = np.unwrap(pose.values[:, 2])
    return BagTimeSeries(
        series_by_topic[topics.camera],
        tilt,
        series_by_topic[topics.command],
        pose,
        goal,
        is_relative,
    )


def _read_topics(
    bag: Bag, parsers: dict[str, Parser]
) -> tuple[dict[str, Timestamps], dict[str, np.ndarray]]:
    rows, widths = {topic: array("d") for topic in parsers}, {}
    message_count = sum(bag.topics[topic].message_count for topic in parsers)
    with count_progress("messages", message_count, min_total=20_000) as advance:
        for topic, arrival, content in bag.read_messages(parsers):
            advance()
            try:
                values = parsers[topic](content)
            except UserError:
                raise
            except (ValueError, AttributeError) as error:
                raise FormatError(
                    f"{bag.name}: {topic} at {arrival:.2f} s: {error}; "
                    "filter such messages out of the bag"
                ) from None
            if values:
                rows[topic].extend((arrival, bag.get_stamp(content), *values))
                widths[topic] = 2 + len(values)
    if empty_topics := [topic for topic in parsers if topic not in widths]:
        raise FormatError(
            f"{bag.name}: {empty_topics[0]} has no estimate; for an IMU, record the output of an "
            "orientation filter, or pass --map imu=none to treat the robot as level"
        )
    tables = {topic: np.frombuffer(rows[topic]).reshape(-1, widths[topic]) for topic in parsers}
    return (
        {topic: Timestamps(topic, table[:, 0], table[:, 1]) for topic, table in tables.items()},
        {topic: table[:, 2:] for topic, table in tables.items()},
    )


def _parse_pose(
    bag: Bag, topics: Topics, base_frame: str | None, message: Any
) -> tuple[float, ...]:
    if get_frame(message).endswith(NED_SUFFIX):
        raise FormatError(
            f"{bag.name}: {topics.odometry} is in the frame '{get_frame(message)}', whose z points "
            "down; choose a topic with z up (REP 103) with --map odometry=TOPIC, or odometry=none"
        )
    # With --base-frame, the user states which frame an empty child_frame_id means.
    if hasattr(message, "child_frame_id") and (message.child_frame_id or not base_frame):
        try:
            check_odometry_frame(message, base_frame)
        except ValueError as error:
            raise FormatError(f"{bag.name}: {topics.odometry}: {error}") from None
    return get_pose_2d(message)


def _parse_velocity(message: Any) -> tuple[float, ...]:
    twist = getattr(message, "twist", message)
    return require_finite(twist.linear.x, twist.linear.y, twist.angular.z)


def _is_goal_relative(bag: Bag, topics: Topics, base_frame: str | None) -> bool:
    if topics.goal is None:
        return False
    frames = {get_frame(message.content) for message in bag.read_messages([topics.goal])}
    if topics.odometry and frames == {get_frame(bag.read_first_message(topics.odometry))}:
        return False
    if all(is_base_frame(frame, base_frame) for frame in frames):
        return True
    raise FormatError(
        f"{bag.name}: {topics.goal} is in the frame '{' and '.join(sorted(frames))}', which is "
        f"neither the base frame '{base_frame or DEFAULT_BASE_FRAMES[0]}' nor the odometry's; pass "
        "--base-frame, --map odometry to a pose in that frame, or --map goal=none"
    )
