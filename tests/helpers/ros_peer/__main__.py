import importlib
import json
import math
import sys
import time

import numpy as np
from benchmarks import recorder

from helpers import builders
from helpers.bundles import COMMITTED_BUNDLE
from helpers.ros_peer import RESPONSE_TIMEOUT
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.simulator import Simulator

MANIFEST = json.loads((COMMITTED_BUNDLE / "manifest.json").read_bytes())
# The start pose differs from the odometry origin, and the box blocks the direct path.
SCENE = builders.make_scene(
    start=(1, 2, 2.0),
    goal=(-0.5, 5),
    goal_radius=0,
    obstacles=(builders.make_box(0.2, 3.6, (0.5, 0.5, 1)),),
)


def wait_until(condition, timeout=RESPONSE_TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.002)
    return result


class SimulatedBiped:
    def __init__(self, transport):
        self.transport, self.simulator = transport, Simulator(SCENE, Camera(**MANIFEST["camera"]))
        self.time, self.has_contact = 0.0, False
        self.twists, self.states = [], [""]

    def step_once(self, drop_image=False, use_detection=False, timeout=RESPONSE_TIMEOUT):
        """Publish one frame and apply the node's command. Return False after `timeout` s."""
        self.time += 0.25
        frame, now, publish_message = (
            self.simulator.frame,
            self.time,
            self.transport.publish_message,
        )
        self.receive_messages()
        if not drop_image:
            publish_message(
                "image",
                recorder.make_image_fields(
                    now, 255 * (frame.mask > 0).astype(np.uint8), "mono8", 3
                ),
            )
        publish_message("imu", recorder.make_imu_fields(now, *frame.tilt, frame.pose[2]))
        if use_detection:
            distance, bearing = frame.goal
            position = distance * math.cos(bearing), distance * math.sin(bearing)
            publish_message("detection", recorder.make_point_fields(now, "base_link", *position))
        else:
            publish_message("odometry", recorder.make_odometry_fields(now, *frame.pose))
        publish_message("clock", {"clock": recorder.make_header(now)["stamp"]})
        if has_command := wait_until(self.receive_messages, timeout):
            command = np.divide(self.twists[-1], MANIFEST["twist_per_command"])
            self.has_contact |= bool(self.simulator.step(command).contact)
        return has_command

    def receive_messages(self):
        twists = [
            (twist.linear.x, twist.linear.y, twist.angular.z)
            for twist in self.transport.take_messages("command")
        ]
        self.twists += twists
        for status in self.transport.take_messages("status"):
            if (state := status.data.partition(":")[0]) != self.states[-1]:
                self.states.append(state)
        return bool(twists)

    def run_steps(self, step_count, until_state=None, **options):
        for _ in range(step_count):
            if self.states[-1] == until_state:
                return
            assert self.step_once(**options), (
                f"the node sent no command after the states {self.states}"
            )
        assert until_state is None, f"state {until_state} was not reached: {self.states}"

    def print_report(self, **extra_fields):
        record = {"twists": self.twists, "states": self.states, "contact": self.has_contact}
        print(json.dumps(record | extra_fields), flush=True)


def main(version, scenario):
    biped = SimulatedBiped(importlib.import_module(f"helpers.ros_peer.ros{version}").Transport())
    use_detection = scenario == "detection"
    assert wait_until(biped.transport.has_subscribers), "the node never subscribed"
    assert wait_until(lambda: biped.step_once(timeout=0.5) and biped.states[-1] == "goal_missing")
    if not use_detection:
        biped.transport.publish_message(
            "goal", recorder.make_pose_fields(biped.time, "odom", *SCENE.goal)
        )
    biped.run_steps(20, use_detection=use_detection)
    biped.run_steps(5, use_detection=use_detection, drop_image=True)
    biped.run_steps(300, until_state="arrived", use_detection=use_detection)
    biped.run_steps(6, use_detection=use_detection)
    distance, final_twist = float(biped.simulator.frame.goal[0]), biped.twists[-1]

    for cancel in (True, False):
        biped.transport.publish_message(
            "goal", recorder.make_pose_fields(biped.time, "odom", -3, 10)
        )
        biped.run_steps(50, until_state="walking")
        if cancel:
            biped.transport.publish_message("cancel", {})
            biped.run_steps(50, until_state="goal_missing")
            biped.run_steps(8)  # The same pose within 1.2 s would not release the latched cancel.
    biped.run_steps(30)
    biped.run_steps(50, until_state="walking")
    biped.print_report(distance=distance, final_twist=final_twist)

    biped.twists = biped.twists[-1:]  # The test now shuts the node down.
    wait_until(lambda: biped.receive_messages() and not any(biped.twists[-1]))
    wait_until(lambda: biped.receive_messages() or biped.states[-1] == "shutdown")
    biped.print_report()


main(*sys.argv[1:])
