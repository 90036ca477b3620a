import numpy as np
import pytest
import torch
from scipy import ndimage

from latentnav.rl.modules.encoders import despeckle_mask, downsample_image


@pytest.mark.parametrize("density", [0.01, 0.2, 0.7])
def test_despeckle_mask_removes_only_single_pixel_regions(density):
    mask = np.random.default_rng(0).random((64, 64)) < density
    regions, _ = ndimage.label(mask)
    expected = mask & (np.bincount(regions.ravel())[regions] > 1)
    labels = mask * np.random.default_rng(1).integers(1, 256, mask.shape, np.uint8)
    assert np.array_equal(despeckle_mask(torch.from_numpy(labels)) > 0, expected)


def test_downsample_image_matches_average_pooling():
    image = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(downsample_image(image), torch.nn.functional.avg_pool2d(image, 4))
