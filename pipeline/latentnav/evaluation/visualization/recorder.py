"""Recording of an episode with the robot's joint positions at every physics step."""

from itertools import takewhile
from typing import NamedTuple

import mujoco
import numpy as np

from latentnav.evaluation.agents import AgentSpec
from latentnav.sim.model_builder import load_robot_model
from latentnav.sim.robot import BIPED, Robot
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import Agent, EpisodeSpec
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import Episode, Frames

# A recording ends below this fraction of the standing height, because a fallen robot sinks through
# the floor if only its feet collide with it.
MIN_TRUNK_HEIGHT_FRACTION = 0.3


class Recording(NamedTuple):
    """An episode and its joint positions at each of T physics steps (ticks)."""

    scene: Scene
    robot: Robot
    episode: Episode
    times: np.ndarray  # (T,) in s
    qpos: np.ndarray  # (T, nq) MuJoCo's qpos

    @property
    def trunk_positions(self) -> np.ndarray:
        """The trunk's (T, 2) world-frame positions in m."""
        return self.qpos[:, load_robot_model(self.robot).trunk_qpos_slice][:, :2]

    def sample_ticks(self, interval: float) -> np.ndarray:
        """Return the tick indices nearest to each multiple of `interval` s, and the last tick."""
        target_times = np.arange(0, self.times[-1], interval)
        nearest = (
            np.interp(target_times, self.times, np.arange(len(self.times))).round().astype(int)
        )
        return np.append(nearest, len(self.times) - 1)


class _RecordingAgent:
    """Delegates to an agent, and records `qpos` through MuJoCo's control callback."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.qpos_by_time: dict[float, np.ndarray] = {}

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        # Set no earlier than this, because a model cannot be compiled while the callback is set.
        mujoco.set_mjcb_control(self._record_qpos)
        return self._agent.act(running, frames)

    def _record_qpos(self, _: mujoco.MjModel, data: mujoco.MjData) -> None:
        self.qpos_by_time[data.time] = data.qpos.copy()


def record_episode(
    agent_spec: AgentSpec, episode_spec: EpisodeSpec, robot: Robot = BIPED
) -> Recording:
    """Run the same episode as `evaluate`, recording `qpos` at the physics rate.

    The episode's own frames, at 4 Hz, are too sparse to show the gait.
    """
    recorder = _RecordingAgent(agent_spec.agent_factory([episode_spec]))
    try:
        (episode,) = run_episode_batch(lambda _: recorder, agent_spec.camera, [episode_spec], robot)
    finally:
        mujoco.set_mjcb_control(None)
    height_index = load_robot_model(robot).trunk_qpos_slice.start + 2
    min_height = MIN_TRUNK_HEIGHT_FRACTION * recorder.qpos_by_time[0][height_index]
    visible_samples = takewhile(
        lambda sample: sample[1][height_index] >= min_height, recorder.qpos_by_time.items()
    )
    times, qpos = zip(*visible_samples, strict=True)
    return Recording(episode_spec.scene, robot, episode, np.array(times), np.array(qpos))
