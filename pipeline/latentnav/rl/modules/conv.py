"""Dreamer's convolutional image encoder and decoder (thesis fig. 4.6), and a cheaper decoder."""

from itertools import pairwise

from torch import Tensor, nn

from latentnav.rl.modules.encoders import (
    THUMBNAIL_CELL_SIZE,
    THUMBNAIL_SIZE,
    build_mlp,
    downsample_image,
)


class ConvEncoder(nn.Module):
    """Four 4×4 convolutions of stride 2, from (..., C, 64, 64) to (..., 32 * `base_channels`)."""

    def __init__(self, image_channels: int, base_channels: int) -> None:
        super().__init__()
        self.output_size = 32 * base_channels
        widths = pairwise(
            [image_channels, base_channels, 2 * base_channels, 4 * base_channels, 8 * base_channels]
        )
        layers = [layer for pair in widths for layer in (nn.Conv2d(*pair, 4, stride=2), nn.ReLU())]
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image.flatten(0, -4) - 0.5).unflatten(0, image.shape[:-3])


class ConvDecoder(nn.Module):
    """Four transposed convolutions, from (..., `feature_size`) to (..., C, 64, 64) images."""

    def __init__(self, feature_size: int, image_channels: int, base_channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(feature_size, 32 * base_channels),
            nn.Unflatten(-1, (-1, 1, 1)),
            *(nn.ConvTranspose2d(32 * base_channels, 4 * base_channels, 5, stride=2), nn.ReLU()),
            *(nn.ConvTranspose2d(4 * base_channels, 2 * base_channels, 5, stride=2), nn.ReLU()),
            *(nn.ConvTranspose2d(2 * base_channels, base_channels, 6, stride=2), nn.ReLU()),
            nn.ConvTranspose2d(base_channels, image_channels, 6, stride=2),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features.flatten(0, -2)).unflatten(0, features.shape[:-1]) + 0.5

    def compute_loss(self, features: Tensor, image: Tensor) -> Tensor:
        """Return each image's negative log-likelihood under unit Gaussians, up to a constant."""
        return 0.5 * (self(features) - image).square().sum((-3, -2, -1))


class ThumbnailDecoder(nn.Module):
    """An MLP from (..., `feature_size`) to (..., C, 16, 16) downsampled images."""

    def __init__(self, feature_size: int, image_channels: int, hidden_size: int) -> None:
        super().__init__()
        self.layers = build_mlp(
            feature_size, hidden_size, image_channels * THUMBNAIL_SIZE**2, activation=nn.ELU
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).unflatten(-1, (-1, THUMBNAIL_SIZE, THUMBNAIL_SIZE)).sigmoid()

    def compute_loss(self, features: Tensor, image: Tensor) -> Tensor:
        """Return each image's squared error, scaled to full resolution to match `ConvDecoder`."""
        return (
            0.5
            * THUMBNAIL_CELL_SIZE**2
            * (self(features) - downsample_image(image)).square().sum((-3, -2, -1))
        )
