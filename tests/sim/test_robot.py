"""Tests of user-defined robots, using a sliding puck as the robot."""

import math
from pathlib import Path

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from helpers.disc_robot import GAIT, HEIGHT, PUCK, RADIUS, make_puck_mjcf, write_puck
from latentnav.evaluation.visualization.render_scene import build_render_model
from latentnav.sim.robot import Robot
from latentnav.sim.rollout import keep_episode, run_episodes
from latentnav.sim.simulator import Simulator
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scripted_agents import GoalSeekingAgent
from latentnav.utils.exceptions import ConfigError, FormatError

FORWARD, SPEED = (0.5, 0, 0), 0.5 * 0.46
PLANE = '<geom type="plane" size="0 0 1" {}/>'
MESH_ASSET = (
    '<compiler meshdir="meshes"/><asset><mesh name="tetrahedron" file="tetrahedron.obj"/></asset>'
)
TETRAHEDRON_OBJ = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
NO_COLLISION = 'contype="0" conaffinity="0"'


def add_visual_geom(attributes):
    return PUCK.replace("</body>", f'<geom {attributes} mass="0" {NO_COLLISION}/></body>')


def add_hull_attributes(attributes):
    return PUCK.replace('name="hull"', f'name="hull" {attributes}')


MJCF_VARIANTS = {
    "plain": {},
    "custom floor": {"before": PLANE.format('name="ground"')},
    "unnamed floor": {"before": PLANE.format("")},
    "custom collision bits": {"puck": add_hull_attributes('contype="4" conaffinity="0"')},
    "all collision bits": {
        "puck": add_hull_attributes('contype="2147483647" conaffinity="2147483647"')
    },
    "contact pairs only": {
        "puck": add_hull_attributes(NO_COLLISION),
        "tail": '<contact><pair geom1="hull" geom2="floor" condim="1"/></contact>',
    },
    "custom sensors": {"tail": '<sensor><accelerometer site="middle"/><clock/></sensor>'},
    "sensors off": {"head": '<option><flag sensor="disable"/></option>'},
    "custom mocap body and keyframe": {
        "before": '<body name="goal" mocap="true" pos="1 2.5 .1"><geom size=".2"/></body>',
        "tail": '<keyframe><key qpos="0 0 .15 1 0 0 0" mpos="1 1 1"/></keyframe>',
    },
    "free joint second": {
        "before": f'<body pos="0 0 3"><joint/><geom size=".1" {NO_COLLISION}/></body>'
    },
    "odd timestep": {"timestep": 0.007},
    "Runge-Kutta": {"head": '<option integrator="RK4"/>'},
    "custom defaults": {
        "head": '<default><geom fromto="0 0 0 0 0 1" size=".1" margin=".3"/></default>',
        "puck": add_hull_attributes('fromto="0 0 -.15 0 0 .15" margin="0"'),
    },
    "compiler options": {
        "head": '<compiler fusestatic="true" discardvisual="true" settotalmass="5"/>'
    },
    "legacy size limits": {"head": '<size njmax="50" nconmax="10"/>'},
    "hovering": {"puck": PUCK.replace('pos="0 0 0.15"', 'pos="3 1 2"')},
    "penetrating floor": {"puck": PUCK.replace('pos="0 0 0.15"', "")},
    "include": {"puck": '<include file="parts/body.xml"/>'},
    "mesh directory set twice": {
        "head": '<include file="parts/assets.xml"/><compiler meshdir="meshes"/>',
        "puck": add_visual_geom('type="mesh" mesh="tetrahedron"'),
    },
    "mesh directory": {
        "head": MESH_ASSET,
        "puck": add_visual_geom('type="mesh" mesh="tetrahedron"'),
    },
}


@pytest.fixture
def make_robot(tmp_path):
    """Return a factory of puck robots, and write the includes and meshes that they can use."""
    directory = tmp_path / "robots"
    for name, text in {
        "parts/body.xml": f"<mujoco>{PUCK}</mujoco>",
        "parts/assets.xml": f"<mujoco>{MESH_ASSET.replace('meshes', 'elsewhere')}</mujoco>",
        "meshes/tetrahedron.obj": TETRAHEDRON_OBJ,
    }.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return lambda gait=GAIT, **variant: write_puck(
        directory, make_puck_mjcf(**variant), gait
    )._replace(allowed_directory=directory)


