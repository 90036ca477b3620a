"""Steers a ROS 2 robot to a goal. It speaks DDS through cyclonedds, and needs no ROS install."""

from __future__ import annotations

import os
import re
import sys
import time
from argparse import Namespace
from typing import Any

from .ros.controller import ControllerOutput
from .ros.node import INPUT_TOPICS, OUTPUT_TOPICS, build_argument_parser, run_node

try:
    from cyclonedds.core import DDSException
    from cyclonedds.domain import DomainParticipant
    from cyclonedds.pub import DataWriter
    from cyclonedds.qos import Policy, Qos
    from cyclonedds.sub import DataReader
    from cyclonedds.topic import Topic
    from cyclonedds.util import duration

    from .ros import dds_types
except ImportError as error:
    sys.exit(f"{error.name} cannot be imported; run: pip install cyclonedds")

# A best-effort reader hears both kinds of publisher, and a reliable writer serves both kinds of
# subscriber. What is sent only once is read reliably.
KEEP_LATEST = Policy.History.KeepLast(1)
BEST_EFFORT = Qos(Policy.Reliability.BestEffort, KEEP_LATEST)
RELIABLE = Qos(Policy.Reliability.Reliable(duration(milliseconds=50)), KEEP_LATEST)
RELIABLE_INPUTS = ("goal", "reset", "cancel")
MAX_DOMAIN_ID = 232


def get_dds_topic_name(role: str, topic: str) -> str:
    """The node has no namespace, so `cmd_vel` is `/cmd_vel`."""
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", topic, re.ASCII):
        raise ValueError(f"--{role}: '{topic}' is no topic name; give one like /robot/topic")
    return f"rt/{topic.lstrip('/')}"


def _join_domain() -> Any:
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not (domain.isdecimal() and int(domain) <= MAX_DOMAIN_ID):
        raise ValueError(
            f"ROS_DOMAIN_ID is '{domain}'; set it to a number from 0 to {MAX_DOMAIN_ID}"
        )
    is_localhost_only = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    is_localhost_only |= os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") in ("LOCALHOST", "OFF")
    if is_localhost_only and not os.environ.get("CYCLONEDDS_URI"):
        raise ValueError(
            "ROS is confined to this computer, but cyclonedds does not read that setting; "
            "set CYCLONEDDS_URI to a configuration with the interface 127.0.0.1"
        )
    try:
        return DomainParticipant(int(domain))
    except DDSException:
        raise ValueError(
            f"cannot join DDS domain {domain}; check CYCLONEDDS_URI and the network interface"
        ) from None


class Ros2Transport:
    def __init__(self, options: Namespace) -> None:
        names = {
            role: get_dds_topic_name(role, getattr(options, role))
            for role in (*INPUT_TOPICS, *OUTPUT_TOPICS)
        }
        self.is_shutting_down, self._stamped = False, options.stamped
        self._participant = node = _join_domain()
        self._readers = {
            role: DataReader(
                node,
                Topic(node, names[role], getattr(dds_types, message_type)),
                RELIABLE if role in RELIABLE_INPUTS else BEST_EFFORT,
            )
            for role, (_, message_type) in INPUT_TOPICS.items()
        }
        self._simulated_time = 0.0
        if options.use_sim_time:
            clock = Topic(node, "rt/clock", dds_types.Clock)
            self._readers["clock"] = DataReader(node, clock, BEST_EFFORT)
        twist = dds_types.TwistStamped if self._stamped else dds_types.Twist
        self._command = DataWriter(node, Topic(node, names["command"], twist), RELIABLE)
        self._status = DataWriter(node, Topic(node, names["status"], dds_types.String), RELIABLE)

    def get_time(self) -> float:
        if "clock" not in self._readers:
            return time.time()
        if tick := self.take_message("clock"):
            self._simulated_time = tick.clock.sec + 1e-9 * tick.clock.nanosec
        return self._simulated_time

    def take_message(self, role: str) -> Any:
        # A publisher that leaves is reported by a sample without data.
        samples = self._readers[role].take()
        return next((sample for sample in samples if sample.sample_info.valid_data), None)

    def publish_output(self, output: ControllerOutput) -> None:
        forward, left, turn = output.velocity
        vector = dds_types.Vector3
        twist = dds_types.Twist(vector(forward, left, 0.0), vector(0.0, 0.0, turn))
        if self._stamped:
            stamp = dds_types.Time(*divmod(round(self.get_time() * 1e9), 10**9))
            twist = dds_types.TwistStamped(dds_types.Header(stamp, "base_link"), twist)
        self._command.write(twist)
        self._status.write(dds_types.String(str(output.status)))

    def close(self) -> None:
        del self._command, self._status


def main() -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--use-sim-time", action="store_true", help="take the time from /clock")
    parser.add_argument("--stamped", action="store_true", help="publish TwistStamped, not Twist")
    run_node(parser.parse_args(), Ros2Transport)
