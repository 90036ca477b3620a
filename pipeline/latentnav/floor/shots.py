"""Images with known robot poses, and the CSV file that lists them."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from latentnav.floor.csv_reader import Column, read_table
from latentnav.floor.detections import SPEED_COLUMN

IMAGE_COLUMN = Column(("image", "file", "filename"))
# Values below 1,000 cannot contain a thousands separator, so a comma is unambiguous.
X_COLUMN, Y_COLUMN = (Column((axis,), ("m",), (-999, 999)) for axis in "xy")
YAW_COLUMN = Column(
    ("yaw", "theta", "heading"), ("rad",), (-2 * math.pi - 0.01, 2 * math.pi + 0.01)
)


class Pose(NamedTuple):
    """The robot's pose in the map frame."""

    x: float  # m
    y: float  # m
    yaw: float  # rad, counterclockwise

    def transform_to_map(self, points_in_robot: np.ndarray) -> np.ndarray:
        """Transform (N, 2) points from the robot frame to the map frame."""
        return points_in_robot @ self._compute_rotation_matrix().T + (self.x, self.y)

    def transform_to_robot(self, points_in_map: np.ndarray) -> np.ndarray:
        """Transform (N, 2) points from the map frame to the robot frame."""
        return (points_in_map - (self.x, self.y)) @ self._compute_rotation_matrix()

    def _compute_rotation_matrix(self) -> np.ndarray:
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return np.array([[cos, -sin], [sin, cos]])


class Shot(NamedTuple):
    """An image, with the robot's pose and speed at the time of capture."""

    image: np.ndarray | Path
    pose: Pose
    speed: float = 0.0  # m/s


def read_shots(path: Path, with_speed: bool = False) -> list[Shot]:
    """Read a CSV file with the columns `image`, `x`, `y`, `yaw` and, if `with_speed`, `speed`.

    Image paths are relative to the file's directory.
    """
    shots = []
    for row in read_table(
        path,
        [IMAGE_COLUMN, X_COLUMN, Y_COLUMN, YAW_COLUMN, *([SPEED_COLUMN] if with_speed else [])],
    ):
        image = path.parent / row.cells[IMAGE_COLUMN].replace("\\", "/")
        if not image.is_file():
            raise row.create_error(
                IMAGE_COLUMN, f"no such file; give its path from {path.absolute().parent}"
            )
        pose = Pose(
            row.parse_number(X_COLUMN), row.parse_number(Y_COLUMN), row.parse_number(YAW_COLUMN)
        )
        shots.append(Shot(image, pose, row.parse_number(SPEED_COLUMN) if with_speed else 0.0))
    return shots
