"""The committed policy with a rendered 640×480 camera that differs from the training camera."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.real_camera import RenderedCamera, run_with_rendered_camera

from helpers.builders import make_box, make_cylinder, make_scene
from helpers.bundles import CAMERA_FILE, COMMITTED_BUNDLE
from latentnav.runtime.front_end import open_front_end
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.camera_model import CameraExtrinsics, compute_rotation_matrix
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.preprocessor import ImagePreprocessor
from latentnav.runtime.perception.segmentation import ColorKey
from latentnav.sim.raycast import cast_mask
from latentnav.sim.rgb_camera import _get_render_context, create_gl_context
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.types import Outcome
from latentnav.utils.exceptions import UserError

BLUE_HUE_RANGE = (190, 260)
EACH_OBSTACLE_METHOD = pytest.mark.parametrize(
    "obstacles", [ColorKey(BLUE_HUE_RANGE), HeightThreshold()], ids=["color", "depth"]
)


@pytest.fixture(autouse=True)
def _require_opengl():
    _get_render_context.cache_clear()  # `RGBCamera` expects its OpenGL context to stay current
    try:
        create_gl_context("a rendered camera").free()
    except UserError as error:
        pytest.skip(str(error))


def create_preprocessor(**overrides):
    example = open_front_end(Navigator(COMMITTED_BUNDLE).manifest, CAMERA_FILE)
    return ImagePreprocessor(replace(example.camera_config, **overrides), example.training_camera)


def find_lowest_obstacle_rows(mask):
    return np.where(mask, np.arange(64)[:, None], -1).max(0)


@EACH_OBSTACLE_METHOD
@pytest.mark.parametrize("tilt", [(0, 0), (0.08, -0.12)])
@pytest.mark.parametrize(
    "mounting",
    [CameraExtrinsics((0.1, 0, 0.7), 0.5, 0.05, -0.05), CameraExtrinsics((0, 0.05, 1.6), 0.5)],
)
def test_obstacle_floor_contacts_match_the_training_camera(mounting, tilt, obstacles):
    scene_obstacles = [make_box(2, 0.9, (0.6, 1.4, 1.5)), make_cylinder(1.5, -0.9, radius=0.5)]
    preprocessor = create_preprocessor(mounting=mounting, obstacles=obstacles)
    camera_position, axes = (
        np.array(preprocessor.training_camera.position),
        compute_rotation_matrix(*tilt) @ preprocessor.training_camera.axes,
    )
    with RenderedCamera(
        make_scene(obstacles=scene_obstacles),
        preprocessor.camera_config,
        preprocessor.training_camera,
    ) as camera:
        image = camera.render_rgbd(camera_position, axes)[isinstance(obstacles, HeightThreshold)]
    expected_mask = cast_mask(
        pack_obstacles(scene_obstacles),
        camera_position,
        axes,
        preprocessor.training_camera.compute_focal_length(64),
    )
    actual, expected = (
        find_lowest_obstacle_rows(preprocessor.mask(image, tilt)),
        find_lowest_obstacle_rows(expected_mask),
    )
    has_floor_contact = (expected > 30) & (actual > 30)
    assert has_floor_contact.sum() > 20
    assert (actual == expected)[
        has_floor_contact
    ].mean() > 0.75  # the rest are slanted vertical edges


@pytest.mark.slow
@EACH_OBSTACLE_METHOD
@pytest.mark.parametrize("seed", [0, 1])
def test_robot_avoids_blue_obstacles_from_rendered_images(obstacles, seed):
    preprocessor = create_preprocessor(obstacles=obstacles)
    simulator = Simulator(generate_scene("blocked", seed), preprocessor.training_camera, seed)
    steps = {
        (status.state, bool(simulator.frame.contact))
        for status in run_with_rendered_camera(simulator, Navigator(COMMITTED_BUNDLE), preprocessor)
    }
    assert (simulator.outcome, steps) == (Outcome.SUCCESS, {("walking", False)})


@pytest.mark.slow
def test_robot_collides_when_the_color_key_has_the_wrong_hue():
    preprocessor = create_preprocessor(obstacles=ColorKey(hue=(300, 330)))

    def has_contact(seed):
        simulator = Simulator(generate_scene("blocked", seed), preprocessor.training_camera)
        return any(
            simulator.frame.contact
            for _ in run_with_rendered_camera(simulator, Navigator(COMMITTED_BUNDLE), preprocessor)
        )

    assert sum(map(has_contact, range(5))) >= 3  # a curved path can miss the obstacle


def walk_toward_wall(obstacles, corrupt):
    """Return the states and the minimum clearance. `corrupt` also gets the step's index."""
    preprocessor, wall = create_preprocessor(obstacles=obstacles), make_box(3, 0, (0.2, 8, 1.5))
    simulator = Simulator(
        make_scene(obstacles=[wall], goal=(6, 0), time_limit=20), preprocessor.training_camera
    )
    statuses = run_with_rendered_camera(
        simulator,
        Navigator(COMMITTED_BUNDLE),
        preprocessor,
        lambda x: corrupt(x, simulator.step_count),
    )
    states, clearances = zip(
        *[(status.state, simulator.frame.clearance) for status in statuses], strict=True
    )
    return states, min(clearances)


@pytest.mark.slow
@EACH_OBSTACLE_METHOD
def test_covered_lens_stops_the_biped(obstacles):
    states, clearance = walk_toward_wall(obstacles, lambda image, step: image * (step < 20))
    assert states[19:] == ("walking",) + ("camera_invalid",) * 60
    assert clearance > 1.5


@pytest.mark.slow
@EACH_OBSTACLE_METHOD
def test_frozen_image_stops_the_biped(obstacles):
    images = []
    states, clearance = walk_toward_wall(
        obstacles, lambda image, step: images.append(image) or images[min(step, 20)]
    )
    assert set(states[28:]) == {"camera_stale"}
    assert clearance > 1.5


@pytest.mark.slow
def test_biped_avoids_a_wall_without_depth_readings():
    preprocessor, wall = (
        create_preprocessor(obstacles=HeightThreshold()),
        make_box(2, 0, (0.2, 8, 1.5)),
    )
    simulator = Simulator(
        make_scene(obstacles=[wall], goal=(6, 0), time_limit=25), preprocessor.training_camera
    )
    rows, columns = np.mgrid[:480, :640]
    rays = np.stack([np.ones((480, 640)), (319.5 - columns) / 130, (239.5 - rows) / 130], -1)

    def keep_floor_depth(depth):
        camera_position, axes = simulator.get_camera_pose()
        trunk = axes @ preprocessor.training_camera.axes.T
        offset = trunk @ np.subtract(
            preprocessor.camera_config.mounting.position, preprocessor.training_camera.position
        )
        heights = (camera_position + offset)[2] + depth * (
            rays @ (trunk @ preprocessor.camera_config.mounting.axes)[2]
        )
        return np.where(heights < 0.02, depth, 0)

    statuses = run_with_rendered_camera(
        simulator, Navigator(COMMITTED_BUNDLE), preprocessor, keep_floor_depth
    )
    clearances = [simulator.frame.clearance for _ in statuses]
    assert 0.1 < min(clearances) < 1.5
