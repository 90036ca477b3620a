"""Hashes that identify a project's copy of the source and the installation it came from."""

import hashlib
from pathlib import Path

from latentnav.project.paths import PACKAGE_DIRECTORY

SOURCE_COPY = Path("pipeline/latentnav")
# Git ignores this file, so a cloned project has no origin and its code is not run implicitly.
ORIGIN_FILE = Path(".dvc/tmp/latentnav.origin")
EXCLUDED_NAMES = ("__pycache__", "template")


def hash_source(package: Path) -> str:
    """Return a SHA-256 of the names and contents of the files, without caches and hidden files."""

    def filter_names(names: list[str]) -> list[str]:
        return sorted(name for name in names if name[0] != "." and name not in EXCLUDED_NAMES)

    digest = hashlib.sha256()
    for directory, subdirectories, names in package.walk():
        subdirectories[:] = filter_names(subdirectories)
        for path in filter(Path.is_file, (directory / name for name in filter_names(names))):
            digest.update(bytes(path.relative_to(package)) + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()


def write_origin(root: Path) -> None:
    """Record that the source in the project `root` was copied from the running package."""
    (root / ORIGIN_FILE).parent.mkdir(parents=True, exist_ok=True)
    (root / ORIGIN_FILE).write_bytes(hash_source(PACKAGE_DIRECTORY).encode())


def read_origin(root: Path) -> str | None:
    """Return the `hash_source` of the package that `init` last copied to `root`, if recorded."""
    try:
        return (root / ORIGIN_FILE).read_bytes().decode(errors="replace")
    except OSError:
        return None
