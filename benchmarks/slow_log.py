"""Record a ROS bag of the slow robot, with per-sensor rates, noise, latency and jitter."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
from benchmarks import recorder
from benchmarks.recorder import Message
from benchmarks.slow_robot import SlowSimulator, generate_teleoperated_episodes

from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.biped import VELOCITY_PER_COMMAND, compute_euler_angles
from latentnav.sim.raycast import cast_mask
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import MASK_SIZE, Episode, Frames
from latentnav.utils.progress import show_progress

PHYSICS_DT = 0.01  # s
CAMERA_HZ, IMU_HZ, ODOMETRY_HZ, COMMAND_HZ = 15, 100, 50, 20
CAMERA_LATENCY, LATENCY = (0.03, 0.08), (0.001, 0.006)  # s, from measurement to arrival
STAMP_JITTER = 0.001  # s
DROP_PROBABILITY = 0.02  # per message
TILT_NOISE, POSE_NOISE = 0.002, 0.001  # rad; m and rad
PAUSE_SECONDS = 5.0  # between episodes, in which nothing is recorded


class _TracingSimulator(SlowSimulator):
    """Records the trunk's pose at every physics step, since frames arrive at only 4 Hz."""

    def __init__(
        self, trunk_poses: list[np.ndarray], scene: Scene, camera: Camera, seed: int
    ) -> None:
        super().__init__(scene, camera, seed)
        self._trunk_poses = trunk_poses

    def step(self, command: np.ndarray) -> Frames[np.ndarray]:
        mujoco.set_mjcb_control(lambda _, data: self._trunk_poses.append(data.qpos[:7].copy()))
        try:
            return super().step(command)
        finally:
            mujoco.set_mjcb_control(None)


def record_slow_robot_bag(path: Path, camera: Camera, seconds: float = 600) -> Path:
    """Drive the robot through obstacles, and record its mask, IMU, Twist and odometry."""
    rng, messages, trunk_poses, start = np.random.default_rng(0), [], [], 0.0
    with show_progress("steps logged", round(seconds / CONTROL_DT)) as progress:
        for episode in generate_teleoperated_episodes(
            camera, seconds, "log", partial(_TracingSimulator, trunk_poses)
        ):
            duration = episode.steps * CONTROL_DT
            trace = np.array(trunk_poses[: round(duration / PHYSICS_DT)])
            trunk_poses.clear()
            messages += _generate_messages(episode, trace, camera, start, rng)
            start += duration + PAUSE_SECONDS
            progress.advance(episode.steps)
    return recorder.write_bag(path, messages)


def _generate_messages(
    episode: Episode, trace: np.ndarray, camera: Camera, start: float, rng: np.random.Generator
) -> Iterator[Message]:
    def sample_timestamps(
        rate: float, latency: tuple[float, float]
    ) -> Iterator[tuple[float, float, int]]:
        """Yield each message's arrival time, header stamp and index into `trace`."""
        for index in np.arange(0, len(trace) - 0.5, 1 / rate / PHYSICS_DT).astype(int):
            if rng.random() > DROP_PROBABILITY:
                time = start + index * PHYSICS_DT
                yield time + rng.uniform(*latency), rng.normal(time, STAMP_JITTER), index

    playback, obstacles = Simulator(episode.scene, camera), pack_obstacles(episode.scene.obstacles)
    for arrival, stamp, index in sample_timestamps(CAMERA_HZ, CAMERA_LATENCY):
        playback.data.qpos[:7] = trace[index]
        mask = cast_mask(
            obstacles, *playback.get_camera_pose(), camera.compute_focal_length(MASK_SIZE)
        )
        fields = recorder.make_image_fields(stamp, np.uint8(255) * (mask > 0), "mono8")
        yield Message(arrival, "/camera/mask", "sensor_msgs/msg/Image", fields)
    for arrival, stamp, index in sample_timestamps(IMU_HZ, LATENCY):
        fields = recorder.make_imu_fields(
            stamp, *rng.normal(compute_euler_angles(trace[index]), TILT_NOISE)
        )
        yield Message(arrival, "/imu/data", "sensor_msgs/msg/Imu", fields)
    for arrival, stamp, index in sample_timestamps(ODOMETRY_HZ, LATENCY):
        pose = rng.normal((*trace[index, :2], compute_euler_angles(trace[index])[2]), POSE_NOISE)
        yield Message(
            arrival, "/odom", "nav_msgs/msg/Odometry", recorder.make_odometry_fields(stamp, *pose)
        )
    for arrival, _, index in sample_timestamps(COMMAND_HZ, LATENCY):
        command = episode.frames.command[index // round(CONTROL_DT / PHYSICS_DT) + 1]
        fields = recorder.make_twist_fields(*command * VELOCITY_PER_COMMAND)
        yield Message(arrival, "/cmd_vel", "geometry_msgs/msg/Twist", fields)
    # The operator releases the joystick.
    stop_time = start + len(trace) * PHYSICS_DT
    yield Message(
        stop_time, "/cmd_vel", "geometry_msgs/msg/Twist", recorder.make_twist_fields(0, 0, 0)
    )
