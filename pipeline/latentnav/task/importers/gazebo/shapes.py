"""Convert an SDF collision shape to obstacles that stand on the floor.

Upright boxes and cylinders are converted exactly. Every other shape is triangulated, and its
footprint is covered with boxes.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from latentnav.task.importers.gazebo.footprints import (
    FLOOR_TOLERANCE,
    HEADROOM,
    convert_triangles_to_boxes,
)
from latentnav.task.importers.gazebo.meshes import read_mesh, transform_triangles
from latentnav.task.importers.gazebo.resources import ResourceResolver
from latentnav.task.importers.gazebo.sdf import get_text, parse_bool, parse_numbers
from latentnav.task.importers.types import round_coordinates
from latentnav.task.scenes.schema import Box, Cylinder
from latentnav.utils.exceptions import FormatError

PRIMITIVES = ("box", "cylinder", "sphere", "ellipsoid", "capsule", "cone")
UPRIGHT_COSINE = math.cos(0.02)  # a body that has settled is never exactly level
SKIP_HINT = "or leave the model out with --skip"


class Collision(NamedTuple):
    """One <collision> element, with its pose resolved."""

    link_name: str  # scoped
    shape: Element  # the child of <geometry>
    pose: np.ndarray  # (4, 4) in the world frame
    scale: np.ndarray  # (3,) along the shape's own axes
    source: Path  # the SDF file that contains it


class ConvertedShape(NamedTuple):
    obstacles: tuple[Box | Cylinder, ...] = ()
    note: str = ""  # what was skipped or changed, and why


class ShapeConverter:
    """Converts the collisions of one world, and reads each mesh file once."""

    def __init__(self, resolver: ResourceResolver, floor_height: float | None) -> None:
        self._resolver, self._floor_height = resolver, floor_height
        self._read_mesh = cache(read_mesh)

    def convert_collision(self, collision: Collision) -> ConvertedShape:
        """Return the obstacles of `collision` in the world frame, with the floor at z = 0."""
        shape, context = collision.shape, repr(collision.link_name)
        pose = collision.pose.copy()
        pose[2, 3] -= self._floor_height or 0
        if shape.tag == "plane":
            self._validate_plane(shape, pose, context)
            return ConvertedShape()
        if shape.tag == "mesh":
            triangles = self._load_triangles(collision, context)
        elif shape.tag in PRIMITIVES:
            size = parse_size(shape, context)
            vertical_axis = int(abs(pose[2, :3]).argmax()) if shape.tag == "box" else 2
            if shape.tag in ("box", "cylinder") and abs(pose[2, vertical_axis]) >= UPRIGHT_COSINE:
                size = size * collision.scale
                return _convert_upright(shape.tag, size, pose, vertical_axis, context)
            triangles = triangulate_primitive(shape.tag, size)
        else:
            raise FormatError(
                f"{context}: <{shape.tag}> geometry is not supported; "
                f"replace it with a mesh or a primitive, {SKIP_HINT}"
            )
        triangles = transform_triangles(triangles, pose @ np.diag([*collision.scale, 1]))
        if note := _get_skip_note(triangles[..., 2].min(), triangles[..., 2].max()):
            return ConvertedShape(note=note)
        boxes = convert_triangles_to_boxes(triangles, context)
        if not boxes:
            return ConvertedShape(note=f"skipped, with no surface below {HEADROOM} m")
        return ConvertedShape(boxes, "approximated by boxes")

    def _load_triangles(self, collision: Collision, context: str) -> np.ndarray:
        """Return the (N, 3, 3) triangles of a <mesh>, in meters in the collision's frame."""
        shape = collision.shape
        path = self._resolver.find_mesh(get_text(shape, "uri"), collision.source)
        mesh = self._read_mesh(path)
        self._resolver.dependencies.update(mesh.dependencies)
        triangles = mesh.select_triangles(get_text(shape, "submesh/name"))
        if parse_bool(shape.findtext("submesh/center")):
            triangles = triangles - (triangles.min(axis=(0, 1)) + triangles.max(axis=(0, 1))) / 2
        scale = parse_numbers(shape, "scale", 3, context, "1 1 1")
        return transform_triangles(triangles, np.diag([*scale, 1]))

    def _validate_plane(self, shape: Element, pose: np.ndarray, context: str) -> None:
        normal = pose[:3, :3] @ parse_numbers(shape, "normal", 3, context, "0 0 1")
        if normal[2] < UPRIGHT_COSINE * np.linalg.norm(normal):
            raise FormatError(
                f"{context}: a plane that is not a level floor; replace it with a box, {SKIP_HINT}"
            )
        elevation = pose[2, 3]
        is_covered = elevation < 0 and self._floor_height is not None
        if abs(elevation) > FLOOR_TOLERANCE and not is_covered:
            raise FormatError(
                f"{context}: a plane at z = {elevation + (self._floor_height or 0):g} m is not "
                f"level with the floor; give the floor's z with --floor-height, {SKIP_HINT}"
            )


