"""Generous physical ranges of the settings in params.yaml, which catch a value in the wrong unit.

They apply only to params.yaml, so a stored checkpoint or policy opens whatever it was trained with.
"""

import math
from itertools import product
from typing import Any, NamedTuple

from latentnav.utils.exceptions import ConfigError


class Range(NamedTuple):
    minimum: float
    maximum: float
    unit: str


# Each key pattern is a dotted key, in which `a|b` is either name and a number is a list index.
PLAUSIBLE_RANGES = {
    "camera.position.0|1": Range(-1, 1, "m"),
    "camera.position.2": Range(0.05, 3, "m"),
    "camera.pitch": Range(-1.57, 1.57, "rad"),
    "camera.fov": Range(0.1, 3.14, "rad"),
    "randomisation.sensors.tilt_noise|camera_pitch": Range(0, 0.5, "rad"),
    "randomisation.sensors.goal_noise|camera_shift": Range(0, 0.5, "m"),
    "randomisation.gait.lag": Range(0, 10, "s"),
    "randomisation.gait.latency": Range(0, 0.25, "s"),
    "randomisation.gait.drift": Range(0, 0.5, "m/s"),
    "randomisation.gait.turn_drift": Range(0, 0.5, "rad/s"),
    "policy.arrival_radius": Range(0.01, 3, "m"),
    "later_rounds.noise_seconds": Range(0, 60, "s"),
    "localization.speed|steps.distance": Range(0.1, 200, "m"),
    "localization.speed|steps.half_width": Range(0.1, 20, "m"),
    "localization.speed|steps.range_noise": Range(0, 2, "m"),
    "localization.speed|steps.wall_seconds": Range(0, 600, "s"),
    "localization.speed|steps|landmarks.goal_radius": Range(0, 5, "m"),
    "localization.speed|steps|landmarks.bearing_noise": Range(0, 1, "rad"),
    "localization.speed|landmarks.drift": Range(0, 1, "rad/m"),
    "localization.speed|landmarks.distance_noise": Range(0, 1, "m per √m"),
    "localization.speed|landmarks.heading_noise": Range(0, 1, "rad per √m"),
    "localization.speed.assumed_along|assumed_across": Range(0, 2, "m per √m"),
    "localization.speed.assumed_heading": Range(0, 2, "rad per √m"),
    "localization.speed.step_seconds": Range(0.02, 10, "s"),
    "localization.speed.acceleration": Range(0, 20, "m/s²"),
    "localization.speed.turn_limit": Range(0, 4 * math.pi, "rad/s"),
    "localization.speed.detection_midpoint": Range(-10, 10, "m/s"),
    "localization.speed.detection_width": Range(0, 10, "m/s"),
    "localization.steps.stride": Range(0.005, 2, "m"),
    "localization.steps.turn": Range(0, 3.14, "rad"),
    "localization.steps.move_seconds|stand_seconds": Range(0.02, 60, "s"),
    "localization.steps.drift|walk_noise|turn_noise": Range(0, 1, "rad"),
    "localization.steps.position_noise": Range(0, 1, "m"),
    "localization.landmarks.length|width": Range(0, 2000, "m"),
    "localization.landmarks.stride|range_noise": Range(0, 10, "m"),
    "localization.landmarks.sensor_range": Range(0, 500, "m"),
}


def validate_ranges(settings: Any, source: str) -> None:
    """Raise `ConfigError` for the first out-of-range number in `settings`, read from `source`.

    Missing keys and values of another type are left to the schema.
    """
    for pattern, (minimum, maximum, unit) in PLAUSIBLE_RANGES.items():
        for keys in product(*(part.split("|") for part in pattern.split("."))):
            value = _get_value(settings, keys)
            if isinstance(value, int | float) and (value < minimum or value > maximum):
                raise ConfigError(
                    f"{source}: {'.'.join(keys)}: {value} is outside the plausible range of "
                    f"{minimum:g} to {maximum:g} {unit}; check that the value is in {unit}"
                )


def _get_value(settings: Any, keys: tuple[str, ...]) -> Any:
    try:
        for key in keys:
            settings = settings[int(key) if key.isdigit() else key]
    except LookupError, TypeError:
        return None
    return settings
