"""Reads a bundle's manifest.json, and checks it and the files that it lists for damage."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)  # a version 1 manifest has no checksum of its own
CHECKSUM_KEY = "manifest_checksum"
MAX_LIMITS = {"speed": 1.5, "increment": 0.25}
MIN_LIMIT = 1e-3
GAIN_RANGE = (-0.1, 5.0)  # a gain fitted to an axis that the gait ignores can be just below 0


def add_checksum(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return `manifest` with the SHA-256 of its other entries, whatever their JSON formatting."""
    entries = {key: value for key, value in manifest.items() if key != CHECKSUM_KEY}
    text = json.dumps(entries, sort_keys=True)
    return {**entries, CHECKSUM_KEY: hashlib.sha256(text.encode()).hexdigest()}


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return a bundle's manifest. Raise `ValueError` for a wrong version, checksum or limit."""
    try:
        manifest: dict[str, Any] = json.loads((directory / "manifest.json").read_bytes())
        version = manifest["format_version"]
        damaged = _find_damaged_files(directory, manifest) if version in READABLE_VERSIONS else []
    except OSError as error:
        raise ValueError(
            f"{directory}: not a whole bundle; cannot read {error.filename}. Copy the bundle again"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{directory}: manifest.json is damaged; copy the bundle again") from None
    if version not in READABLE_VERSIONS:
        raise ValueError(
            f"{directory}: format version {version!r}, but this code reads up to "
            f"{FORMAT_VERSION}; use the navigator.py that came with the bundle"
        )
    if damaged:
        raise ValueError(
            f"{directory}: {damaged[0]} fails its checksum, so it was edited or damaged; "
            "copy the bundle again"
        )
    limits = manifest.get("limits")
    for name, max_limit in MAX_LIMITS.items():
        limit = limits.get(name) if isinstance(limits, dict) else None
        check_entry(f"limits.{name}", limit, MIN_LIMIT, max_limit, directory)
    return manifest


def check_entry(key: str, value: Any, low: float, high: float, directory: Path) -> float:
    """Return the manifest's `value` for `key`, if it is a number from `low` to `high`."""
    if type(value) not in (int, float) or not low <= value <= high:
        raise ValueError(
            f"{directory}: {key} in manifest.json is {'missing' if value is None else repr(value)}"
            f", but must be a number from {low:g} to {high:g}; copy the bundle again"
        )
    return float(value)


def get_gains(manifest: dict[str, Any], key: str, directory: Path) -> list[float]:
    """Return the entry `key`: the forward, left and turn velocity of a command of 1."""
    gains = manifest.get(key)
    gains = gains if isinstance(gains, list) and len(gains) == 3 else [None] * 3
    return [
        check_entry(f"{key}[{axis}]", gain, *GAIN_RANGE, directory)
        for axis, gain in enumerate(gains)
    ]


def _find_damaged_files(directory: Path, manifest: dict[str, Any]) -> list[str]:
    has_checksum = manifest["format_version"] > 1 or CHECKSUM_KEY in manifest
    if has_checksum and add_checksum(manifest)[CHECKSUM_KEY] != manifest[CHECKSUM_KEY]:
        return ["manifest.json"]
    checksums = manifest["checksums"]
    return [
        name
        for name in sorted({"policy.onnx", *checksums})
        if checksums[name] != hashlib.sha256((directory / name).read_bytes()).hexdigest()
    ]
