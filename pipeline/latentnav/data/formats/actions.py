"""Reconstruction of an episode's commands from its actions."""

from itertools import accumulate

import numpy as np

from latentnav.task.robot_spec import apply_action
from latentnav.utils.exceptions import FormatError

COMMAND_TOLERANCE = 0.002  # gait units: above float16 rounding, below a tenth of an increment


def compute_commands(actions: np.ndarray, action_type: str) -> np.ndarray:
    """Return the (N + 1, 3) commands that (N, 3) `actions` produce from standing.

    `action_type` is a value of `--actions`.
    """
    zero_command = np.zeros(3, np.float32)
    if action_type == "command":
        return np.vstack([zero_command, actions])
    update_command = apply_action if action_type == "normalised" else np.add
    return np.array(list(accumulate(actions, update_command, initial=zero_command)))


def reconcile_commands(
    computed: np.ndarray, recorded: np.ndarray, action_type: str, location: str
) -> np.ndarray:
    """Return `computed` with the first row of `recorded`, or raise if the two disagree.

    Args:
        computed: (N + 1, 3) commands from `compute_commands`.
        recorded: The file's own commands, which may lack the last row.
        action_type: A value of `--actions`.
        location: The file, episode and recorded array, for the error message.
    """
    row_count = min(len(computed), len(recorded))
    differs = (abs(computed[:row_count] - recorded[:row_count]) > COMMAND_TOLERANCE).any(axis=1)
    differs[:1] &= action_type != "command"  # absolute commands need no standing start
    if differs.any():
        index = differs.argmax()
        actual, expected = (
            ", ".join(f"{value:.3g}" for value in rows[index]) for rows in (recorded, computed)
        )
        raise FormatError(
            f"{location} is ({actual}) in frame {index}, but the actions, read as '{action_type}', "
            f"give ({expected}); omit --actions and --map command to use the recorded command, "
            f"or give --actions {action_type} --map command= to ignore it"
        )
    return np.vstack([recorded[:1], computed[1:]]) if row_count else computed
