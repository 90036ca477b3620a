"""Rigid 2D transforms of many points at once, as matrix products.

Points are columns, (..., 2, N): a row of x and a row of y. Per-point scalars are (..., 1, N). This
layout minimizes the number of operators, which dominates the latency of a control step.
"""

import math
from typing import NamedTuple, Self

from torch import Tensor


class SE2(NamedTuple):
    """A local frame within a world frame. `task/se2.py` has the same operations on coordinates."""

    rotation: Tensor  # (..., 2, 2); the columns are the local forward and left axes
    origin: Tensor  # (..., 2, 1)

    @classmethod
    def from_pose(cls, pose: Tensor) -> Self:
        """Return the frame of a (..., 3) pose: x and y in m, and yaw in rad."""
        origin, yaw = pose[..., None].split([2, 1], -2)
        return cls(cls.yaw_to_rotation(yaw), origin)

    @staticmethod
    def yaw_to_rotation(yaw: Tensor) -> Tensor:
        """Return [[cos, -sin], [sin, cos]] for (..., 1, 1) angles in rad, exactly identity at 0."""
        signs, phases = yaw.new_tensor([[[1, -1], [1, 1]], [[math.pi / 2, 0], [0, math.pi / 2]]])
        return (yaw * signs + phases).sin()

    def rotate_to_local(self, vectors: Tensor) -> Tensor:
        """Rotate (..., 2, N) `vectors`, such as velocities, into the local frame."""
        return self.rotation.mT @ vectors

    def to_local(self, points: Tensor) -> Tensor:
        """Transform (..., 2, N) `points` from the world frame to the local frame."""
        return self.rotate_to_local(points - self.origin)

    def to_world(self, points: Tensor) -> Tensor:
        """Transform (..., 2, N) `points` from the local frame to the world frame."""
        return self.rotation @ points + self.origin


def compute_dot_products(vectors: Tensor, others: Tensor) -> Tensor:
    """Return the (..., 1, N) dot products of corresponding (..., 2, N) columns."""
    return (vectors * others).sum(-2, keepdim=True)


def compute_squared_norms(vectors: Tensor) -> Tensor:
    """Return the (..., 1, N) squared norms of (..., 2, N) columns."""
    return compute_dot_products(vectors, vectors)
