"""The built-in biped's gait: a pattern generator for the feet with roll and pitch feedback."""

import math
import random
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    import mujoco

STRIDE_FREQUENCY = 1.4  # Hz; one stride is two steps
LINK_LENGTH = 0.33  # m, of both the thigh and the shank
HIP_OFFSET = 0.09  # m, lateral offset of each hip
HIP_TO_ANKLE_HEIGHT = 0.62  # m, while walking
TRUNK_HEIGHT = HIP_TO_ANKLE_HEIGHT + 0.05  # m, including the ankle height
FOOT_LIFT_HEIGHT = 0.05  # m, of the swinging foot
SWAY_AMPLITUDE = 0.016  # m, lateral hip motion toward the stance foot
VELOCITY_PER_COMMAND = (0.30 / 0.65, 0.12 / 0.65, 0.5 / 0.65)  # m/s, m/s, rad/s; nominal


class BipedGait:
    """Walking controller for biped.xml. The seed selects the initial phase of the gait cycle."""

    # Only the feet collide with the floor, so falls are detected from the tilt alone.
    fall_height = -math.inf

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, seed: int) -> None:
        if (model.nq, model.nu) != (7 + 12, 12):  # Numba does not check array bounds
            raise ValueError("the biped's gait needs its 12 joints and servos; name your own gait")
        self._data, self._initial_phase = data, random.Random(seed).random()
        self._qpos, self._qvel, self._joint_targets = data.qpos, data.qvel, data.ctrl
        data.qpos[2] = TRUNK_HEIGHT
        compute_joint_targets(
            0.0, self._initial_phase, np.zeros(3, np.float32), data.qpos, data.qvel, data.qpos[7:]
        )

    def control(self, command: np.ndarray) -> None:
        """Write the servo targets for a (forward, left, turn) command to `data.ctrl`."""
        compute_joint_targets(
            self._data.time,
            self._initial_phase,
            command,
            self._qpos,
            self._qvel,
            self._joint_targets,
        )


@njit(cache=True)
def compute_euler_angles(qpos: np.ndarray) -> tuple[float, float, float]:
    """Return the trunk's roll, pitch and yaw in rad. `qpos` starts with its free joint."""
    w, x, y, z = qpos[3], qpos[4], qpos[5], qpos[6]
    roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = math.asin(min(max(2 * (w * y - z * x), -1.0), 1.0))
    return roll, pitch, math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


@njit(cache=True)
def solve_leg_ik(x: float, y: float, depth: float, yaw: float) -> tuple[float, ...]:
    """Solve the inverse kinematics of one leg with a level sole.

    The ankle target is (x, y, -depth) in m relative to the hip, and `yaw` is the foot's yaw in rad.

    Returns:
        Hip yaw, hip roll, hip pitch, knee, ankle pitch and ankle roll in rad.
    """
    forward = math.cos(yaw) * x + math.sin(yaw) * y
    lateral = math.cos(yaw) * y - math.sin(yaw) * x
    roll, extension = math.atan2(lateral, depth), math.hypot(lateral, depth)
    knee = 2 * math.acos(min(math.hypot(forward, extension) / (2 * LINK_LENGTH), 1.0))
    pitch = -math.atan2(forward, extension) - knee / 2
    return yaw, roll, pitch, knee, -pitch - knee, -roll


@njit(cache=True)
def compute_joint_targets(
    time: float,
    initial_phase: float,
    command: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    joint_targets: np.ndarray,
) -> None:
    """Compute the servo targets of both legs. The gains are fitted to biped.xml.

    Args:
        time: Simulation time in s. The gait ramps up during the first second.
        initial_phase: Phase of the gait cycle at time 0, in [0, 1).
        command: (3,) gait command (forward, left, turn).
        qpos: MuJoCo's joint positions, starting with the trunk's free joint.
        qvel: MuJoCo's joint velocities, in the same order.
        joint_targets: (12,) output array of joint angles in rad, left leg first.
    """
    roll, pitch, _ = compute_euler_angles(qpos)
    ramp, phase, step_duration = (
        min(time, 1.0),
        initial_phase + STRIDE_FREQUENCY * time,
        0.5 / STRIDE_FREQUENCY,
    )
    stride = (0.78 * VELOCITY_PER_COMMAND[0] * command[0] - 0.048 * ramp) * step_duration
    side_step = 0.85 * VELOCITY_PER_COMMAND[1] * command[1] * step_duration
    turn = VELOCITY_PER_COMMAND[2] * command[2] * step_duration
    sway = SWAY_AMPLITUDE * ramp * math.sin(2 * math.pi * (phase + 0.025))

    for leg, side in enumerate((1.0, -1.0)):
        cycle = (phase + 0.5 * leg) % 1.0
        if cycle < 0.5:
            stride_fraction = -0.5 * math.cos(2 * math.pi * cycle)
            lift = FOOT_LIFT_HEIGHT * ramp * math.sin(2 * math.pi * cycle)
        else:
            stride_fraction, lift = 1.5 - 2 * cycle, 0.0
        angles = solve_leg_ik(
            0.01 + stride_fraction * (stride - HIP_OFFSET * side * turn) - 0.65 * pitch,
            side * abs(side_step) / 2 + stride_fraction * side_step + sway + 0.24 * roll,
            HIP_TO_ANKLE_HEIGHT - lift,
            stride_fraction * turn + side * abs(turn) / 4,
        )
        for joint in range(6):
            joint_targets[6 * leg + joint] = angles[joint]
        joint_targets[6 * leg + 4] += 1.1 * pitch + 0.085 * qvel[4]
        joint_targets[6 * leg + 5] += 0.125 * qvel[3]
