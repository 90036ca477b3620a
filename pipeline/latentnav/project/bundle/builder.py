"""Copies the runtime into a bundle, and validates the record of ONNX parity with torch."""

from pathlib import Path
from typing import Any

from latentnav.utils.io import hash_file, list_files

PARITY_TOLERANCE = 1e-4  # the maximum absolute difference of a command
# Rounding can move an obstacle point to an adjacent sector or pixel, which affects a few steps.
MIN_PARITY_FRACTION = 0.99

RUNTIME_SOURCE = Path(__file__).parents[2] / "runtime"
# A package named `latentnav` would hide the installed one from programs that use the bundle.
RUNTIME_PACKAGE = "latentnav_runtime"
# The bundle's top-level modules, and the names that each exports from the package.
PUBLIC_MODULES = {
    "front_end": ["open_front_end"],
    "navigator": ["Navigator"],
    "watchdog": ["Decision", "Reading", "Safety", "Status", "Watchdog"],
}
NODE_SCRIPTS = ("ros1_node", "ros2_node")
PARITY_FILES = (f"{RUNTIME_PACKAGE}/navigator.py", "policy.onnx")


def hash_parity_files(directory: Path) -> dict[str, str]:
    """Return the checksums of the files in `directory` that a parity record applies to."""
    return {
        name: hash_file(directory / name) for name in PARITY_FILES if (directory / name).is_file()
    }


def find_parity_error(record: Any, directory: Path) -> str | None:
    """Return why the parity `record` is not valid for the files in `directory`, or None."""
    try:
        matching_fraction, checksums = record["share_within_tolerance"], record["compared"]
        is_strict = record["steps"] > 0 and record["tolerance"] <= PARITY_TOLERANCE
        is_matching = matching_fraction >= MIN_PARITY_FRACTION
    except KeyError, TypeError:
        return "it has no complete record of a comparison with torch"
    if checksums != hash_parity_files(directory):
        return "its comparison with torch was made on other files"
    if not is_strict:
        return f"it was not compared with torch to within {PARITY_TOLERANCE:g}"
    return (
        None
        if is_matching
        else f"its graph agrees with torch on only {matching_fraction:.1%} of steps"
    )


def read_runtime_files() -> dict[str, bytes]:
    """Return a bundle's source files by path: the runtime unchanged, and its entry modules."""
    files = {
        f"{RUNTIME_PACKAGE}/{file.relative_to(RUNTIME_SOURCE).as_posix()}": file.read_bytes()
        for file in RUNTIME_SOURCE.rglob("[!.]*.py")
    }
    for module, names in PUBLIC_MODULES.items():
        source = f"from {RUNTIME_PACKAGE}.{module} import {', '.join(names)}\n\n"
        files[f"{module}.py"] = f"{source}__all__ = {names}\n".encode()
    for script in NODE_SCRIPTS:
        source = f"from {RUNTIME_PACKAGE}.{script} import main\n\n"
        files[f"{script}.py"] = f'{source}if __name__ == "__main__":\n    main()\n'.encode()
    return dict(sorted(files.items()))


def write_runtime(directory: Path) -> dict[str, str]:
    """Write the runtime to `directory`, and return the checksums of all files but the manifest."""
    for name, content in read_runtime_files().items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return {
        file.relative_to(directory).as_posix(): hash_file(file)
        for file in list_files(directory)
        if file.name != "manifest.json"
    }
