import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentnav.task.se2 import (
    compose_poses,
    convert_to_cartesian,
    convert_to_polar,
    transform_to_local,
    wrap_to_pi,
)

POSES = st.tuples(*[st.floats(-10, 10)] * 3).map(np.array)


@pytest.mark.parametrize("make_array", [np.array, torch.tensor])
def test_compose_poses_applies_motion_in_local_frame(make_array):
    pose = compose_poses(make_array([1, 2, math.pi / 2]), make_array([3, 1, 0.5]))
    assert pose.tolist() == pytest.approx([0, 5, math.pi / 2 + 0.5], abs=1e-6)


@given(POSES, POSES)
def test_transform_to_local_inverts_compose_poses(pose, motion):
    assert transform_to_local(pose, *compose_poses(pose, motion)[:2]) == pytest.approx(
        motion[:2], abs=1e-9
    )


def test_polar_conversion_round_trips_with_positive_bearing_to_left():
    distance, bearing = convert_to_polar(np.array(3.0), np.array(4.0))
    assert (distance, bearing) == pytest.approx((5, math.asin(0.8)))
    assert convert_to_cartesian(distance, bearing) == pytest.approx((3, 4))


def test_wrap_to_pi_removes_full_turns():
    assert wrap_to_pi(np.array([1, 4, -7.0])) == pytest.approx([1, 4 - math.tau, math.tau - 7])
