import math

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from helpers.builders import make_box
from helpers.map_files import CYLINDER, make_mesh_xml, make_model_xml, write_world_file
from latentnav.task.importers.gazebo.footprints import CELL_SIZE, convert_triangles_to_boxes
from latentnav.task.importers.gazebo.world import read_gazebo_world
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.utils.exceptions import FormatError

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:collada", "ignore:the matrix subclass:PendingDeprecationWarning"
)

CELL_DIAGONAL = CELL_SIZE * math.sqrt(2)
# A 200 × 50 cm vertical rectangle, raised by its node, with a material that does not exist.
COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.01"/><up_axis>{up_axis}</up_axis></asset>
<library_geometries><geometry id="g"><mesh>
  <source id="p"><float_array id="a" count="12">0 0 0 200 0 0 200 0 50 0 0 50</float_array>
    <technique_common><accessor source="#a" count="4" stride="3">
      <param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
    </accessor></technique_common></source>
  <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
  <polylist count="1" material="m"><input semantic="VERTEX" source="#v" offset="0"/>
    <vcount>4</vcount><p>0 1 2 3</p></polylist>
</mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s">
  <node name="near"><translate>0 100 20</translate><instance_geometry url="#g">
    <bind_material><technique_common><instance_material symbol="m" target="#absent"/>
    </technique_common></bind_material></instance_geometry></node>
  <node name="far"><translate>0 300 0</translate><instance_geometry url="#g"/></node>
</visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def create_block(low, high):
    return trimesh.creation.box(bounds=[low, high])


def read_obstacles(directory, shape, pose=""):
    return read_gazebo_world(write_world_file(directory, make_model_xml(shape, pose))).obstacles


def compute_clearances(obstacles, points):
    solids = pack_obstacles(obstacles)
    return np.array([compute_obstacle_distance(solids, float(x), float(y)) for x, y in points])


@pytest.mark.parametrize("suffix", ["obj", "stl", "STL", "dae", "glb", "gltf"])
def test_box_mesh_converts_to_identical_box(tmp_path, suffix):
    create_block((-1, -0.25, 0), (1, 0.25, 1)).export(tmp_path / f"block.{suffix}")
    shape = make_mesh_xml(f"block.{suffix}", "<scale>1 -3 2</scale>")
    assert read_obstacles(tmp_path, shape, "3 4 0 0 0 0.5") == (
        make_box(3, 4, (2, 1.5, 2), yaw=0.5),
    )


@pytest.mark.parametrize("up_axis", ["Z_UP", "Y_UP"])
def test_collada_applies_units_and_nodes_and_ignores_up_axis_like_gazebo(tmp_path, up_axis):
    (tmp_path / "fence.dae").write_text(COLLADA.format(up_axis=up_axis))
    near, far = read_obstacles(tmp_path, make_mesh_xml("fence.dae"))
    assert [*near.position, *near.size] == pytest.approx([1, 1, 2, 0, 0.7], abs=CELL_SIZE)
    assert [*far.position, *far.size] == pytest.approx([1, 3, 2, 0, 0.5], abs=CELL_SIZE)


@pytest.mark.parametrize(("center", "expected"), [("false", (1, 3, 0.5)), ("true", (0, 0, 0.25))])
def test_submesh_selects_a_collada_node(tmp_path, center, expected):
    (tmp_path / "fence.dae").write_text(COLLADA.format(up_axis="Z_UP"))
    submesh = f"<submesh><name>far</name><center>{center}</center></submesh>"
    (fence,) = read_obstacles(tmp_path, make_mesh_xml("fence.dae", submesh))
    assert (*fence.position, fence.size[2]) == pytest.approx(expected)


def test_submesh_selects_an_obj_object(tmp_path):
    vertices = "v 0 0 0\nv 1 0 0\nv 0 0 1\nv 0 5 0\nv 1 5 0\nv 0 5 1\n"
    text = f"# café\nmtllib absent.mtl\n{vertices}o near\nf 1 2 3\no far\nf 4 5 6\n"
    (tmp_path / "pair.obj").write_text(text, "latin-1")
    obstacles = read_obstacles(
        tmp_path, make_mesh_xml("pair.obj", "<submesh><name>far</name></submesh>")
    )
    assert {obstacle.position[1] for obstacle in obstacles} == {5}


@pytest.mark.parametrize("has_door", [False, True])
def test_room_interior_is_free_and_pillar_is_occupied(has_door):
    parts = [
        create_block((0, 0, -0.1), (6, 6, 0)),  # floor
        create_block((0, 0, 2.5), (6, 6, 2.6)),  # ceiling
        create_block((0, 0, 0), (0.2, 6, 2.5)),
        create_block((5.8, 0, 0), (6, 6, 2.5)),
        create_block((0, 5.8, 0), (6, 6, 2.5)),
        create_block((0, 0, 0), (2.5, 0.2, 2.5)),
        create_block((3.5, 0, 0), (6, 0.2, 2.5)),
        create_block((2.5, 0, 2 * has_door), (3.5, 0.2, 2.5)),
        create_block((4, 4, 0), (5, 5, 2.5)),  # pillar
    ]
    boxes = convert_triangles_to_boxes(trimesh.util.concatenate(parts).triangles, "room")
    clearances = compute_clearances(boxes, [(2, 3), (3, 0.1), (4.5, 4.5), (0.1, 3)])
    assert clearances == pytest.approx([1.8, 0.5 * has_door, 0, 0], abs=CELL_SIZE + 1e-6)
    assert len(boxes) <= 10
    assert {obstacle.size[2] for obstacle in boxes} == {2.5}


