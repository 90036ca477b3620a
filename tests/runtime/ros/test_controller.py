"""The controller and control loop of the ROS nodes, on rosbags messages and without ROS."""

import math
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from benchmarks import recorder
from benchmarks.recorder import EPOCH
from scipy.spatial.transform import Rotation

from helpers.camera_files import write_camera_file
from helpers.ros_peer import MESSAGE_TYPES
from helpers.stub_bundles import write_stub_bundle
from latentnav.runtime.manifest import add_checksum, read_manifest
from latentnav.runtime.ros import node
from latentnav.runtime.ros.conversions import get_roll_pitch
from latentnav.runtime.ros.node import build_argument_parser, create_controller
from latentnav.utils.io import write_json

PILLAR_IMAGE = np.pad(np.full((40, 12), 255, np.uint8), ((0, 24), (10, 42)))
GAINS = [0.5, 0.2, 0.8]
TESTED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


class FakeRobot:
    """Send a level IMU reading, an image and odometry on each step, unless it overrides them."""

    def __init__(self, bundle_directory, *arguments):
        camera = write_camera_file(
            bundle_directory / "camera.json", read_manifest(bundle_directory)
        )
        options = build_argument_parser("").parse_args(
            [f"--bundle={bundle_directory}", f"--camera={camera}", *arguments]
        )
        self.options, self.controller = options, create_controller(options)
        self.time, self.pose = 0.0, (1, 2, math.pi / 2)
        navigator = self.controller.watchdog.navigator
        step = navigator.step

        def record_observation(*observation):
            self.mask, self.goal, self.tilt = observation
            return step(*observation)

        navigator.step = record_observation

    def send_message(self, role, fields):
        self.controller.receive_message(
            role, recorder.build_message(MESSAGE_TYPES[role], fields), EPOCH + self.time
        )

    def step(self, step_count=1, **overrides):
        for _ in range(step_count):
            self.time += 0.25
            image = PILLAR_IMAGE.copy()
            image[0, 15] -= round(4 * self.time) % 7  # a live camera does not repeat an image
            defaults = {
                "image": recorder.make_image_fields(self.time, image, "mono8", padding=2),
                "imu": recorder.make_imu_fields(self.time, 0, 0, 1),
                "odometry": recorder.make_odometry_fields(self.time, *self.pose),
            }
            for role, fields in (defaults | overrides).items():
                if fields is not None:
                    self.send_message(role, fields)
            self.velocity, status = self.controller.step(EPOCH + self.time)
        return str(status)


@pytest.fixture
def bundle_directory(tmp_path):
    return write_stub_bundle(tmp_path, twist_per_command=GAINS)


@pytest.fixture
def robot(bundle_directory):
    """A robot at (1, 2) that faces +y and has the goal (-2, 6)."""
    robot = FakeRobot(bundle_directory)
    assert robot.step(goal=recorder.make_pose_fields(0, "/odom", -2, 6)) == "walking"
    return robot


def test_policy_receives_mask_tilt_and_goal_in_the_robot_frame(robot):
    robot.step(imu=recorder.make_imu_fields(0.5, 0.1, -0.2, 2.5))
    assert ((robot.mask > 0) == (PILLAR_IMAGE > 0)).all()
    assert robot.tilt == pytest.approx((0.1, -0.2))
    assert robot.goal == pytest.approx((5, math.atan2(3, 4)))  # 4 m ahead and 3 m to the left


def test_single_goal_pose_persists_and_velocity_is_in_si_units(robot):
    assert robot.step(32) == "walking"
    assert robot.velocity == pytest.approx((0.65 * 0.5, 0, 0), abs=1e-5)


@pytest.mark.parametrize("frame", ["base_link", "/base_footprint"])
def test_detection_in_the_base_frame_is_used_directly_and_goes_stale(robot, frame):
    robot.step(detection=recorder.make_point_fields(0.5, frame, 0, -2))
    assert robot.goal == pytest.approx((2, -math.pi / 2))
    assert robot.step(3, odometry=None) == "walking"
    assert robot.step(odometry=None).startswith("goal_stale")