def step_until_contact(simulator, command):
    return next(frame for frame in map(simulator.step, [command] * 40) if frame.contact)


@pytest.mark.filterwarnings("ignore:compiler attribute 'settotalmass'")
@pytest.mark.parametrize("variant", MJCF_VARIANTS)
def test_robot_contacts_wall_at_its_radius_for_every_mjcf_variant(make_robot, variant):
    distant_obstacle = make_cylinder(9, 9, path=[(0, 9, 9), (9, 9, 0)])
    scene = make_scene(
        start=(1, 2, math.pi / 2), goal=(1, 9), obstacles=[make_box(1, 3.5), distant_obstacle]
    )
    robot = make_robot(**MJCF_VARIANTS[variant])
    simulator = Simulator(scene, CAMERA, 0, robot)
    assert simulator.model.body("puck").mass == pytest.approx(5)
    assert simulator.get_camera_pose()[0] == pytest.approx((1.03, 2.08, 1.23))
    frame = step_until_contact(simulator, FORWARD)
    assert frame.pose == pytest.approx((1, 3 - RADIUS, math.pi / 2), abs=0.02)
    lag = 0.05  # s
    assert simulator.step_count == math.ceil(((1 - RADIUS) / SPEED + lag) / 0.25)
    assert simulator.data.time == pytest.approx(simulator.step_count / 4, abs=0.0036)
    assert simulator.outcome is None
    build_render_model(scene, 64, 64, robot)


def test_visual_geom_collides_with_obstacles(make_robot):
    robot = make_robot(puck=add_visual_geom('type="box" size=".4 .02 .02"'))
    frame = step_until_contact(
        Simulator(make_scene(obstacles=[make_box(1.5, 0)]), CAMERA, 0, robot), FORWARD
    )
    assert frame.pose[0] == pytest.approx(1 - 0.4, abs=0.02)


def test_dynamic_obstacles_do_not_move_mocap_bodies_of_the_mjcf(make_robot):
    dynamic_obstacle = make_cylinder(2, 0, radius=0.3, path=[(0, 2, 0), (10, 0, 0)])
    robot = make_robot(**MJCF_VARIANTS["custom mocap body and keyframe"])
    simulator = Simulator(make_scene(obstacles=[dynamic_obstacle]), CAMERA, 0, robot)
    step_until_contact(simulator, (0, 0, 0))
    assert simulator.step_count / 4 == pytest.approx((2 - 0.3 - RADIUS) / 0.2, abs=0.26)
    assert simulator.data.body("goal").xpos == pytest.approx((1, 2.5, 0.1))


@pytest.mark.parametrize(
    ("attribute", "outcome"),
    [("", "fall"), ("    fall_height = -1\n", None)],
    ids=["default", "custom"],
)
def test_upright_trunk_below_fall_height_is_a_fall(make_robot, attribute, outcome):
    simulator = Simulator(
        make_scene(),
        CAMERA,
        0,
        make_robot(GAIT + attribute, puck=add_hull_attributes(NO_COLLISION)),
    )
    assert not simulator.step((0, 0, 0)).tilt.any()
    assert HEIGHT / 4 > simulator.data.qpos[2] > -1
    assert simulator.outcome == outcome


def test_excessive_tilt_is_a_fall(make_robot):
    gait = GAIT + "        self.base.qvel[2:5] = 1, 0, 3\n"  # in the air, at 3 rad/s
    simulator = Simulator(
        make_scene(), CAMERA, 0, make_robot(gait, **MJCF_VARIANTS["free joint second"])
    )
    assert simulator.step((0, 0, 0)).tilt == pytest.approx((0, 0.75), abs=0.03)
    assert simulator.outcome is None
    simulator.step((0, 0, 0))
    assert simulator.outcome == "fall"


def test_gait_can_import_sibling_modules_and_modify_its_command(make_robot, tmp_path):
    (tmp_path / "robots/puck_gains.py").write_text("SCALE = 2\n")
    robot = make_robot(f"from puck_gains import SCALE\n{GAIT}        command[0] = SCALE\n")
    assert Simulator(make_scene(), CAMERA, 0, robot).step(FORWARD).command.tolist() == [0.5, 0, 0]


