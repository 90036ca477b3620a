"""The options of `data import` that only a ROS log needs."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentnav.cli.common import FiniteFloatRange
from latentnav.utils.exceptions import ConfigError

if TYPE_CHECKING:
    from latentnav.data.formats.rosbag.config import LogConfig


_POSITIVE, _FRACTION = FiniteFloatRange(0, min_open=True), FiniteFloatRange(0, 1)
ROSBAG_OPTIONS: dict[str, dict[str, Any]] = {
    "velocity_per_command": {
        "type": _POSITIVE,
        "nargs": 3,
        "metavar": "X Y YAW",
        "help": "The Twist, in m/s and rad/s, of a command of 1.  [default: the biped's]",
    },
    "command_timeout": {
        "type": _POSITIVE,
        "metavar": "SECONDS",
        "help": "The robot stops this long after a Twist. Required if the topic has gaps.",
    },
    "max_gap": {
        "type": _POSITIVE,
        "metavar": "SECONDS",
        "help": "A longer gap between sensor messages ends an episode.  [default: 0.6]",
    },
    "timestamps": {
        "type": click.Choice(["header", "arrival"]),
        "help": "Use the header stamps of sensor messages, or their arrival times.",
    },
    "base_frame": {
        "metavar": "FRAME",
        "help": "The trunk's frame, x forward and z up.  [default: base_link or base_footprint]",
    },
    "imu_mounting": {
        "type": FiniteFloatRange(-math.tau, math.tau),
        "nargs": 3,
        "metavar": "ROLL PITCH YAW",
        "help": "The IMU's orientation on the trunk, in radians.  [default: from /tf_static]",
    },
    "camera": {
        "type": click.Path(path_type=Path),
        "metavar": "FILE",
        "help": "The robot's camera file, instead of the options below.",
    },
    "hue": {
        "type": FiniteFloatRange(0, 360),
        "nargs": 2,
        "metavar": "FROM TO",
        "help": "Obstacle hue in degrees; 190 260 is blue. Color images need this or --camera.",
    },
    "saturation": {
        "type": _FRACTION,
        "nargs": 2,
        "metavar": "LOW HIGH",
        "help": "Obstacle saturation.  [default: 0.35 1]",
    },
    "value": {
        "type": _FRACTION,
        "nargs": 2,
        "metavar": "LOW HIGH",
        "help": "Obstacle brightness.  [default: 0.15 1]",
    },
    "speckle": {
        "type": click.IntRange(0, 30),
        "metavar": "RADIUS",
        "help": "Erosion and dilation radius, in thirds of a mask pixel.  [default: 1]",
    },
    "camera_pitch": {
        "type": FiniteFloatRange(-math.pi / 2, math.pi / 2),
        "metavar": "RADIANS",
        "help": "Downward pitch of the camera.  [default: camera.pitch]",
    },
    "partial_view": {
        "is_flag": True,
        "default": None,
        "help": "Treat the part of the trained view that the camera misses as free floor.",
    },
}
CAMERA_FILE_OPTIONS = ("hue", "saturation", "value", "speckle", "camera_pitch", "partial_view")


def add_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` with every option in `ROSBAG_OPTIONS`."""
    for name, option_spec in reversed(ROSBAG_OPTIONS.items()):
        attributes: dict[str, Any] = option_spec | {"help": f"ROS: {option_spec['help']}"}
        command = click.option(_format_flag(name), **attributes)(command)
    return command


def pop_log_config(file: Path, options: dict[str, Any]) -> LogConfig | None:
    """Remove the ROS options from `options`, and return them as a `LogConfig`.

    Defaults come from the project's params.yaml. If `file` is not a ROS log, return None.
    """
    from latentnav.data.formats.rosbag.bag import is_bag

    given_options = {
        name: value for name in ROSBAG_OPTIONS if (value := options.pop(name)) is not None
    }
    if not is_bag(file):
        if given_options:
            raise ConfigError(
                f"{file}: not a ROS log; omit {_format_flag(next(iter(given_options)))}"
            )
        return None

    from latentnav.data.formats.rosbag.config import LogConfig
    from latentnav.project.config.params_file import load_params
    from latentnav.project.paths import require_project_root
    from latentnav.runtime.perception.segmentation import ColorKey
    from latentnav.sim.biped import VELOCITY_PER_COMMAND

    camera_file = given_options.pop("camera", None)
    if camera_file and (
        conflicts := [name for name in CAMERA_FILE_OPTIONS if name in given_options]
    ):
        raise ConfigError(
            f"{_format_flag(conflicts[0])} conflicts with --camera; set it in {camera_file}"
        )
    ranges = {
        name: given_options.pop(name)
        for name in ("hue", "saturation", "value")
        if name in given_options
    }
    if ranges and "hue" not in ranges:
        raise ConfigError(
            f"{_format_flag(next(iter(ranges)))} needs --hue FROM TO; 0 360 matches every hue"
        )
    try:
        color_key = ColorKey(**ranges) if ranges else None
    except ValueError as error:
        raise ConfigError(f"--{error}") from None
    camera = load_params(require_project_root() / "params.yaml").camera.build()
    given_options["is_velocity_scale_default"] = "velocity_per_command" not in given_options
    given_options.setdefault("velocity_per_command", VELOCITY_PER_COMMAND)
    return LogConfig(camera, colour_key=color_key, camera_file=camera_file, **given_options)


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
