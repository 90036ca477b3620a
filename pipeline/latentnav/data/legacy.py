"""Values that older stores do not record. `rl/world_model/legacy.py` covers checkpoints.

Format version 1 is a subset of version 2: it has every label and scene, and no perturbations.
Its arrays therefore need no conversion, and only its metadata can be incomplete.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from latentnav.data.format import ValueRange, extend_value_range

DEFAULT_ROBOT_PARAMETERS = {"robot.model": "biped", "robot.gait": "biped"}


def compute_value_range(blocks: Iterable[np.ndarray]) -> ValueRange | None:
    """Return the range of an array without `least` and `greatest` attributes, or None if empty.

    Args:
        blocks: The array's rows, in consecutive blocks.
    """
    return reduce(extend_value_range, blocks, None)


def add_robot_defaults(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return a collect stage's `parameters`, naming the biped if they predate the `robot` keys."""
    return DEFAULT_ROBOT_PARAMETERS | parameters
