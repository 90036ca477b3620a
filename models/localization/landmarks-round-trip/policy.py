"""Load and run a stored policy using only NumPy.

A copy of this file is stored with the policies in models/localization. Class and field names are
part of the JSON format.

Example:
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
BLOCK_SIZE = 64  # states per block; small enough for the CPU cache and single-threaded BLAS

Action = float | str
Features = Mapping[str, np.ndarray]  # a (B,) array per feature
Curve = tuple[list[float], list[float]]  # (knots, values), linearly interpolated and clamped


@dataclass(frozen=True)
class Policy(ABC):
    """A deterministic, stateless mapping from named features to one of `actions`."""

    features: list[str]
    actions: list[Action]

    @abstractmethod
    def select_actions(self, features: Features) -> np.ndarray:
        """Return the (B,) indices into `actions` for a batch of states."""

    def act(self, **features: float) -> Action:
        """Return the action for one state. Features that the policy does not use are ignored.

        Raises:
            ValueError: A required feature is missing or not finite.
        """
        for name in self.features:
            if not math.isfinite(features.get(name, math.nan)):
                raise ValueError(f"{name} must be a finite number, not {features.get(name)}")
        state = {name: np.array([features[name]], float) for name in self.features}
        return self.actions[self.select_actions(state)[0]]

    def dumps(self) -> str:
        """Serialize the policy to the JSON that `load` reads."""
        content = {"format_version": FORMAT_VERSION, "kind": type(self).__name__, **asdict(self)}
        return json.dumps(content, separators=(",", ":"), allow_nan=False) + "\n"


@dataclass(frozen=True)
class Rules(Policy):
    """A decision list: takes the first action whose curves have a positive sum, else the last."""

    rules: list[dict[str, Curve]]

    def select_actions(self, features: Features) -> np.ndarray:
        action_indices = np.full(len(features[self.features[0]]), len(self.rules))
        for index in reversed(range(len(self.rules))):
            terms = (np.interp(features[name], *curve) for name, curve in self.rules[index].items())
            action_indices[sum(terms) > 0] = index
        return action_indices


@dataclass(frozen=True)
class QFunction(Policy):
    """A greedy policy whose Q-values are a kernel-weighted mean of the values at fixed centers."""

    axes: dict[str, Curve]  # maps each feature to a coordinate
    centres: list[list[float]]  # (centers, axes)
    values: list[list[float]]  # (centers, actions)

    @abstractmethod
    def _apply_kernel(self, squared_distances: np.ndarray) -> np.ndarray:
        """Map (B, centers) squared distances, up to a constant per row, to unnormalized weights."""

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centers = np.array(self.centres, np.float32)
        return -2 * centers.T, np.square(centers).sum(1), np.array(self.values, np.float32)

    def compute_coordinates(self, features: Features) -> np.ndarray:
        """Return the (B, axes) coordinates of a batch of states in the space of the centers."""
        columns = [np.interp(features[name], *axis) for name, axis in self.axes.items()]
        return np.array(columns, np.float32).T

    def compute_weights(self, points: np.ndarray) -> np.ndarray:
        """Return the (B, centers) weights of (B, axes) `points`. Each row sums to 1."""
        scaled_centers, squared_norms, _ = self._arrays
        weights = self._apply_kernel(points @ scaled_centers + squared_norms)
        return weights / weights.sum(1, keepdims=True)

    def select_actions(self, features: Features) -> np.ndarray:
        points, (*_, values) = self.compute_coordinates(features), self._arrays
        blocks = (points[start : start + BLOCK_SIZE] for start in range(0, len(points), BLOCK_SIZE))
        return np.concatenate(
            [(self.compute_weights(block) @ values).argmax(1) for block in blocks]
        )


@dataclass(frozen=True)
class RadialBasis(QFunction):
    """A Q-function of normalized Gaussian radial basis functions."""

    width: float  # standard deviation of each Gaussian, in coordinate units

    def _apply_kernel(self, squared_distances: np.ndarray) -> np.ndarray:
        exponents = (squared_distances.min(1, keepdims=True) - squared_distances) / (
            2 * self.width**2
        )
        return np.exp(exponents.clip(min=-30))  # subnormal numbers are slow


@dataclass(frozen=True)
class NearestNeighbours(QFunction):
    """A Q-function that averages the k nearest centers, where k is `neighbours`."""

    neighbours: int

    def _apply_kernel(self, squared_distances: np.ndarray) -> np.ndarray:
        last_index = self.neighbours - 1
        return (
            squared_distances <= np.partition(squared_distances, last_index)[:, last_index, None]
        ).astype(np.float32)


def load(path: str | Path) -> Policy:
    """Load a policy from a JSON file.

    Raises:
        ValueError: The file is not a policy in a supported format.
    """
    policy_classes: dict[str, Any] = {
        cls.__name__: cls for cls in (Rules, RadialBasis, NearestNeighbours)
    }
    try:
        content = json.loads(Path(path).read_bytes())
        if (version := content.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"format version {version}, but this code reads {FORMAT_VERSION}")
        policy = policy_classes[content.pop("kind")](**content)
        policy.act(**dict.fromkeys(policy.features, 0.0))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: not a usable policy ({error})") from None
    return policy