def test_room_of_single_sided_walls_has_free_interior():
    shell = create_block((0, 0, 0), (4, 4, 2.5))
    walls = shell.triangles[shell.face_normals[:, 2] == 0]
    clearances = compute_clearances(convert_triangles_to_boxes(walls, "room"), [(2, 2), (0.01, 2)])
    assert clearances == pytest.approx([2 - CELL_SIZE, 0])


def test_raised_floor_in_a_mesh_is_reported_with_its_own_height(tmp_path):
    course = create_block((0, 0, 0), (8, 8, 0.05)) + create_block((2, 2, 0), (3, 3, 0.45))
    course.export(tmp_path / "course.stl")
    with pytest.raises(FormatError, match=r"--floor-height 0\.05 "):
        read_obstacles(tmp_path, make_mesh_xml("course.stl"))
    layout = read_gazebo_world(tmp_path / "room.world", floor_height=0.05)
    assert layout.obstacles == (make_box(2.5, 2.5, (1, 1, 0.4)),)


def test_low_part_beside_a_tall_part_keeps_its_height():
    parts = create_block((0, 0, 0), (1, 1, 2)) + create_block((1, 0, 0), (3, 1, 0.3))
    tall, low = convert_triangles_to_boxes(parts.triangles, "step")
    assert (*tall.size, low.size[2]) == pytest.approx((1, 1, 2, 0.3), abs=CELL_SIZE + 1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_boxes_cover_reachable_surface_within_one_cell(seed):
    rng = np.random.default_rng(seed)
    triangle = rng.uniform(-1, 1, (3, 3)) @ Rotation.random(rng=rng).as_matrix()
    triangle += np.array([5, -7, 0.75]) - triangle.mean(axis=0)
    samples = rng.dirichlet([0.5] * 3, 20_000) @ triangle
    samples = samples[(samples[:, 2] > 0.02) & (samples[:, 2] < 1.5)]
    boxes = convert_triangles_to_boxes(triangle[None], "triangle")
    for x, y, z in samples[:100]:
        taller = [obstacle for obstacle in boxes if obstacle.size[2] >= z - 1e-5]
        assert compute_clearances(taller, [(x, y)]) < 1e-5
    probes = samples[:200, :2] + rng.normal(0, 0.2, (200, 2))
    for probe in probes[compute_clearances(boxes, probes) == 0]:
        assert np.linalg.norm(samples[:, :2] - probe, axis=1).min() < CELL_DIAGONAL + 0.02


@pytest.mark.parametrize(
    ("shape", "pose", "half_extents", "height"),
    [
        ("<sphere><radius>0.5</radius></sphere>", "0 0 0.5 0 0 0", (0.5, 0.5), 1),
        ("<ellipsoid><radii>1 0.3 0.2</radii></ellipsoid>", "0 0 0.2 0 0 0", (1, 0.3), 0.4),
        ("<cone><radius>0.4</radius><length>1</length></cone>", "0 0 0.5 0 0 0", (0.4, 0.4), 1),
        (CYLINDER, "0 0 0.2 1.5708 0 0", (0.2, 0.5), 0.4),
        (CYLINDER.replace("cylinder", "capsule"), "0 0 0.2 0 1.5708 0", (0.7, 0.2), 0.4),
        ("<box><size>2 1 1</size></box>", "0 0 0 0.7854 0 0", (1, 0.707), 0.707),
    ],
)
def test_round_and_tilted_primitives_are_approximated(tmp_path, shape, pose, half_extents, height):
    obstacles = read_obstacles(tmp_path, shape, pose)
    clearances = compute_clearances(obstacles, [(3, 0), (0, -3)])
    assert 3 - clearances == pytest.approx(half_extents, abs=CELL_DIAGONAL)
    assert max(obstacle.size[2] for obstacle in obstacles) == pytest.approx(height, abs=0.01)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("part.fbx", "", "'.fbx' is not supported"),
        ("part.dae", "<COLLADA>", "cannot read"),
        ("part.glb", "not a mesh", "cannot read"),
        ("part.stl", "version https://git-lfs.example", "no triangles"),
        ("part.obj", "v nan 0 0\nv 1 0 0\nv 0 0 1\nf 1 2 3", "not finite"),
        ("part.obj", "v 0 0 0\nv 9000 0 1\nv 0 9000 1\nf 1 2 3", "check its units"),
    ],
)
def test_invalid_mesh_is_rejected_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(FormatError, match=cause):
        read_obstacles(tmp_path, make_mesh_xml(name))


@pytest.mark.parametrize("suffix", ["obj", "dae"])
@pytest.mark.parametrize("first_corner", range(6))
def test_concave_face_leaves_its_notch_free(tmp_path, suffix, first_corner):
    corners = np.roll([(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)], first_corner, axis=0)
    if suffix == "obj":
        text = "".join(f"v {x} {y} 1\n" for x, y in corners) + "f -6/1 -5/1 -4/1 4/1 5/1 6/1"
    else:
        coordinates = " ".join(f"{100 * x} {100 * y - 300} 100" for x, y in corners)
        text = (
            COLLADA.format(up_axis="Z_UP")
            .replace('"12">0 0 0 200 0 0 200 0 50 0 0 50', f'"18">{coordinates}')
            .replace('count="4"', 'count="6"')
            .replace("4</vcount><p>0 1 2 3", "6</vcount><p>0 1 2 3 4 5")
        )
    (tmp_path / f"counter.{suffix}").write_text(text)
    submesh = "<submesh><name>far</name></submesh>" if suffix == "dae" else ""
    boxes = read_obstacles(tmp_path, make_mesh_xml(f"counter.{suffix}", submesh))
    clearances = compute_clearances(boxes, [(2, 2), (3.5, 0.5), (0.5, 3.5)])
    assert clearances[0] == pytest.approx(1, abs=CELL_DIAGONAL)
    assert (clearances[1:] <= 0).all()
