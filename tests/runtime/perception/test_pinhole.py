import math

import pytest
from scipy.spatial.transform import Rotation

from latentnav.runtime.perception.pinhole import Camera


def test_positive_pitch_points_the_camera_down():
    axes = Camera((0, 0, 1), pitch=math.pi / 6, fov=1).axes
    assert axes[2, 0] == pytest.approx(-0.5)
    assert axes == pytest.approx(Rotation.from_euler("y", 30, degrees=True).as_matrix())


def test_focal_length_is_half_the_image_size_at_90_degrees_fov():
    assert Camera((0, 0, 1), pitch=0, fov=math.pi / 2).compute_focal_length(64) == pytest.approx(32)
