"""The bundle's nodes as processes, against a real rosmaster or real DDS, on loopback only."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import xmlrpc.client
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from helpers.bundles import COMMITTED_BUNDLE, assemble_bundle
from helpers.camera_files import write_camera_file
from helpers.ros_peer import RESPONSE_TIMEOUT, TOPICS
from latentnav.project.paths import TEMPLATE_DIRECTORY

pytestmark = pytest.mark.slow

MANIFEST = json.loads((COMMITTED_BUNDLE / "manifest.json").read_bytes())
DEBIAN_PACKAGE_DIRECTORY = Path("/usr/lib/python3/dist-packages")
ROS1_PACKAGES = ["rosmaster", "rospy", "geometry_msgs", "nav_msgs", "sensor_msgs", "rosgraph_msgs"]
LOOPBACK_DDS = (
    '<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>'
    "<AllowMulticast>false</AllowMulticast></General>"
    "<Discovery><ParticipantIndex>auto</ParticipantIndex>"
    '<Peers><Peer address="127.0.0.1"/></Peers></Discovery>'
)
needs_ros1 = pytest.mark.skipif(
    not all((DEBIAN_PACKAGE_DIRECTORY / name).is_dir() for name in ROS1_PACKAGES),
    reason="needs Debian's ROS 1: apt-get install "
    + " ".join(f"python3-{name.replace('_', '-')}" for name in ROS1_PACKAGES),
)
needs_ros2 = pytest.mark.skipif(not find_spec("cyclonedds"), reason="needs pip install '.[ros2]'")


class RosTestNetwork:
    """Start processes on a private ROS network, and kill them when `stack` closes."""

    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        self.bundle = assemble_bundle(directory / "bundle")
        self.camera = write_camera_file(directory / "camera.json", MANIFEST)
        self.port = stack.enter_context(socket.socket())  # held until a master takes it over
        self.port.bind(("127.0.0.1", 0))
        self.master_uri = f"http://127.0.0.1:{self.port.getsockname()[1]}"
        self.environment = {
            **{key: value for key, value in os.environ.items() if not key.startswith("ROS_")},
            "PYTHONPATH": "",
            "ROS_IP": "127.0.0.1",
            "ROS_MASTER_URI": self.master_uri,
            "ROS_HOME": str(directory),
            "CYCLONEDDS_URI": LOOPBACK_DDS,
            "ROS_DOMAIN_ID": str(1 + os.getpid() % 100),
        }

    def link_ros1_packages(self):
        """Link only the Debian packages that the venv lacks, so that none shadows the venv's."""
        link_directory = self.directory / "debian"
        link_directory.mkdir()
        for path in DEBIAN_PACKAGE_DIRECTORY.iterdir():
            name = path.name.removesuffix(".py")
            if name.isidentifier() and not find_spec(name):
                (link_directory / path.name).symlink_to(path)
        self.environment["PYTHONPATH"] = str(link_directory)

    def start(self, *arguments, paths=(), **options):
        path = os.pathsep.join([*map(str, paths), self.environment["PYTHONPATH"]])
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=self.environment | {"PYTHONPATH": path},
            cwd=self.directory,
            text=True,
            **options,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def start_master(self):
        port = self.port.getsockname()[1]
        self.port.close()
        self.start("-c", "import rosmaster; rosmaster.rosmaster_main()", "--core", "-p", port)
        master = self._stack.enter_context(xmlrpc.client.ServerProxy(self.master_uri))
        for _ in range(20 * RESPONSE_TIMEOUT):
            with suppress(ConnectionError):
                master.setParam("/test", "/use_sim_time", True)
                return master
            time.sleep(0.05)
        raise TimeoutError("rosmaster did not start")

    def start_node(self, version, *arguments, **options):
        script = self.bundle / f"ros{version}_node.py"
        return self.start(script, "--camera", self.camera, *arguments, **options)

    def start_biped(self, version, scenario):
        paths = (TEMPLATE_DIRECTORY / "pipeline", TEMPLATE_DIRECTORY / "tests", TEMPLATE_DIRECTORY)
        return self.start(
            "-m", "helpers.ros_peer", version, scenario, paths=paths, stdout=subprocess.PIPE
        )

    def get_startup_error(self, version, *arguments):
        node = self.start_node(version, *arguments, stderr=subprocess.PIPE)
        message = node.communicate(timeout=RESPONSE_TIMEOUT)[1]
        assert node.returncode == 1
        assert len(message.splitlines()) == 1
        return message


