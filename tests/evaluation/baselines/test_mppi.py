import numpy as np
import pytest
from scipy.spatial.distance import cdist

from latentnav.evaluation.baselines.mppi import (
    compute_nearest_point_distances,
    is_goal_path_obstructed,
)


def test_nearest_point_distances_match_brute_force():
    rng = np.random.default_rng(0)
    points, poses = rng.uniform(-3, 3, (2, 9)).astype(np.float32), rng.uniform(-3, 3, (5, 7, 3))
    nearest = cdist(poses[..., :2].reshape(-1, 2), points.T).min(1).reshape(5, 7)
    assert compute_nearest_point_distances(*points, poses, 1.5) == pytest.approx(
        nearest.clip(max=1.5), abs=1e-5
    )


@pytest.mark.parametrize(
    ("point", "expected"), [((2, 1.2), True), ((2, 1.3), False), ((0, 1), False), ((5, 1), False)]
)
def test_goal_path_is_obstructed_only_by_points_between_pose_and_goal(point, expected):
    poses = np.tile([1.0, 1.0, 2.0], (2, 2, 1))
    xs, ys = np.array([point], np.float32).T
    assert is_goal_path_obstructed(
        xs, ys, poses[:, -1], np.array([4.0, 1.0]), 0.25
    ).tolist() == 2 * [expected]
