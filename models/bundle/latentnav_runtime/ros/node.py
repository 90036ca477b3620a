"""The command line, control loop and shutdown that both ROS nodes share."""

from __future__ import annotations

import math
import signal
import sys
import time
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, Protocol

from ..front_end import open_front_end
from ..navigator import Navigator
from ..perception.camera_model import compute_rotation_matrix
from ..watchdog import Safety, Watchdog
from .controller import ControllerOutput, NavigationController

# Each role's default topic and message type. Inputs are read in this order, so a cancel wins.
INPUT_TOPICS = {
    "image": ("camera/image_raw", "Image"),
    "imu": ("imu/data", "Imu"),
    "odometry": ("odom", "Odometry"),
    "detection": ("latentnav/detection", "PointStamped"),
    "goal": ("goal_pose", "PoseStamped"),
    "reset": ("latentnav/reset", "Empty"),
    "cancel": ("latentnav/cancel", "Empty"),
}
OUTPUT_TOPICS = {"command": ("cmd_vel", "Twist"), "status": ("latentnav/status", "String")}
VELOCITY_CAPS = {"max-speed": (0.6, "m/s"), "max-turn-rate": (1.2, "rad/s")}


def build_argument_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(
        usage="%(prog)s --camera FILE [options]",
        description=description,
        formatter_class=ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--camera", required=True, metavar="FILE", help="the camera's calibration and mounting")
    add(
        "--bundle", default=Path(__file__).parents[2], metavar="DIRECTORY", help="the policy to run"
    )
    add(
        "--imu-mounting",
        type=float,
        nargs=3,
        metavar=("ROLL", "PITCH", "YAW"),
        help="rad: how the IMU is turned in the trunk, as in a URDF; level if None",
    )
    add(
        "--base-frame",
        metavar="NAME",
        help="the trunk's frame, for goals and odometry; base_link or base_footprint if None",
    )
    add("--ignore-stamps", action="store_true", help="time messages by their arrival")
    add = parser.add_argument_group("topics").add_argument
    for role, (topic, message_type) in {**INPUT_TOPICS, **OUTPUT_TOPICS}.items():
        add(f"--{role}", default=topic, metavar="TOPIC", help=message_type)
    add = parser.add_argument_group("safety").add_argument
    for name, (default, unit) in VELOCITY_CAPS.items():
        help_text = f"{unit}: refuse a bundle that could command more"
        add(f"--{name}", type=float, default=default, metavar="X", help=help_text)
    for setting in fields(Safety):
        flag = f"--{setting.name.replace('_', '-')}"
        add(flag, type=float, default=setting.default, metavar="X", help=setting.metadata["help"])
    return parser


def create_controller(options: Namespace) -> NavigationController:
    """Build the controller, or raise `ValueError` for a bad bundle, camera file or option."""
    safety = Safety(**{setting.name: getattr(options, setting.name) for setting in fields(Safety)})
    if not all(abs(angle) <= math.tau for angle in options.imu_mounting or ()):
        raise ValueError("--imu-mounting is in radians; give angles between -6.28 and 6.28")
    navigator = Navigator(options.bundle)
    controller = NavigationController(
        Watchdog(navigator, safety),
        open_front_end(navigator.manifest, options.camera),
        compute_rotation_matrix(*options.imu_mounting) if options.imu_mounting else None,
        options.ignore_stamps,
        options.base_frame,
    )
    _check_velocity_caps(controller, options)
    return controller


def _check_velocity_caps(controller: NavigationController, options: Namespace) -> None:
    """Clipping instead would make the robot move otherwise than the policy predicts."""
    max_command = controller.watchdog.navigator.manifest["limits"]["speed"]
    forward, left, turn = (max_command * abs(gain) for gain in controller.gains)
    for (name, (_, unit)), max_velocity in zip(VELOCITY_CAPS.items(), (max(forward, left), turn)):
        cap = getattr(options, name.replace("-", "_"))
        if not max_velocity <= cap:
            raise ValueError(
                f"{options.bundle}: it can command {max_velocity:.2f} {unit}, "
                f"but --{name} is {cap:g}; "
                f"raise --{name} if that is safe for the robot"
            )


POLL_INTERVAL = 0.01  # s
# By default each of these would end or suspend the process, with its last velocity in force.
SHUTDOWN_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGTSTP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)


class Transport(Protocol):
    is_shutting_down: bool  # set it to have the loop stop the robot and return

    def get_time(self) -> float:
        """Return the ROS time in seconds."""

    def take_message(self, role: str) -> Any:
        """Return the latest message of an input, or None if there is no new one."""

    def publish_output(self, output: ControllerOutput) -> None: ...

    def close(self) -> None: ...


def run_node(options: Namespace, connect: Callable[[Namespace], Transport]) -> None:
    """Run a node until a signal or ROS requests its shutdown."""
    try:
        controller, transport = create_controller(options), connect(options)
    except ValueError as error:
        sys.exit(str(error))
    for signal_number in SHUTDOWN_SIGNALS:
        signal.signal(signal_number, lambda *_: setattr(transport, "is_shutting_down", True))
    try:
        run_control_loop(controller, transport)
    finally:
        transport.close()


def run_control_loop(controller: NavigationController, transport: Transport) -> None:
    """Poll, step and publish. On any exit, ramp the velocity down to zero."""
    state = ""
    try:
        while not transport.is_shutting_down:
            now = transport.get_time()
            for role in INPUT_TOPICS:
                if (message := transport.take_message(role)) is not None:
                    controller.receive_message(role, message, now)
            if controller.is_due(now):
                transport.publish_output(output := controller.step(now))
                if output.status.state != state:
                    state = output.status.state
                    with suppress(OSError):  # the terminal may have gone
                        print(output.status, file=sys.stderr)
            time.sleep(POLL_INTERVAL)
    finally:
        _ramp_to_zero(controller, transport)


def _ramp_to_zero(controller: NavigationController, transport: Transport) -> None:
    """Use the wall clock, since simulated time may have stopped. The last sleep flushes 0."""
    is_moving = True
    while is_moving:
        transport.publish_output(output := controller.shut_down())
        is_moving = any(output.velocity)
        time.sleep(controller.watchdog.period)
