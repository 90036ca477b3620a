import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from helpers.map_files import write_ros_map
from latentnav.task.importers.ros_map import cover_with_rectangles, read_ros_map
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.utils.exceptions import ConfigError, FormatError


def format_cells(path, count):
    """Format `count` cells of a one-row map: # for occupied, ? for unknown and . for free."""
    obstacle_sets = [
        pack_obstacles(read_ros_map(path, 1, unknown_is_free).obstacles)
        for unknown_is_free in (False, True)
    ]
    return "".join(
        ".?#"[
            sum(
                compute_obstacle_distance(obstacles, x + 0.5, 0.5) == 0
                for obstacles in obstacle_sets
            )
        ]
        for x in range(count)
    )


def test_read_ros_map_uses_origin_as_lower_left_pose(tmp_path):
    pixels = [[255, 0, 0], [255, 255, 255]]
    path = write_ros_map(tmp_path, pixels, resolution=0.5, origin=[10, 20, math.pi / 2])
    layout = read_ros_map(path, 1.2, False)
    (box,) = layout.obstacles
    assert (box.position, box.yaw, box.size) == ((9.25, 21), math.pi / 2, (1, 0.5, 1.2))
    assert layout.area.contains_points(np.array([[9.1, 21.4]]))
    assert not layout.area.contains_points(np.array([[10.1, 21.4]]))


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({}, "##???.."),
        ({"negate": 1}, ".???###"),
        ({"negate": "true"}, ".???###"),
        ({"free_thresh": 0.25}, "##???.."),
        ({"free_thresh": 0.6}, "##?.?.."),
        ({"occupied_thresh": 0.6}, "####?.."),
        ({"mode": "Scale"}, "##....."),
        ({"mode": "raw", "negate": 1}, ".##????"),
    ],
)
def test_read_ros_map_classifies_gray_levels_like_map_server(tmp_path, metadata, expected):
    assert (
        format_cells(write_ros_map(tmp_path, [[0, 89, 90, 102, 205, 206, 255]], **metadata), 7)
        == expected
    )


@pytest.mark.parametrize(("mode", "expected"), [("trinary", ".#???"), ("scale", ".#.??")])
def test_color_is_read_as_luma_and_translucent_cells_are_unknown(tmp_path, mode, expected):
    """The luma of yellow, red and green is 226, 76 and 150."""
    opaque = [(255, 255, 0, 255), (255, 0, 0, 255), (0, 255, 0, 255)]
    pixels = [[*opaque, (255, 255, 255, 0), (0, 0, 0, 254)]]
    assert format_cells(write_ros_map(tmp_path, pixels, "map.png", mode=mode), 5) == expected


@pytest.mark.parametrize("free_thresh", [0.196, 0.25])
@pytest.mark.parametrize("image_mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_gray_205_is_unknown_in_every_image_mode(tmp_path, image_mode, free_thresh):
    path = write_ros_map(tmp_path, [[0, 205, 254]], "map.png", free_thresh=free_thresh)
    with Image.open(tmp_path / "map.png") as image:
        image.convert(image_mode).save(tmp_path / "map.png")
    assert format_cells(path, 3) == "#?."


@pytest.mark.parametrize("max_value", [1000, 4095, 65535])
def test_16_bit_pgm_is_scaled_by_its_max_value(tmp_path, max_value):
    path = write_ros_map(tmp_path, [[0]], free_thresh=0.25)
    samples = np.rint(np.array([0, 60, 205, 254]) * max_value / 255).astype(">u2")
    (tmp_path / "map.pgm").write_bytes(b"P5 4 1 %d " % max_value + samples.tobytes())
    assert format_cells(path, 4) == "##?."


def test_16_bit_png_keeps_its_transparent_value(tmp_path):
    path = write_ros_map(tmp_path, [[0]], "map.png")
    image = Image.fromarray(np.array([[300, 65000, 65535]], np.uint16))
    image.save(tmp_path / "map.png", transparency=65000)
    assert format_cells(path, 3) == "#?."


def test_read_ros_map_notes_unknown_key(tmp_path):
    layout = read_ros_map(write_ros_map(tmp_path, [[255]], mod=1), 1, False)
    assert layout.notes == ("ignored the key 'mod'",)


def test_read_ros_map_accepts_windows_paths_and_encoding(tmp_path):
    (directory := tmp_path / "rez de chaussée/vue d'été").mkdir(parents=True)
    original_path = write_ros_map(directory, [[0, 255]], resolution=0.5)
    text = original_path.read_text().replace("0.5", "5e-1").replace("map.pgm", "vue d'été\\map.pgm")
    windows_path = directory.with_name("carte.yaml")
    windows_path.write_text(text.replace("\n", " \n\n"), "utf-8-sig", newline="\r\n")
    (wall,) = read_ros_map(windows_path, 1, False).obstacles
    assert (wall.position, wall.size) == ((0.25, 0.25), (0.5, 0.5, 1))


@pytest.mark.parametrize(
    ("metadata", "error_type", "cause"),
    [
        ({"resolution": 0}, ConfigError, "resolution"),
        ({"origin": [0, 0, 90]}, ConfigError, "radians"),
        ({"free_thresh": 0.9}, ConfigError, "free_thresh"),
        ({"negate": 1}, FormatError, "negate"),
        ({"mode": "&again [*again]"}, FormatError, "nested.*32"),
        ({"negate": "!!python/name:os.getcwd"}, FormatError, "line 6: .*constructor"),
    ],
)
def test_read_ros_map_rejects_invalid_metadata(tmp_path, metadata, error_type, cause):
    with pytest.raises(error_type, match=f"map.yaml.*{cause}"):
        read_ros_map(write_ros_map(tmp_path, [[255]], **metadata), 1, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"text", "PGM or PNG"),
        (b"P5 9 9 255 cut", "PGM or PNG"),
        (b"Pf 1 1 -1.0 abcd", "floating-point"),
        (b"P5 10000 10000 255 ", "64,000,000 pixels"),
        (b"P5 90000 90000 255 ", "64,000,000 pixels"),
    ],
)
def test_read_ros_map_rejects_corrupt_or_oversized_image(tmp_path, content, cause):
    path = write_ros_map(tmp_path, [[255]])
    (tmp_path / "map.pgm").write_bytes(content)
    with pytest.raises(FormatError, match=f"map.pgm.*{cause}"):
        read_ros_map(path, 1, False)


def test_read_ros_map_rejects_more_than_max_obstacles(tmp_path):
    with pytest.raises(FormatError, match="10,000 boxes"):
        read_ros_map(write_ros_map(tmp_path, np.indices((150, 150)).sum(0) % 2 * 255), 1, False)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=10)))
def test_cover_with_rectangles_covers_exactly_the_marked_cells(marked):
    covered = np.zeros_like(marked)
    for rectangle in cover_with_rectangles(marked):
        covered[rectangle] = True
    assert (covered == marked).all()


def test_cover_with_rectangles_uses_two_for_cross_and_four_for_room():
    cross, room = np.zeros((7, 7), bool), np.ones((7, 7), bool)
    cross[3], cross[:, 3], room[1:-1, 1:-1] = True, True, False
    assert [len(list(cover_with_rectangles(grid))) for grid in (cross, room)] == [2, 4]