@pytest.fixture
def network(tmp_path):
    with ExitStack() as stack:
        yield RosTestNetwork(tmp_path, stack)


def build_topic_options(*excluded_roles):
    return [
        f"--{role}={topic}"
        for role, topic in TOPICS.items()
        if role not in ("clock", *excluded_roles)
    ]


def assert_navigation_succeeded(biped):
    """Check a run around the box with a camera outage, a canceled goal and a final goal."""
    report = json.loads(biped.stdout.readline())
    states = iter(report["states"])
    expected_states = (
        "goal_missing walking camera_stale resuming walking arrived walking goal_missing walking"
    )
    assert all(state in states for state in expected_states.split()), report["states"]
    assert not report["contact"]
    assert report["distance"] < 0.5
    assert report["final_twist"] == [0, 0, 0]
    commands = np.divide(report["twists"], MANIFEST["twist_per_command"])
    assert 0.4 < np.linalg.norm(commands, axis=1).max() <= 0.65


def assert_ramped_down(biped, node):
    report = json.loads(biped.stdout.readline())
    speeds = np.linalg.norm(np.divide(report["twists"], MANIFEST["twist_per_command"]), axis=1)
    assert speeds[0] > 0
    assert speeds[1] == pytest.approx(max(speeds[0] - 0.325, 0), abs=1e-5)
    assert speeds[-1] == 0
    assert report["states"][-1] == "shutdown"
    assert node.wait(RESPONSE_TIMEOUT) == 0


@needs_ros1
@pytest.mark.parametrize("scenario", ["pose", "detection"])
def test_ros1_walks_to_the_goal_and_stops_on_a_signal_or_rosnode_kill(network, scenario):
    network.link_ros1_packages()
    master = network.start_master()
    node = network.start_node(1, *build_topic_options("command"), f"cmd_vel:={TOPICS['command']}")
    biped = network.start_biped(1, scenario)
    assert_navigation_succeeded(biped)
    if scenario == "pose":
        node.send_signal(signal.SIGINT)
    else:
        with xmlrpc.client.ServerProxy(master.lookupNode("/test", "/latentnav")[2]) as proxy:
            proxy.shutdown("/test", "rosnode kill")
    assert_ramped_down(biped, node)


@needs_ros2
@pytest.mark.parametrize(
    ("scenario", "signal_number"), [("pose", signal.SIGQUIT), ("detection", signal.SIGTSTP)]
)
def test_ros2_walks_to_the_goal_and_stops_on_a_signal(network, scenario, signal_number):
    node = network.start_node(2, *build_topic_options(), "--use-sim-time")
    biped = network.start_biped(2, scenario)
    assert_navigation_succeeded(biped)
    node.send_signal(signal_number)
    assert_ramped_down(biped, node)


@needs_ros1
def test_ros1_ignores_a_goal_that_was_latched_before_it_started(network):
    network.link_ros1_packages()
    network.start_master()
    script = (
        "import rospy, geometry_msgs.msg as messages; rospy.init_node('old'); "
        "publisher = rospy.Publisher('/goal', messages.PoseStamped, queue_size=1, latch=True); "
        "publisher.publish(messages.PoseStamped()); print(flush=True); rospy.spin()"
    )
    network.start("-c", script, stdout=subprocess.PIPE).stdout.readline()
    node = network.start_node(1, "--goal=/goal", stderr=subprocess.PIPE)
    timer = threading.Timer(RESPONSE_TIMEOUT, node.kill)
    timer.start()
    assert any("ignoring a goal that was latched" in line for line in node.stderr)
    timer.cancel()


@needs_ros1
def test_ros1_reports_missing_rospy_missing_master_and_invalid_topic(network):
    if not find_spec("rospy"):
        assert "setup.bash" in network.get_startup_error(1)
    network.link_ros1_packages()
    assert network.master_uri in network.get_startup_error(1)
    assert "--imu: 'my imu'" in network.get_startup_error(1, "--imu", "my imu")


@needs_ros2
def test_ros2_rejects_invalid_options_and_a_modified_bundle(network):
    assert "--imu: 'a//b'" in network.get_startup_error(2, "--imu", "a//b")
    assert "max_tilt" in network.get_startup_error(2, "--max-tilt", 20)
    network.environment["ROS_DOMAIN_ID"] = "invalid"
    assert "ROS_DOMAIN_ID is 'invalid'" in network.get_startup_error(2)
    with (network.bundle / "watchdog.py").open("a") as file:
        file.write("# edited\n")
    assert "watchdog.py fails its checksum" in network.get_startup_error(2)
