import math

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from helpers.builders import make_box, make_cylinder, make_episode, make_scene
from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.evaluation.visualization.trajectories import draw_scene, plot_trajectories


def test_draw_scene_rotates_box_counterclockwise_about_its_center():
    axes = Figure().add_subplot()
    draw_scene(axes, make_scene(obstacles=[make_box(2, 3, (4, 0.2, 1), yaw=math.pi / 4)]))
    outline = axes.patches[0].get_path().transformed(axes.patches[0].get_patch_transform())
    inside = outline.contains_points([(3.3, 4.3), (0.7, 1.7), (3.3, 1.7), (3.6, 4.6)])
    assert inside.tolist() == [True, True, False, False]


@pytest.mark.parametrize("y", np.linspace(2, 2.1, 4))
def test_draw_scene_shows_wall_thinner_than_a_pixel(y):
    canvas = FigureCanvasAgg(Figure(figsize=(2, 2)))
    axes = canvas.figure.add_axes((0, 0, 1, 1), xlim=(-10, 10), ylim=(-10, 10))
    draw_scene(axes, make_scene(obstacles=[make_box(-5, y, (4, 0.02, 1))]))
    canvas.draw()
    assert np.asarray(canvas.buffer_rgba())[70:90, 50, 0].min() < 240


def test_plot_trajectories_is_deterministic_and_does_not_parse_scene_id_as_math(tmp_path):
    scene = make_scene(id=r"$\oops$", obstacles=[make_cylinder(2, 1, path=[(0, 2, 1), (5, 2, -1)])])
    for name in ("a.png", "b.png"):
        plot_trajectories(
            tmp_path / name, {"moving": [(scene, EpisodeMetrics.from_episode(make_episode(5)))]}
        )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.mark.parametrize(
    ("suffix", "magic_bytes"),
    [(".png", b"\x89PNG"), (".svg", b"<?xml"), (".pdf", b"%PDF"), (".jpg", b"\xff\xd8")],
)
def test_plot_trajectories_selects_format_from_suffix(tmp_path, suffix, magic_bytes):
    plot_trajectories(
        tmp_path / f"a{suffix}",
        {"suite": [(make_scene(), EpisodeMetrics.from_episode(make_episode(3)))]},
    )
    assert (tmp_path / f"a{suffix}").read_bytes().startswith(magic_bytes)
