"""Loading of a robot's MJCF, and construction of the MuJoCo model of the robot in a scene."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from latentnav.sim.biped import compute_euler_angles
from latentnav.sim.robot import BIPED, Robot
from latentnav.task.scenes.schema import Box, Cylinder, Scene
from latentnav.utils.exceptions import FormatError, UserError

OBSTACLE_BIT = 1 << 30  # in contype and conaffinity; the MJCF may use the lower bits
MAX_TIMESTEP = 0.05  # s
# Provides MuJoCo's own geom defaults, which the robot's MJCF may have overridden.
DEFAULT_SPEC = mujoco.MjSpec()

DisableBit = mujoco.mjtDisableBit

STATIC_BODY_NAME = "latentnav/obstacles"
DYNAMIC_BODY_PREFIX = "latentnav/mover_"  # followed by the obstacle's index
# The contact sensor's data, reduce and num parameters: report only the number of contacts.
CONTACT_SENSOR_PARAMS = [1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1]

# Arena memory in bytes, in addition to the robot's. Untouched pages use no physical memory.
MEMORY_PER_OBSTACLE = 2**16
MAX_MEMORY = 2**26

MAX_STANDING_ANGLE = 0.35  # rad, of the standing trunk about any axis
FLOOR_TOLERANCE = 0.01  # m; a smaller gap or penetration at the start is not corrected
MAX_GEOM_DISTANCE = 1e3  # m


class RobotModel(NamedTuple):
    """The robot and the floor. A scene appends its sensors and mocap bodies to the MJCF's own."""

    spec: mujoco.MjSpec  # cached; copy it before modifying it
    trunk_qpos_slice: slice  # the position and quaternion of the free joint
    floor_geom_name: str
    sensor_value_count: int
    mocap_body_count: int


class _UnsupportedModelError(Exception):
    """The MJCF is valid, but simulating it would produce incorrect episodes."""


@cache
def load_robot_model(robot: Robot) -> RobotModel:
    """Load and validate the robot's MJCF, once per process."""
    robot.validate_file_path(robot.model)
    if robot.model.suffix != ".xml":
        raise FormatError(
            f"{robot.model}: MuJoCo reads MJCF only from a name ending in .xml; rename it"
        )
    try:
        spec = mujoco.MjSpec.from_file(str(robot.model))
        for file in _list_model_files(robot.model, spec):
            robot.validate_file_path(file)
        return _prepare_robot_model(spec)
    except UserError:
        raise
    except _UnsupportedModelError as error:
        raise FormatError(f"{robot.model}: {error}") from None
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split())
        raise FormatError(
            f"{robot.model}: MuJoCo cannot load it: {cause}; correct the MJCF"
        ) from None


def build_scene_spec(scene: Scene, robot: Robot = BIPED) -> mujoco.MjSpec:
    """Return a copy of the robot's spec with the scene's obstacles added.

    Static obstacles share one body. Each dynamic obstacle becomes a mocap body, in scene order.
    Every added body has a sensor that counts its contacts.
    """
    spec = load_robot_model(robot).spec.copy()
    spec.memory += min(MEMORY_PER_OBSTACLE * len(scene.obstacles), MAX_MEMORY)
    static_body = _add_obstacle_body(spec, STATIC_BODY_NAME, mocap=False)
    for index, obstacle in enumerate(scene.obstacles):
        if obstacle.path:
            body = _add_obstacle_body(spec, f"{DYNAMIC_BODY_PREFIX}{index}", mocap=True)
            _add_obstacle_geom(body, obstacle, 0, 0)
        else:
            _add_obstacle_geom(static_body, obstacle, *obstacle.position)
    if spec.compiler.settotalmass > 0:  # obstacles must not count toward the robot's total mass
        for geom in (geom for geom in spec.geoms if geom.contype == OBSTACLE_BIT):
            geom.mass = 0
    return spec


def set_start_pose(
    robot: Robot, model: mujoco.MjModel, data: mujoco.MjData, pose: tuple[float, float, float]
) -> None:
    """Move the robot to `pose` with its lowest point on the floor, keeping its posture.

    `pose` is (x, y, yaw) in the world frame, in m and rad. `data` is modified in place.
    """
    robot_model = load_robot_model(robot)
    trunk = data.qpos[robot_model.trunk_qpos_slice]
    mujoco.mju_normalize4(trunk[3:])
    if not np.abs(compute_euler_angles(trunk)).max() <= MAX_STANDING_ANGLE:
        raise FormatError(
            f"{robot.model}: the standing trunk is rotated; its x axis must point forward and its "
            "z axis up, so put it inside an unrotated body that has the free joint"
        )
    trunk[:2] = pose[:2]
    mujoco.mju_mulQuat(trunk[3:], np.array(convert_yaw_to_quaternion(pose[2])), trunk[3:].copy())
    mujoco.mj_kinematics(model, data)
    floor = model.geom(robot_model.floor_geom_name).id
    floor_distances = [
        mujoco.mj_geomDistance(model, data, floor, i, MAX_GEOM_DISTANCE, None)
        for i in get_robot_geom_ids(model)
    ]
    if not floor_distances:
        raise FormatError(f"{robot.model}: the robot has no geom; add at least one")
    if abs(min(floor_distances)) > FLOOR_TOLERANCE:
        trunk[2] -= min(floor_distances)


