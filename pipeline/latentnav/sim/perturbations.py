"""Domain randomization, and emulation of a logged robot's command response, in simulation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.command_response import COMMAND_AXES, AxisResponse, CommandResponse
from latentnav.task.randomization import DROPOUT_PATCH_SIZE, Perturbations
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.se2 import convert_to_cartesian, convert_to_polar
from latentnav.task.types import MASK_SIZE, Frames
from latentnav.utils.seeding import derive_seed


class PerturbationModel:
    """Applies a scene's perturbations to the camera, commands and observations of one episode."""

    def __init__(self, perturbations: Perturbations, seed: int) -> None:
        self._perturbations, self._rng = (
            perturbations,
            np.random.default_rng(derive_seed(seed, "flaws")),
        )
        axes = zip(COMMAND_AXES, perturbations.gain, perturbations.drift, strict=True)
        self._response = CommandResponse(
            **{
                name: AxisResponse(gain=gain, drift=drift, lag=perturbations.lag)
                for name, gain, drift in axes
            }
        )
        self._previous_command = self._effective_command = np.zeros(3, np.float32)
        self._last_mask: np.ndarray | None = None

    def perturb_camera(self, camera: Camera) -> Camera:
        """Return the camera with errors added to its mounting position and pitch."""
        x, y, z = np.add(camera.position, self._perturbations.camera_shift).tolist()
        return replace(
            camera, position=(x, y, z), pitch=camera.pitch + self._perturbations.camera_pitch
        )

    def perturb_command(self, command: np.ndarray) -> np.ndarray:
        """Return the (3,) command that reaches the gait, averaged over the control step."""
        delayed_command = command + (self._previous_command - command) * (
            self._perturbations.latency / CONTROL_DT
        )
        self._previous_command, self._effective_command = (
            command,
            self._response.update_effective_command(self._effective_command, delayed_command),
        )
        return self._effective_command

    def perturb_observation(self, frame: Frames[np.ndarray]) -> Frames[np.ndarray]:
        """Add sensor noise and frame drops to the observation. The labels are unchanged."""
        perturbations, rng = self._perturbations, self._rng
        if self._last_mask is None or rng.random() >= perturbations.dropped_frames:
            self._last_mask = self._perturb_mask(frame.mask)
        goal = convert_to_cartesian(*frame.goal) + rng.normal(0, perturbations.goal_noise, 2)
        return frame._replace(
            mask=self._last_mask,
            goal=np.array(convert_to_polar(*goal), np.float32),
            tilt=(frame.tilt + rng.normal(0, perturbations.tilt_noise, 2)).astype(np.float32),
        )

    def _perturb_mask(self, mask: np.ndarray) -> np.ndarray:
        """Simulate segmentation errors: patch dropout, then random pixel flips."""
        is_patch_kept = (
            self._rng.random((MASK_SIZE // DROPOUT_PATCH_SIZE,) * 2) >= self._perturbations.holes
        )
        mask = mask * is_patch_kept.repeat(DROPOUT_PATCH_SIZE, 0).repeat(DROPOUT_PATCH_SIZE, 1)
        flip_count = self._rng.binomial(mask.size, self._perturbations.speckle)
        flip_indices = self._rng.choice(mask.size, flip_count, replace=False)
        mask.flat[flip_indices] = mask.flat[flip_indices] == 0
        return mask


class CommandResponseAgent:
    """Wraps an agent so that the simulated robot responds to commands like a logged robot.

    The wrapped agent observes its own commands, while the simulator receives the effective
    commands. Recorded episodes hold the effective commands, so they match the nominal gait.
    """

    def __init__(
        self,
        agent_factory: AgentFactory,
        response: CommandResponse,
        episode_specs: Sequence[EpisodeSpec],
    ) -> None:
        self._agent, self._response = agent_factory(episode_specs), response
        self._commands = np.zeros((len(episode_specs), 3), np.float32)
        # A policy treats the first frame as one step under the zero command.
        self._effective_command = response.update_effective_command(self._commands, self._commands)

    def act(self, running: np.ndarray, frames: Frames[np.ndarray]) -> np.ndarray:
        commands = self._agent.act(running, frames._replace(command=self._commands[running]))
        self._commands[running] = commands
        self._effective_command[running] = self._response.update_effective_command(
            self._effective_command[running], commands
        )
        return self._effective_command[running]


def wrap_with_command_response(
    agent_factory: AgentFactory, response: CommandResponse | None
) -> AgentFactory:
    """Return a factory that applies `response`, or `agent_factory` itself if that is None."""
    return partial(CommandResponseAgent, agent_factory, response) if response else agent_factory
