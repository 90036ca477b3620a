"""Reading and writing of scene files, which are JSON Lines with one scene per line."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from latentnav.task.robot_spec import ROBOT_RADIUS
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.schema import Scene
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import read_text, write_atomically

MAX_SCENE_FILE_BYTES = 100_000_000
NON_WHITESPACE_PATTERN = re.compile(r"\S")


def read_scenes(path: Path) -> list[Scene]:
    """Read and validate a scene file.

    Raises:
        FormatError: The file is empty or is not JSON Lines, or a start pose is inside an obstacle.
        ConfigError: A scene does not match the schema.
    """
    return [scene for scene, _ in read_scenes_with_locations(path)]


def read_scenes_with_locations(path: Path) -> list[tuple[Scene, str]]:
    """Read a scene file, pairing each scene with its "<path>, line <n>" for error messages."""
    scenes: list[tuple[Scene, str]] = []
    previous_obstacles = None
    for value, location in _iterate_json_values(path):
        if isinstance(value, dict) and "obstacles" in value:
            # Scenes from one map repeat the same obstacles, so reuse the parsed tuple.
            if scenes and value["obstacles"] == previous_obstacles:
                value["obstacles"] = scenes[-1][0].obstacles
            else:
                previous_obstacles = value["obstacles"]
        scenes.append((_parse_scene(value, location), location))
    if not scenes:
        raise FormatError(f"{path}: no scenes; write one JSON scene a line")
    return scenes


def write_scenes(path: Path, scenes: Iterable[Scene]) -> None:
    """Write a scene file atomically."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.writelines(scene.model_dump_json() + "\n" for scene in scenes)


def _iterate_json_values(path: Path) -> Iterator[tuple[object, str]]:
    """Yield each JSON value with the location of its first line. A value may span lines."""
    text, decoder = read_text(path, MAX_SCENE_FILE_BYTES), json.JSONDecoder()
    start, end, line = 0, 0, 1
    while match := NON_WHITESPACE_PATTERN.search(text, end):
        line += text.count("\n", start, match.start())
        start, location = match.start(), f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line_prefix = "" if error.lineno == line else f"line {error.lineno}, "
            raise FormatError(
                f"{location}: {error.msg.removesuffix(' at')} at {line_prefix}column "
                f"{error.colno}; write one whole JSON scene a line"
            ) from None
        except RecursionError, ValueError:
            raise FormatError(f"{location}: too deeply nested, or a number too long") from None
        yield value, location


def _parse_scene(value: object, location: str) -> Scene:
    if isinstance(value, list):
        raise FormatError(
            f"{location}: a JSON list; write one scene a line, with no brackets around"
        )
    scene = Scene.parse(value, location)
    if compute_obstacle_distance(pack_obstacles(scene.obstacles), *scene.start[:2]) < ROBOT_RADIUS:
        raise FormatError(
            f"{location}: start: the robot, a disc of radius {ROBOT_RADIUS} m, would stand inside "
            "an obstacle; move one of them"
        )
    return scene