def test_detection_in_the_odometry_frame_goes_stale(robot):
    robot.step(detection=recorder.make_point_fields(0.5, "odom", 1, 0))
    assert np.abs(robot.goal) == pytest.approx((2, math.pi))
    assert robot.step(4).startswith("goal_stale")


NAN_ORIENTATION_IMU = {"header": recorder.make_header(0.5), "orientation": {"w": math.nan}}
OPTICAL_ODOMETRY = recorder.make_odometry_fields(0.5, 1, 2, 1.6) | {
    "child_frame_id": "camera_optical"
}
ZERO_QUATERNION_ODOMETRY = recorder.make_odometry_fields(0.5, 1, 2, 0) | {
    "pose": {"pose": {"position": {"x": 1, "y": 2}}}
}


@pytest.mark.parametrize(
    ("role", "fields", "status"),
    [
        (
            "goal",
            recorder.make_pose_fields(0, "map", 3, 3),
            "goal_invalid: it is in the frame 'map'",
        ),
        ("goal", recorder.make_pose_fields(0, "", 3, 3), "goal_invalid: it is in the frame ''"),
        ("goal", recorder.make_pose_fields(0, "odom", math.inf, 3), "goal_invalid: a value is NaN"),
        ("detection", recorder.make_point_fields(0.5, "camera_optical", 0, 1), "goal_invalid"),
        (
            "odometry",
            recorder.make_odometry_fields(0.5, math.nan, 2, 0),
            "goal_invalid: in the odometry",
        ),
        (
            "odometry",
            ZERO_QUATERNION_ODOMETRY,
            "goal_invalid: the odometry's quaternion is all zero",
        ),
        (
            "odometry",
            recorder.make_odometry_fields(0.5, 0, 0, 0),
            "goal_invalid: the odometry jumped",
        ),
        (
            "odometry",
            recorder.make_odometry_fields(0.5, 1, 2, 0),
            "goal_invalid: the odometry jumped",
        ),
        ("odometry", recorder.make_odometry_fields(-1, 1, 2, math.pi / 2), "goal_stale"),
        ("detection", recorder.make_point_fields(0.5, "robot2/base_link", 3, 0), "goal_invalid"),
        ("odometry", OPTICAL_ODOMETRY, "goal_invalid: the odometry's child_frame_id"),
        (
            "goal",
            recorder.make_pose_fields(-86400, "odom", 3, 3),
            "goal_invalid: it is stamped 86400 s ago",
        ),
        ("cancel", {}, "goal_missing"),
        ("imu", {"header": recorder.make_header(0.5)}, "imu_invalid: it holds no orientation"),
        (
            "imu",
            recorder.make_imu_fields(0.5, 0, 0, 0) | {"orientation_covariance": [-1] * 9},
            "imu_invalid",
        ),
        ("imu", NAN_ORIENTATION_IMU, "imu_invalid: a value is NaN"),
        ("imu", recorder.make_imu_fields(0.5, math.pi, 0, 0), "tilted: 3.14 rad"),
        ("imu", recorder.make_imu_fields(-7, 0, 0, 0), "imu_stale: 7.50 s old"),
        ("imu", recorder.make_imu_fields(7.5, 0, 0, 0), "imu_invalid: it is stamped 7.00 s ahead"),
        ("image", recorder.make_image_fields(0.5, PILLAR_IMAGE, "64FC3"), "camera_invalid"),
        ("image", recorder.make_image_fields(0.5, PILLAR_IMAGE[:32], "mono8"), "camera_invalid"),
        (
            "image",
            recorder.make_image_fields(0.5, PILLAR_IMAGE, "mono8") | {"data": [1]},
            "camera_invalid",
        ),
        ("image", {}, "camera_invalid"),
    ],
)
def test_invalid_message_stops_the_robot(robot, role, fields, status):
    assert robot.step(**{role: fields}).startswith(status)
    assert robot.velocity == (0, 0, 0)


