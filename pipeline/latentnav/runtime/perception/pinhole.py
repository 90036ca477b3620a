"""The pinhole camera on the robot's head."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float]  # m, from the floor below the trunk
    pitch: float  # rad, downwards
    fov: float  # rad, across both the width and the height of the image
    colour: bool = False  # whether it gives an RGB image as well as the mask

    @property
    def axes(self) -> np.ndarray:
        """Columns: the optical axis, the image's left and its up, in the trunk's frame."""
        cos, sin = math.cos(self.pitch), math.sin(self.pitch)
        return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])

    def compute_focal_length(self, size: int) -> float:
        """In pixels, for an image `size` pixels wide."""
        return size / 2 / math.tan(self.fov / 2)
