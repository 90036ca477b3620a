"""Sensor orientations from `/tf_static`, and the resolution and validation of the IMU mounting."""

import math

import numpy as np

from latentnav.data.formats.rosbag.bag import Bag
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.runtime.perception.camera_model import compute_rotation_matrix
from latentnav.runtime.ros.conversions import (
    DEFAULT_BASE_FRAMES,
    FORWARD_RIGHT_DOWN,
    NED_SUFFIX,
    get_frame,
)
from latentnav.task.robot_spec import FALL_TILT_THRESHOLD
from latentnav.utils.exceptions import FormatError

MAX_MEDIAN_TILT = 0.15  # rad of roll or pitch; a larger offset suggests a tilted mounting
MIN_UPRIGHT_FRACTION = 0.05  # of the messages; with fewer, the IMU is on its side or inverted
CAMERA_FRAME_WORDS = ("camera", "optical")


class StaticTransforms:
    """A bag's static transform tree. `base_frame` is `--base-frame`."""

    def __init__(self, bag: Bag, base_frame: str | None) -> None:
        self._bag_name = bag.name
        self._base_frames = (base_frame.lstrip("/"),) if base_frame else DEFAULT_BASE_FRAMES
        self._parents: dict[str, tuple[str, tuple[float, ...]]] = {}  # with x, y, z, w, by child
        topics = [
            name
            for name, topic in bag.topics.items()
            if name.rpartition("/")[2] == "tf_static" and topic.message_type.lower() == "tfmessage"
        ]
        for message in bag.read_messages(topics):
            for transform in message.content.transforms:
                quaternion = tuple(getattr(transform.transform.rotation, axis) for axis in "xyzw")
                child_frame = transform.child_frame_id.lstrip("/")
                self._parents[child_frame] = (get_frame(transform), quaternion)

    def find_axes(self, frame: str) -> np.ndarray | None:
        """Return (3, 3) with the axes of `frame` as columns, in the base frame.

        Returns None if no chain of static transforms connects the two.
        """
        frame_in_ancestors = self._compute_axes_in_ancestors(frame)
        for base_frame in self._base_frames:
            for ancestor, base_in_ancestor in self._compute_axes_in_ancestors(base_frame).items():
                if ancestor in frame_in_ancestors:
                    return base_in_ancestor.T @ frame_in_ancestors[ancestor]
        return None

    def _compute_axes_in_ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """Return the axes of `frame` in itself and in each of its ancestors, the nearest first."""
        axes = {frame: np.eye(3)}
        while frame in self._parents and self._parents[frame][0] not in axes:
            parent, quaternion = self._parents[frame]
            if not 0 < math.hypot(*quaternion) < math.inf:
                raise FormatError(
                    f"{self._bag_name}: /tf_static gives '{frame}' the invalid quaternion "
                    f"{quaternion}; fix its publisher, or pass --imu-mounting and --camera-pitch"
                )
            from scipy.spatial.transform import Rotation  # slow to import, and rarely needed

            axes[parent] = Rotation.from_quat(quaternion).as_matrix() @ axes[frame]
            frame = parent
        return axes


def resolve_imu_mounting(
    bag: Bag, topic: str, transforms: StaticTransforms, config: LogConfig
) -> np.ndarray | None:
    """Return the IMU's axes as the columns of (3, 3) in the base frame, or None if it is level."""
    if config.imu_mounting is not None:
        return compute_rotation_matrix(*config.imu_mounting)
    frame = get_frame(bag.read_first_message(topic))
    if (axes := transforms.find_axes(frame)) is not None:
        return axes
    if (axes := transforms.find_axes(frame.removesuffix(NED_SUFFIX))) is not None:
        return axes @ FORWARD_RIGHT_DOWN
    if any(word in frame.lower() for word in CAMERA_FRAME_WORDS):
        raise FormatError(
            f"{bag.name}: {topic} is in the camera frame '{frame}', which /tf_static does not "
            "connect to the base frame; pass --imu-mounting ROLL PITCH YAW, or --base-frame"
        )
    return None


def require_level_trunk(bag: Bag, topic: str, tilts: np.ndarray) -> None:
    """Reject (N, 2) roll and pitch in rad whose offset suggests an undeclared mounting."""
    is_upright = abs(tilts).sum(1) <= FALL_TILT_THRESHOLD
    tilts = tilts[is_upright] if is_upright.mean() >= MIN_UPRIGHT_FRACTION else tilts
    roll = math.atan2(np.median(np.sin(tilts[:, 0])), np.median(np.cos(tilts[:, 0])))
    pitch = np.median(tilts[:, 1])
    if max(abs(roll), abs(pitch)) > MAX_MEDIAN_TILT:
        posture = "upside down" if abs(roll) > math.pi / 2 else "tilted"
        raise FormatError(
            f"{bag.name}: {topic} has the trunk {posture}, with a median roll of {roll:.2f} and "
            f"pitch of {pitch:.2f} rad; pass the IMU's orientation on the trunk as --imu-mounting "
            "ROLL PITCH YAW (0 0 0 if the trunk does lean), or record it in /tf_static"
        )
