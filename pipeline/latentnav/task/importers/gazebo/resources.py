"""Resolve the URIs of an SDF file to local files. Nothing is downloaded."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from latentnav.task.importers.gazebo.sdf import read_xml
from latentnav.utils.exceptions import FormatError

SEARCH_PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH",
    "IGN_GAZEBO_RESOURCE_PATH",
    "GAZEBO_MODEL_PATH",
    "SDF_PATH",
    "GAZEBO_RESOURCE_PATH",
    "ROS_PACKAGE_PATH",
)
FUEL_CACHE_VARIABLES = ("GZ_FUEL_CACHE_PATH", "IGN_FUEL_CACHE_PATH")
FUEL_URL = re.compile(
    r"https?://[^/]+/(?:[\d.]+/)?(?P<owner>[^/]+)/models/(?P<name>[^/]+)"
    r"(?:/(?:(?P<version>\d+)|tip))?(?:/files/(?P<file>.+))?/?",
    re.IGNORECASE,
)
VERSION_SUFFIX = re.compile(r"(/\d+|/tip)?/?$")


class MissingResourceError(FormatError):
    """No local file matches `uri`."""

    def __init__(self, uri: str) -> None:
        super().__init__(f"{uri}: not found")
        self.uri = uri


class ResourceResolver:
    """Finds the models and meshes of one world.

    Attributes:
        search_directories: In order of precedence.
        dependencies: Every file that has been resolved.
    """

    def __init__(self, world_path: Path, model_paths: Sequence[Path] = ()) -> None:
        world_directory, home = world_path.resolve().parent, Path.home()
        directories = [
            *model_paths,
            *_read_path_variables(SEARCH_PATH_VARIABLES),
            world_directory / "models",
            world_directory.parent / "models",
            world_directory,
            home / ".gazebo/models",
            *(prefix / "share" for prefix in _read_path_variables(["AMENT_PREFIX_PATH"])),
        ]
        self.search_directories = list(dict.fromkeys(filter(Path.is_dir, directories)))
        self.dependencies: set[Path] = set()
        self._fuel_caches = [
            *_read_path_variables(FUEL_CACHE_VARIABLES),
            home / ".gz/fuel",
            home / ".ignition/fuel",
        ]

    def find_mesh(self, uri: str, source: Path) -> Path:
        """Return the file for a mesh's `uri`, which appears in the SDF file `source`."""
        for candidate in self._list_candidates(uri, source):
            if candidate.is_file():
                self.dependencies.add(candidate)
                return candidate
        raise MissingResourceError(uri)

    def find_model(self, uri: str, source: Path) -> Path:
        """Return the SDF file for an include's `uri`, which names a file or a model directory."""
        for candidate in self._list_candidates(uri, source):
            path = self._select_model_file(candidate) if candidate.is_dir() else candidate
            if path.is_file():
                self.dependencies.add(path)
                return path
        raise MissingResourceError(uri)

    def _select_model_file(self, model_directory: Path) -> Path:
        """Return the file of the latest SDF version that the directory's model.config lists."""
        file_names = {}
        if (config_path := model_directory / "model.config").is_file():
            self.dependencies.add(config_path)
            for entry in read_xml(config_path).findall("sdf"):
                version = tuple(map(int, re.findall(r"\d{1,9}", entry.get("version", ""))))
                file_names[version] = (entry.text or "").strip()
        return model_directory / (file_names[max(file_names)] if file_names else "model.sdf")

    def _list_candidates(self, uri: str, source: Path) -> Iterator[Path]:
        scheme, _, location = uri.replace("\\", "/").rpartition("://")
        source_directory = source.absolute().parent
        if fuel_url := FUEL_URL.fullmatch(uri):
            file_name = unquote(fuel_url["file"] or "")
            yield from (directory / file_name for directory in self._list_fuel_versions(fuel_url))
            scheme, location = "model", f"{unquote(fuel_url['name'])}/{file_name}"
        if not location or scheme not in ("", "file", "model", "package"):
            return
        if scheme in ("", "file"):
            yield source_directory / location
        yield from (directory / location for directory in self.search_directories)
        # A model or ROS package refers to its own files by its name, wherever it is stored.
        root_name, _, relative_path = location.partition("/")
        for directory in (source_directory, *source_directory.resolve().parents):
            is_fuel_version = directory.name.isdigit()
            named_directory = directory.parent if is_fuel_version else directory
            if relative_path and normalize_name(named_directory.name) == normalize_name(root_name):
                yield directory / relative_path

    def _list_fuel_versions(self, url: re.Match[str]) -> list[Path]:
        """Return the matching SERVER/OWNER/models/NAME/VERSION directories, latest first.

        The server is ignored, since Fuel has changed its host name and worlds use both.
        """
        versions = [
            version
            for cache in self._fuel_caches
            for model in cache.glob("*/*/models/*/")
            if normalize_name(model.parts[-3]) == normalize_name(url["owner"])
            and normalize_name(model.name) == normalize_name(url["name"])
            for version in model.iterdir()
            if version.name.isdecimal() and url["version"] in (None, version.name)
        ]
        return sorted(versions, key=lambda version: -int(version.name))


def get_model_name(uri: str) -> str:
    """Return the last component of a model's URI, without a Fuel version."""
    return unquote(VERSION_SUFFIX.sub("", uri).rpartition("/")[2])


def normalize_name(name: str) -> str:
    """Decode and casefold a Fuel name, which is case-insensitive and may be percent-encoded."""
    return unquote(name).casefold()


def _read_path_variables(names: Sequence[str]) -> list[Path]:
    entries = (entry for name in names for entry in os.environ.get(name, "").split(os.pathsep))
    return [Path(entry) for entry in entries if entry]