def test_base_frame_option_accepts_that_frame_and_no_other(bundle_directory):
    robot = FakeRobot(bundle_directory, "--base-frame", "robot1/base_link")
    assert (
        robot.step(detection=recorder.make_point_fields(0.25, "robot1/base_link", 3, 0))
        == "walking"
    )
    for frame in ("base_link", "robot2/base_link"):
        assert robot.step(detection=recorder.make_point_fields(0.5, frame, 3, 0)).startswith(
            "goal_invalid"
        )


def stream_goals(robot, role, step_count, interval=1):
    """Publish a jittering goal every `interval` steps, and return the last state."""
    make_fields = recorder.make_point_fields if role == "detection" else recorder.make_pose_fields
    for step in range(step_count):
        if step % interval == 0:
            robot.send_message(role, make_fields(robot.time, "odom", -2 + 0.01 * step, 6))
        state = robot.step().partition(":")[0]
    return state


@pytest.mark.parametrize(("role", "interval"), [("detection", 1), ("goal", 1), ("goal", 10)])
@pytest.mark.parametrize(
    ("event", "state"),
    [({"cancel": {}}, "goal_missing"), ({"imu": {"orientation": {"x": 1}}}, "tilted")],
)
def test_latched_stop_ignores_a_stream_of_goals_until_a_reset(robot, role, interval, event, state):
    assert stream_goals(robot, role, 21, interval) == "walking"
    robot.step(**event)
    assert stream_goals(robot, role, 41, interval) == state
    assert robot.velocity == (0, 0, 0)
    robot.send_message("reset", {})
    assert stream_goals(robot, role, 5, interval) == "walking"


@pytest.mark.parametrize("event", [{"cancel": {}}, {"imu": {"orientation": {"x": 1}}}])
def test_sending_the_same_pose_again_releases_a_latched_stop(robot, event):
    robot.step(**event)
    assert robot.step(8) != "walking"
    robot.send_message("goal", recorder.make_pose_fields(robot.time, "odom", -2, 6))
    assert robot.step(5) == "walking"


def test_stream_that_resumes_after_a_pause_does_not_release_a_fall(robot):
    stream_goals(robot, "goal", 8)
    robot.step(60, imu={"orientation": {"x": 1}})
    assert stream_goals(robot, "goal", 12) == "tilted"


def test_manual_goal_after_each_cancel_resumes_walking(robot):
    for _ in range(5):
        robot.step(cancel={})
        robot.step(15)
        robot.send_message("goal", recorder.make_pose_fields(robot.time, "odom", -2, 6))
        assert robot.step(8) == "walking"


def test_long_stop_after_a_fall_drops_the_goal(robot):
    assert robot.step(125, imu={"orientation": {"x": 1}}).startswith("tilted")
    robot.send_message("reset", {})
    assert robot.step(8) == "goal_missing"


def test_long_outage_drops_the_goal(robot):
    assert robot.step(125, image=None).startswith("goal_expired")
    robot.send_message("reset", {})
    assert robot.step(8) == "goal_missing"


def test_frozen_image_with_fresh_stamps_is_stale(robot):
    for _ in range(20):
        status = robot.step(
            image=recorder.make_image_fields(robot.time + 0.25, PILLAR_IMAGE, "mono8")
        )
    assert status.startswith("camera_stale: the image has fresh timestamps")


@pytest.mark.parametrize("mounting", [(), ("--imu-mounting", str(math.pi), "0", "0")])
def test_ned_imu_is_converted(bundle_directory, mounting):
    """In NED a positive pitch is nose up, and a positive roll is still right side down."""
    imu = recorder.make_imu_fields(0.25, 0.1, 0.2, 2.0) | {
        "header": recorder.make_header(0.25, "imu_link_ned")
    }
    robot = FakeRobot(bundle_directory, *mounting)
    robot.step(imu=imu, goal=recorder.make_pose_fields(0, "odom", 9, 9))
    assert robot.tilt == pytest.approx((0.1, -0.2))