@pytest.mark.parametrize(
    ("variant", "error_type", "cause"),
    [
        (
            {"puck": PUCK.replace('<freejoint name="base"/>', "")},
            FormatError,
            "puck.xml: 0 free joints",
        ),
        ({"before": '<body><freejoint/><geom size="1"/></body>'}, FormatError, "2 free joints"),
        ({"before": '<geom name="table" type="box" size="1 1 1"/>'}, FormatError, "'table'"),
        ({"before": PLANE.format('pos="0 0 -1"')}, FormatError, "plane '.*level"),
        (
            {"before": PLANE.format("") + PLANE.format('euler="90 0 0"')},
            FormatError,
            "plane '.*level",
        ),
        ({"head": '<option><flag contact="disable"/></option>'}, FormatError, "contacts.*<flag>"),
        ({"timestep": 0.3}, FormatError, "timestep.*0.3 s"),
        ({"puck": PUCK.replace('"puck"', '"puck" euler="90 0 0"')}, FormatError, "trunk.*rotated"),
        ({"puck": "<body>"}, FormatError, "puck.xml: MuJoCo"),
        ({"puck": '<include file="missing.xml"/>'}, FormatError, "missing.xml"),
        (
            {"head": MESH_ASSET.replace("tetrahedron.obj", "missing.obj")},
            FormatError,
            "missing.obj",
        ),
        ({"puck": '<include file="../outside.xml"/>'}, ConfigError, "outside.xml: .* robots/"),
        (
            {"head": MESH_ASSET.replace('"meshes"', '".."')},
            ConfigError,
            "tetrahedron.obj: .* robots/",
        ),
        ({"gait": "def f(:\n"}, ConfigError, "gait.py: SyntaxError.*line 1"),
        ({"gait": "import no_such_module\n"}, ConfigError, "gait.py, line 1: ModuleNotFoundError"),
        ({"gait": GAIT.replace("Slide", "Walk")}, ConfigError, "class 'Slide'"),
        ({"gait": GAIT.replace(", seed", "")}, ConfigError, "gait.py: TypeError"),
        ({"gait": GAIT.replace('"base"', '"hip"')}, ConfigError, "gait.py, line 6: KeyError"),
        ({"gait": GAIT + "        1 / 0\n"}, ConfigError, "gait.py, line 12: ZeroDivisionError"),
        ({"gait": GAIT + "        self.data.ctrl = np.nan\n"}, ConfigError, "unstable.*gait"),
    ],
)
def test_invalid_robot_raises_single_line_error(
    make_robot, tmp_path, monkeypatch, variant, error_type, cause
):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    Path("outside.xml").write_text(f"<mujoco>{PUCK}</mujoco>")
    Path("tetrahedron.obj").write_text(TETRAHEDRON_OBJ)
    with pytest.raises(error_type, match=cause) as error_info:
        Simulator(make_scene(), CAMERA, 0, make_robot(**variant)).step(FORWARD)
    assert "\n" not in str(error_info.value)


def test_model_without_xml_suffix_raises_format_error(make_robot):
    model = make_robot().model
    with pytest.raises(FormatError, match=r"\.mjcf: .*\.xml"):
        Simulator(make_scene(), CAMERA, 0, Robot(model.rename(model.with_suffix(".mjcf"))))


def test_biped_gait_rejects_other_models(make_robot):
    with pytest.raises(ConfigError, match=r"puck\.xml: .*12 joints"):
        Simulator(make_scene(), CAMERA, 0, Robot(make_robot().model))


@pytest.mark.slow
def test_worker_processes_simulate_the_custom_robot(make_robot, monkeypatch):
    monkeypatch.setattr("latentnav.sim.rollout.EPISODE_BATCH_SIZE", 1)
    episode_specs, robot, poses = (
        [EpisodeSpec(make_scene(time_limit=2), i) for i in range(2)],
        make_robot(),
        [],
    )
    for worker_count in "12":
        monkeypatch.setenv("LATENTNAV_WORKERS", worker_count)
        poses.append(
            [
                episode.frames.pose
                for episode in run_episodes(
                    GoalSeekingAgent, CAMERA, episode_specs, "", keep_episode, robot
                )
            ]
        )
    np.testing.assert_array_equal(*poses)
    assert np.abs(poses[0][0][:, 1:]).max() < 1e-4  # the biped would sway
