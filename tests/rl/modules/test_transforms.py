import numpy as np
import torch
from scipy.spatial.transform import Rotation

from latentnav.rl.modules.transforms import SE2, compute_dot_products


def test_se2_matches_scipy_rotation_about_z():
    rng = np.random.default_rng(0)
    poses, points = rng.uniform(-7, 7, (5, 3)), rng.normal(size=(5, 2, 9))
    rotated = Rotation.from_euler("z", poses[:, 2:]).as_matrix()[:, :2, :2] @ points
    transformed, frame = rotated + poses[:, :2, None], SE2.from_pose(torch.tensor(poses))
    np.testing.assert_allclose(frame.to_world(torch.tensor(points)), transformed)
    np.testing.assert_allclose(frame.to_local(torch.tensor(transformed)), points)
    np.testing.assert_allclose(frame.rotate_to_local(torch.tensor(rotated)), points)


def test_compute_dot_products_operates_on_columns():
    assert compute_dot_products(
        torch.tensor([[1, 2], [3, 4]]), torch.tensor([[1], [10]])
    ).tolist() == [[31, 42]]
