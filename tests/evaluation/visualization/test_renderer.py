import numpy as np

from helpers.builders import make_box, make_scene
from latentnav.evaluation.visualization.render_scene import build_render_model
from latentnav.evaluation.visualization.renderer import select_unoccluded_view


def select_azimuth(*obstacles):
    scene = make_scene(obstacles=obstacles)
    return select_unoccluded_view(
        build_render_model(scene, 16, 16), scene, np.linspace((0, 0), (3, 0))
    ).azimuth


def test_select_unoccluded_view_stays_on_robot_side_of_wall():
    assert select_azimuth() > 0  # from behind and to the right
    assert select_azimuth(make_box(0, -0.5, (20, 0.2, 3))) <= 0