@pytest.mark.parametrize(
    ("gains", "option"), [([4.6, 0.2, 0.8], "--max-speed"), ([0.5, 0.2, 4], "--max-turn-rate")]
)
def test_bundle_that_exceeds_the_velocity_cap_is_rejected(tmp_path, gains, option):
    directory = write_stub_bundle(tmp_path, twist_per_command=gains)
    with pytest.raises(ValueError, match=option):
        FakeRobot(directory)
    assert FakeRobot(directory, option, "3").controller.gains == gains


def test_goal_pose_without_odometry_reports_missing_odometry(bundle_directory):
    status = FakeRobot(bundle_directory).step(
        odometry=None, goal=recorder.make_pose_fields(0, "odom", 3, 3)
    )
    assert "no odometry has arrived" in status


def test_goal_sent_after_an_odometry_jump_is_valid(robot):
    robot.pose = (0, 0, 0)
    assert robot.step(8).startswith("goal_invalid")
    robot.send_message("goal", recorder.make_pose_fields(0, "odom", 3, 0))
    assert robot.step(4) == "walking"
    assert robot.goal == pytest.approx((3, 0))


def test_yaw_wraparound_is_not_an_odometry_jump(robot):
    for yaw in np.arange(1.6, 5, 0.2):
        robot.pose = (1, 2, yaw)
        assert robot.step() == "walking"


def test_images_with_a_frozen_timestamp_are_stale(robot):
    assert robot.step(2, image=recorder.make_image_fields(0.25, PILLAR_IMAGE, "mono8")).startswith(
        "camera_stale"
    )


def test_receive_time_is_used_without_a_stamp_or_with_ignore_stamps(robot, bundle_directory):
    assert robot.step(5, imu={"orientation": {"w": 1}}) == "walking"
    ignoring_robot, detection = (
        FakeRobot(bundle_directory, "--ignore-stamps"),
        recorder.make_point_fields(-99, "base_link", 3, 0),
    )
    assert (
        ignoring_robot.step(5, imu=recorder.make_imu_fields(99, 0, 0, 0), detection=detection)
        == "walking"
    )
    assert ignoring_robot.step(2, imu=None, detection=detection).startswith("imu_stale")


def test_arrival_latches_until_the_next_goal(robot):
    assert robot.step(goal=recorder.make_pose_fields(0, "odom", 1, 2.3)) == "arrived"
    robot.pose = (1, 1.4, 0)
    assert robot.step(8) == "arrived"
    robot.send_message("goal", recorder.make_pose_fields(0, "odom", 1.5, 1.4))
    assert robot.step(4) == "walking"


def test_clock_reset_drops_the_goal(robot):
    robot.step(8)
    robot.time = 0.0
    assert robot.controller.is_due(EPOCH)
    assert robot.step().startswith("clock_jumped")
    assert robot.step(12) == "goal_missing"


def test_polling_keeps_four_steps_a_second_without_drift(bundle_directory):
    controller, step_count = FakeRobot(bundle_directory).controller, 0
    for now in np.arange(0, 100, 0.013):
        if controller.is_due(now):
            controller.step(now)
            step_count += 1
    assert step_count == 400


def test_get_roll_pitch_matches_scipy_for_any_mounting_and_quaternion_scale():
    rng = np.random.default_rng(0)
    for _ in range(50):
        angles, mounting = rng.uniform(-1.5, 1.5, 3), Rotation.from_quat(rng.normal(size=4))
        quaternion = (Rotation.from_euler("xyz", angles) * mounting).as_quat() * rng.uniform(-3, 3)
        imu = recorder.build_message(
            MESSAGE_TYPES["imu"], {"orientation": dict(zip("xyzw", quaternion, strict=True))}
        )
        assert get_roll_pitch(imu, mounting.as_matrix()) == pytest.approx(angles[:2])


