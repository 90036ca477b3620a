"""The manifests that tell training which collected and imported stores to read.

Each round has a store manifest, which lists the stores collected so far with their checksums.
Training reads the manifest and never lists the directory, where stores of removed rounds may
remain.

Each imported store that params.yaml names has an import record. DVC cannot expand a list into
dependencies, so one stage per name verifies the store and writes its record, and training depends
on the directory of records.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentnav.data.store import IMPORTED_STORES_DIRECTORY, RESTORE_HINT, Store
from latentnav.utils.exceptions import ConfigError, FormatError, UserError
from latentnav.utils.io import require_version, write_atomically, write_json

MANIFEST_VERSION = 1
IMPORT_RECORDS_DIRECTORY = Path("reports/imported")


def write_store_manifest(path: Path, stores: list[Store]) -> None:
    """Write the names and checksums of `stores`, which must be in the directory of `path`."""
    write_json(
        path,
        {
            "version": MANIFEST_VERSION,
            "stores": {store.path.name: store.sha256 for store in stores},
        },
    )


def read_store_manifest(path: Path) -> list[Store]:
    """Open the stores that the manifest at `path` lists, and compare their checksums with it."""
    try:
        manifest = json.loads(path.read_bytes())
        require_version(path, manifest["version"], MANIFEST_VERSION)
        hashes = {path.with_name(name): manifest["stores"][name] for name in manifest["stores"]}
    except UserError:
        raise
    except FileNotFoundError, ValueError, LookupError, TypeError, RecursionError:
        raise FormatError(f"{path}: missing, or not a list of stores; {RESTORE_HINT}") from None
    stores = [Store(store_path) for store_path in hashes]
    for store in stores:
        if store.sha256 != hashes[store.path]:
            raise FormatError(f"{store.path}: not the store that {path} lists; {RESTORE_HINT}")
    return stores


def find_imported_store(name: str, root: Path = Path()) -> Path:
    """Return the path of the imported store `name` in the project at `root`, which must exist."""
    path = IMPORTED_STORES_DIRECTORY / f"{name}.zarr"
    if not (root / path).is_dir():
        raise FormatError(
            f"{path}: missing, but params.yaml names it under 'imported'; fetch it with 'dvc "
            f"pull', create it with 'latentnav data import', or remove '{name}' from 'imported'"
        )
    return root / path


def write_import_names(names: Sequence[str]) -> None:
    """Write the names of the imported stores, and delete the records of any other store.

    The file also creates the records directory, which DVC needs even if `names` is empty.
    """
    for name in names:
        find_imported_store(name)
    for stale_path in set(IMPORT_RECORDS_DIRECTORY.glob("*.json")) - set(
        map(_get_record_path, names)
    ):
        stale_path.unlink()
    with write_atomically(IMPORT_RECORDS_DIRECTORY / "names.txt") as temporary_path:
        temporary_path.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def write_import_record(name: str) -> None:
    """Verify the imported store `name`, and record its checksum, fields and summary."""
    store = Store(find_imported_store(name))
    store.verify_checksums()
    write_json(
        _get_record_path(name),
        {"sha256": store.sha256, "fields": store.field_names} | store.summary,
    )


def open_imported_stores(names: Sequence[str]) -> list[Store]:
    """Open the imported stores `names`, and compare their checksums with their records."""
    stores = [Store(find_imported_store(name)) for name in names]
    for record_path, store in zip(map(_get_record_path, names), stores, strict=True):
        try:
            recorded_hash = json.loads(record_path.read_bytes())["sha256"]
        except FileNotFoundError, ValueError, KeyError, TypeError, RecursionError:
            recorded_hash = None
        if recorded_hash != store.sha256:
            raise FormatError(
                f"{store.path}: not the store that {record_path} records; run 'dvc repro'"
            )
    return stores


def get_rosbag_import_options(provenance: dict[str, Any]) -> dict[str, Any] | None:
    """Return the `LogConfig` fields in a store's `provenance`, or None if it is not a ROS log."""
    options: dict[str, Any] | None = provenance.get("imported", {}).get("options", {}).get("log")
    return options


def get_twist_per_command(stores: Sequence[Store]) -> list[float] | None:
    """Return the `Twist` for a command of 1, or None if no store was imported from a ROS log.

    The import divided velocities by this scale (m/s forward, m/s left, rad/s), so a ROS node must
    multiply commands by it.

    Raises:
        ConfigError: Two stores were imported with different scales.
    """
    options_by_path = {
        store.path: options
        for store in stores
        if (options := get_rosbag_import_options(store.provenance))
    }
    paths_by_scale = {
        tuple(options["velocity_per_command"]): path for path, options in options_by_path.items()
    }
    if len(paths_by_scale) > 1:
        first_path, second_path, *_ = paths_by_scale.values()
        raise ConfigError(
            f"{first_path} and {second_path} were imported with different values of "
            "--velocity-per-command, and the robot can be sent only one; import both with the "
            "same value, or keep one under 'imported'"
        )
    return next(map(list, paths_by_scale), None)


def _get_record_path(name: str) -> Path:
    return IMPORT_RECORDS_DIRECTORY / f"{name}.json"
