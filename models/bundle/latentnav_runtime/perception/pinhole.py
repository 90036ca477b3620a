"""The square pinhole camera that policies are trained with."""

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
        """(3, 3) with the optical axis, image left and image up as columns, in the trunk frame."""
        cos, sin = math.cos(self.pitch), math.sin(self.pitch)
        return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])

    def compute_focal_length(self, size: int) -> float:
        """Return the focal length in pixels, for an image that is `size` pixels wide."""
        return size / 2 / math.tan(self.fov / 2)
