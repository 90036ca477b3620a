import math
import re

import pytest

from helpers.builders import make_box, make_cylinder
from helpers.map_files import CYLINDER, make_model_xml, write_world_file
from latentnav.task.importers.gazebo.world import read_gazebo_world
from latentnav.utils.exceptions import FormatError

RIGHT_ANGLE = math.pi / 2
DEFAULT_BOX = make_box(0, 0, (2, 1, 0.5))


def test_model_link_and_collision_poses_compose(tmp_path):
    inner = make_model_xml(
        pose=f"1 0 0 0 0 {RIGHT_ANGLE}", link="2 0 0.25 0 0 0", collision="0 3 0 0 0 0.5"
    )
    outer = f"<model name='outer'><pose>10 20 0 0 0 -{RIGHT_ANGLE}</pose>{inner}</model>"
    layout = read_gazebo_world(write_world_file(tmp_path, outer))
    assert (layout.obstacles, layout.notes) == ((make_box(12, 22, (2, 1, 0.5), yaw=0.5),), ())


@pytest.mark.parametrize(
    ("style", "pose"),
    [("degrees='true'", "0 0 0.5 90 0 0"), ("rotation_format='quat_xyzw'", "0 0 0.5 1 0 0 1")],
)
def test_box_on_its_side_swaps_width_and_height(tmp_path, style, pose):
    path = write_world_file(tmp_path, make_model_xml(pose=pose, style=style))
    assert read_gazebo_world(path).obstacles == (make_box(0, 0, (2, 0.5, 1)),)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("", make_box(5, 1, (2, 1, 0.5))),
        ("<link name='link'><pose>7 8 0.25 0 0 0</pose></link>", make_box(7, 8, (2, 1, 0.5))),
        ("<scale>2 3 1</scale>", make_box(5, 1, (4, 3, 0.5))),
    ],
)
@pytest.mark.parametrize("suffix", ["", "_state"], ids=["sdf-1.11", "sdf-1.12"])
def test_saved_state_overrides_the_model(tmp_path, saved, expected, suffix):
    state = f"<state><model name='thing'><pose>5 0 0.25 0 0 0</pose>{saved}</model></state>"
    state = re.sub(r"(</?(?:model|link))", rf"\1{suffix}", state)
    path = write_world_file(tmp_path, make_model_xml(link="0 1 0 0 0 0"), state)
    assert read_gazebo_world(path).obstacles == (expected,)


@pytest.mark.parametrize(
    ("z", "height", "note"), [(0, 0.5, ""), (0.25, 0.75, ""), (1, 1.5, "extended down")]
)
def test_solid_is_clipped_or_extended_to_the_floor(tmp_path, z, height, note):
    layout = read_gazebo_world(
        write_world_file(tmp_path, make_model_xml(CYLINDER, f"1 2 {z} 0 0 0"))
    )
    assert layout.obstacles == (make_cylinder(1, 2, 0.2, height),)
    assert note in layout.notes[0] if note else not layout.notes


