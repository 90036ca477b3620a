"""The navigation task as a Gymnasium environment."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.sim.simulator import Simulator
from latentnav.task.rewards.navigation import RewardInputs
from latentnav.task.rewards.terms import compute_obstacle_proximity
from latentnav.task.robot_spec import apply_action
from latentnav.task.scenes.io import read_scenes
from latentnav.task.scenes.suites import generate_scene, validate_suite_name
from latentnav.task.types import FIELDS, Outcome, get_present_fields

ObservationDict = dict[str, Any]


class NavigationEnv(gymnasium.Env[ObservationDict, np.ndarray]):
    """Goal-directed navigation of the simulated robot. One step is one control period.

    An action has shape (3,): the increment of the (forward, lateral, yaw) command, as a fraction
    of the maximum increment. An observation has these keys:

        mask: (H, W) obstacle labels from the camera; 0 is free space.
        command: (3,) current velocity command in gait units, from -1 to 1.
        goal: (2,) distance in m and bearing in rad, in the robot frame.
        tilt: (2,) roll and pitch of the trunk in rad.
        rgb: (H, W, 3) color image, only if `camera.colour` is set.

    Args:
        suite: The suite from which scenes are generated if `scenes` is None.
        scenes: A scene file from which each episode's scene is sampled.
        params: The params.yaml that defines the robot, the camera and the reward weights. The
            default is the packaged one.
    """

    def __init__(
        self,
        suite: str = "blocked",
        scenes: str | Path | None = None,
        params: str | Path = TEMPLATE_DIRECTORY / "params.yaml",
    ) -> None:
        self._params = load_params(Path(params))
        self._robot = self._params.robot.build(Path(params).parent)
        self._suite = validate_suite_name(suite)
        self._scenes = read_scenes(Path(scenes)) if scenes else []
        max_label = max(
            (obstacle.label for scene in self._scenes for obstacle in scene.obstacles), default=1
        )
        max_distance = np.finfo(np.float32).max
        self.action_space = Box(-1, 1, (3,))
        self.observation_space = Dict(
            mask=Box(0, max_label, FIELDS.mask.shape, np.uint8),
            command=Box(-1, 1, (3,)),
            goal=Box(
                np.array([0, -math.pi], np.float32), np.array([max_distance, math.pi], np.float32)
            ),
            tilt=Box(-math.pi, math.pi, (2,)),
        )
        if self._params.camera.colour:
            self.observation_space["rgb"] = Box(0, 255, (*FIELDS.mask.shape, 3), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObservationDict, dict[str, Any]]:
        """Start an episode. `options={"scene": scene}` selects its `Scene`."""
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(2**63))
        scene = (options or {}).get("scene") or (
            self._scenes[episode_seed % len(self._scenes)]
            if self._scenes
            else generate_scene(self._suite, episode_seed)
        )
        self.simulator = Simulator(scene, self._params.camera.build(), episode_seed, self._robot)
        return self._get_observation(), self._get_info()

    def step(self, action: np.ndarray) -> tuple[ObservationDict, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, np.float32)
        if action.shape != (3,) or not np.isfinite(action).all():
            raise ValueError(f"action must be three finite numbers, not {action}")
        previous_frame = self.simulator.ground_truth
        self.simulator.step(apply_action(previous_frame.command, action))
        frame, outcome = self.simulator.ground_truth, self.simulator.outcome
        reward_inputs = RewardInputs(
            goal=frame.goal,
            command=frame.command,
            obstacle_proximity=compute_obstacle_proximity(frame.clearance),
            success=np.array(outcome == Outcome.SUCCESS, float),
            failure=np.array(outcome == Outcome.FALL or frame.contact, float),
        )
        reward = float(self._params.reward.compute_reward(previous_frame.goal, reward_inputs))
        terminated, truncated = (
            outcome in (Outcome.SUCCESS, Outcome.FALL),
            outcome == Outcome.TIMEOUT,
        )
        return self._get_observation(), reward, terminated, truncated, self._get_info()

    def _get_observation(self) -> ObservationDict:
        return {
            name: array.copy()
            for name, array in get_present_fields(self.simulator.frame.observation).items()
        }

    def _get_info(self) -> dict[str, Any]:
        frame, outcome = self.simulator.frame, self.simulator.outcome
        info = {"contact": bool(frame.contact), "clearance": float(frame.clearance)}
        return info | ({"outcome": outcome.value} if outcome else {})
