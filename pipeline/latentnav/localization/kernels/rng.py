"""Counter-based random numbers, which depend only on a key such as (episode, stream, step).

There is no generator state. Two policies therefore get the same landmarks, drift and noise in an
episode (common random numbers), and an episode does not depend on the batch that it runs in.
"""

import math
from functools import partial

import numpy as np

from latentnav.localization.kernels.jit import compile_kernel

LAYOUT_STREAM, DRIFT_STREAM, MOTION_STREAM, SENSOR_STREAM = range(4)  # independent per episode


# Without explicit signatures, numba compiles these functions again for each constant label.
@partial(compile_kernel, signature="int64(int64, int64)")
def derive_key(key: int, label: int) -> int:
    """Return an independent key for `label`: output `label` of SplitMix64 seeded by `key`."""
    bits = np.uint64(key) + np.uint64(label + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@partial(compile_kernel, signature="float64(int64, int64)")
def sample_uniform(key: int, label: int) -> float:
    """Return a uniform sample from the open interval (0, 1)."""
    return (derive_key(key, label) >> 12) * 2.0**-52 + 0.5 + 2.0**-53


@partial(compile_kernel, signature="UniTuple(float64, 2)(int64, int64)")
def sample_normal_pair(key: int, label: int) -> tuple[float, float]:
    """Return two independent standard normal samples, by the Box-Muller transform."""
    key = derive_key(key, label)
    radius = math.sqrt(-2 * math.log(sample_uniform(key, 0)))
    angle = math.tau * sample_uniform(key, 1)
    return radius * math.cos(angle), radius * math.sin(angle)
