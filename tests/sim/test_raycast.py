import math

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from latentnav.sim.model_builder import OBSTACLE_BIT, build_scene_spec
from latentnav.sim.raycast import cast_mask, cast_ranges
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.scenes.suites import generate_scene

OBSTACLES_ONLY = np.array([0, 1, 0, 0, 0, 0], np.uint8)


def cast_mujoco_rays(model, data, origin, directions):
    """Return MuJoCo's ray distances to obstacles, ignoring robot and floor. A miss is -1."""
    model.geom_group[:] = model.geom_contype == OBSTACLE_BIT
    mujoco.mj_forward(model, data)
    rays = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    geoms, distances = np.zeros(len(rays), np.int32), np.zeros(len(rays))
    mujoco.mj_multiRay(
        model,
        data,
        origin,
        rays.ravel(),
        OBSTACLES_ONLY,
        True,
        -1,
        geoms,
        distances,
        None,
        len(rays),
        1e6,
    )
    return distances


def cast_mujoco_mask(model, data, camera_position, rotation):
    pixel_centers = np.linspace(63 / 64, -63 / 64, 64) * math.tan(CAMERA.fov / 2)
    rays = np.stack([np.ones((64, 64)), *np.meshgrid(pixel_centers, pixel_centers)], axis=-1)
    return (
        cast_mujoco_rays(model, data, camera_position, rotation.apply(rays.reshape(-1, 3))).reshape(
            64, 64
        )
        >= 0
    )


def compile_scene(scene):
    model = build_scene_spec(scene).compile()
    return model, mujoco.MjData(model)


def sample_free_positions(scene, rng, count):
    """Yield `count` collision-free positions, most of them close to an obstacle."""
    solids = pack_obstacles(scene.obstacles)
    while count:
        solid = rng.choice(solids)
        x, y = rng.normal((solid["x"], solid["y"]), 0.7)
        if compute_obstacle_distance(solids, x, y) > 0.001:
            count -= 1
            yield x, y


@pytest.mark.parametrize("suite", ["blocked", "clutter", "pillars"])
def test_cast_mask_matches_mujoco_ray_casting(suite):
    rng, obstacle_fractions = np.random.default_rng(0), []
    for seed in range(5):
        scene = generate_scene(suite, seed)
        physics, solids = compile_scene(scene), pack_obstacles(scene.obstacles)
        for position in sample_free_positions(scene, rng, 12):
            camera_position = np.array([*position, rng.uniform(0.2, 1.4)])
            rotation = Rotation.from_euler("ZYX", rng.uniform((-3.2, -0.5, -1), (3.2, 1.5, 1)))
            mask = cast_mask(
                solids, camera_position, rotation.as_matrix(), CAMERA.compute_focal_length(64)
            )
            np.testing.assert_array_equal(
                mask, cast_mujoco_mask(*physics, camera_position, rotation)
            )
            obstacle_fractions.append(mask.mean())
    assert min(obstacle_fractions) < 0.05 < 0.3 < max(obstacle_fractions)


def test_mask_follows_trunk_pose_and_dynamic_obstacles():
    dynamic_obstacle = make_cylinder(0, 0, path=[(0, 3, -2), (5, 2, 0)])
    scene = make_scene(
        start=(0, 0, -0.1), obstacles=[make_box(0, 0.8, (20, 0.2, 2)), dynamic_obstacle]
    )
    simulator = Simulator(scene, CAMERA)
    for _ in range(12):
        mask = simulator.step([0.5, 0, -0.2]).mask
        qpos = simulator.data.qpos
        trunk = Rotation.from_quat(qpos[3:7], scalar_first=True)
        camera_position = qpos[:3] + trunk.apply([0.08, -0.03, 1.23 - 0.67])
        rotation = trunk * Rotation.from_euler("y", 0.436)
        expected = cast_mujoco_mask(simulator.model, simulator.data, camera_position, rotation)
        np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize(
    ("obstacle", "row", "column"),
    [
        # The floor 1.23 m ahead of the camera is 45° down: 0.349 rad, or 8 pixels, below the axis.
        (make_box(1.31, -0.03, (0.2, 0.2, 0.01)), 40, 32),
        (make_box(1.31, 0.97, (0.2, 0.2, 0.01)), 40, 18),
        (make_box(1.31, -1.03, (0.2, 0.2, 0.01)), 40, 45),
        (make_box(5, 0, (1, 1, 9)), 0, 32),
    ],
)
def test_mask_origin_is_top_left(obstacle, row, column):
    mask = Simulator(make_scene(obstacles=[obstacle]), CAMERA).frame.mask
    assert mask[row, column] == 1
    assert mask[63 - row, column] == 0


def test_cast_ranges_matches_mujoco_ray_casting():
    rng, scene = np.random.default_rng(0), generate_scene("clutter", 0)
    physics, solids = compile_scene(scene), pack_obstacles(scene.obstacles)
    for x, y in sample_free_positions(scene, rng, 30):
        yaw = rng.uniform(-3, 3)
        angles = yaw + np.radians(11.25) * np.arange(32)
        rays = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
        distances = cast_mujoco_rays(*physics, np.array([x, y, 0.1]), rays)
        assert cast_ranges(solids, x, y, yaw) == pytest.approx(
            np.where(distances < 0, 5, distances).clip(0, 5)
        )
