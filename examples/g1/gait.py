"""The Unitree G1 under holosoma's walking policy, as a latentnav gait.

`fetch.py` copies this file next to the MJCF model and the policy.
"""

import math
import os
import random
from functools import cache
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported

import mujoco
import numpy as np
import onnxruntime

POLICY_DT = 0.02  # s between policy steps
GAIT_PERIOD = 1.0  # s
ACTION_SCALE = 0.25  # rad of joint target per unit action
LEG, ARM = (-0.312, 0, 0, 0.669, -0.363, 0), (0.2, 0.2, 0, 0.6, 0, 0, 0)  # rad, on the left
DEFAULT_JOINT_POSITIONS = np.array(
    [*LEG, *LEG, 0, 0, 0, *ARM, *np.multiply(ARM, (1, -1, 1, 1, 1, 1, 1))]
)

# Convert a command to the policy's velocity (m/s, m/s, rad/s), matching the built-in biped's speed.
COMMAND_SCALE = np.array([0.53, 0.34, 0.81])
COMMAND_OFFSET = np.array([-0.023, -0.033, 0.0])  # cancels the drift at zero command


@cache
def _load_policy() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the workers already use every core
    return onnxruntime.InferenceSession(Path(__file__).with_name("policy.onnx"), options)


class Walk:
    """A gait that steps continuously, like the built-in biped's. `seed` sets the initial phase."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, seed: int) -> None:
        self._data, self._initial_phase = data, random.Random(seed).random()
        self._step_count, self._decimation = 0, round(POLICY_DT / model.opt.timestep)
        self._action = np.zeros(len(DEFAULT_JOINT_POSITIONS))
        data.qpos[7:] = DEFAULT_JOINT_POSITIONS

    def control(self, command: np.ndarray) -> None:
        """Set the joint targets for one physics step of the (forward, left, turn) `command`."""
        if self._step_count % self._decimation == 0:
            observation = self._compute_observation(COMMAND_SCALE * command + COMMAND_OFFSET)
            self._action = _load_policy().run(None, {"actor_obs": observation[None]})[0][0]
            self._data.ctrl = DEFAULT_JOINT_POSITIONS + ACTION_SCALE * self._action
        self._step_count += 1

    def _compute_observation(self, velocity: np.ndarray) -> np.ndarray:
        """Return the policy's (100,) input, with its terms scaled and in alphabetical order."""
        qpos, qvel = self._data.qpos, self._data.qvel
        w, x, y, z = qpos[3:7].tolist()
        # The direction of gravity in the pelvis frame.
        gravity = 2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1
        phase = math.tau * (self._initial_phase + self._data.time / GAIT_PERIOD)
        cos, sin = math.cos(phase), math.sin(phase)  # of the left leg; the right is opposite
        terms = (
            self._action,
            0.25 * qvel[3:6],
            (velocity[2], velocity[0], velocity[1], cos, -cos),
            qpos[7:] - DEFAULT_JOINT_POSITIONS,
            0.05 * qvel[6:],
            (*gravity, sin, -sin),
        )
        return np.concatenate(terms, dtype=np.float32)
