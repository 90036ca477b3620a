"""MuJoCo simulation of one episode of a robot in a scene."""

import math

import mujoco
import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.biped import compute_euler_angles
from latentnav.sim.locomotion import create_gait_error, load_gait
from latentnav.sim.model_builder import build_scene_spec, load_robot_model, set_start_pose
from latentnav.sim.perturbations import PerturbationModel
from latentnav.sim.raycast import cast_mask, cast_ranges
from latentnav.sim.rgb_camera import RGBCamera
from latentnav.sim.robot import BIPED, Robot
from latentnav.task.robot_spec import CONTROL_DT, FALL_TILT_THRESHOLD, ROBOT_RADIUS
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.schema import Scene, interpolate_path
from latentnav.task.types import MASK_SIZE, MAX_RANGE, Frames, Outcome
from latentnav.utils.exceptions import ConfigError


class Simulator:
    """Simulates one episode, one control step at a time.

    The seed determines the gait's initial state, the textures that an RGB camera sees and the noise
    of the scene's perturbations.

    Attributes:
        frame: The latest frame, including sensor noise.
        ground_truth: The latest frame without sensor noise.
        outcome: How the episode ended, or None while it is running.
        step_count: The number of control steps taken.
    """

    def __init__(self, scene: Scene, camera: Camera, seed: int = 0, robot: Robot = BIPED) -> None:
        robot_model, gait_factory = load_robot_model(robot), load_gait(robot)
        self.scene, self.robot = scene, robot
        self.model = build_scene_spec(scene, robot).compile()
        self.data = mujoco.MjData(self.model)
        self.step_count = 0
        self.outcome: Outcome | None = None

        self._perturber = PerturbationModel(scene.flaws, seed) if scene.flaws else None
        camera = self._perturber.perturb_camera(camera) if self._perturber else camera
        try:
            self._gait = gait_factory(self.model, self.data, seed)
        except Exception as error:
            raise create_gait_error(robot, error) from error
        set_start_pose(robot, self.model, self.data, scene.start)
        self._trunk_qpos = self.data.qpos[robot_model.trunk_qpos_slice]
        self._contact_sensors = self.data.sensordata[robot_model.sensor_value_count :]
        self._dynamic_positions = self.data.mocap_pos[robot_model.mocap_body_count :, :2]
        self._fall_height = getattr(self._gait, "fall_height", self._trunk_qpos[2] / 2)
        self._physics_step_count = 0

        self._camera_position_in_trunk = np.subtract(camera.position, (0, 0, self._trunk_qpos[2]))
        self._camera_axes = camera.axes
        self._focal_length = camera.compute_focal_length(MASK_SIZE)
        self._solids = pack_obstacles(scene.obstacles)
        self._dynamic_paths = {
            i: obstacle.path for i, obstacle in enumerate(scene.obstacles) if obstacle.path
        }
        self._pose = scene.start
        self._rgb_camera = RGBCamera(scene, camera, seed) if camera.colour else None

        self._move_obstacles(self._interpolate_obstacle_positions(np.zeros(1))[0])
        self._set_frame(self._compute_ground_truth(np.zeros(3, np.float32), contact=False))

    def step(self, command: np.ndarray) -> Frames[np.ndarray]:
        """Apply an absolute (forward, left, turn) command for CONTROL_DT; return the new frame."""
        command = np.array(command, np.float32)
        if command.shape != (3,) or not np.isfinite(command).all():
            raise ValueError(f"command must be three finite numbers, not {command}")
        try:
            effective_command = (
                self._perturber.perturb_command(command) if self._perturber else command
            )
            contact = self._step_physics(effective_command.copy())  # the gait may modify it
            # After a warning, MuJoCo drops contacts or resets the robot to the origin.
            is_stable = not self.data.warning.number.any()
        except mujoco.FatalError:
            is_stable = False
        except Exception as error:
            raise create_gait_error(self.robot, error) from error
        if not is_stable:
            gait_hint = "" if self.robot == BIPED else "check the gait, shorten the timestep, or "
            raise ConfigError(
                f"scene '{self.scene.id}': the simulation became unstable after "
                f"{self.step_count * CONTROL_DT:g} s; {gait_hint}use fewer overlapping obstacles, "
                "or slower ones"
            )
        self.step_count += 1
        ground_truth = self._compute_ground_truth(command, contact)
        self.outcome = self._check_termination(ground_truth)
        self._set_frame(ground_truth)
        return self.frame

    def get_camera_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the camera's (3,) position in m and (3, 3) axes, both in the world frame."""
        trunk_rotation = np.empty((3, 3))
        mujoco.mju_quat2Mat(trunk_rotation.ravel(), self._trunk_qpos[3:])
        position = self._trunk_qpos[:3] + trunk_rotation @ self._camera_position_in_trunk
        return position, trunk_rotation @ self._camera_axes

    def _step_physics(self, command: np.ndarray) -> bool:
        """Simulate one control step, and return whether the robot touched an obstacle in it."""
        model, data = self.model, self.data
        control, contact_sensors = self._gait.control, self._contact_sensors
        contact_counts, timestep = np.zeros_like(contact_sensors), model.opt.timestep
        # The timestep need not divide CONTROL_DT. Counting from time 0 prevents clock drift.
        substep_count = (
            round((self.step_count + 1) * CONTROL_DT / timestep) - self._physics_step_count
        )
        self._physics_step_count += substep_count
        if self._dynamic_paths:
            positions = self._interpolate_obstacle_positions(
                data.time + timestep * np.arange(1, substep_count + 1)
            )
        if not self.step_count:
            mujoco.mj_forward(model, data)  # for a gait that reads sensors
        for substep in range(substep_count):
            control(command)
            mujoco.mj_step(model, data)
            contact_counts += contact_sensors
            if self._dynamic_paths:
                self._dynamic_positions[:] = positions[substep]
        if self._dynamic_paths:
            self._move_obstacles(positions[-1])
        return bool(contact_counts.any())

    def _interpolate_obstacle_positions(self, times: np.ndarray) -> np.ndarray:
        """Return the (T, N, 2) world-frame positions of the N dynamic obstacles at T times."""
        positions = np.array(
            [interpolate_path(path, times) for path in self._dynamic_paths.values()]
        )
        return positions.reshape(-1, 2, len(times)).transpose(2, 0, 1)

    def _move_obstacles(self, positions: np.ndarray) -> None:
        if dynamic_indices := list(self._dynamic_paths):
            self._dynamic_positions[:] = positions
            self._solids["x"][dynamic_indices], self._solids["y"][dynamic_indices] = positions.T

    def _compute_ground_truth(self, command: np.ndarray, contact: bool) -> Frames[np.ndarray]:
        x, y = self._trunk_qpos[:2].tolist()
        roll, pitch, yaw = compute_euler_angles(self._trunk_qpos)
        goal = self.scene.get_goal_position(self.step_count * CONTROL_DT)
        camera_pose = self.get_camera_pose()
        distance, bearing = _compute_range_and_bearing((x, y, yaw), goal)
        displacement, direction = _compute_range_and_bearing(self._pose, (x, y))
        yaw_change = math.remainder(yaw - self._pose[2], math.tau)
        self._pose = (x, y, yaw)
        clearance = compute_obstacle_distance(self._solids, x, y) - ROBOT_RADIUS
        rgb_camera = self._rgb_camera
        return Frames(
            mask=cast_mask(self._solids, *camera_pose, self._focal_length),
            command=command,
            goal=np.array([distance, bearing], np.float32),
            tilt=np.array([roll, pitch], np.float32),
            pose=np.array(self._pose, np.float32),
            motion=np.array(
                [
                    displacement * math.cos(direction),
                    displacement * math.sin(direction),
                    yaw_change,
                ],
                np.float32,
            ),
            clearance=np.array(min(clearance, MAX_RANGE), np.float32),
            ranges=cast_ranges(self._solids, x, y, yaw).astype(np.float16),
            contact=np.array(contact),
            rgb=rgb_camera.render_image(self._solids, goal, *camera_pose) if rgb_camera else None,
        )

    def _set_frame(self, ground_truth: Frames[np.ndarray]) -> None:
        self.ground_truth = ground_truth
        self.frame = (
            self._perturber.perturb_observation(ground_truth) if self._perturber else ground_truth
        )

    def _check_termination(self, ground_truth: Frames[np.ndarray]) -> Outcome | None:
        """Return the outcome if the episode has ended (thesis eq. 4.8 and 4.9).

        A fall takes precedence over reaching the goal. A trunk below the fall height counts as a
        fall even if it is upright.
        """
        if (
            sum(map(abs, ground_truth.tilt.tolist())) > FALL_TILT_THRESHOLD
            or self._trunk_qpos[2] < self._fall_height
        ):
            return Outcome.FALL
        if ground_truth.goal[0] < self.scene.goal_radius:
            return Outcome.SUCCESS
        if self.step_count * CONTROL_DT >= self.scene.time_limit:
            return Outcome.TIMEOUT
        return None


def _compute_range_and_bearing(
    pose: tuple[float, float, float], point: tuple[float, float]
) -> tuple[float, float]:
    """Return the distance in m and bearing in rad of `point` from `pose` (thesis eq. 4.6)."""
    dx, dy = point[0] - pose[0], point[1] - pose[1]
    return math.hypot(dx, dy), math.remainder(math.atan2(dy, dx) - pose[2], math.tau)
