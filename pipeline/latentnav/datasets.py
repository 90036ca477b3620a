"""The Python API for the current project's episode stores.

In every function, `name` is a store name that `latentnav data list` prints, or a store's path.
`rev` is a git revision whose stores are read from the DVC cache; None selects the working tree.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latentnav.project.datasets import inspection
from latentnav.project.datasets.registry import open_dataset_registry
from latentnav.task.types import Episode


def names(rev: str | None = None) -> list[str]:
    """Return the names of all stores."""
    with open_dataset_registry(rev) as registry:
        return registry.list_names()


def describe(name: str | Path, rev: str | None = None, scan: bool = False) -> dict[str, Any]:
    """Return the description that `latentnav data show --json` prints.

    With `scan`, read every frame to compute the value ranges that the store does not record.
    """
    with open_dataset_registry(rev) as registry:
        return inspection.describe_store(*registry.open_store(str(name)), scan)


def load(name: str | Path, rev: str | None = None) -> list[Episode]:
    """Load all episodes into memory as NumPy arrays, at about 4.3 kB per frame."""
    with open_dataset_registry(rev) as registry:
        return registry.open_store(str(name))[1].episodes()


def stream(name: str | Path, rev: str | None = None) -> Iterator[Episode]:
    """Yield the episodes one at a time, in constant memory."""
    with open_dataset_registry(rev) as registry:
        yield from registry.open_store(str(name))[1].iter_episodes()
