import os
import re
from pathlib import Path
from xml.etree import ElementTree

import click
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from helpers.builders import make_episode, make_scene
from helpers.map_files import write_ros_map
from latentnav.cli.floor import DETECTION_TABLE
from latentnav.cli.main import main
from latentnav.cli.outputs import (
    ANIMATION_SUFFIXES,
    IMAGE_SUFFIXES,
    OUTPUT_FILE,
    OUTPUT_PATH,
    OutputType,
    define_media_type,
    validate_output,
)
from latentnav.data.store import write_store
from latentnav.evaluation.visualization.video_writer import write_animation
from latentnav.floor.detections import Detections
from latentnav.task.scenes.io import write_scenes
from latentnav.utils.exceptions import OutputError

# For each output parameter, a command line that writes to the path in its last word.
OUTPUT_COMMANDS = {
    ("evaluate", "json_file"): "evaluate --policy blind --episodes 1 --json mine.json",
    ("evaluate", "plot_file"): "evaluate --policy blind --episodes 1 --plot mine.png",
    ("render", "output_path"): "render --policy blind mine.gif",
    ("report", "output_path"): "report --out mine.html",
    ("preview", "output_path"): "preview photo.png --out mine.png",
    ("scenes import", "output_path"): "scenes import {map} --out mine.jsonl",
    ("scenes show", "output_path"): "scenes show thesis --out mine.png",
    ("data play", "output_path"): "data play r1 --out mine.gif",
    ("data export", "output_path"): "data export r1 mine.hdf5",
    ("floor map", "output_path"): "floor map shots.csv --camera shots.csv --out mine.npz",
    (
        "floor count",
        "output_path",
    ): "floor count shots.csv --camera shots.csv --map shots.csv --out mine.csv",
    ("floor fit", "plot"): "floor fit shots.csv --plot mine.png",
}
# Every other path parameter, by name. `init` checks each file that it writes in `directory`.
INPUT_PARAMETERS = {
    *("bundle", "camera", "camera_file", "detections", "drive", "file", "files", "directory"),
    *("image", "map_file", "model_path", "photo", "poses", "scene_file"),
}
PLOT = define_media_type("plot", IMAGE_SUFFIXES + ANIMATION_SUFFIXES)
DATASET = OutputType("dataset", matches=lambda path: (path / "index").exists(), is_directory=True)


def list_parameters(command=main, names=()):
    for parameter in command.params:
        yield " ".join(names), parameter
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_parameters(subcommand, (*names, name))


def is_path_parameter(parameter):
    is_path_class = getattr(parameter.type, "func", None) is Path
    return is_path_class or isinstance(parameter.type, click.Path | click.File)


def test_every_path_parameter_is_a_known_input_or_a_tested_output():
    outputs = {
        (command, parameter.name)
        for command, parameter in list_parameters()
        if parameter.type in (OUTPUT_FILE, OUTPUT_PATH)
        or (is_path_parameter(parameter) and parameter.name not in INPUT_PARAMETERS)
    }
    assert outputs == set(OUTPUT_COMMANDS)


@pytest.fixture
def command_inputs():
    Path("pipeline/latentnav").mkdir(parents=True)
    Path("dvc.yaml").touch()
    Image.new("RGB", (8, 8)).save("photo.png")
    Path("shots.csv").write_text("image,x,y,yaw,speed\nphoto.png,0,0,0,0\n")
    write_store(Path("datasets/r1.zarr"), [make_episode(2)], {})
    return {"map": write_ros_map(Path(), np.full((20, 20), 254))}


@pytest.mark.parametrize("command", OUTPUT_COMMANDS.values())
def test_command_keeps_a_user_file_and_reports_an_unwritable_path(
    command, command_inputs, run_failing_cli
):
    *arguments, name = command.format(**command_inputs).split()
    Path(name).write_text("my work")
    assert "or pass --force" in run_failing_cli(*arguments, name)
    assert "cannot write in" in run_failing_cli(*arguments, f"{name}/{name}")
    assert Path(name).read_text() == "my work"