def test_imu_mounting_option_corrects_an_upside_down_imu(bundle_directory):
    robot = FakeRobot(bundle_directory, "--imu-mounting", str(math.pi), "0", "0")
    robot.step(
        imu=recorder.make_imu_fields(0.25, math.pi, 0.1, 0),
        goal=recorder.make_pose_fields(0, "odom", 9, 9),
    )
    assert robot.tilt == pytest.approx((0, 0.1), abs=1e-9)


@pytest.mark.parametrize(
    "entries",
    [
        {"velocity_per_command": [0.3, 0.06, 0.48], "twist_per_command": GAINS},  # a slow robot
        {"velocity_per_command": GAINS},  # as 0.1.0 wrote it
    ],
)
def test_velocity_is_scaled_by_the_manifest_gains(bundle_directory, entries):
    manifest = read_manifest(bundle_directory)
    del manifest["twist_per_command"]
    write_json(bundle_directory / "manifest.json", add_checksum(manifest | entries))
    robot = FakeRobot(bundle_directory)
    assert robot.step(goal=recorder.make_pose_fields(0, "/odom", -2, 6)) == "walking"
    command = robot.controller.watchdog.navigator.state["command"][0]
    assert command.any()
    assert robot.velocity == pytest.approx(command * GAINS)


@pytest.mark.parametrize(
    "gains", [None, [0.5, 0.2], [0.5, 20, 0.8], [-0.5, 0.2, 0.8], [0.5, "0.2", 0.8]]
)
def test_invalid_gains_are_rejected(tmp_path, gains):
    with pytest.raises(ValueError, match="twist_per_command"):
        FakeRobot(write_stub_bundle(tmp_path, twist_per_command=gains))


def test_exception_in_the_control_loop_ramps_the_velocity_down(robot, monkeypatch):
    monkeypatch.setattr(node.time, "sleep", lambda _: None)
    robot.step(30)
    outputs = []
    with pytest.raises(ZeroDivisionError):
        node.run_control_loop(
            robot.controller,
            SimpleNamespace(
                is_shutting_down=False, get_time=lambda: 1 / 0, publish_output=outputs.append
            ),
        )
    assert [output.velocity[0] for output in outputs] == pytest.approx([0.1625, 0], abs=1e-5)


@pytest.fixture
def _replace_signal_handlers():
    """Fail the test on a signal that the node does not handle, instead of terminating pytest."""

    def fail_test(signal_number, _frame):
        pytest.fail(f"the node has no handler for {signal.Signals(signal_number).name}")

    original_handlers = {
        signal_number: signal.signal(signal_number, fail_test)
        for signal_number in {*TESTED_SIGNALS, *node.SHUTDOWN_SIGNALS}
    }
    yield
    for signal_number, handler in original_handlers.items():
        signal.signal(signal_number, handler)


@pytest.mark.usefixtures("_replace_signal_handlers")
@pytest.mark.parametrize("signal_number", TESTED_SIGNALS, ids=lambda number: number.name)
def test_signal_ramps_the_velocity_down_before_the_transport_closes(
    robot, monkeypatch, signal_number
):
    robot.step(30)  # reaches the full speed of 0.325 m/s
    monkeypatch.setattr(node, "create_controller", lambda _: robot.controller)
    monkeypatch.setattr(node.time, "sleep", lambda _: None)
    outputs, outputs_at_close = [], []

    def raise_signal_and_get_time():
        signal.raise_signal(signal_number)
        assert transport.is_shutting_down
        return EPOCH + robot.time

    transport = SimpleNamespace(
        is_shutting_down=False,
        get_time=raise_signal_and_get_time,
        take_message=lambda _: None,
        publish_output=outputs.append,
        close=lambda: outputs_at_close.extend(outputs),
    )
    node.run_node(robot.options, lambda _: transport)
    ramp = [output for output in outputs_at_close if output.status.state == "shutdown"]
    assert [output.velocity[0] for output in ramp] == pytest.approx([0.1625, 0], abs=1e-5)
    assert outputs[-1].velocity == (0, 0, 0)
