"""File I/O: size-limited reads, atomic writes, hashing and format version checks.

An output is built in a hidden staging directory beside its target, and then renamed. The staging
directory holds the output under `new`, the directory being replaced under `old`, and a lock that
lasts as long as its process. The next writer removes the staging directories of killed processes.
"""

import ctypes
import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZipFile

from filelock import FileLock

from latentnav.utils.exceptions import FormatError, OutputError

STAGING_PREFIX = ".partial-"
AT_FDCWD, RENAME_EXCHANGE = -100, 2  # constants of Linux's renameat2
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_NPZ_BYTES = 400_000_000  # uncompressed


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a UTF-8 file, which may start with a byte-order mark.

    Raises:
        FormatError: If the file is missing, larger than `max_bytes` or not UTF-8.
    """
    if not path.is_file():
        raise FormatError(f"{path}: no such file; check the path")
    if path.stat().st_size > max_bytes:
        raise FormatError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def write_json(path: Path, content: object) -> None:
    """Write `content` atomically as indented JSON. NaN and infinity raise `ValueError`."""
    with write_atomically(path) as staged_path:
        staged_path.write_text(
            json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8"
        )


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path at which to create a file or directory that replaces `target`.

    `target` is unchanged if the block raises. Missing parent directories are created.

    Raises:
        OutputError: If `target` is a device or pipe, or if only one of `target` and the new
            output is a directory.
    """
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise OutputError(f"{target}: a device or pipe, which must not be replaced; name a file")
    destination = target.resolve()  # keeps a symlink, and replaces its target
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with create_staging_directory(destination.parent) as staging_directory:
            yield (staged_path := staging_directory / target.name)
            if destination.exists() and staged_path.is_dir() != destination.is_dir():
                path_type = "directory" if destination.is_dir() else "file"
                raise OutputError(
                    f"{destination}: a {path_type} has this name; move it or choose another name"
                )
            # Without fsync, a power failure could persist the rename but not the data.
            for file in list_files(staged_path):
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
            if destination.is_dir():
                replace_directory(staged_path, destination)
            else:
                staged_path.replace(destination)
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        # A failed write reports no filename, or only the staged one.
        cause = f"{os.strerror(error.errno)}; make room on the disk, and run it again"
        raise OSError(error.errno, cause, str(target)) from None


def list_files(path: Path) -> list[Path]:
    """Return the sorted files below a directory, or `[path]` if it is not a directory.

    Bytecode caches and staging directories are excluded.
    """
    if not path.is_dir():
        return [path]

    def is_included(file: Path) -> bool:
        parts = file.relative_to(path).parts
        return not any(part == "__pycache__" or part.startswith(STAGING_PREFIX) for part in parts)

    return sorted(file for file in path.rglob("*") if is_included(file) and file.is_file())


def copy_user_files(source: Path, destination: Path, excluded: Collection[Path]) -> None:
    """Copy all of `source`, links as links, except Python's caches and the `excluded` files.

    The paths in `excluded` are relative. A directory that holds only such files is omitted too.
    """
    generated_directories = {parent for file in excluded for parent in file.parents[:-1]}

    def list_ignored(parent: str, names: list[str]) -> list[str]:
        prefix = Path(parent).relative_to(source)
        return [name for name in names if name == "__pycache__" or prefix / name in excluded]

    shutil.copytree(source, destination, symlinks=True, ignore=list_ignored, dirs_exist_ok=True)
    for name in sorted(generated_directories, reverse=True):
        if (destination / name).is_dir() and not any((destination / name).iterdir()):
            (destination / name).rmdir()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(paths: Iterable[Path], root: Path) -> str:
    """Return one SHA-256 of all files in `paths`, and of their names relative to `root`."""
    digest = hashlib.sha256()
    for file in (file for path in sorted(paths) for file in list_files(path)):
        digest.update(f"{file.relative_to(root).as_posix()} {hash_file(file)}\n".encode())
    return digest.hexdigest()


def require_version(path: Path, version: object, max_version: int) -> None:
    """Raise `FormatError` unless the format `version` of `path` is from 1 to `max_version`."""
    if version not in range(1, max_version + 1):
        raise FormatError(
            f"{path}: format version {version}, but this latentnav reads {max_version}; "
            "upgrade latentnav"
        )


def validate_npz_size(path: Path, archive: ZipFile, hint: str) -> None:
    """Raise `FormatError` if `archive` exceeds `MAX_NPZ_BYTES` when uncompressed.

    NumPy loads each array of an .npz file in full, so the size must be checked before reading.

    Args:
        path: The archive's path, for the error message.
        archive: The open .npz file.
        hint: The corrective action that ends the error message.
    """
    if sum(member.file_size for member in archive.infolist()) > MAX_NPZ_BYTES:
        raise FormatError(f"{path}: over {MAX_NPZ_BYTES / 1e6:g} MB unpacked; {hint}")


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty temporary directory whose entries can be renamed into `directory`."""
    _remove_abandoned_staging_directories(directory)
    staging_directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=directory))
    try:
        with FileLock(staging_directory / "lock"):
            (staging_directory / "old").mkdir()  # from now on, another process may try the lock
            (staging_directory / "new").mkdir()
            yield staging_directory / "new"
    finally:
        _remove_staging_directory(staging_directory)


def replace_directory(staged_path: Path, target: Path) -> None:
    """Replace the directory `target` with `staged_path`, which is in a staging directory.

    A rename cannot overwrite a directory, so the two are exchanged atomically where that is
    supported. Otherwise `target` is first moved to `old`, from which it can be rolled back.
    """
    if _exchange_paths(staged_path, target):
        return
    previous_path = staged_path.parents[1] / "old" / target.name
    target.rename(previous_path)
    staged_path.rename(target)
    previous_path.rename(staged_path)  # prevents the rollback of a partly deleted directory


def _exchange_paths(first: Path, second: Path) -> bool:
    """Exchange two paths atomically, and return whether that succeeded."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = AT_FDCWD, os.fsencode(first), AT_FDCWD, os.fsencode(second)
    return rename is not None and rename(*paths, RENAME_EXCHANGE) == 0


def _remove_abandoned_staging_directories(directory: Path) -> None:
    for old_directory in list(directory.glob(f"{STAGING_PREFIX}*/old")):
        staging_directory = old_directory.parent
        with suppress(OSError):  # it is locked, or belongs to another user
            FileLock(staging_directory / "lock").acquire(blocking=False).lock.release()
            _remove_staging_directory(staging_directory)


def _remove_staging_directory(staging_directory: Path) -> None:
    """Roll back an interrupted directory replacement, then delete `staging_directory`."""
    for previous_path in list(staging_directory.glob("old/*")):
        if not (destination := staging_directory.parent / previous_path.name).exists():
            previous_path.rename(destination)
    # "old" goes last: it lets another process finish this deletion if it is interrupted.
    for path in (staging_directory / "new", staging_directory):
        shutil.rmtree(path, ignore_errors=True)
