"""Reading of ROS 1 bags and ROS 2 recordings, and selection of the topic for each role.

This module uses `rosbags`, an optional dependency.
"""

import errno
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from compression import zstd
from contextlib import closing, contextmanager
from pathlib import Path
from posixpath import dirname
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from latentnav.runtime.ros.conversions import get_frame
from latentnav.utils.exceptions import ConfigError, DependencyError, FormatError, OutputError
from latentnav.utils.schema import format_unknown_choice

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

BAG_METADATA_FILE = "metadata.yaml"  # in a ROS 2 recording's directory
FILE_SUFFIXES = (".bag", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # a CDR message starts with a zero byte instead
IMAGE_MESSAGE_TYPES = ("Image", "CompressedImage")
MESSAGE_TYPES_BY_ROLE = {
    "mask": IMAGE_MESSAGE_TYPES,
    "image": IMAGE_MESSAGE_TYPES,
    "camera_info": ("CameraInfo",),
    "imu": ("Imu",),
    "command": ("Twist", "TwistStamped"),
    "odometry": ("Odometry", "PoseStamped", "PoseWithCovarianceStamped"),
    "goal": ("PoseStamped", "PointStamped"),
}
ROLE_ALIASES = {"odom": "odometry", "pose": "odometry", "tilt": "imu", "cmd_vel": "command"}


class Topic(NamedTuple):
    """The metadata of one topic in a bag."""

    message_type: str  # the message type without its package, such as Imu
    message_count: int


class Message(NamedTuple):
    """One deserialized message."""

    topic: str
    arrival: float  # s since the start of the bag, on the recorder's clock
    content: Any


def is_bag(path: Path) -> bool:
    """Return whether `path` is a ROS 1 bag, a ROS 2 recording, or a storage file of one."""
    return (
        (path / BAG_METADATA_FILE).is_file() if path.is_dir() else path.name.endswith(FILE_SUFFIXES)
    )


class Bag:
    """One recording, which may be split over several files. `name` identifies it in errors."""

    def __init__(self, paths: Sequence[Path], reader: AnyReader) -> None:
        self.name, self._paths, self._reader = _format_paths(paths), paths, reader
        self.start_ns, self.end_ns, self.is_ros2 = reader.start_time, reader.end_time, reader.is2
        self.topics: dict[str, Topic] = {
            name: Topic((info.msgtype or "mixed").rpartition("/")[2], info.msgcount)
            for name, info in reader.topics.items()
            if info.msgcount
        }

    def read_messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of `topics` in order of arrival."""
        reader = self._reader
        connections = [
            connection for connection in reader.connections if connection.topic in topics
        ]
        if not connections:  # rosbags would return every message
            return
        with _translate_errors(self._paths):
            for connection, time_ns, data in reader.messages(connections):
                # Only metadata.yaml declares per-message compression, and it may be missing.
                is_compressed = self.is_ros2 and data[:4] == ZSTD_MAGIC
                payload = zstd.decompress(data) if is_compressed else data
                content = reader.deserialize(payload, connection.msgtype)
                yield Message(connection.topic, (time_ns - self.start_ns) / 1e9, content)

    def read_first_message(self, topic: str) -> Any:
        return next(self.read_messages([topic])).content

    def get_stamp(self, content: Any) -> float:
        """Return the header's stamp in s since the start of the bag, or NaN if it is unset."""
        stamp = content.header.stamp if hasattr(content, "header") else None
        time_ns = stamp.sec * 10**9 + stamp.nanosec if stamp else 0
        return (time_ns - self.start_ns) / 1e9 if time_ns else float("nan")


@contextmanager
def open_bag(paths: Sequence[Path]) -> Iterator[Bag]:
    """Open `paths`, the consecutive parts of one recording."""
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise DependencyError(
            f"{paths[0]}: reading ROS logs needs rosbags; run: pip install rosbags"
        ) from None
    with TemporaryDirectory(prefix="latentnav-") as temporary_directory:
        with _translate_errors(paths):
            readable_paths = [
                _prepare_path(path, Path(temporary_directory, str(index)))
                for index, path in enumerate(paths)
            ]
            # Recordings made before ROS 2 Iron may not hold their message definitions.
            reader = AnyReader(readable_paths, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            reader.open()
        with closing(reader):
            yield Bag(paths, reader)


def _prepare_path(path: Path, temporary_path: Path) -> Path:
    """Return a path to the same data whose suffix makes rosbags select the right reader."""
    if path.is_dir() and path.suffix == ".bag":
        temporary_path.symlink_to(path.resolve(), target_is_directory=True)
        return temporary_path
    if path.is_file() and path.suffix == ".zstd":
        temporary_path = temporary_path.with_suffix(Path(path.stem).suffix)
        with zstd.open(path) as source, temporary_path.open("wb") as target:
            shutil.copyfileobj(source, target)
        return temporary_path
    return path


def _format_paths(paths: Sequence[Path]) -> str:
    return f"{paths[0]} to {paths[-1].name}" if len(paths) > 1 else str(paths[0])


@contextmanager
def _translate_errors(paths: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rosbags lets the errors of each decompressor and parser through
        name = _format_paths(paths)
        cause = (str(error).splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        if cause == "Profile is not ros2":
            raise FormatError(
                f"{name}: an MCAP file that ROS 2 did not record; import a ROS 2 recording, "
                "or the .bag from which it was converted"
            ) from None
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise OutputError(
                f"{name}: no disk space to decompress it; set TMPDIR to a larger file system"
            ) from None
        suffix = paths[0].suffix if paths[0].is_file() else ""
        repair_command = {".bag": "rosbag reindex", ".mcap": "mcap recover"}.get(suffix)
        raise FormatError(
            f"{name}: truncated, damaged, or not recorded by ROS ({cause}); "
            f"copy it again, or try '{repair_command or 'ros2 bag reindex'}'"
        ) from None


class Topics(NamedTuple):
    """The name of the topic that is selected for each role, or None if there is none."""

    camera: str
    camera_role: str | None  # mask or image; if None, the pixel encoding decides
    camera_info: str | None
    imu: str | None
    command: str
    odometry: str | None
    goal: str | None
    is_camera_role_explicit: bool  # given with --map, and not inferred from the topic's name
    is_camera_info_disabled: bool  # with --map camera_info=none


def select_topics(bag: Bag, mapping: Mapping[str, str]) -> Topics:
    """Select each role's topic from `mapping` (`--map`), or else as the only candidate.

    Raises:
        ConfigError: `mapping` is invalid for this bag.
        FormatError: A required role has no candidate, or a role has several.
    """
    mapped_topics = dict(_resolve_mapping(bag, role, topic) for role, topic in mapping.items())
    roles = [role for role in ("mask", "image") if mapped_topics.get(role)]
    if len(roles) > 1:
        raise ConfigError("--map names both a mask and an image; give one of them")
    image_topics = [
        name
        for name in _find_topics_by_type(bag, IMAGE_MESSAGE_TYPES)
        if "depth" not in name.lower()
    ]
    mask_topics = [name for name in image_topics if "mask" in name.lower()]
    role = roles[0] if roles else "mask" if mask_topics and "mask" not in mapped_topics else None
    candidates = {
        "camera": mask_topics
        if role
        else [name for name in image_topics if name not in mask_topics],
        "imu": _find_topics_by_type(bag, MESSAGE_TYPES_BY_ROLE["imu"]),
        "command": _find_topics_by_type(bag, MESSAGE_TYPES_BY_ROLE["command"]),
        "odometry": _find_topics_by_type(bag, ("Odometry",)),
        # Poses have many uses, so a goal topic must also have "goal" in its name.
        "goal": [
            name
            for name in _find_topics_by_type(bag, MESSAGE_TYPES_BY_ROLE["goal"])
            if "goal" in name.lower()
        ],
    }
    if roles:
        mapped_topics["camera"] = mapped_topics[roles[0]]
    candidates |= {name: [topic] if topic else [] for name, topic in mapped_topics.items()}
    required_roles = {"camera": "mask or camera image", "command": "Twist"}
    required_roles |= {} if "imu" in mapped_topics else {"imu": "Imu"}
    if missing := [name for name in required_roles if not candidates[name]]:
        topic_list = ", ".join(
            f"{name} ({topic.message_type})" for name, topic in bag.topics.items()
        )
        hint = "--map imu=none to treat it as level" if missing == ["imu"] else "--map ROLE=TOPIC"
        raise FormatError(
            f"{bag.name}: found no {' and no '.join(required_roles[name] for name in missing)}; "
            f"record that too, or pass {hint}\nIt has {topic_list or 'no messages'}"
        )

    def select_unique_topic(name: str) -> str | None:
        if len(candidates[name]) > 1:
            flag = "mask=TOPIC or --map image" if name == "camera" else name
            raise FormatError(
                f"{bag.name}: the {name} could be {' or '.join(candidates[name])}; "
                f"choose with --map {flag}=TOPIC"
            )
        return next(iter(candidates[name]), None)

    camera = select_unique_topic("camera") or ""
    candidates.setdefault("camera_info", _find_camera_infos(bag, camera))
    info, imu, command = (
        select_unique_topic("camera_info"),
        select_unique_topic("imu"),
        select_unique_topic("command") or "",
    )
    odometry, goal = select_unique_topic("odometry"), select_unique_topic("goal")
    is_info_disabled = "camera_info" in mapped_topics and info is None
    return Topics(camera, role, info, imu, command, odometry, goal, bool(roles), is_info_disabled)


def _find_topics_by_type(bag: Bag, message_types: tuple[str, ...]) -> list[str]:
    return [name for name, topic in bag.topics.items() if topic.message_type in message_types]


def _find_camera_infos(bag: Bag, camera: str) -> list[str]:
    """Return the CameraInfo topics that share the namespace or the frame_id of `camera`."""
    topics = _find_topics_by_type(bag, MESSAGE_TYPES_BY_ROLE["camera_info"])
    namespace = dirname(camera.removesuffix("/compressed").removesuffix("/compressedDepth"))
    frame = get_frame(bag.read_first_message(camera))
    frames = {topic: get_frame(bag.read_first_message(topic)) for topic in topics}
    siblings = [topic for topic in topics if dirname(topic) == namespace]
    same_frame = [topic for topic in topics if frame and frames[topic] == frame]
    return [topic for topic in siblings if frames[topic] in (frame, "")] or same_frame or siblings


def _resolve_mapping(bag: Bag, role: str, topic: str) -> tuple[str, str | None]:
    """Return the canonical role and topic name of one `--map ROLE=TOPIC`. "none" gives None."""
    role = ROLE_ALIASES.get(role, role)
    if role not in MESSAGE_TYPES_BY_ROLE:
        raise ConfigError(f"--map: {format_unknown_choice('role', role, MESSAGE_TYPES_BY_ROLE)}")
    if topic.lower() in ("", "none"):
        return role, None
    name = next((name for name in bag.topics if name.lstrip("/") == topic.lstrip("/")), None)
    if name is None:
        raise ConfigError(
            f"{bag.name}: {format_unknown_choice('or empty topic', topic, bag.topics)}"
        )
    if (message_type := bag.topics[name].message_type) not in MESSAGE_TYPES_BY_ROLE[role]:
        raise ConfigError(
            f"{bag.name}: {name} carries {message_type}, so it cannot be the {role}; "
            f"name a topic of {' or '.join(MESSAGE_TYPES_BY_ROLE[role])}"
        )
    return role, name
