from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from helpers.builders import make_scene
from helpers.map_files import (
    make_include_xml,
    make_mesh_xml,
    make_model_xml,
    write_model_directory,
    write_ros_map,
    write_world_file,
)
from latentnav.task.importers.convert import SceneImportOptions, create_scenes, read_layouts
from latentnav.task.scenes.io import read_scenes, write_scenes


@pytest.fixture(autouse=True)
def _write_room_map(tmp_path):
    write_ros_map(tmp_path, np.pad(np.full((8, 8), 255), 1))


def test_import_map_uses_defaults_and_requires_force_to_replace(run_cli, run_failing_cli):
    assert run_cli("scenes", "import", "map.yaml") == "map.jsonl: 20 scenes of up to 4 obstacles\n"
    first = read_scenes(Path("map.jsonl"))
    assert "--force" in run_failing_cli("scenes", "import", "map.yaml")
    for seed in (0, 1):
        run_cli("scenes", "import", "map.yaml", "--force", "--count", 2, "--seed", seed)
        assert (read_scenes(Path("map.jsonl")) == first[:2]) == (seed == 0)


def test_import_applies_start_and_goal_to_every_world(run_cli, tmp_path):
    files = [
        write_world_file(tmp_path, make_model_xml(), name=name)
        for name in ("a.world", "b.sdf", "c.model")
    ]
    options = "--start -3 0 1.5 --goal 4 0 --goal-radius 1 --time-limit 100"
    run_cli("scenes", "import", *files, *options.split())
    scenes = read_scenes(Path("scenes.jsonl"))
    assert [
        (scene.id, scene.start, scene.goal, scene.goal_radius, scene.time_limit) for scene in scenes
    ] == [(name, (-3, 0, 1.5), (4, 0), 1, 100) for name in "abc"]


def test_narrow_map_reduces_endpoint_clearance_with_note(tmp_path):
    corridor = write_ros_map(tmp_path, np.pad(np.full((3, 20), 255), 1), resolution=0.5)
    options = SceneImportOptions(count=1)
    (scene,), (note,) = create_scenes(read_layouts([corridor], options), options)
    assert 1 <= scene.start[1] <= 1.5
    assert "too cramped" in note


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("import map.pgm", ".yaml file"),
        ("import other.yaml", "no such file"),
        ("import map.yaml --goal 1 1", "give both"),
        ("import map.yaml --distance 5 4", "a range"),
        ("import map.yaml --height nan", "height"),
        ("import map.yaml --count 1000000", "100 MB"),
        ("import map.yaml --time-limit 1", "raise --time-limit"),
        ("import map.yaml --out map.yaml --force", "overwrite the input"),
        ("import map.yaml --out map.pgm", "overwrite the input"),
        ("import map.yaml --out map.pgm --force", "overwrite the input"),
        ("import map.yaml --model-path absent", "no such directory"),
        ("import map.yaml --goal-radius 5", "lower --goal-radius"),
        ("import map.yaml --start 3 3 0 --goal 3 3.2", "start at its goal"),
        ("show map.pgm", "scenes import"),
        ("show map.yaml", "scenes import"),
        ("show cluter", "clutter"),
        ("show clutter --out picture.txt", ".png"),
    ],
)
def test_invalid_arguments_are_rejected_without_output(run_failing_cli, tmp_path, arguments, cause):
    assert cause in run_failing_cli("scenes", *arguments.split())
    assert {file.name for file in tmp_path.iterdir()} == {"map.yaml", "map.pgm"}


@pytest.mark.parametrize("name", ["mine.jsonl", "blocked"])
def test_show_draws_goal_of_file_or_suite(run_cli, name):
    write_scenes(Path("mine.jsonl"), [make_scene()])
    run_cli("scenes", "show", name, "--count", 1)
    with Image.open(f"{Path(name).stem}.scenes.png") as image:
        red, green = np.asarray(image, int).T[:2]
    assert (green > red + 50).any()


def test_show_replaces_only_its_own_plot_without_force(run_cli, run_failing_cli):
    write_scenes(Path("mine.jsonl"), [make_scene()])
    for _ in range(2):
        assert run_cli("scenes", "show", "mine.jsonl") == "mine.scenes.png: 1 of 1 scene\n"
    Image.new("L", (2, 2)).save("mine.scenes.png")
    assert "--force" in run_failing_cli("scenes", "show", "mine.jsonl")


def test_show_never_replaces_a_map_image(run_cli, run_failing_cli, tmp_path):
    write_ros_map(tmp_path, [[0, 255]], "map.png")
    original = Path("map.png").read_bytes()
    write_scenes(Path("map.jsonl"), [make_scene()])
    run_cli("scenes", "show", "map.jsonl")
    for options in ([], ["--force"]):
        assert "--force" not in run_failing_cli(
            "scenes", "show", "map.jsonl", "--out", "map.png", *options
        )
    assert Path("map.png").read_bytes() == original


@pytest.mark.parametrize("name", ["model.sdf", "model.config", "crate.gltf", "gltf_buffer_0.bin"])
def test_import_never_replaces_a_file_that_a_world_refers_to(run_failing_cli, tmp_path, name):
    directory = write_model_directory(
        tmp_path / "library/crate", make_model_xml(make_mesh_xml("crate.gltf"))
    )
    trimesh.creation.box().export(directory / "crate.gltf")
    path = write_world_file(tmp_path, make_include_xml("model://crate"))
    options = ["--model-path", "library", "--out", directory / name, "--force"]
    assert "overwrite the input" in run_failing_cli("scenes", "import", path, *options)


def test_import_reports_the_errors_of_every_file(run_failing_cli):
    message = run_failing_cli("scenes", "import", "first.world", "map.yaml", "second.yaml")
    assert "first.world" in message
    assert "second.yaml" in message
