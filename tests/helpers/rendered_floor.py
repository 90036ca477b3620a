"""A ray-casting renderer of a synthetic floor, independent of latentnav's camera code.

latentnav projects floor points into the image with OpenCV. This module back-projects each pixel.
"""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

CAMERA = {
    "size": (240, 180),
    "focal_length": (250.0, 246.0),
    "principal_point": (123.0, 87.0),
    "distortion": (-0.25, 0.08, 0.002, -0.003),
    "position": (0.15, -0.04, 0.5),
    "pitch": 0.9,
    "yaw": 0.08,
    "roll": -0.05,
}
TEXEL_SIZE, TEXEL_COUNT = 0.003, 800  # a square of 2.4 m about the origin
EXPOSURE = 0.05  # s
DOTS = np.array([(x, y) for x in (-0.15, 0.0, 0.15) for y in (-0.12, 0.02, 0.14)])


@cache
def make_floor_texture(seed=0, roughness=1.0):
    """Return noise at three scales, with a dark dot on a uniform patch at each of `DOTS`."""
    noise = (
        np.random.default_rng(seed).normal(size=(3, TEXEL_COUNT, TEXEL_COUNT)).astype(np.float32)
    )
    texture_noise = sum(gaussian_filter(n, s) * s for n, s in zip(noise, (1.5, 3, 6), strict=True))
    floor = 150 + roughness * 28 * texture_noise / texture_noise.std()
    coordinates = (np.arange(TEXEL_COUNT) - TEXEL_COUNT / 2) * TEXEL_SIZE
    for x, y in DOTS:
        background, dot = (
            np.outer(
                np.exp(-(((coordinates - x) / size) ** 2)),
                np.exp(-(((coordinates - y) / size) ** 2)),
            )
            for size in (0.025, 0.01)
        )
        floor += background * (150 - floor) - 140 * dot
    return floor


def rotate_2d(a, b, angle):
    return a * np.cos(angle) - b * np.sin(angle), a * np.sin(angle) + b * np.cos(angle)


@cache
def compute_pixel_footprint():
    """Return x and y in m, in the robot frame, where each pixel's ray intersects the floor."""
    (width, height), (k1, k2, p1, p2) = CAMERA["size"], CAMERA["distortion"]
    (fx, fy), (cx, cy) = CAMERA["focal_length"], CAMERA["principal_point"]
    u, v = np.meshgrid((np.arange(width) - cx) / fx, (np.arange(height) - cy) / fy)
    right, down = u, v
    for _ in range(30):  # inverts the Brown-Conrady model
        r2 = right**2 + down**2
        radial = 1 + k1 * r2 + k2 * r2**2
        right, down = (
            (u - 2 * p1 * right * down - p2 * (r2 + 2 * right**2)) / radial,
            (v - 2 * p2 * right * down - p1 * (r2 + 2 * down**2)) / radial,
        )
    left, up = rotate_2d(-right, -down, CAMERA["roll"])
    up, forward = rotate_2d(up, 1.0, CAMERA["pitch"])
    forward, left = rotate_2d(forward, left, CAMERA["yaw"])
    x, y, z = CAMERA["position"]
    return x - forward * z / up, y - left * z / up


def render_floor_image(pose, speed=0.0, floor=None, seed=0):
    """Render an image with motion blur for `speed` in m/s. `pose` is the pose at mid-exposure."""
    floor = make_floor_texture() if floor is None else floor
    (x, y, yaw), (forward, left), blur_length = pose, compute_pixel_footprint(), speed * EXPOSURE
    sample_count = 1 + int(blur_length / TEXEL_SIZE)
    intensity = np.zeros(forward.shape)
    for offset in ((np.arange(sample_count) + 0.5) / sample_count - 0.5) * blur_length:
        dx, dy = rotate_2d(forward + offset, left, yaw)
        texels = np.array([x + dx, y + dy]) / TEXEL_SIZE + TEXEL_COUNT / 2
        intensity += map_coordinates(floor, texels, order=1, mode="nearest") / sample_count
    rng = np.random.default_rng(seed)
    intensity = intensity * rng.uniform(0.8, 1.1) + rng.normal(0, 2, intensity.shape)
    return np.clip(intensity, 0, 255).astype(np.uint8)


def compute_viewing_pose(x, y, yaw):
    """Return the pose with heading `yaw` from which (x, y) is at the image center."""
    return x - 0.58 * np.cos(yaw), y - 0.58 * np.sin(yaw), yaw


def compute_range_and_bearing(pose, points):
    offsets = (points @ [1, 1j] - complex(*pose[:2])) * np.exp(-1j * pose[2])
    return np.abs(offsets), np.angle(offsets)


MAPPING_POSES = [
    compute_viewing_pose(x, y, yaw)
    for x, y in [(0.15, 0.15), (-0.15, 0.15), (-0.15, -0.15), (0.15, -0.15)]
    for yaw in (0.0, 1.6, 3.1, -1.5)
]
