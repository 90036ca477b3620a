"""Read mesh files with Gazebo's conventions.

Gazebo applies node transforms and COLLADA's <unit>. It ignores COLLADA's <up_axis> and glTF's
Y-up convention, and worlds compensate in their poses, so no axis is converted here either.

Polygon faces are triangulated here, because trimesh and pycollada split every face into a triangle
fan, which overlaps the notch of a concave face.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from mapbox_earcut import triangulate_float64

from latentnav.utils.exceptions import FormatError

MAX_BYTES = 200_000_000
MAX_TRIANGLES = 5_000_000
SUFFIXES = (".dae", ".obj", ".stl", ".glb", ".gltf")
COLLADA_APPEARANCE_TAGS = (
    *("library_images", "library_effects", "library_materials", "bind_material"),
    *("library_lights", "instance_light", "library_cameras", "instance_camera"),
    "library_animations",
)


class Submesh(NamedTuple):
    names: tuple[str, ...]  # by which a <submesh> may select it
    triangles: np.ndarray  # (N, 3, 3) in m, in the file's frame


class Mesh(NamedTuple):
    """The geometry of one mesh file."""

    path: Path
    submeshes: list[Submesh]
    dependencies: list[Path]  # the external buffers of a glTF file

    def select_triangles(self, submesh_name: str) -> np.ndarray:
        """Return the (N, 3, 3) triangles of a submesh, or of the whole mesh for the name ""."""
        selected = [s for s in self.submeshes if not submesh_name or submesh_name in s.names]
        if not selected:
            names = sorted({submesh.names[0] for submesh in self.submeshes})
            raise FormatError(
                f"{self.path}: no submesh {submesh_name!r}; choose from {', '.join(names[:20])}"
            )
        return np.concatenate([submesh.triangles for submesh in selected])


def read_mesh(path: Path) -> Mesh:
    """Read the geometry of a file with one of `SUFFIXES`. Materials and textures are not read."""
    hint = "export it again as COLLADA, OBJ, STL or glTF, or leave the model out with --skip"
    if path.suffix.lower() not in SUFFIXES:
        raise FormatError(f"{path}: the mesh format {path.suffix!r} is not supported; {hint}")
    if path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path}: larger than the limit of {MAX_BYTES / 1e6:g} MB; simplify it")
    mesh, triangle_count = Mesh(path, [], []), 0
    is_collada = path.suffix.lower() == ".dae"
    try:
        for submesh in _read_collada(path) if is_collada else _read_scene(path, mesh.dependencies):
            if (triangle_count := triangle_count + len(submesh.triangles)) > MAX_TRIANGLES:
                raise ValueError(f"more than {MAX_TRIANGLES:,} triangles")
            if not np.isfinite(submesh.triangles).all():
                raise ValueError("a vertex is not finite")
            if len(submesh.triangles):
                mesh.submeshes.append(submesh)
    except Exception as error:  # the parsers raise arbitrary types for a malformed file
        raise FormatError(f"{path}: cannot read the mesh ({error}); {hint}") from None
    if not any(np.ptp(submesh.triangles, axis=1).any() for submesh in mesh.submeshes):
        raise FormatError(f"{path}: the mesh has no triangles; {hint}")
    return mesh


def _read_scene(path: Path, dependencies: list[Path]) -> Iterator[Submesh]:
    """Read OBJ, STL or glTF, and append each external file that is opened to `dependencies`."""
    import trimesh

    class RecordingResolver(trimesh.resolvers.FilePathResolver):
        def get(self, name: str) -> bytes:
            dependencies.append(path.parent / name)
            return super().get(name)

    file_type, content = path.suffix.lower()[1:], path.read_bytes()
    if file_type == "obj":
        content = triangulate_obj(trimesh.util.decode_text(content)).encode()
    scene = trimesh.load_scene(
        io.BytesIO(content),
        file_type,
        resolver=RecordingResolver(str(path)),
        process=False,
        skip_materials=True,
        group_material=False,
        split_objects=True,
        split_groups=True,
    )
    for node_name in scene.graph.nodes_geometry:
        transform, geometry_name = scene.graph[node_name]
        if isinstance(geometry := scene.geometry[geometry_name], trimesh.Trimesh):
            names = (str(node_name), str(geometry_name))
            yield Submesh(names, transform_triangles(geometry.triangles, transform))


def _read_collada(path: Path) -> Iterator[Submesh]:
    """Read COLLADA with pycollada. trimesh drops node names and geometry with a bad material."""
    import collada

    root = ElementTree.parse(path).getroot()
    for parent in list(root.iter()):
        parent[:] = [c for c in parent if c.tag.rpartition("}")[2] not in COLLADA_APPEARANCE_TAGS]
    document = collada.Collada(io.BytesIO(ElementTree.tostring(root)))
    unit = root.find("{*}asset/{*}unit")
    meters_per_unit = 1.0 if unit is None else float(unit.get("meter", 1))
    for node in document.scene.nodes if document.scene else ():
        yield from _traverse_collada_node(node, np.diag([*[meters_per_unit] * 3, 1]), "")


def _traverse_collada_node(node: Any, transform: np.ndarray, name: str) -> Iterator[Submesh]:
    """Yield the submeshes below `node`, each named after its nearest named ancestor."""
    if hasattr(node, "children"):
        name = node.xmlnode.get("name") or name
        for child in node.children:
            yield from _traverse_collada_node(child, transform @ node.matrix, name)
        return
    skins = [skin.geometry for skin in node.objects("controller")]
    for geometry in (*node.objects("geometry"), *skins):
        for primitive in geometry.primitives():
            if not len(primitive):
                continue
            faces = primitive.vertex_index
            if hasattr(primitive, "polyindex"):
                polygons = (faces[start:stop] for start, stop in primitive.polyindex)
                faces = triangulate_faces(primitive.vertex, polygons)
            if faces.shape[-1] == 3:  # a line has 2 vertices
                triangles = transform_triangles(primitive.vertex[faces], transform)
                yield Submesh((name, geometry.original.name), triangles)


def transform_triangles(triangles: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Apply a 4×4 transform. A reflection reverses the vertex order, to keep normals outward."""
    if np.linalg.det(transform[:3, :3]) < 0:
        triangles = triangles[:, ::-1]
    return triangles @ transform[:3, :3].T + transform[:3, 3]


