import math

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from latentnav.rl.world_model.hybrid.flow_loss import (
    LABELED_OBSTACLE_COUNT,
    compute_dynamic_obstacle_labels,
)
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import CONTROL_DT, ROBOT_RADIUS
from latentnav.task.scenes.geometry import pack_obstacles


@pytest.mark.parametrize("seed", range(5))
def test_labels_match_finite_differences_in_robot_frame(seed):
    rng = np.random.default_rng(seed)
    dynamic_obstacle = make_cylinder(
        0, 0, path=[(time, *rng.uniform(-3, 3, 2)) for time in (0, 1.1, 2)]
    )
    poses = rng.uniform(-3, 3, (12, 3))
    labels = compute_dynamic_obstacle_labels(
        make_scene(obstacles=[make_box(1, 1), dynamic_obstacle]), poses
    )
    for step, (x, y, yaw) in enumerate(poses):
        previous, current = (
            complex(*pack_obstacles([dynamic_obstacle], CONTROL_DT * step_index)[["x", "y"]][0])
            for step_index in (step - 1, step)
        )
        position, displacement = np.array([current - complex(x, y), current - previous]) * np.exp(
            -1j * yaw
        )
        expected = [
            position.real,
            position.imag,
            displacement.real,
            displacement.imag,
            dynamic_obstacle.radius,
        ]
        assert labels[step, 0] == pytest.approx(expected, abs=1e-5)
    assert not labels[:, 1:].any()


def test_labels_match_simulator_clearance():
    scene = make_scene(obstacles=[make_cylinder(0, 0, path=[(0, 3, 1), (2, 1.5, 0)])])
    simulator = Simulator(scene, CAMERA)
    frames = [simulator.frame, *(simulator.step(np.zeros(3)) for _ in range(4))]
    labels = compute_dynamic_obstacle_labels(scene, np.array([frame.pose for frame in frames]))
    x, y, *_, radius = labels[:, 0].T
    clearances = np.hypot(x, y) - radius - ROBOT_RADIUS
    assert clearances == pytest.approx([float(frame.clearance) for frame in frames], abs=0.01)


def test_labels_keep_nearest_obstacles_with_bounding_circle_radius():
    dynamic_obstacles = [
        make_box(0, 0, (0.6, 0.8, 1), path=[(0, x, 0), (1, x, 1)])
        for x in range(LABELED_OBSTACLE_COUNT + 2, 0, -1)
    ]
    (labels,) = compute_dynamic_obstacle_labels(
        make_scene(obstacles=dynamic_obstacles), np.array([[0, 0, math.pi]])
    )
    assert labels[:, 0] == pytest.approx(-np.arange(1, LABELED_OBSTACLE_COUNT + 1))
    assert labels[:, 4] == pytest.approx(0.5)


def test_labels_of_static_scene_are_zero():
    labels = compute_dynamic_obstacle_labels(
        make_scene(obstacles=[make_box(1, 1)]), np.ones((3, 3))
    )
    assert labels.shape[:2] == (3, LABELED_OBSTACLE_COUNT)
    assert not labels.any()