def parse_size(shape: Element, context: str) -> np.ndarray:
    """Return the (3,) extents in m of the bounding box of a shape in `PRIMITIVES`."""
    if shape.tag == "box":
        size = parse_numbers(shape, "size", 3, context)
    elif shape.tag == "ellipsoid":
        size = 2 * parse_numbers(shape, "radii", 3, context)
    else:
        size = np.repeat(2 * parse_numbers(shape, "radius", 1, context), 3)
        if shape.tag != "sphere":
            cap_length = size[2] if shape.tag == "capsule" else 0
            size[2] = parse_numbers(shape, "length", 1, context)[0] + cap_length
    if size.min() <= 0:
        raise FormatError(
            f"{context}: the {shape.tag} has a size of {size.min():g}; make it positive"
        )
    return size


def triangulate_primitive(tag: str, size: np.ndarray) -> np.ndarray:
    """Return the (N, 3, 3) triangles of the primitive `tag` with the extents `size`.

    The primitive is centered on the origin.
    """
    from trimesh import creation

    match tag:
        case "box":
            mesh = creation.box()
        case "cylinder":
            mesh = creation.cylinder(radius=1, height=1)
        case "cone":
            mesh = creation.cone(radius=1, height=1)
        case "capsule":
            mesh = creation.capsule(radius=size[0] / 2, height=size[2] - size[0])
        case _:
            mesh = creation.icosphere()
    return (mesh.triangles - mesh.bounds.mean(axis=0)) * size / mesh.extents


def _get_skip_note(bottom: float, top: float) -> str:
    """Return why a solid with this z range is no obstacle, or "" if it is one."""
    if top <= FLOOR_TOLERANCE:
        return "skipped, as part of the floor or below it"
    return f"skipped, as {HEADROOM} m or more above the floor" if bottom >= HEADROOM else ""


def _convert_upright(
    tag: str, size: np.ndarray, pose: np.ndarray, vertical_axis: int, context: str
) -> ConvertedShape:
    bottom, top = pose[2, 3] + np.array([-0.5, 0.5]) * size[vertical_axis]
    if note := _get_skip_note(bottom, top):
        return ConvertedShape(note=note)
    note = "extended down to the floor" if bottom > FLOOR_TOLERANCE else ""
    horizontal_axes = [axis for axis in range(3) if axis != vertical_axis]
    yaw = math.atan2(pose[1, horizontal_axes[0]], pose[0, horizontal_axes[0]])
    x, y, yaw, length, width, top = round_coordinates(
        np.r_[pose[:2, 3], yaw, size[horizontal_axes], top]
    )
    if tag == "box":
        box = {"position": (x, y), "yaw": yaw, "size": (length, width, top)}
        return ConvertedShape((Box.parse(box, context),), note)
    cylinder = {"position": (x, y), "radius": max(length, width) / 2, "height": top}
    return ConvertedShape((Cylinder.parse(cylinder, context),), note)