def triangulate_faces(vertices: np.ndarray, faces: Iterable[Sequence[int]]) -> np.ndarray:
    """Return (N, 3) indices into the (V, 3) `vertices`, with each face's winding order.

    Args:
        vertices: Positions in any unit and frame.
        faces: The vertex indices of each polygon. Those with under 3 vertices are skipped.
    """
    faces_by_size = defaultdict(list)
    for face in faces:
        faces_by_size[len(face)].append(face)
    triangles = [np.empty((0, 3), int)]
    for size in sorted(faces_by_size.keys() - {0, 1, 2}):
        indices = np.array(faces_by_size[size])
        fans = indices[:, [(0, corner, corner + 1) for corner in range(1, size - 1)]]
        fan_normals = _compute_normals(vertices[fans])
        normals = fan_normals.sum(axis=1, keepdims=True)
        is_concave = (np.vecdot(fan_normals, normals) < 0).any(axis=1)
        triangles.append(fans[~is_concave].reshape(-1, 3))
        for face, normal in zip(indices[is_concave], normals[is_concave, 0], strict=True):
            triangles.append(face[_clip_ears(vertices[face], normal)])
    return np.concatenate(triangles)


def triangulate_obj(text: str) -> str:
    """Return the OBJ source `text` with each run of faces replaced by triangles."""
    vertices: list[list[str]] = []
    blocks: list[str | list[list[int]]] = []
    for line in "\n".join(text.splitlines()).replace("\\\n", " ").split("\n"):
        keyword, *values = line.partition("#")[0].split() or [""]
        if keyword == "f":
            if not blocks or isinstance(blocks[-1], str):
                blocks.append([])
            # An index counts from 1, or if it is negative, back from the latest vertex.
            numbers = (int(value.partition("/")[0]) for value in values)
            face = [number + (len(vertices) if number < 0 else -1) for number in numbers]
            blocks[-1].append(face)  # type: ignore[union-attr]
        elif keyword == "v":
            vertices.append(values[:3])
        elif keyword in ("o", "g"):
            blocks.append(" ".join([keyword, *values]))
    positions = np.array(vertices, float)
    lines = ["v " + " ".join(vertex) for vertex in vertices]
    for block in blocks:
        if isinstance(block, str):
            lines.append(block)
        else:
            triangles = triangulate_faces(positions, block) + 1
            lines += [f"f {a} {b} {c}" for a, b, c in triangles.tolist()]
    return "\n".join(lines)


def _clip_ears(polygon: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return (N, 3) indices into the (K, 3) `polygon`, for triangles that face along `normal`."""
    projection = np.delete(polygon, abs(normal).argmax(), axis=1).astype(float, order="C")
    corners = triangulate_float64(projection, np.array([len(polygon)], np.uint32)).reshape(-1, 3)
    is_reversed = _compute_normals(polygon[corners]) @ normal < 0
    return np.where(is_reversed[:, None], corners[:, ::-1], corners)


def _compute_normals(triangles: np.ndarray) -> np.ndarray:
    first, second, third = np.moveaxis(triangles, -2, 0)
    return np.cross(second - first, third - first)
