import math
import os

import pytest

from helpers.builders import make_box
from helpers.map_files import (
    make_include_xml,
    make_mesh_xml,
    make_model_xml,
    write_model_directory,
    write_world_file,
)
from latentnav.task.importers.gazebo.world import read_gazebo_world
from latentnav.utils.exceptions import FormatError

FUEL_URL = "https://fuel.example/1.0/OpenRobotics/models/Big Crate"


def read_obstacle_positions(path, **options):
    return [obstacle.position for obstacle in read_gazebo_world(path, **options).obstacles]


def write_crate(directory, x=1):
    return write_model_directory(directory, make_model_xml(pose=f"{x} 0 0.25 0 0 0", name="crate"))


@pytest.mark.parametrize(
    "variable",
    ["GAZEBO_MODEL_PATH", "GZ_SIM_RESOURCE_PATH", "IGN_GAZEBO_RESOURCE_PATH", "SDF_PATH"],
)
def test_include_searches_the_environment_after_model_paths(tmp_path, monkeypatch, variable):
    for x, directory in enumerate(["option", "environment", "models"]):
        write_crate(tmp_path / directory / "crate", x)
    monkeypatch.setenv(variable, os.pathsep.join(["", "absent", str(tmp_path / "environment")]))
    path = write_world_file(tmp_path, make_include_xml("model://crate"))
    assert read_obstacle_positions(path) == [(1, 0)]
    assert read_obstacle_positions(path, model_paths=[tmp_path / "option"]) == [(0, 0)]


@pytest.mark.parametrize(
    ("directory", "uri"),
    [
        ("lab/worlds/models/crate", "model://crate"),
        ("lab/models/crate", " model://crate/\n"),
        ("lab/worlds/crate", "crate/model.sdf"),
        ("lab/assets/crate", "file://../assets/crate"),
        ("lab/assets/crate", "package://lab/assets/crate"),
        ("home/.gazebo/models/crate", "model://crate"),
        ("home/.gz/fuel/fuel.example/openrobotics/models/big%20crate/2", FUEL_URL),
        ("home/.ignition/fuel/old.example/OpenRobotics/models/Big Crate/2", f"{FUEL_URL}/tip"),
    ],
)
def test_include_finds_a_model_in_the_default_locations(tmp_path, directory, uri):
    write_crate(tmp_path / directory)
    (tmp_path / "lab/worlds").mkdir(parents=True, exist_ok=True)
    assert read_obstacle_positions(
        write_world_file(tmp_path / "lab/worlds", make_include_xml(uri))
    ) == [(1, 0)]


def test_fuel_url_selects_the_named_or_the_latest_version(tmp_path):
    for version in (2, 10):
        cache = tmp_path / "home/.gz/fuel/fuel.example"
        write_crate(cache / f"openrobotics/models/big crate/{version}", version)
    path = write_world_file(tmp_path, make_include_xml(FUEL_URL), make_include_xml(f"{FUEL_URL}/2"))
    assert read_obstacle_positions(path) == [(10, 0), (2, 0)]


def test_model_config_selects_the_latest_sdf_version(tmp_path):
    directory = write_crate(tmp_path / "crate")
    (directory / "model.config").write_text(
        "<model><sdf version='1.10'>model.sdf</sdf><sdf version='1.9'>old.sdf</sdf></model>"
    )
    assert read_obstacle_positions(
        write_world_file(tmp_path, make_include_xml("model://crate"))
    ) == [(1, 0)]


def test_include_pose_replaces_the_model_pose_and_composes_with_its_parent(tmp_path):
    write_crate(tmp_path / "crate")
    inner = make_include_xml("model://crate", "<pose>3 0 0.25 0 0 0</pose>")
    write_model_directory(tmp_path / "stack", f"<model name='stack'>{inner}</model>")
    path = write_world_file(
        tmp_path, make_include_xml("model://stack", f"<pose>10 0 0 0 0 {math.pi / 2}</pose>")
    )
    assert read_gazebo_world(path).obstacles == (make_box(10, 3, (2, 1, 0.5), yaw=1.570796),)


def test_placement_frame_positions_the_named_frame(tmp_path):
    write_model_directory(tmp_path / "crate", make_model_xml(link="2 0 0 0 0 0"))
    placement = "<placement_frame>link</placement_frame><pose>5 5 0.25 0 0 0</pose>"
    assert read_obstacle_positions(
        write_world_file(tmp_path, make_include_xml("model://crate", placement))
    ) == [(5, 5)]


def test_merged_include_exposes_its_frames_to_the_parent(tmp_path):
    write_crate(tmp_path / "crate")
    sibling = make_model_xml(pose="0 4 0 0 0 0", style="relative_to='link'")
    merged = make_include_xml("model://crate", attributes="merge='true'")
    path = write_world_file(tmp_path, f"<model name='pair'>{merged}{sibling}</model>")
    assert read_obstacle_positions(path) == [(1, 0), (1, 4)]


def test_state_and_skip_use_the_instance_name(tmp_path):
    write_crate(tmp_path / "directory_name")
    uri = "model://directory_name"
    state = "<state><model_state name='moved'><pose>6 7 0.25 0 0 0</pose></model_state></state>"
    path = write_world_file(
        tmp_path, make_include_xml(uri), make_include_xml(uri, "<name>moved</name>"), state
    )
    assert read_obstacle_positions(path) == [(1, 0), (6, 7)]
    assert read_obstacle_positions(path, skip=["crate"]) == [(6, 7)]


def test_every_missing_file_and_error_is_listed_at_once(tmp_path):
    write_model_directory(
        tmp_path / "shelf", make_model_xml(make_mesh_xml("model://shelf/shelf.dae"), name="shelf")
    )
    uris = ["model://sun", "model://ground_plane", "model://desk", FUEL_URL, "model://shelf"]
    path = write_world_file(
        tmp_path,
        *map(make_include_xml, uris),
        make_model_xml("<heightmap/>"),
        make_model_xml(name="crate"),
    )
    with pytest.raises(FormatError) as error:
        read_gazebo_world(path)
    for expected in ("model://desk", FUEL_URL, "shelf.dae", "heightmap", "--model-path"):
        assert expected in str(error.value)
    assert "model://sun" not in str(error.value)
    assert read_obstacle_positions(path, skip=["desk", "Big Crate", "shelf", "thing"]) == [(0, 0)]


def test_recursive_include_is_rejected(tmp_path):
    write_model_directory(
        tmp_path / "loop", f"<model>{make_include_xml('model://loop') * 2}</model>"
    )
    with pytest.raises(FormatError, match=r"model\.sdf includes itself"):
        read_gazebo_world(write_world_file(tmp_path, make_include_xml("model://loop")))
