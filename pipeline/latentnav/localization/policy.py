"""Runs a stored policy with NumPy alone. A copy lies beside the policies in models/localization.

policy = load("models/localization/speed/learned.json")
speed = policy.act(distance=3.0, angle=0.1, entropy=-4.0)
"""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
BLOCK = 64  # states at a time: their distances stay in the cache, and BLAS starts no threads

Action = float | str
Features = Mapping[str, np.ndarray]  # each of one length
Curve = tuple[list[float], list[float]]  # knots and values: linear between, and level beyond


@dataclass(frozen=True)
class Policy(ABC):
    features: list[str]
    actions: list[Action]

    @abstractmethod
    def select_actions(self, features: Features) -> np.ndarray:
        """For many states at once, the index of each one's action."""

    def act(self, **features: float) -> Action:
        """The action in one state. Features that the task does not have are ignored."""
        for name in self.features:
            if not math.isfinite(features.get(name, math.nan)):
                raise ValueError(f"{name} must be a finite number, not {features.get(name)}")
        state = {name: np.array([features[name]], float) for name in self.features}
        return self.actions[self.select_actions(state)[0]]

    def dumps(self) -> str:
        content = {"format_version": FORMAT_VERSION, "kind": type(self).__name__, **asdict(self)}
        return json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n"


@dataclass(frozen=True)
class Rules(Policy):
    """Takes the first action whose curves sum to more than 0, and otherwise the last action."""

    rules: list[dict[str, Curve]]

    def select_actions(self, features: Features) -> np.ndarray:
        chosen = np.full(len(features[self.features[0]]), len(self.rules))
        for index in reversed(range(len(self.rules))):
            terms = (np.interp(features[name], *c) for name, c in self.rules[index].items())
            chosen[sum(terms) > 0] = index
        return chosen


@dataclass(frozen=True)
class QFunction(Policy):
    """Takes the action of the highest value, which is a weighted mean over nearby centres."""

    axes: dict[str, Curve]  # from each feature to its coordinate among the centres
    centres: list[list[float]]
    values: list[list[float]]  # of each action at each centre

    @abstractmethod
    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        """From squared distances, less a constant in each row, to weights of any scale."""

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres = np.array(self.centres, np.float32)
        return -2 * centres.T, np.square(centres).sum(1), np.array(self.values, np.float32)

    def compute_coordinates(self, features: Features) -> np.ndarray:
        columns = [np.interp(features[name], *axis) for name, axis in self.axes.items()]
        return np.array(columns, np.float32).T

    def compute_weights(self, points: np.ndarray) -> np.ndarray:
        """(states, centres), with rows that sum to 1."""
        scaled, squares, _ = self._arrays
        weights = self._kernel(points @ scaled + squares)
        return weights / weights.sum(1, keepdims=True)

    def select_actions(self, features: Features) -> np.ndarray:
        points, (*_, values) = self.compute_coordinates(features), self._arrays
        blocks = (points[start : start + BLOCK] for start in range(0, len(points), BLOCK))
        return np.concatenate(
            [(self.compute_weights(block) @ values).argmax(1) for block in blocks]
        )


@dataclass(frozen=True)
class RadialBasis(QFunction):
    width: float  # of each Gaussian, in coordinates

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        exponents = (distances.min(1, keepdims=True) - distances) / (2 * self.width**2)
        return np.exp(exponents.clip(min=-30))  # subnormal numbers are slow


@dataclass(frozen=True)
class NearestNeighbours(QFunction):
    neighbours: int

    def _kernel(self, distances: np.ndarray) -> np.ndarray:
        last = self.neighbours - 1
        return (distances <= np.partition(distances, last)[:, last, None]).astype(np.float32)


def load(path: str | Path) -> Policy:
    """Raises ValueError if the file is not a policy that this code can run."""
    kinds: dict[str, Any] = {k.__name__: k for k in (Rules, RadialBasis, NearestNeighbours)}
    try:
        content = json.loads(Path(path).read_bytes())
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"format version {version}, but this code reads {FORMAT_VERSION}")
        policy = kinds[content.pop("kind")](**content)
        policy.act(**dict.fromkeys(policy.features, 0.0))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: not a usable policy ({error})") from None
    return policy
