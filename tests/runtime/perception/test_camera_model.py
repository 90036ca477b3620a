import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentnav.runtime.perception.camera_model import CameraIntrinsics

K = np.array([[300.0, 0, 310], [0, 280, 250], [0, 0, 1]])
INTRINSICS = (640, 480), (300, 280), (310, 250)


@pytest.mark.parametrize("model", ["plumb_bob", "rational_polynomial"])
@given(st.sampled_from([4, 5, 8, 12, 14]), st.integers(0, 2**32 - 1))
def test_project_rays_matches_opencv(model, count, seed):
    rng = np.random.default_rng(seed)
    distortion = rng.uniform(-0.03, 0.03, count)
    rays = rng.uniform([-1.2, -1.2, 2], [1.2, 1.2, 3], (50, 3))
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, distortion)[0].reshape(-1, 2)
    intrinsics = CameraIntrinsics(*INTRINSICS, model, tuple(distortion.tolist()))
    np.testing.assert_allclose(intrinsics.project_rays(rays), expected, atol=1e-8)
    assert intrinsics.project_rays(rays.astype(np.float32)).dtype == np.float32


def test_project_rays_excludes_rays_that_the_thin_prism_term_folds_into_the_image():
    distortion = np.zeros(12)
    distortion[9] = -0.008  # x = 5 maps to 5 - 0.008 * 5**4 = 0
    intrinsics = CameraIntrinsics(*INTRINSICS, "rational_polynomial", tuple(distortion))
    assert np.isnan(intrinsics.project_rays(np.array([5.0, 0, 1]))).all()
    assert intrinsics.project_rays(np.array([1.0, 0, 1])) == pytest.approx([310 + 300 * 0.992, 250])


@pytest.mark.parametrize(
    ("model", "count"), [("plumb_bob", 6), ("rational_polynomial", 15), ("equidistant", 8)]
)
def test_intrinsics_reject_an_unsupported_coefficient_count(model, count):
    with pytest.raises(ValueError, match=f"d has {count} coefficients.*{model}"):
        CameraIntrinsics(*INTRINSICS, model, (0.01,) * count)
