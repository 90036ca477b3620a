import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from helpers.rendered_floor import (
    CAMERA,
    compute_range_and_bearing,
    compute_viewing_pose,
    render_floor_image,
)
from latentnav.cli.main import main
from latentnav.floor.mapping import LandmarkMap

POSE = compute_viewing_pose(0, 0, 0.5)
FILE_OPTIONS = "--camera camera.toml --map map.npz"


def run_floor_command(command, expect_success=True):
    result = CliRunner().invoke(main, ["floor", *command.split()], catch_exceptions=False)
    assert (result.exit_code == 0) == expect_success, result.output
    return result.stdout if expect_success else result.stderr


def write_shots(name, shots):
    lines = ["image,x,y,yaw,speed"]
    for index, (image, pose, speed) in enumerate(shots):
        cv2.imwrite(file := f"{name}{index}.png", image)
        lines.append(",".join(map(str, [file, *pose, speed])))
    Path(f"{name}.csv").write_text("\n".join(lines))


@pytest.fixture(autouse=True)
def _write_input_files(tmp_path, monkeypatch, landmarks):
    monkeypatch.chdir(tmp_path)
    Path("camera.toml").write_text(
        "\n".join(f"{k} = {json.dumps(value)}" for k, value in CAMERA.items())
    )
    landmarks.save(Path("map.npz"))


def test_map_and_observe_commands_locate_landmarks(mapping_shots):
    write_shots("survey", mapping_shots[::3])
    cv2.imwrite("new.jpg", render_floor_image(POSE))
    output = run_floor_command("map survey.csv --camera camera.toml --out map.npz")
    observations = json.loads(run_floor_command(f"observe new.jpg {FILE_OPTIONS} --json"))
    positions = LandmarkMap.load(Path("map.npz")).positions
    assert f"{len(positions)} landmarks" in output
    assert (
        len(run_floor_command(f"observe new.jpg {FILE_OPTIONS}").splitlines()) - 2
        == len(observations["ids"])
        > 20
    )
    expected = compute_range_and_bearing(POSE, positions[observations["ids"]])
    np.testing.assert_allclose(
        [observations["ranges"], observations["bearings"]], expected, atol=0.02
    )


@pytest.mark.slow
def test_count_and_fit_commands_produce_matching_curve():
    write_shots(
        "drive",
        [(render_floor_image(POSE, value), POSE, value) for value in np.linspace(0, 0.9, 7)],
    )
    run_floor_command(f"count drive.csv {FILE_OPTIONS} --out counts.csv")
    output = YAML(typ="safe").load(run_floor_command("fit counts.csv --plot curve.png"))
    json_output = json.loads(run_floor_command("fit counts.csv --json"))
    speeds, detected, visible = np.loadtxt("counts.csv", delimiter=",", skiprows=1).T
    peak, midpoint, width = output.values()
    curve = peak / (1 + np.exp((speeds - midpoint) / width))
    np.testing.assert_allclose(curve, detected / visible, atol=0.12)
    for name, (low, high) in json_output["intervals"].items():
        assert low < json_output[name] < high
        assert output[f"detection_{name}"] == pytest.approx(json_output[name], rel=0.005)
    assert cv2.imread("curve.png").std() > 0
    assert "use .png" in run_floor_command("fit counts.csv --plot curve.doc", expect_success=False)


@pytest.mark.parametrize(
    ("row", "command", "message"),
    [
        ("lost.png,0,0,0,0", "map p.csv --camera camera.toml --out m", "line 2: image is 'lost"),
        ("p.csv,0,0,90,0", "map p.csv --camera camera.toml --out m", "line 2: yaw is '90'"),
        ("p.csv,0,0,0,0", "map p.csv --camera p.csv --out m", "p.csv: not valid TOML"),
        ("", f"observe p.csv {FILE_OPTIONS}", "p.csv: damaged, or not an image"),
        ("", f"observe p.csv {FILE_OPTIONS} --tolerance nan", "not a finite number"),
        ("p.csv,50,0,0,0", f"count p.csv {FILE_OPTIONS} --out m", "no landmark is in view"),
    ],
)
def test_invalid_input_fails_without_writing_output(row, command, message):
    Path("p.csv").write_text(f"image,x,y,yaw,speed\n{row}\n")
    assert message in run_floor_command(command, expect_success=False).splitlines()[-1]
    assert not Path("m").exists()


@pytest.mark.parametrize(
    "command", ["map p.csv --camera camera.toml", f"count p.csv {FILE_OPTIONS}"]
)
def test_output_never_overwrites_input(command):
    Path("p.csv").write_text(content := "image,x,y,yaw,speed\nmap.npz,0,0,0,0\n")
    assert "would overwrite the input p.csv" in run_floor_command(
        f"{command} --out ./p.csv --force", expect_success=False
    )
    assert Path("p.csv").read_text() == content


def test_missing_opencv_prints_hint_and_curve_module_still_imports():
    script = (
        f"import sys; sys.path = {sys.path}; sys.modules['cv2'] = None; "
        "import latentnav.floor.curve; from latentnav.cli.main import main; main()"
    )
    command = [sys.executable, "-c", script, "floor", "observe", "map.npz", *FILE_OPTIONS.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert "pip install opencv-python-headless" in process.stderr
