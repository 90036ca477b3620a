"""The command response model: a first-order model of how a logged robot follows commands.

The *effective* command is the one under which the simulated gait would move as that robot does.
"""

import math
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, compute_command_norm
from latentnav.task.types import Array
from latentnav.utils.schema import FiniteFloat, NonNegativeFloat, Schema

COMMAND_AXES = ("forward", "left", "turn")
MIN_RESPONSE_GAIN = 0.05  # below which an axis does not answer at all


class AxisResponse(Schema):
    """The gain, drift and lag of one command axis. The defaults describe the simulated gait."""

    gain: FiniteFloat = 1.0
    drift: FiniteFloat = 0.0  # gait units
    lag: NonNegativeFloat = 0.0  # s, a first-order time constant

    @property
    def share(self) -> float:
        """The fraction of the gap to the steady-state command that is closed in one step."""
        return -math.expm1(-CONTROL_DT / self.lag) if self.lag else 1.0


class CommandResponse(Schema):
    """The response of all three axes. Methods take (..., 3) NumPy arrays or torch tensors."""

    forward: AxisResponse = AxisResponse()
    left: AxisResponse = AxisResponse()
    turn: AxisResponse = AxisResponse()

    @property
    def axes(self) -> tuple[AxisResponse, AxisResponse, AxisResponse]:
        return self.forward, self.left, self.turn

    def settled(self, command: Array) -> Array:
        """Return the steady-state effective command for a constant `command`."""
        return command * self._each("gain", command) + self._each("drift", command)

    def update_effective_command(self, effective: Array, command: Array) -> Array:
        """Advance the previous step's `effective` command by one control step under `command`."""
        return effective + self._each("share", command) * (self.settled(command) - effective)

    def invert_steady_state(self, effective: Array) -> Array:
        """Return the command whose steady state is `effective`, clipped to the speed limit."""
        gain = self._each("gain", effective).clip(min=MIN_RESPONSE_GAIN)
        target = ((effective - self._each("drift", effective)) / gain).clip(-MAX_SPEED, MAX_SPEED)
        command: Array = (
            target * (MAX_SPEED / compute_command_norm(target).clip(min=MAX_SPEED))[..., None]
        )
        return command

    def compute_effective_commands(self, commands: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the (N, 3) effective commands of concatenated episodes.

        A log may begin while the robot is walking, so each episode starts in the steady state.

        Args:
            commands: (N, 3) commands of all frames.
            lengths: The frame count of each episode. They sum to N.
        """
        effective, starts = self.settled(commands), np.cumsum(lengths) - lengths
        for step in range(1, lengths.max(initial=0)):
            rows = starts[lengths > step] + step
            effective[rows] = self.update_effective_command(effective[rows - 1], commands[rows])
        return effective

    def _each(self, name: str, like: Any) -> Any:
        values = [getattr(axis, name) for axis in self.axes]
        return array_namespace(like).asarray(values, dtype=like.dtype, device=device(like))


def serialize_response(response: CommandResponse | None) -> dict[str, Any]:
    """Return the `response` entry of a checkpoint, report or manifest, or {} for None."""
    return {"response": response.model_dump()} if response else {}


def parse_response(record: dict[str, Any], source: str) -> CommandResponse | None:
    """Parse the `response` entry of `record`, if any. Error messages begin with `source`."""
    if "response" not in record:
        return None
    return CommandResponse.parse(record["response"], f"{source}: response")
