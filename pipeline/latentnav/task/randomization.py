"""Domain randomization: perturbations of the robot's gait and sensors, and their ranges.

The ranges are the `randomisation` section of params.yaml, which documents each key.
"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from latentnav.utils.schema import FiniteFloat, Fraction, NonNegativeFloat, Schema

DROPOUT_PATCH_SIZE = 4  # side length in pixels

Gain = Annotated[FiniteFloat, Field(ge=0, le=2)]
Offset = Annotated[FiniteFloat, Field(ge=-0.5, le=0.5)]
NoiseScale = Annotated[FiniteFloat, Field(ge=0, le=0.5)]
Latency = Annotated[FiniteFloat, Field(ge=0, le=0.25)]  # s; at most one control step


class Perturbations(Schema):
    """How the robot of one episode deviates from the nominal one. The defaults change nothing.

    A scene stores this as `flaws`. `gain` and `drift` are ordered forward, left and turn.
    """

    gain: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)
    drift: tuple[Offset, Offset, Offset] = (0.0, 0.0, 0.0)  # gait units, added to the command
    lag: NonNegativeFloat = 0.0  # s, a first-order time constant
    latency: Latency = 0.0  # s before a command takes effect
    tilt_noise: NoiseScale = 0.0  # rad; each noise is a standard deviation
    goal_noise: NoiseScale = 0.0  # m, both along the line of sight and across it
    camera_pitch: Offset = 0.0  # rad, downward from the calibrated pitch
    camera_shift: tuple[Offset, Offset, Offset] = (0.0, 0.0, 0.0)  # m forward, left and up
    speckle: Fraction = 0.0  # probability that a mask pixel is flipped
    holes: Fraction = 0.0  # probability that a DROPOUT_PATCH_SIZE square of the mask is cleared
    dropped_frames: Fraction = 0.0  # probability that a frame repeats the previous mask

    def get_perturbed_gait_keys(self) -> list[str]:
        """Return the names of the gait fields that differ from their nominal values."""
        keys = ("gain", "drift", "lag", "latency")
        return [
            key for key in keys if getattr(self, key) != Perturbations.model_fields[key].default
        ]


SENSOR_NOISE_KEYS = ("tilt_noise", "goal_noise", "speckle", "holes", "dropped_frames")


def _validate_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"the minimum {bounds[0]:g} exceeds the maximum {bounds[1]:g}; swap them")
    return bounds


GainRange = Annotated[tuple[Gain, Gain], AfterValidator(_validate_range)]


class SensorRandomizationConfig(Schema):
    """Domain randomization of the sensors, applied to an episode with probability `share`.

    Data collection samples each perturbation uniformly up to the magnitude given here.
    """

    share: Fraction
    tilt_noise: NoiseScale
    goal_noise: NoiseScale
    camera_pitch: NoiseScale
    camera_shift: NoiseScale
    speckle: Fraction
    holes: Fraction
    dropped_frames: Fraction

    def sample_perturbations(self, seed: int) -> Perturbations | None:
        """Sample one episode's sensor perturbations, or return None for a nominal episode."""
        rng = np.random.default_rng(seed)
        if rng.random() >= self.share:
            return None
        return Perturbations(
            camera_pitch=self.camera_pitch * rng.uniform(-1, 1),
            camera_shift=(self.camera_shift * rng.uniform(-1, 1, 3)).tolist(),
            **{name: getattr(self, name) * rng.random() for name in SENSOR_NOISE_KEYS},
        )


class GaitRandomizationConfig(Schema):
    """Domain randomization of the gait, applied to an imagined rollout with probability `share`."""

    share: Fraction
    forward_gain: GainRange
    left_gain: GainRange
    turn_gain: GainRange
    lag: NonNegativeFloat
    latency: Latency
    drift: NoiseScale
    turn_drift: NoiseScale


class DomainRandomizationConfig(Schema):
    """The `randomisation` section of params.yaml."""

    sensors: SensorRandomizationConfig
    gait: GaitRandomizationConfig
