"""The import options of a ROS log."""

from dataclasses import dataclass
from pathlib import Path

from latentnav.runtime.perception.pinhole import Camera
from latentnav.runtime.perception.segmentation import ColorKey


@dataclass(frozen=True)
class LogConfig:
    """The `data import` options for a ROS log. The field names are keys of a store's provenance.

    Attributes:
        camera: The camera that the policy is trained for.
        velocity_per_command: The `Twist` for a command of 1: m/s forward, m/s left and rad/s.
        colour_key: The HSV ranges of obstacle pixels.
        speckle: The erosion and dilation radius, in thirds of a mask pixel.
        camera_pitch: The recorded camera's pitch in rad, or None for that of `camera`.
        partial_view: Whether the part of the trained view that is not recorded counts as free.
        camera_file: A camera configuration file, which replaces the four options above.
        max_gap: The longest interval between a sensor's messages within an episode, in s. The
            default lets a 4 Hz camera drop one image.
        command_timeout: The time in s after the last `Twist` at which the robot stops.
        base_frame: The trunk's frame, or None for base_link or base_footprint.
        imu_mounting: The IMU's roll, pitch and yaw on the trunk, in rad.
        timestamps: "header" or "arrival", or None to decide for each topic.
        is_velocity_scale_default: Whether `--velocity-per-command` was omitted.
    """

    camera: Camera
    velocity_per_command: tuple[float, float, float]
    colour_key: ColorKey | None = None
    speckle: int = 1
    camera_pitch: float | None = None
    partial_view: bool = False
    camera_file: Path | None = None
    max_gap: float = 0.6
    command_timeout: float | None = None
    base_frame: str | None = None
    imu_mounting: tuple[float, float, float] | None = None
    timestamps: str | None = None
    is_velocity_scale_default: bool = False
