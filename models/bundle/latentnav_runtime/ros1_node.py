"""Steers a ROS 1 robot to a goal. It also takes remappings such as cmd_vel:=/walk."""

from __future__ import annotations

import sys
import threading
import time
from argparse import Namespace
from functools import partial
from typing import Any

from .ros.controller import ControllerOutput
from .ros.node import INPUT_TOPICS, OUTPUT_TOPICS, build_argument_parser, run_node

try:
    import rosgraph
    import rospy
    from geometry_msgs.msg import PointStamped, PoseStamped, Twist, Vector3
    from nav_msgs.msg import Odometry
    from sensor_msgs.msg import Image, Imu
    from std_msgs.msg import Empty, String
except ImportError as error:
    sys.exit(
        f"ROS 1's {error.name} cannot be imported; source ROS's setup.bash, or put the directory "
        "that holds it on PYTHONPATH"
    )

MESSAGE_TYPES = {
    message_type.__name__: message_type
    for message_type in (Image, Imu, Odometry, PointStamped, PoseStamped, Empty)
}
BUFFER_SIZE = (
    2**24
)  # bytes; with less than an image, rospy queues old ones whatever queue_size says
STARTUP_SECONDS = 2.0  # a latched message that arrives sooner was published before the node started


class Ros1Transport:
    def __init__(self, options: Namespace) -> None:
        for role in (*INPUT_TOPICS, *OUTPUT_TOPICS):
            topic = getattr(options, role)
            if not topic.strip("/~") or not rosgraph.names.is_legal_name(topic):
                raise ValueError(
                    f"--{role}: '{topic}' is no topic name; give one like /robot/topic"
                )
        if not rosgraph.is_master_online():
            raise ValueError(
                f"no ROS master answers at {rosgraph.get_master_uri()}; "
                "start roscore, or set ROS_MASTER_URI"
            )
        self.is_shutting_down, self._closed = False, threading.Event()
        self._shutdown_thread: threading.Thread | None = None
        self._latest_messages: dict[
            str, Any
        ] = {}  # rospy's threads set items, and the loop pops them
        # rospy's own signal handlers would close the topics before the robot has been stopped.
        rospy.init_node("latentnav", disable_signals=True)
        self._command = rospy.Publisher(options.command, Twist, queue_size=1, tcp_nodelay=True)
        self._status = rospy.Publisher(options.status, String, queue_size=1, latch=True)
        self._start_time = time.monotonic()
        for role, (_, message_type) in INPUT_TOPICS.items():
            rospy.Subscriber(
                getattr(options, role),
                MESSAGE_TYPES[message_type],
                partial(self._receive_message, role),
                queue_size=1,
                buff_size=BUFFER_SIZE,
                tcp_nodelay=True,
            )
        rospy.on_shutdown(self._wait_for_loop)

    def get_time(self) -> float:
        return rospy.get_time()

    def take_message(self, role: str) -> Any:
        return self._latest_messages.pop(role, None)

    def publish_output(self, output: ControllerOutput) -> None:
        forward, left, turn = output.velocity
        self._command.publish(Twist(Vector3(forward, left, 0.0), Vector3(0.0, 0.0, turn)))
        self._status.publish(String(str(output.status)))

    def close(self) -> None:
        shutdown_thread = self._shutdown_thread
        self._closed.set()
        if shutdown_thread:
            shutdown_thread.join(1.0)  # it has yet to unregister the node, and to answer rosnode
        rospy.signal_shutdown("the robot has stopped")

    def _receive_message(self, role: str, message: Any) -> None:
        """`rostopic pub` latches an old goal, and with no stamp nothing else shows its age."""
        is_latched = message._connection_header.get("latching") == "1"
        is_starting = time.monotonic() - self._start_time < STARTUP_SECONDS
        if role == "goal" and is_latched and is_starting:
            rospy.logwarn("ignoring a goal that was latched before this node started")
        else:
            self._latest_messages[role] = message

    def _wait_for_loop(self) -> None:
        """`rosnode kill` comes here, in another thread, while the topics are still open."""
        self._shutdown_thread, self.is_shutting_down = threading.current_thread(), True
        self._closed.wait()


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.set_defaults(goal="move_base_simple/goal")
    run_node(parser.parse_args(rospy.myargv()[1:]), Ros1Transport)
