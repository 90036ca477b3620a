"""Image preprocessing, the strip encoder, and helpers for building networks and losses.

Images have the shape (..., C, H, W) and values in [0, 1].
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from latentnav.task.types import MASK_SIZE

THUMBNAIL_SIZE = 16  # the width in pixels of a downsampled reconstruction
THUMBNAIL_CELL_SIZE = MASK_SIZE // THUMBNAIL_SIZE


def mask_to_channels(mask: Tensor, label_count: int) -> Tensor:
    """One-hot encode (..., H, W) labels as (..., `label_count`, H, W).

    Label 0 has no channel, and labels above `label_count` map to the last channel.
    """
    labels = torch.arange(1, label_count + 1, dtype=mask.dtype, device=mask.device)[:, None, None]
    return (mask.clamp(max=label_count).unsqueeze(-3) == labels).float()


def rgb_to_channels(rgb: Tensor) -> Tensor:
    """Convert (..., H, W, 3) uint8 colors to a (..., 3, H, W) image."""
    return rgb.movedim(-1, -3) / 255


def downsample_image(image: Tensor) -> Tensor:
    """Average-pool (..., 64, 64) images to (..., 16, 16)."""
    rows = image.unflatten(-2, (-1, THUMBNAIL_CELL_SIZE)).sum(-2)
    return rows.unflatten(-1, (-1, THUMBNAIL_CELL_SIZE)).sum(-1) / THUMBNAIL_CELL_SIZE**2


def upsample_image(image: Tensor) -> Tensor:
    """Resize square images to (..., 64, 64) by nearest-neighbor interpolation."""
    scale = MASK_SIZE // image.shape[-1]
    return image.repeat_interleave(scale, -1).repeat_interleave(scale, -2)


def despeckle_mask(mask: Tensor) -> Tensor:
    """Remove the pixels of (..., H, W) masks that have no 4-connected neighbor.

    Unlike erosion, this preserves a pole that is one pixel wide.
    """
    padded = pad(mask, (1, 1, 1, 1))
    vertical = torch.maximum(padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    horizontal = torch.maximum(padded[..., 1:-1, :-2], padded[..., 1:-1, 2:])
    return torch.minimum(mask, torch.maximum(vertical, horizontal))


def build_mlp(*sizes: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Build an MLP with the given layer `sizes`, input first, and no activation on the output."""
    layers: list[nn.Module] = []
    for input_size, output_size in pairwise(sizes):
        layers += [nn.Linear(input_size, output_size), activation()]
    return nn.Sequential(*layers[:-1])


def compute_masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the sum of `values * weights` divided by the sum of `weights`, or by 1 if smaller."""
    return (values * weights).sum() / weights.sum().clamp(min=1)


class StripEncoder(nn.Module):
    """Encode an image by vertical strips, each of which covers about one bearing.

    One small linear layer is applied to every strip, which is much cheaper than a convolution.
    """

    STRIP_WIDTH = 2
    STRIP_FEATURES = 8

    def __init__(self, image_channels: int, output_size: int) -> None:
        super().__init__()
        self.output_size, strip_count = output_size, MASK_SIZE // self.STRIP_WIDTH
        self.strip = nn.Linear(image_channels * MASK_SIZE * self.STRIP_WIDTH, self.STRIP_FEATURES)
        self.mix = nn.Sequential(
            nn.SiLU(),
            nn.Flatten(-2),
            nn.Linear(strip_count * self.STRIP_FEATURES, output_size),
            nn.SiLU(),
        )

    def forward(self, image: Tensor) -> Tensor:
        """Encode (..., C, 64, 64) images as (..., `output_size`) embeddings."""
        strips = image.movedim(-1, -3).reshape(*image.shape[:-3], -1, self.strip.in_features)
        return self.mix(self.strip(strips))