def test_evaluate_replaces_its_own_outputs_and_other_files_only_with_force(
    run_cli, run_failing_cli
):
    write_scenes(Path("a.jsonl"), [make_scene(time_limit=1)])
    command = [
        "evaluate",
        "--policy",
        "blind",
        "--scenes",
        "a.jsonl",
        "--json",
        "a.json",
        "--plot",
        "a.png",
    ]
    Path("a.json").write_text('{"summary": "mine", "episodes": []}')
    assert "--force" in run_failing_cli(*command)
    run_cli(*command, "--force")
    run_cli(*command, "--episodes", 2)
    assert Path("a.json").read_text().count('"outcome"') == 2


def test_empty_file_is_replaced_unless_it_is_an_input():
    (path := Path("a.png")).touch()
    validate_output(path, PLOT)
    with pytest.raises(OutputError, match="would overwrite the input"):
        validate_output(path, PLOT, inputs=[path])


def test_detection_table_is_replaced_only_in_its_generated_format():
    path = Path("counts.csv")
    Detections(np.array([0.0, 1e-5, 0.3]), np.array([9, 8, 0]), np.array([9, 9, 9])).save(path)
    validate_output(path, DETECTION_TABLE)
    path.write_text(path.read_text() + "0.4, 1, 9\n")
    with pytest.raises(OutputError, match="--force"):
        validate_output(path, DETECTION_TABLE)


def test_evaluate_never_replaces_its_checkpoint(run_failing_cli):
    Path("a.ckpt").write_text("weights")
    message = run_failing_cli("evaluate", "--policy", "a.ckpt", "--json", "a.ckpt", "--force")
    assert "would overwrite the input a.ckpt" in message


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_marked_image_is_replaced_only_by_same_output_type(suffix):
    Figure(figsize=(1, 1)).savefig(path := Path(f"a{suffix}"))
    with pytest.raises(OutputError, match="--force"):
        validate_output(path, PLOT)
    PLOT.mark_file(path)
    validate_output(path, PLOT)
    with pytest.raises(OutputError, match="--force"):
        validate_output(path, define_media_type("other plot", IMAGE_SUFFIXES))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".gif"])
def test_marker_keeps_the_pixels_and_does_not_survive_an_edit(suffix):
    Image.linear_gradient("L").save(path := Path(f"a{suffix}"))
    expected = np.array(Image.open(path))
    PLOT.mark_file(path)
    with Image.open(path) as image:
        image.verify()
    with Image.open(path) as image:
        np.testing.assert_array_equal(image, expected)
        edited = image.rotate(90)
    edited.save(path)
    assert not PLOT.matches(path)


def test_marked_svg_and_video_still_parse():
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    Figure(figsize=(1, 1)).savefig("a.svg")
    write_animation(Path("a.mp4"), [Image.new("RGB", (16, 16))] * 3, 0.1)
    for name in ("a.svg", "a.mp4"):
        PLOT.mark_file(Path(name))
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert ffmpeg.count_frames_and_secs("a.mp4")[0] == 3


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_input_is_protected_under_another_name_even_with_force(create_link):
    Path("map.png").write_text("map")
    create_link("map.png", "link.png")
    with pytest.raises(OutputError, match=r"would overwrite the input map\.png"):
        validate_output(Path("link.png"), PLOT, inputs=[None, Path("map.png")], force=True)


def test_directory_is_replaced_only_if_empty_or_same_type_and_free_of_inputs():
    (directory := Path("out")).mkdir()
    validate_output(directory, DATASET)
    (directory / "notes").touch()
    with pytest.raises(OutputError, match="earlier dataset"):
        validate_output(directory, DATASET, force=True)
    (directory / "index").touch()
    validate_output(directory, DATASET)
    with pytest.raises(OutputError, match="would overwrite the input"):
        validate_output(directory, DATASET, inputs=[directory / "index"], force=True)


def test_validation_creates_nothing():
    validate_output(Path("new/directory/a.png"), PLOT)
    assert list(Path().iterdir()) == []


def test_repeated_single_valued_option_is_rejected(run_failing_cli):
    options = [
        (command, parameter)
        for command, parameter in list_parameters()
        if isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag)
    ]
    assert len(options) > 50
    for command, option in options:
        occurrence = [option.opts[0], *["1"] * option.nargs]
        message = run_failing_cli(*command.split(), "operand", *occurrence, *occurrence)
        assert re.search(f"{option.opts[0]} is given 2 times", message)


def test_flags_and_multiple_options_may_repeat(run_failing_cli):
    command = "retrain --set seed=1 --set seed=2 --force --force --preset --preset"
    assert "not in a latentnav project" in run_failing_cli(*command.split())
