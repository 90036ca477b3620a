"""Numbered backups of the files and directories that a project's commands and stages replace.

Backup N is the directory `.latentnav-backup/replaced/N`. It holds the copy under `content`, and
the copy's path relative to the project in `backup.json`. No backup is ever deleted.
"""

import json
import shutil
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from latentnav.utils.io import require_version, write_atomically, write_json

BACKUP_DIRECTORY = Path(".latentnav-backup")
HISTORY_DIRECTORY = BACKUP_DIRECTORY / "replaced"
FORMAT_VERSION = 1


class Backup(NamedTuple):
    """A numbered copy of one replaced file or directory."""

    number: int
    target: Path  # the replaced path, relative to the project
    content: Path  # its copy
    created: datetime

    def format_restore_hint(self) -> str:
        return f"To get the previous {self.target} back, run 'latentnav restore {self.number}'."


def create_backup(root: Path, target: Path, files: Iterable[Path] = ()) -> Backup:
    """Copy `root / target` into a new backup. The caller holds the project's lock.

    Args:
        root: The project directory.
        target: A file or directory, relative to `root`.
        files: If `target` is a directory, the files to copy, relative to it.
    """
    number = max(_list_backup_numbers(root), default=0) + 1
    directory, created = root / HISTORY_DIRECTORY / str(number), datetime.now().astimezone()
    with write_atomically(directory) as staged_path:
        for file in files if (root / target).is_dir() else [Path()]:
            copy_file(root / target / file, staged_path / "content" / file)
        record = {
            "version": FORMAT_VERSION,
            "target": target.as_posix(),
            "created": created.isoformat(),
        }
        write_json(staged_path / "backup.json", record)
    return Backup(number, target, directory / "content", created)


def list_backups(root: Path) -> list[Backup]:
    """Return the project's backups, oldest first. Damaged backups are skipped."""
    backups = []
    for number in _list_backup_numbers(root):
        directory = root / HISTORY_DIRECTORY / str(number)
        try:
            record = json.loads((directory / "backup.json").read_bytes())
            target, created = Path(record["target"]), datetime.fromisoformat(record["created"])
        except OSError, ValueError, LookupError, TypeError:
            continue
        require_version(directory, record.get("version"), FORMAT_VERSION)
        if (directory / "content").exists():
            backups.append(Backup(number, target, directory / "content", created))
    return backups


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's content and permissions, and create the destination's parents."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def _list_backup_numbers(root: Path) -> list[int]:
    return sorted(
        int(path.name) for path in (root / HISTORY_DIRECTORY).glob("*") if path.name.isdecimal()
    )
