"""The MuJoCo model of a scene with colors and lighting for videos. It is never simulated."""

from functools import partial
from itertools import cycle

import mujoco
import numpy as np

from latentnav.sim.model_builder import (
    DEFAULT_SPEC,
    DYNAMIC_BODY_PREFIX,
    OBSTACLE_BIT,
    STATIC_BODY_NAME,
    build_scene_spec,
    load_robot_model,
)
from latentnav.sim.robot import BIPED, Robot
from latentnav.task.scenes.schema import Scene

STATIC_OBSTACLE_COLORS = ((0.55, 0.63, 0.74, 1), (0.66, 0.71, 0.78, 1), (0.46, 0.55, 0.68, 1))
DYNAMIC_OBSTACLE_COLOR = (0.93, 0.62, 0.16, 1)
BODY_COLOR = (0.05, 0.47, 0.78, 1)
LIMB_COLOR = (0.97, 0.97, 0.97, 1)
DARK_COLOR = (0.13, 0.17, 0.23, 1)
GOAL_COLOR = (0.0, 0.68, 0.48, 1)
FLOOR_TILE_COLORS = ((0.95, 0.94, 0.91), (0.89, 0.88, 0.85))
LIGHT_NAME, LIGHT_DIRECTION = "latentnav/sun", (0.35, 0.45, -1.0)
SHADOW_RADIUS = 14.0  # m around the light
FAR_CLIP_DISTANCE = 40.0  # m from the camera, or from the light
OBSTACLE_GROUP = 1  # the geom group of static obstacles
HIDDEN_GROUP = 3  # MuJoCo draws only the groups below it

GeomType = mujoco.mjtGeom


def build_render_model(
    scene: Scene, width: int, height: int, robot: Robot = BIPED
) -> mujoco.MjModel:
    """Compile the model for offscreen rendering at `width` by `height` pixels.

    Its last mocap bodies are the dynamic obstacles in scene order, followed by the goal marker.
    """
    spec = build_scene_spec(scene, robot)
    _set_visible_geoms(spec)
    _color_obstacles(spec)
    if robot.model == BIPED.model:
        _style_biped(spec)
    _texture_floor(spec, load_robot_model(robot).floor_geom_name)
    _add_goal_marker(spec, max(scene.goal_radius, 0.15))
    _configure_lighting(spec)
    spec.stat.extent = 1  # makes the lengths in `visual.map` meters
    spec.visual.map.znear, spec.visual.map.zfar = 0.5, FAR_CLIP_DISTANCE
    spec.visual.global_.offwidth, spec.visual.global_.offheight = width, height
    spec.visual.global_.fovy = 40
    quality = spec.visual.quality
    quality.numslices, quality.numstacks, quality.numquads = 24, 8, 1
    return spec.compile()


def _set_visible_geoms(spec: mujoco.MjSpec) -> None:
    """Show the geoms that the MJCF makes visible, or all geoms if the robot has none visible."""
    robot_geoms = [geom for geom in spec.geoms if geom.conaffinity & OBSTACLE_BIT]
    all_hidden = all(geom.group >= HIDDEN_GROUP for geom in robot_geoms)
    for geom in spec.geoms:
        if geom.group < HIDDEN_GROUP or all_hidden:
            geom.group = 0


def _color_obstacles(spec: mujoco.MjSpec) -> None:
    for geom, color in zip(spec.body(STATIC_BODY_NAME).geoms, cycle(STATIC_OBSTACLE_COLORS)):
        geom.rgba, geom.group = color, OBSTACLE_GROUP
    for body in (body for body in spec.bodies if body.name.startswith(DYNAMIC_BODY_PREFIX)):
        body.geoms[0].rgba = DYNAMIC_OBSTACLE_COLOR


def _style_biped(spec: mujoco.MjSpec) -> None:
    for geom in spec.body("trunk").geoms:
        geom.rgba = BODY_COLOR if geom.name == "torso" else LIMB_COLOR
    for side in ("left", "right"):
        spec.body(f"{side}_thigh").geoms[0].rgba = BODY_COLOR
        spec.body(f"{side}_shank").geoms[0].rgba = DARK_COLOR
    visor = np.add(spec.geom("head").pos, (0.045, 0, 0.01))
    spec.body("trunk").add_geom(
        type=GeomType.mjGEOM_ELLIPSOID, pos=visor, size=(0.06, 0.075, 0.04), rgba=DARK_COLOR
    )


def _texture_floor(spec: mujoco.MjSpec, name: str) -> None:
    texture_name = "latentnav/tiles"
    spec.add_texture(
        name=texture_name,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=FLOOR_TILE_COLORS[0],
        rgb2=FLOOR_TILE_COLORS[1],
        width=512,
        height=512,
    )
    material = spec.add_material(name=texture_name, texuniform=True, texrepeat=(1, 1), specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = texture_name
    floor = spec.geom(name)
    floor.group = 0
    floor.material, floor.rgba, floor.size = texture_name, (1, 1, 1, 1), (0, 0, 10)


def _add_goal_marker(spec: mujoco.MjSpec, radius: float) -> None:
    goal = spec.worldbody.add_body(mocap=True)
    add_geom = partial(goal.add_geom, DEFAULT_SPEC.default, mass=0)
    add_geom(type=GeomType.mjGEOM_CYLINDER, size=(radius, 0.008, 0), rgba=GOAL_COLOR)
    add_geom(type=GeomType.mjGEOM_CYLINDER, pos=(0, 0, 0.9), size=(0.015, 0.9, 0), rgba=DARK_COLOR)
    add_geom(type=GeomType.mjGEOM_SPHERE, pos=(0, 0, 1.85), size=(0.13, 0, 0), rgba=GOAL_COLOR)


def _configure_lighting(spec: mujoco.MjSpec) -> None:
    headlight = spec.visual.headlight
    headlight.ambient, headlight.diffuse, headlight.specular = (0.6,) * 3, (0.2,) * 3, (0,) * 3
    for light in spec.lights:
        light.active = False
    spec.worldbody.add_light(
        DEFAULT_SPEC.default,
        name=LIGHT_NAME,
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=LIGHT_DIRECTION,
        diffuse=(0.33,) * 3,
        specular=(0,) * 3,
    )
    spec.visual.quality.shadowsize, spec.visual.map.shadowclip = 4096, SHADOW_RADIUS
