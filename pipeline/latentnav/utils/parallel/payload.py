"""Serialization of a job function, with the files that it references, for remote workers."""

import io
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from latentnav.utils.exceptions import ConfigError, DependencyError
from latentnav.utils.io import hash_file, list_files

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[2]
LIBRARIES = ("mujoco", "numba", "numpy", "onnxruntime", "pydantic", "scipy", "torch")
MAX_PAYLOAD_BYTES = 500_000_000  # the scheduler and every worker hold the files in memory


class JobPayload(NamedTuple):
    """The pickled function and the files that all jobs of one `map_jobs` call require."""

    function: bytes
    files: dict[str, bytes]  # keyed by the client's absolute path, without its root
    environment: dict[str, str]  # the client's `describe_environment()`

    def unpack_function(self, directory: Path) -> Callable[[Any], Any]:
        """Write the files under `directory`, and return the function with its paths remapped."""
        for name, content in self.files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
        return load_packed_object(self.function, directory)

    def validate_environment(self) -> None:
        """Raise `DependencyError` if a version or source file here differs from the client's."""
        local_environment = describe_environment()
        for name in self.environment | local_environment:
            if local_environment.get(name) == self.environment.get(name):
                continue
            if name in ("Python", *LIBRARIES):
                raise DependencyError(
                    f"a worker has {name} {local_environment[name]}, not {self.environment[name]}, "
                    "and could give different results; install the same versions there"
                )
            raise DependencyError(
                f"a worker's source differs from this one in {name}; give every worker a copy of "
                "the project's pipeline/ directory, on its PYTHONPATH"
            )


def pack_jobs(
    function: Callable[[Any], Any], jobs: Sequence[object]
) -> tuple[JobPayload, list[bytes]]:
    """Return the payload and the pickled jobs.

    The payload includes the file or directory of every `Path` inside `function` and `jobs`.

    Raises:
        ConfigError: If the files exceed `MAX_PAYLOAD_BYTES` in total.
    """
    paths: set[Path] = set()
    packed_function, *packed_jobs = (_pack_object(value, paths) for value in (function, *jobs))
    files = sorted({file for path in paths for file in list_files(path) if file.is_file()})
    if sum(file.stat().st_size for file in files) > MAX_PAYLOAD_BYTES:
        raise ConfigError(
            f"the workers would need more than {MAX_PAYLOAD_BYTES / 1e6:g} MB of files, of which "
            f"{max(files, key=os.path.getsize)} is the largest; remove the unused files"
        )
    contents = {_strip_root(file): file.read_bytes() for file in files}
    return JobPayload(packed_function, contents, describe_environment()), packed_jobs


def load_packed_object(packed: bytes, directory: Path) -> Any:
    """Unpickle a packed function or job whose files were unpacked under `directory`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, persistent_id: tuple[bool, str]) -> Path:
            is_in_package, name = persistent_id
            return (PACKAGE_DIRECTORY if is_in_package else directory) / name

    return Unpickler(io.BytesIO(packed)).load()


def describe_environment() -> dict[str, str]:
    """Return the Python version, the library versions and the hash of each source file."""
    versions = {name: _get_library_version(name) for name in LIBRARIES}
    files = {file.relative_to(PACKAGE_DIRECTORY): file for file in list_files(PACKAGE_DIRECTORY)}
    source_hashes = {
        name.as_posix(): hash_file(file)
        for name, file in files.items()
        if name.suffix in (".py", ".xml") and name.parts[0] != "template"  # only in wheels
    }
    return {"Python": "{}.{}".format(*sys.version_info), **versions, **source_hashes}


def _get_library_version(library: str) -> str:
    try:
        return metadata.version(library).partition("+")[0]  # drops a suffix such as +cpu
    except metadata.PackageNotFoundError:
        return "missing"


def _pack_object(value: object, paths: set[Path]) -> bytes:
    """Pickle `value`, and add each `Path` in it that is outside the package to `paths`."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> tuple[bool, str] | None:
            if not isinstance(part, Path):
                return None
            if part.resolve().is_relative_to(PACKAGE_DIRECTORY):
                return True, part.resolve().relative_to(PACKAGE_DIRECTORY).as_posix()
            paths.add(part)
            return False, _strip_root(part)

    Pickler(packed := io.BytesIO()).dump(value)
    return packed.getvalue()


def _strip_root(path: Path) -> str:
    """Return the absolute path without its root, which preserves references between files."""
    return "/".join(Path(os.path.normpath(path.absolute())).parts[1:])
