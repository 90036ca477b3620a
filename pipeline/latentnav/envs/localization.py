"""The localization tasks of the Freiburg paper as Gymnasium environments."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from latentnav.localization.tasks import make_task
from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY

ObservationDict = dict[str, Any]

FLOAT32_MAX = float(np.finfo(np.float32).max)
FEATURE_RANGES = {
    "angle": (-math.pi, math.pi),
    "bearing": (-math.pi, math.pi),
    "entropy": (-FLOAT32_MAX, FLOAT32_MAX),
}


class LocalizationEnv(gymnasium.Env[ObservationDict, np.int64]):
    """One episode of a localization task, run as a batch of size 1.

    An action is an index into `task.actions`. An observation maps each of `task.features` to an
    array of shape (1,). `info` holds the episode's cost so far, and the true (x, y, heading) pose
    in the world frame, in m and rad.

    Args:
        task: The task name, such as "speed".
        params: The params.yaml that configures the task. The default is the packaged one.
        **settings: Overrides of individual task settings.
    """

    def __init__(
        self, task: str, params: str | Path = TEMPLATE_DIRECTORY / "params.yaml", **settings: object
    ) -> None:
        self.task = make_task(task, load_params(Path(params)).localization).override_config(
            **settings
        )
        self.action_space = Discrete(len(self.task.actions))
        self.observation_space = Dict(
            {
                name: Box(*FEATURE_RANGES.get(name, (0, FLOAT32_MAX)), (1,), np.float64)
                for name in self.task.features
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObservationDict, dict[str, Any]]:
        """Start an episode. `options={"episode": n}` selects the episode of a batch's seed n."""
        super().reset(seed=seed)
        episode_seed = (options or {}).get("episode", self.np_random.integers(2**63))
        self._batch = self.task.start_episodes(np.array([episode_seed]))
        return self._get_observation(), self._get_info()

    def step(self, action: np.int64) -> tuple[ObservationDict, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"action must be an index into {self.task.actions}, not {action}")
        # An episode with no landmark is done at reset, so only its reward remains.
        active_indices = np.flatnonzero(~self._batch.states["done"])
        command = self.task.encode_action(self.task.actions[action])
        self.task.step(self._batch, active_indices, np.array([command]))
        state = self._batch.states[0]
        terminated, truncated = bool(state["arrived"]), bool(state["done"] and not state["arrived"])
        return (
            self._get_observation(),
            float(state["reward"]),
            terminated,
            truncated,
            self._get_info(),
        )

    def _get_observation(self) -> ObservationDict:
        return {name: self._batch.features[name].copy() for name in self.task.features}

    def _get_info(self) -> dict[str, Any]:
        state = self._batch.states[0]
        return {"cost": float(state["cost"]), "pose": state[["x", "y", "heading"]].item()}
