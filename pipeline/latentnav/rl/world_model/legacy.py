"""Reading checkpoints of older format versions. `data/legacy.py` does the same for stores."""

from pathlib import Path
from typing import Any

from latentnav.utils.exceptions import FormatError

UNRELEASED_VERSION = 2
# Version 1 is the same network without scene flow, a costmap, odometry correction or despeckling.
VERSION_1_HYBRID_SETTINGS = {
    "remember": True,
    "flow": False,
    "despeckle": False,
    "anchor": False,
    "latent_gain": 0.25,
    "drift_weight": 0,
    "sway_weight": 0,
}
VERSION_1_POLICY_SETTINGS = {"route_cells": 0, "crossing_cost": 0}


def reject_unreleased_version(path: Path, version: object) -> None:
    """Raise `FormatError` if `version`, read from the checkpoint at `path`, was never released."""
    if version == UNRELEASED_VERSION:
        raise FormatError(
            f"{path}: format version {version} is from an unreleased development build and is "
            "not supported; retrain with 'latentnav retrain'"
        )


def upgrade_checkpoint_config(settings: dict[str, Any], version: int) -> None:
    """Add to a checkpoint's `settings`, in place, the keys that its format `version` lacks.

    Raises:
        KeyError: If `settings` lacks a section that `version` requires.
    """
    if version == 1:
        settings["world_model"]["surroundings"] |= VERSION_1_HYBRID_SETTINGS
        if "policy" in settings:
            settings["policy"] |= VERSION_1_POLICY_SETTINGS