def get_robot_geom_ids(model: mujoco.MjModel) -> np.ndarray:
    """Return the IDs of the geoms in the kinematic tree of the free joint."""
    (trunk,) = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    return np.flatnonzero(model.body_rootid[model.geom_bodyid] == trunk)


def convert_yaw_to_quaternion(yaw: float) -> list[float]:
    """Return the (w, x, y, z) quaternion of a rotation by `yaw` rad about the z axis."""
    return [math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]


def _list_model_files(model_path: Path, spec: mujoco.MjSpec) -> list[Path]:
    """List the MJCF's existing includes and assets. The compiler reports missing ones.

    `mju_getXMLDependencies` returns wrong asset paths when an including file overrides the asset
    directory, so mesh and texture paths are also resolved here.
    """
    files = [
        *map(Path, mujoco.mju_getXMLDependencies(str(model_path))),
        *(model_path.parent / spec.meshdir / mesh.file for mesh in spec.meshes),
        *(model_path.parent / spec.texturedir / texture.file for texture in spec.textures),
    ]
    return [file for file in files if file.is_file()]


def _prepare_robot_model(spec: mujoco.MjSpec) -> RobotModel:
    free_joints = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    if len(free_joints) != 1:
        raise _UnsupportedModelError(
            f"{len(free_joints)} free joints; give the trunk, and only the trunk, a <freejoint/>"
        )
    free_joints[0].align = False  # alignment would rotate the trunk to its inertial frame
    _enable_contact_sensing(spec)
    floor = _get_or_add_floor(spec)
    model = spec.compile()
    if not 0 < model.opt.timestep <= MAX_TIMESTEP:
        raise _UnsupportedModelError(
            f"a timestep of {model.opt.timestep:g} s; use {MAX_TIMESTEP} s or less"
        )
    _enable_obstacle_collisions(spec, model)
    spec.copy().compile()  # meshes that now collide need a convex hull
    spec.memory, spec.njmax, spec.nconmax = model.narena, -1, -1
    qpos_address = int(model.jnt_qposadr[free_joints[0].id])
    return RobotModel(
        spec, slice(qpos_address, qpos_address + 7), floor, model.nsensordata, model.nmocap
    )


def _enable_contact_sensing(spec: mujoco.MjSpec) -> None:
    if spec.option.disableflags & (
        int(DisableBit.mjDSBL_CONTACT) | int(DisableBit.mjDSBL_CONSTRAINT)
    ):
        raise _UnsupportedModelError(
            "contacts are disabled, so no obstacle could be touched; remove that <flag>"
        )
    spec.option.disableflags &= ~int(DisableBit.mjDSBL_SENSOR)
    spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    spec.compiler.discardvisual = spec.compiler.fusestatic = False


def _get_or_add_floor(spec: mujoco.MjSpec) -> str:
    """Return the name of the MJCF's plane, adding one that collides with all geoms if needed."""
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    floor = next((geom for geom in spec.geoms if geom.type == plane), None)
    if floor is None:
        floor = spec.worldbody.add_geom(DEFAULT_SPEC.default, type=plane, size=(0, 0, 1))
        floor.contype = floor.conaffinity = OBSTACLE_BIT - 1
    floor.name = floor.name or ("latentnav/floor" if spec.geom("floor") else "floor")
    return floor.name


def _validate_floor_plane(model: mujoco.MjModel, name: str | int) -> None:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    floor = data.geom(name)
    if not np.allclose((floor.xpos[2], floor.xmat[8]), (0, 1), atol=1e-3):
        raise _UnsupportedModelError(
            f"the plane '{name}' is not a level floor at height 0; move or remove it"
        )


def _enable_obstacle_collisions(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Make every robot geom collide with obstacles. Many MJCF files enable only the feet."""
    robot_geom_ids = set(get_robot_geom_ids(model).tolist())
    for geom in spec.geoms:
        geom.contype &= ~OBSTACLE_BIT
        if geom.id in robot_geom_ids:
            geom.conaffinity |= OBSTACLE_BIT
        elif geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            _validate_floor_plane(model, geom.name or geom.id)
        elif model.body_mocapid[model.body_rootid[model.geom_bodyid[geom.id]]] >= 0:
            geom.contype = geom.conaffinity = 0  # a mocap body is only a visual marker
        elif geom.contype or geom.conaffinity:
            raise _UnsupportedModelError(
                f"geom '{geom.name or geom.id}' is solid, but neither the robot nor a plane, and "
                "the camera would not see it; remove it, and put obstacles in a scene file"
            )


def _add_obstacle_body(spec: mujoco.MjSpec, name: str, mocap: bool) -> mujoco.MjsBody:
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        objname=name,
        intprm=CONTACT_SENSOR_PARAMS,
    )
    return spec.worldbody.add_body(name=name, mocap=mocap)


def _add_obstacle_geom(body: mujoco.MjsBody, obstacle: Box | Cylinder, x: float, y: float) -> None:
    geom = body.add_geom(DEFAULT_SPEC.default, contype=OBSTACLE_BIT, conaffinity=0)
    if isinstance(obstacle, Box):
        geom.type = mujoco.mjtGeom.mjGEOM_BOX
        geom.size = [side / 2 for side in obstacle.size]
        geom.quat = convert_yaw_to_quaternion(obstacle.yaw)
        geom.pos = [x, y, obstacle.size[2] / 2]
    else:
        geom.type = mujoco.mjtGeom.mjGEOM_CYLINDER
        geom.size = [obstacle.radius, obstacle.height / 2, 0]
        geom.pos = [x, y, obstacle.height / 2]
