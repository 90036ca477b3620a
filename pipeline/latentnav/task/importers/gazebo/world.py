"""Convert the collision shapes of a Gazebo world to obstacles."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from latentnav.task.importers.gazebo.diagnostics import Diagnostics
from latentnav.task.importers.gazebo.footprints import MAX_SLAB_HEIGHT
from latentnav.task.importers.gazebo.frames import FrameGraph, iterate_states, parse_state_pose
from latentnav.task.importers.gazebo.model_tree import Model, ModelTreeBuilder
from latentnav.task.importers.gazebo.resources import ResourceResolver
from latentnav.task.importers.gazebo.sdf import get_reference_frame, parse_numbers, parse_pose
from latentnav.task.importers.gazebo.shapes import Collision, ShapeConverter
from latentnav.task.importers.types import Layout, SamplingArea
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.schema import MAX_OBSTACLES, Box, Cylinder
from latentnav.utils.exceptions import FormatError

# Obstacles that span less than this many m (short side, long side) are on an open floor.
MIN_SPAN = (2.0, 5.0)
OPEN_FLOOR_MARGIN = 5.0  # m by which an open floor extends beyond its obstacles


def read_gazebo_world(
    path: Path,
    skip: Sequence[str] = (),
    model_paths: Sequence[Path] = (),
    floor_height: float | None = None,
) -> Layout:
    """Read a world or a model file, with its included models and meshes.

    Args:
        path: The SDF file.
        skip: Patterns, such as `robot*`, for the scoped names of models and links to omit.
        model_paths: Directories to search before Gazebo's own.
        floor_height: The world z of the floor in m. None means 0, and rejects a world whose
            floor appears to be elsewhere.
    """
    resolver, diagnostics = ResourceResolver(path, model_paths), Diagnostics(path)
    builder = ModelTreeBuilder(resolver, diagnostics, skip)
    collisions = _CollisionCollector(builder, diagnostics).collect_collisions(
        builder.build_tree(path)
    )
    converter = ShapeConverter(resolver, floor_height)
    obstacles: list[Box | Cylinder] = []
    for collision in collisions:
        with diagnostics.collect_errors(collision.link_name):
            converted = converter.convert_collision(collision)
            obstacles += converted.obstacles
            if converted.note:
                diagnostics.add_note(converted.note, collision.link_name)
        if len(obstacles) > MAX_OBSTACLES:
            raise FormatError(f"{path}: more than {MAX_OBSTACLES:,} solids; drop some with --skip")
    diagnostics.raise_errors(resolver.search_directories)
    if not obstacles:
        raise FormatError(f"{path}: no obstacle; it needs a <collision> that rises above the floor")
    area = _compute_sampling_area(obstacles)
    if floor_height is None:
        _reject_raised_floor(path, obstacles, area)
    for pattern in builder.unmatched_patterns:
        diagnostics.add_note("--skip matched nothing", pattern)
    dependencies = tuple(sorted(resolver.dependencies))
    return Layout(path, tuple(obstacles), area, diagnostics.format_notes(), dependencies)


class _CollisionCollector:
    """Traverses a model tree, and computes the world pose of each collision."""

    def __init__(self, builder: ModelTreeBuilder, diagnostics: Diagnostics) -> None:
        self._builder, self._diagnostics = builder, diagnostics
        self._frames = FrameGraph()
        self._states: dict[str, Element] = {}  # by scoped name

    def collect_collisions(self, world: Model) -> Iterator[Collision]:
        for state in world.element.findall("state"):
            if state.find("insertions/*") is not None or state.find("deletions/*") is not None:
                raise FormatError(
                    f"{world.source}: its <state> inserts or deletes models; "
                    "save it again in Gazebo"
                )
            self._states.update(iterate_states(state))
        return self._visit_model(world, np.eye(4))

    def _visit_model(self, model: Model, model_pose: np.ndarray) -> Iterator[Collision]:
        for link in model.element.findall("link"):
            link_name = model.qualify_name(link.get("name", "link"))
            if not self._builder.is_skipped(link_name):
                with self._diagnostics.collect_errors(link_name):
                    yield from self._visit_link(model, model_pose, link, link_name)
        for child in model.children:
            name = model.qualify_name(child.name)
            self._register_inline_state(child, name)
            with self._diagnostics.collect_errors(name):
                pose = parse_state_pose(self._states.get(name), name)
                if pose is None:
                    pose = model_pose @ self._frames.compute_model_pose(model, child)
                yield from self._visit_model(child, pose)

    def _register_inline_state(self, model: Model, name: str) -> None:
        """SDF 1.12 allows a <model_state> in an <include> or a <model>. Outer states override."""
        for owner in (model.include, model.element):
            if owner is not None and (state := owner.find("model_state")) is not None:
                for scoped_name, element in [(name, state), *iterate_states(state, name)]:
                    self._states.setdefault(scoped_name, element)
        state = self._states.get(name)
        if state is not None and state.find("joint_state") is not None:
            self._diagnostics.add_note("ignored the saved joint positions", name)

    def _visit_link(
        self, model: Model, model_pose: np.ndarray, link: Element, link_name: str
    ) -> Iterator[Collision]:
        if link.find("collision") is None:
            if link.find("visual") is not None:
                self._diagnostics.add_note("skipped, with a visual but no collision", link_name)
            return
        context = repr(link_name)
        link_in_model = self._frames.compute_member_pose(model, link)
        link_pose = parse_state_pose(self._states.get(link_name), link_name)
        if link_pose is None:
            link_pose = model_pose @ link_in_model
        model_state = self._states.get("::".join(model.scope), Element("model_state"))
        scale = parse_numbers(model_state, "scale", 3, context, "1 1 1")
        for collision in link.findall("collision"):
            offset = parse_pose(collision, context)
            if reference_frame := get_reference_frame(collision):
                frame_in_model = self._frames.compute_frame_pose(model, reference_frame)
                offset = np.linalg.inv(link_in_model) @ frame_in_model @ offset
            if not (np.allclose(scale, 1) or np.allclose(offset, np.eye(4))):
                raise FormatError(
                    f"{context}: a scaled model with an offset collision; resize its geometry "
                    "instead of the saved <scale>, or leave the model out with --skip"
                )
            shape = collision.find("geometry/*")
            if shape is None or shape.tag == "empty":
                self._diagnostics.add_note("skipped, with no geometry", link_name)
            else:
                yield Collision(link_name, shape, link_pose @ offset, scale, model.source)


def _compute_sampling_area(obstacles: Sequence[Box | Cylinder]) -> SamplingArea:
    solids = pack_obstacles(obstacles)
    centers = np.column_stack([solids["x"], solids["y"]])
    axes = abs(np.column_stack([solids["cos"], solids["sin"]]))
    extents = axes * solids["half_length"][:, None] + axes[:, ::-1] * solids["half_width"][:, None]
    low, high = (centers - extents).min(axis=0), (centers + extents).max(axis=0)
    margin = OPEN_FLOOR_MARGIN if (np.sort(high - low) < MIN_SPAN).any() else 0
    return SamplingArea(np.zeros(3), low - margin, high + margin)


def _reject_raised_floor(
    path: Path, obstacles: Sequence[Box | Cylinder], area: SamplingArea
) -> None:
    """Raise `FormatError` for a floor slab, which would become an obstacle filling the area."""
    solids = pack_obstacles(obstacles)
    footprint_areas = 4 * solids["half_length"] * solids["half_width"]
    is_floor = solids["height"] <= MAX_SLAB_HEIGHT
    # A thicker slab differs from a table or a platform in that most solids stand on it.
    largest = solids[[footprint_areas.argmax()]]
    taller = solids[solids["height"] > largest["height"]]
    supported_count = sum(compute_obstacle_distance(largest, s["x"], s["y"]) == 0 for s in taller)
    is_floor[footprint_areas.argmax()] |= supported_count > len(solids) / 2
    floor_areas = footprint_areas * is_floor
    if floor_areas.sum() > np.prod(area.high - area.low) / 3:
        height = solids["height"][floor_areas.argmax()]
        raise FormatError(
            f"{path}: a surface at z = {height:g} m covers much of the world; "
            f"give --floor-height {height:g} if it is the floor, "
            "or --floor-height 0 if it is an obstacle"
        )
