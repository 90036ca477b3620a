"""A robot that is slower than the nominal one, most of all sideways, and a scripted operator."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.simulator import Simulator
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, ramp_command
from latentnav.task.scenes.schema import Scene
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.scripted_agents import OrnsteinUhlenbeckNoise, compute_goal_seeking_command
from latentnav.task.se2 import wrap_to_pi
from latentnav.task.types import RANGE_COUNT, Episode, Frames, tree_stack
from latentnav.utils.seeding import derive_seed

GAINS = np.array([0.6, 0.3, 0.6])  # of the forward, sideways and turning response
LAG_SECONDS = 0.6  # the time constant of the first-order command response
MAX_EPISODE_SECONDS = 40
SUITES = ("blocked", "clutter", "pillars")


class SlowSimulator(Simulator):
    """Scales and delays commands. Its frames contain the original command."""

    def __init__(self, scene: Scene, camera: Camera, seed: int = 0) -> None:
        super().__init__(scene, camera, seed)
        self._response = np.zeros(3)

    def step(self, command: np.ndarray) -> Frames[np.ndarray]:
        self._response += (GAINS * command - self._response) * -math.expm1(
            -CONTROL_DT / LAG_SECONDS
        )
        self.frame = super().step(self._response)._replace(command=np.array(command, np.float32))
        return self.frame


SimulatorFactory = Callable[[Scene, Camera, int], Simulator]


class TeleoperationAgent:
    """Imitates joystick control with a noisy potential field, at varying speeds."""

    def __init__(self, episode_specs: Sequence[EpisodeSpec]) -> None:
        self._noise = OrnsteinUhlenbeckNoise(episode_specs, time_constant=5.0)

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        speed_noise, lateral_noise, heading_noise = self._noise.step(running).T
        angles = np.arange(RANGE_COUNT) * math.tau / RANGE_COUNT
        proximity = (1 - frames.ranges.astype(float) / 1.1).clip(min=0) ** 2
        repulsion = -proximity @ np.stack([np.cos(angles), np.sin(angles)], -1)
        desired_heading = frames.goal[:, 1] + 0.5 * heading_noise
        ahead, left = (
            np.cos(desired_heading) + 0.5 * repulsion[:, 0],
            np.sin(desired_heading) + 0.8 * repulsion[:, 1],
        )
        target = compute_goal_seeking_command(wrap_to_pi(np.arctan2(left, ahead)))
        target[:, 0] += 0.35 * np.minimum(speed_noise, 0.3) + 0.2 * repulsion[:, 0]
        target[:, 1] = 0.3 * lateral_noise + 0.2 * repulsion[:, 1]
        return ramp_command(frames.command, target.clip(-MAX_SPEED, MAX_SPEED))


def run_slow_episode(
    agent_factory: AgentFactory,
    camera: Camera,
    episode_spec: EpisodeSpec,
    simulator_factory: SimulatorFactory = SlowSimulator,
) -> Episode:
    agent, simulator = (
        agent_factory([episode_spec]),
        simulator_factory(episode_spec.scene, camera, episode_spec.seed),
    )
    history = [simulator.frame]
    while simulator.outcome is None:
        history.append(simulator.step(agent.act(np.array([0]), tree_stack(history[-1:]))[0]))
    return Episode(episode_spec.scene, tree_stack(history), simulator.outcome)


def generate_teleoperated_episodes(
    camera: Camera,
    seconds: float,
    purpose: str,
    simulator_factory: SimulatorFactory = SlowSimulator,
) -> Iterator[Episode]:
    """Yield episodes with a total duration of `seconds`. `purpose` seeds their scenes."""
    for index in count():
        seed = derive_seed(0, "slow robot", purpose, index)
        scene = set_time_limit(
            generate_scene(SUITES[index % len(SUITES)], seed), min(seconds, MAX_EPISODE_SECONDS)
        )
        yield (
            episode := run_slow_episode(
                TeleoperationAgent, camera, EpisodeSpec(scene, seed), simulator_factory
            )
        )
        if (seconds := seconds - episode.steps * CONTROL_DT) <= 0:
            return


def set_time_limit(scene: Scene, seconds: float) -> Scene:
    return scene.model_copy(update={"time_limit": seconds})