def test_non_obstacles_are_skipped_with_notes(tmp_path):
    path = write_world_file(
        tmp_path,
        "<include><uri>model://sun</uri></include>",
        make_model_xml("<plane/>", "", "ground"),
        make_model_xml(),
        make_model_xml(pose="0 0 4 0.5 0 0", name="roof"),
        make_model_xml(pose="0 0 -0.25 0 0 0", name="slab"),
        make_model_xml("<mesh/>", name="robot1"),
    )
    layout = read_gazebo_world(path, ["robot*"])
    assert layout.obstacles == (DEFAULT_BOX,)
    assert layout.notes == (
        "skipped, as asked: robot1",
        "skipped, as 1.5 m or more above the floor: roof::link",
        "skipped, as part of the floor or below it: slab::link",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_model_xml("<heightmap/>"), "thing::link.*heightmap.*--skip"),
        (make_model_xml("<plane/>"), "z = 0.25 m.*--floor-height"),
        (make_model_xml("<plane/>", "0 0 0 0.3 0 0"), "not a level floor"),
        (make_model_xml(style="relative_to='door'"), "'door', which is undefined"),
        (make_model_xml(style="relative_to='thing'"), "cycle"),
        (make_model_xml(pose="1,5 0 0 0 0 0"), "<pose>.*6 numbers"),
        (make_model_xml(pose="nan 0 0 0 0 0"), "<pose>.*6 numbers"),
        (make_model_xml("<box><size>1 1 -1</size></box>"), "size of -1"),
        ("<population name='cans'/>", "cans.*<population>"),
        ("<state><deletions><name>a</name></deletions></state>", "deletes"),
        ("<model>" * 60 + "</model>" * 60, "nested"),
        ("<model>", "line 1.*XML"),
        ("<!-- one\ntwo -->\n<model>", "line 3.*XML"),
        (f"<xacro:wall xmlns:xacro='x'/>{make_model_xml()}", "xacro"),
        ("", "no obstacle"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_or_unsupported_world_is_rejected(tmp_path, content, cause):
    with pytest.raises(FormatError, match=f"room.world: .*{cause}"):
        read_gazebo_world(write_world_file(tmp_path, content))


@pytest.mark.parametrize(
    ("before", "inside"),
    [
        ("\n  <?xml version='1.0'?>", ""),
        ("<!-- Licence -->\n<?xml version='1.0'?>", ""),
        ("", f"<!------ not this -- {make_model_xml(name='old')} ----->"),
        ("", "<gz:system_priority ignition:type='int'>1</gz:system_priority>"),
        ("", "<include><uri>https://fuel.example/models/Ground Plane/1</uri></include>"),
    ],
)
def test_malformed_xml_that_gazebo_accepts_is_parsed(tmp_path, before, inside):
    path = write_world_file(tmp_path, inside, make_model_xml())
    path.write_text(before + path.read_text())
    assert read_gazebo_world(path).obstacles == (DEFAULT_BOX,)


def test_state_inside_a_model_applies_to_its_nested_links(tmp_path):
    link_state = "<link_state name='link'><pose>7 8 0.25 0 0 0</pose></link_state>"
    state = f"<model_state><model_state name='thing'>{link_state}</model_state></model_state>"
    path = write_world_file(tmp_path, f"<model name='outer'>{make_model_xml()}{state}</model>")
    assert read_gazebo_world(path).obstacles == (make_box(7, 8, (2, 1, 0.5)),)


def test_poses_resolve_through_named_frames(tmp_path):
    """The frame `corner` is at (4, 2), turned left, so 3 m ahead of it is (4, 5)."""
    path = write_world_file(
        tmp_path,
        make_model_xml(pose=f"3 0 0.25 0 0 {-RIGHT_ANGLE}", style="relative_to='corner'"),
        "<frame name='corner' attached_to='marker::tip'>"
        f"<pose>0 2 0 0 0 {RIGHT_ANGLE}</pose></frame>",
        "<model name='marker'><pose>1 0 0 0 0 0</pose>"
        "<link name='tip'><pose>3 0 0 0 0 0</pose></link></model>",
    )
    assert read_gazebo_world(path).obstacles == (make_box(4, 5, (2, 1, 0.5)),)


def test_raised_floor_requires_floor_height(tmp_path):
    slab = make_model_xml("<box><size>8 8 0.2</size></box>", "0 0 0 0 0 0", "slab")
    path = write_world_file(
        tmp_path,
        make_model_xml("<plane/>", "", "ground"),
        slab,
        make_model_xml(pose="0 0 0.35 0 0 0"),
    )
    with pytest.raises(FormatError, match=r"--floor-height 0\.1 "):
        read_gazebo_world(path)
    assert read_gazebo_world(path, floor_height=0.1).obstacles == (DEFAULT_BOX,)
    assert len(read_gazebo_world(path, floor_height=0).obstacles) == 2


def test_thick_slab_is_a_floor_only_if_most_solids_stand_on_it(tmp_path):
    slab = make_model_xml("<box><size>8 8 0.5</size></box>", name="slab")
    outside = [make_model_xml(CYLINDER, f"{x} 0 0.5 0 0 0") for x in (-5, 5)]
    assert len(read_gazebo_world(write_world_file(tmp_path, slab, *outside)).obstacles) == 3
    inside = [make_model_xml(CYLINDER, f"{x} 0 1 0 0 0") for x in (-3, 3)]
    with pytest.raises(FormatError, match=r"--floor-height 0\.5 "):
        read_gazebo_world(write_world_file(tmp_path, slab, *inside))


def test_unmatched_skip_pattern_is_noted(tmp_path):
    layout = read_gazebo_world(write_world_file(tmp_path, make_model_xml()), skip=["thnig"])
    assert layout.notes == ("--skip matched nothing: thnig",)
