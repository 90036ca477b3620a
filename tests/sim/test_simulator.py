import itertools
import math
from itertools import accumulate

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import ramp_command
from latentnav.task.se2 import compose_poses, wrap_to_pi
from latentnav.task.types import FIELDS, Outcome, tree_stack
from latentnav.utils.exceptions import ConfigError

FORWARD, ZERO_COMMAND = (0.65, 0, 0), (0, 0, 0)


def run_episode(scene, target, seed=0):
    simulator = Simulator(scene, CAMERA, seed)
    frames = [simulator.frame]
    while simulator.outcome is None:
        frames.append(simulator.step(ramp_command(frames[-1].command, np.array(target))))
    return simulator.outcome, tree_stack(frames)


def test_frames_have_declared_shapes_and_dtypes():
    _, frames = run_episode(make_scene(time_limit=1), FORWARD)
    assert [(values.shape, values.dtype) for values in frames[:-1]] == [
        ((5, *field.shape), field.dtype) for field in FIELDS[:-1]
    ]
    assert frames.rgb is None


@pytest.mark.parametrize("order", [1, -1])
def test_mask_holds_label_of_nearest_obstacle(order):
    obstacles = [make_cylinder(1.5, 0, label=2), make_box(3, 0, (1, 4, 2), label=7)][::order]
    row = Simulator(make_scene(obstacles=obstacles), CAMERA).frame.mask[24]
    assert [label for label, _ in itertools.groupby(row)] == [0, 7, 2, 7, 0]


def test_first_frame_is_measured_from_start_pose():
    scene = make_scene(
        start=(1, 2, math.pi / 2), goal=(-2, 5), obstacles=[make_cylinder(-1, 2, 0.5)]
    )
    frame = Simulator(scene, CAMERA).frame
    assert frame.goal == pytest.approx([math.sqrt(18), math.pi / 4])
    assert frame.clearance == pytest.approx(1.25)
    assert frame.ranges[::8].tolist() == [5, 1.5, 5, 5]
    assert frame.motion == pytest.approx(ZERO_COMMAND, abs=1e-9)


@pytest.mark.parametrize(("force", "tilt"), [((150, 0, 0), (0, 1)), ((0, 150, 0), (-1, 0))])
def test_forward_tilt_is_positive_pitch_and_left_tilt_is_negative_roll(force, tilt):
    simulator = Simulator(make_scene(), CAMERA)
    simulator.data.body("trunk").xfrc_applied[:3] = force
    while simulator.outcome is None:
        simulator.step(ZERO_COMMAND)
    assert simulator.outcome == Outcome.FALL
    assert simulator.frame.tilt @ tilt > 0.7


def test_episode_succeeds_on_first_frame_inside_goal_radius():
    outcome, frames = run_episode(make_scene(goal=(1.5, 0)), FORWARD)
    assert outcome == Outcome.SUCCESS
    assert frames.goal[-1, 0] < 0.4 <= frames.goal[-2, 0]
    assert not frames.contact.any()


def test_moving_goal_with_zero_radius_ends_in_timeout():
    scene = make_scene(goal_radius=0, time_limit=5, goal_path=[(0, -1, 0), (4, 1, 0)])
    outcome, frames = run_episode(scene, ZERO_COMMAND)
    assert (outcome, len(frames.goal)) == (Outcome.TIMEOUT, 21)
    goal_x = np.minimum(np.arange(21) / 8 - 1, 1)
    distances = np.hypot(goal_x - frames.pose[:, 0], frames.pose[:, 1])
    assert frames.goal[:, 0] == pytest.approx(distances, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("obstacle", "target"),
    [
        (make_box(2, 0), FORWARD),
        (make_cylinder(2, 0, radius=0.5), FORWARD),
        (make_box(9, 9, path=[(0, 1.5, 0), (15, -1.5, 0)]), ZERO_COMMAND),
    ],
    ids=["box", "cylinder", "moving box"],
)
def test_collision_causes_contact_and_then_fall(obstacle, target, seed):
    outcome, frames = run_episode(make_scene(goal=(9, 0), obstacles=[obstacle]), target, seed)
    assert outcome == Outcome.FALL
    assert abs(frames.tilt[-1]).sum() > math.pi / 3 >= abs(frames.tilt[-2]).sum()
    assert frames.contact.any()
    assert frames.clearance[frames.contact.argmax()] < 0.05


