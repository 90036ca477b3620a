"""The gait (locomotion controller) interface, and loading of user-defined gaits."""

import sys
import traceback
from collections.abc import Callable
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from typing import Protocol
from zlib import crc32

import mujoco
import numpy as np

from latentnav.sim.biped import BipedGait
from latentnav.sim.robot import Robot
from latentnav.utils.exceptions import ConfigError


class Gait(Protocol):
    """A locomotion controller, constructed for each episode as `Gait(model, data, seed)`.

    The constructor writes a standing posture to `data`, and the simulator then moves the robot to
    the scene's start pose. The optional attribute `fall_height` is the trunk height in m below
    which the robot has fallen. It defaults to half the standing height.
    """

    def control(self, command: np.ndarray) -> None:
        """Write `data.ctrl` for a (forward, left, turn) command before each physics step."""


GaitFactory = Callable[[mujoco.MjModel, mujoco.MjData, int], Gait]


@cache
def load_gait(robot: Robot) -> GaitFactory:
    """Import the robot's gait class, once per process.

    The gait's directory is appended to `sys.path`, so the gait can import sibling modules.
    """
    if robot.gait is None:
        return BipedGait
    gait_path, class_name = robot.gait
    robot.validate_file_path(gait_path)
    loader = SourceFileLoader(f"latentnav_gait_{crc32(bytes(gait_path)):08x}", str(gait_path))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = module_from_spec(spec)
    sys.path.append(str(gait_path.parent))
    try:
        loader.exec_module(module)
    except Exception as error:
        raise create_gait_error(robot, error) from error
    gait = getattr(module, class_name, None)
    if not (isinstance(gait, type) and hasattr(gait, "control")):
        raise ConfigError(
            f"{gait_path}: no class '{class_name}' with a method 'control'; check the gait's name"
        )
    return gait


def create_gait_error(robot: Robot, error: Exception) -> ConfigError:
    """Wrap an exception from the gait, naming the innermost traceback line in the gait's file."""
    if robot.gait is None:
        return ConfigError(f"{robot.model}: {error}")
    gait_path = robot.gait[0]
    frames = traceback.extract_tb(error.__traceback__)
    line_suffixes = [
        f", line {frame.lineno}" for frame in frames if frame.filename == str(gait_path)
    ]
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return ConfigError(
        f"{gait_path}{line_suffixes[-1] if line_suffixes else ''}: {cause}; correct the gait"
    )
