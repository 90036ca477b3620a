"""Convert ROS map files and Gazebo world files to scenes, for `scenes import`."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from latentnav.task.importers.gazebo.world import read_gazebo_world
from latentnav.task.importers.ros_map import find_image, read_map_file, read_ros_map
from latentnav.task.importers.start_goal import (
    DEFAULT_CLEARANCE,
    MAX_ROUTE_DISTANCE,
    REDUCED_CLEARANCE,
    Route,
    create_route,
    sample_routes,
)
from latentnav.task.importers.types import Layout
from latentnav.task.scenes.io import MAX_SCENE_FILE_BYTES
from latentnav.task.scenes.schema import MAX_TIME_LIMIT, Angle, Coordinate, Length, Point, Scene
from latentnav.task.scenes.suites import GOAL_RADIUS
from latentnav.utils.exceptions import ConfigError, FormatError, UserError
from latentnav.utils.schema import NonNegativeFloat, PositiveFloat, PositiveInt, Schema
from latentnav.utils.seeding import derive_seed

MAP_SUFFIXES = (".yaml", ".yml")
SDF_SUFFIXES = (".world", ".sdf", ".model")
DEFAULT_SCENE_COUNT = 20  # per input file
ROUTE_BYTES = 250  # the size of a scene's JSON line without its obstacles
Distance = Annotated[PositiveFloat, Field(le=MAX_ROUTE_DISTANCE)]


class SceneImportOptions(Schema):
    """The options of `scenes import`. Lengths are in m, angles in rad and times in s."""

    count: PositiveInt | None = None
    seed: int = 0
    distance: tuple[Distance, Distance] = (4.0, 10.0)
    start: tuple[Coordinate, Coordinate, Angle] | None = None
    goal: Point | None = None
    goal_radius: NonNegativeFloat = GOAL_RADIUS
    time_limit: Annotated[PositiveFloat, Field(le=MAX_TIME_LIMIT)] | None = None
    height: Length = 1.5
    unknown: Literal["obstacle", "free"] = "obstacle"
    skip: tuple[str, ...] = ()
    model_path: tuple[Path, ...] = ()
    floor_height: Coordinate | None = None

    @model_validator(mode="after")
    def _validate_route_options(self) -> Self:
        if (self.start is None) != (self.goal is None):
            raise ValueError("--start and --goal require each other; give both or neither")
        if self.start and self.count:
            raise ValueError("--start and --goal create one scene per file; remove --count")
        if self.distance[0] >= self.distance[1]:
            raise ValueError("--distance needs MIN below MAX; give a range such as 4 10")
        fixed_distance = math.dist(self.start[:2], self.goal) if self.start and self.goal else None
        if self.goal_radius >= (self.distance[0] if fixed_distance is None else fixed_distance):
            raise ValueError("the robot could start at its goal; lower --goal-radius")
        return self


def read_layouts(paths: Sequence[Path], options: SceneImportOptions) -> list[Layout]:
    """Read the obstacles of every map and world in `paths`.

    Raises:
        ConfigError: If a directory of `options.model_path` does not exist.
        FormatError: With the errors of all invalid files.
    """
    for directory in options.model_path:
        if not directory.is_dir():
            raise ConfigError(f"--model-path {directory}: no such directory; check the path")
    layouts, errors = [], []
    for path in paths:
        try:
            layouts.append(_read_layout(path, options))
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise FormatError("\n".join(errors))
    return layouts


def create_scenes(
    layouts: Sequence[Layout], options: SceneImportOptions
) -> tuple[list[Scene], list[str]]:
    """Return the scenes of all the layouts in order, and the notes to show to the user."""
    scenes, notes, total_bytes = [], [], 0
    count = 1 if options.start else options.count or DEFAULT_SCENE_COUNT
    has_unique_stems = len({layout.source.stem for layout in layouts}) == len(layouts)
    for file_number, layout in enumerate(layouts, 1):
        path = layout.source
        obstacle_bytes = sum(len(obstacle.model_dump_json()) + 1 for obstacle in layout.obstacles)
        total_bytes += count * (ROUTE_BYTES + obstacle_bytes)
        if total_bytes > MAX_SCENE_FILE_BYTES:
            raise ConfigError(
                f"{path}: the scene file would exceed {MAX_SCENE_FILE_BYTES / 1e6:g} MB; "
                "lower --count, or import fewer files at once"
            )
        name = path.stem if has_unique_stems else f"{file_number}-{path.stem}"
        routes, route_notes = _create_routes(layout, count, options)
        notes += [f"{path}: {note}" for note in (*layout.notes, *route_notes)]
        for index, route in enumerate(routes):
            scene = route._asdict() | {
                "id": name if options.start else f"{name}-{index}",
                "goal_radius": options.goal_radius,
                "obstacles": layout.obstacles,
            }
            scenes.append(Scene.parse(scene, str(path)))
    return scenes, notes


def find_map_images(directories: Iterable[Path]) -> list[Path]:
    """Return the images of the ROS maps whose YAML files are in `directories`."""
    images = []
    for path in (path for directory in directories for path in directory.glob("*")):
        if path.suffix.lower() in MAP_SUFFIXES:
            with suppress(UserError, OSError):  # other YAML files are not maps
                images.append(find_image(path, read_map_file(path)[0]))
    return images


def _read_layout(path: Path, options: SceneImportOptions) -> Layout:
    if path.suffix.lower() in MAP_SUFFIXES:
        return read_ros_map(path, options.height, options.unknown == "free")
    if path.suffix.lower() in SDF_SUFFIXES:
        return read_gazebo_world(path, options.skip, options.model_path, options.floor_height)
    raise FormatError(
        f"{path}: not a map or a world; give a ROS map's .yaml file, "
        "or a Gazebo .world, .sdf or .model"
    )


def _create_routes(
    layout: Layout, count: int, options: SceneImportOptions
) -> tuple[list[Route], list[str]]:
    """Return `count` routes and their notes. Sampling falls back to `REDUCED_CLEARANCE`."""
    if options.start and options.goal:
        return [create_route(layout, options.start, options.goal, options.time_limit)], []
    reduced_clearance_note = (
        f"too cramped for {DEFAULT_CLEARANCE.start:g} m free at the start and "
        f"{DEFAULT_CLEARANCE.goal:g} m at the goal; left {REDUCED_CLEARANCE.start:g} m at both, "
        f"and gaps of {2 * REDUCED_CLEARANCE.passage:g} m"
    )
    for clearance, notes in (
        (DEFAULT_CLEARANCE, []),
        (REDUCED_CLEARANCE, [reduced_clearance_note]),
    ):
        rng = np.random.default_rng(derive_seed(options.seed, "import", layout.source.stem))
        route_iterator = sample_routes(layout, rng, options.distance, clearance, options.time_limit)
        if len(routes := list(islice(route_iterator, count))) == count:
            return routes, notes
    min_distance, max_distance = options.distance
    raise ConfigError(
        f"{layout.source}: found too few reachable goals {min_distance:g} to {max_distance:g} m "
        f"from a start; lower --distance, {'raise --time-limit, ' if options.time_limit else ''}"
        "or give --start and --goal"
    )