def test_low_box_blocks_the_feet():
    _, frames = run_episode(
        make_scene(time_limit=15, obstacles=[make_box(2, 0, (1, 4, 0.2))]), FORWARD
    )
    assert frames.contact.any()
    assert frames.pose[:, 0].max() < 1.5


def test_contact_lasting_one_physics_step_is_detected():
    path = [(0.09, 2, 0), (0.0999, 0.57, 0), (0.1001, 0.57, 0), (0.11, 2, 0)]
    obstacles = [make_box(0, 5), make_box(0, -5, path=[(0, 0, -5)]), make_box(2, 0, path=path)]
    _, frames = run_episode(make_scene(time_limit=1, obstacles=obstacles), ZERO_COMMAND)
    assert frames.contact.tolist() == [False, True, False, False, False]


def test_contact_uses_robot_geoms_and_not_footprint():
    _, frames = run_episode(make_scene(time_limit=2, obstacles=[make_box(-0.73, 0)]), ZERO_COMMAND)
    assert frames.clearance[0] < 0
    assert not frames.contact.any()


def test_motions_compose_to_poses_across_yaw_wraparound():
    _, frames = run_episode(make_scene(start=(1, -2, 3), time_limit=15), (0.4, 0.2, 0.4))
    poses = np.array(list(accumulate(frames.motion[1:], compose_poses, initial=frames.pose[0])))
    assert poses[:, :2] == pytest.approx(frames.pose[:, :2], abs=1e-4)
    assert wrap_to_pi(poses[:, 2] - frames.pose[:, 2]) == pytest.approx(0, abs=1e-4)
    assert abs(frames.motion[:, 2]).max() < 0.3


def test_seed_determines_gait_phase():
    first, repeated, other = (
        run_episode(make_scene(time_limit=2), FORWARD, seed)[1].pose for seed in (1, 1, 2)
    )
    assert (first == repeated).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    "obstacles",
    [
        [make_cylinder(1 + 0.15 * (i // 100), 0.15 * (i % 100 - 50), 0.075) for i in range(10_000)],
        [make_box(9, 9, path=[(0, 0.8 + i, 0)]) for i in range(1_000)],
        [make_box(0.8, 0)] * 1_000,
    ],
    ids=["field", "dynamic", "overlapping"],
)
def test_scenes_with_max_obstacle_count_are_simulated(obstacles):
    simulator = Simulator(make_scene(obstacles=obstacles), CAMERA)
    assert any(simulator.step(FORWARD).contact for _ in range(20))


def test_unstable_simulation_raises_config_error(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    unstable = Simulator(make_scene(id="unstable"), CAMERA)
    unstable.data.qvel[0] = 1e20
    monkeypatch.setattr("latentnav.sim.model_builder.MAX_MEMORY", 2**17)
    out_of_memory = Simulator(
        make_scene(id="out-of-memory", obstacles=[make_box(0.5, 0)] * 500), CAMERA
    )
    for simulator in (unstable, out_of_memory):
        with pytest.raises(ConfigError, match=f"'{simulator.scene.id}': .* unstable"):
            simulator.step(ZERO_COMMAND)


@pytest.mark.parametrize("command", [(0, 0), (math.nan, 0, 0), [ZERO_COMMAND]])
def test_malformed_command_raises_value_error(command):
    with pytest.raises(ValueError, match="three finite numbers"):
        Simulator(make_scene(), CAMERA).step(command)
