import json

import pytest

from helpers.builders import make_box, make_cylinder, make_scene
from latentnav.task.scenes.io import read_scenes, write_scenes
from latentnav.task.scenes.suites import generate_scene
from latentnav.utils.exceptions import ConfigError, FormatError

MULTILINE_SCENE = """\
{"id": "a", "start": [0, 0, 0], "goal": [6, 1], "goal_radius": 0.4, "time_limit": 60, "obstacles": [
  {"shape": "box", "position": [3, 0.5], "yaw": 0.3, "size": [1.0, 0.4, 1.2]},
  {"shape": "cylinder", "position": [5, -2], "radius": 0.3, "height": 1.7,
   "path": [[0, 5, -2], [30, 5, 4]]}]}"""
SCENE_LINE = json.dumps(json.loads(MULTILINE_SCENE))
OBSTACLES = [
    make_box(3, 0.5, (1, 0.4, 1.2), yaw=0.3),
    make_cylinder(5, -2, 0.3, 1.7, path=[(0, 5, -2), (30, 5, 4)]),
]


@pytest.fixture
def read_scene_text(tmp_path):
    def write_and_read(text):
        (tmp_path / "scenes.jsonl").write_bytes(text.encode())
        return read_scenes(tmp_path / "scenes.jsonl")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        f"{SCENE_LINE}\n{SCENE_LINE}",
        f"\ufeff{SCENE_LINE}\r\n{SCENE_LINE}\r\n",
        f"\n{SCENE_LINE} \n \t\n\n{SCENE_LINE}\n\n",
        f"{MULTILINE_SCENE}\n{MULTILINE_SCENE}\n",
    ],
    ids=["plain", "windows", "blank lines", "wrapped"],
)
def test_read_scenes_accepts_whitespace_and_line_ending_variants(read_scene_text, text):
    assert read_scene_text(text) == 2 * [make_scene(id="a", goal=(6, 1), obstacles=OBSTACLES)]


def test_write_and_read_scenes_round_trip(tmp_path):
    scenes = [generate_scene("clutter", 0), make_scene(id="Küche\u2028", goal_path=[(0, 1, 2)])]
    write_scenes(tmp_path / "scenes.jsonl", scenes)
    assert read_scenes(tmp_path / "scenes.jsonl") == scenes


@pytest.mark.parametrize(
    ("old", "new", "error_type", "message"),
    [
        ('"goal": [6, 1], ', "", ConfigError, "goal: missing"),
        ('"goal"', '"gaol"', ConfigError, ".*'gaol'.*'goal'"),
        ("[6, 1]", "6", ConfigError, "goal: .*valid list"),
        ("[6, 1]", "[6, 1, 0]", ConfigError, "goal: list .*at most 2"),
        ("[6, 1]", "[6, NaN]", ConfigError, "goal.1: .*finite"),
        ("[6, 1]", "[1e300, 1]", ConfigError, "goal.0: .*10000"),
        ("[6, 1]", f"[{'9' * 400}, 1]", ConfigError, "goal.0: "),
        ("[6, 1]", f"[{'9' * 5000}, 1]", FormatError, ".*number too long"),
        ("[6, 1]", "[" * 100_000, FormatError, "too deeply nested"),
        ("[0, 0, 0]", "[0, 0, 90]", ConfigError, "start.2: .*radians"),
        ("[0, 0, 0]", "[2.5, 0.5, 0]", FormatError, "start: .*inside an obstacle"),
        ("60", "1e300", ConfigError, "time_limit: .*3600"),
        ('"box"', '"sphere"', ConfigError, "obstacles.0: .*'sphere'.*box, cylinder"),
        ('"shape": "box", ', "", ConfigError, "obstacles.0: 'shape' is missing"),
        ("1.2]", "1e300]", ConfigError, "obstacles.0.box.size.2: .*10000"),
        ('"radius": 0.3', '"radius": 1e-300', ConfigError, "obstacles.1.cylinder.radius: .*0.001"),
        ("[30, 5, 4]", "[30, 5, -1e300]", ConfigError, "obstacles.1.cylinder.path.1.2: .*-10000"),
        ("[30, 5, 4]", "[0, 5, 4]", ConfigError, "obstacles.1.cylinder.path: .*must increase"),
        ('"a",', '"a"', FormatError, "Expecting ',' delimiter at column 12"),
        ("]}]}", "]}]", FormatError, "Expecting ',' delimiter at line 7, column 1"),
        (SCENE_LINE, f"[{SCENE_LINE}]", FormatError, "a JSON list"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_read_scenes_reports_line_and_field_of_invalid_scene(
    read_scene_text, old, new, error_type, message
):
    with pytest.raises(error_type, match=f"scenes.jsonl, line 6: {message}"):
        read_scene_text(f"{MULTILINE_SCENE}\n\n{SCENE_LINE.replace(old, new)}\n{SCENE_LINE}\n")


@pytest.mark.parametrize(("obstacle_index", "count"), [(0, 10_001), (1, 1_001)])
def test_read_scenes_rejects_too_many_obstacles(read_scene_text, obstacle_index, count):
    scene_data = json.loads(SCENE_LINE)
    scene_data["obstacles"] = [scene_data["obstacles"][obstacle_index]] * count
    with pytest.raises(ConfigError, match=f"line 1: obstacles: .*more than {count - 1}"):
        read_scene_text(json.dumps(scene_data))


def test_read_scenes_checks_obstacle_count_before_validation(read_scene_text):
    with pytest.raises(ConfigError, match="obstacles: more than 10000"):
        read_scene_text(json.dumps(json.loads(SCENE_LINE) | {"obstacles": [0] * 100_000}))


def test_read_scenes_accepts_exponents_and_non_ascii_path(tmp_path):
    (path := tmp_path / "mes scènes/été.jsonl").parent.mkdir()
    path.write_text(SCENE_LINE.replace("0.4,", "4e-1,").replace('"yaw"', '"label": 1E2, "yaw"'))
    (loaded,) = read_scenes(path)
    assert (loaded.goal_radius, loaded.obstacles[0].label) == (0.4, 100)


def test_read_scenes_rejects_blank_file(read_scene_text):
    with pytest.raises(FormatError, match="no scenes"):
        read_scene_text("\n \n")


def test_read_scenes_reuses_repeated_obstacles(tmp_path):
    first, other = generate_scene("clutter", 0), generate_scene("clutter", 1)
    scenes = [first, first.model_copy(update={"id": "again"}), other, first]
    write_scenes(tmp_path / "map.jsonl", scenes)
    loaded = read_scenes(tmp_path / "map.jsonl")
    assert loaded == scenes
    assert loaded[0].obstacles[0] is loaded[1].obstacles[0]
