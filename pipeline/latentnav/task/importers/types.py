"""The result of reading a map or a world: obstacles, without a start or a goal."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from latentnav.task.scenes.schema import Box, Cylinder, Point
from latentnav.task.se2 import compose_poses, transform_to_local


class SamplingArea(NamedTuple):
    """A rectangle from `low` to `high` (x, y in m), in the frame of `origin` (x, y, yaw)."""

    origin: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def sample_point(self, rng: np.random.Generator) -> Point:
        """Return a uniformly distributed point of the area, in the world frame."""
        x, y, _ = compose_poses(
            self.origin, np.append(rng.uniform(self.low, self.high), 0)
        ).tolist()
        return x, y

    def contains_points(self, points: np.ndarray) -> bool:
        """Return whether all (N, 2) world-frame `points` are inside the area."""
        local = np.column_stack(transform_to_local(self.origin, points[:, 0], points[:, 1]))
        return bool(((self.low <= local) & (local <= self.high)).all())


class Layout(NamedTuple):
    """The obstacles of the file `source`, in the world frame."""

    source: Path
    obstacles: tuple[Box | Cylinder, ...]
    area: SamplingArea  # contains every sampled route
    notes: tuple[str, ...] = ()  # where the obstacles differ from the file
    dependencies: tuple[Path, ...] = ()  # other files that were read: images, models and meshes


def round_coordinates(values: np.ndarray) -> list[float]:
    """Round to 6 decimals and remove negative zeros, which keeps scene files small."""
    return (np.round(values, 6) + 0.0).tolist()
