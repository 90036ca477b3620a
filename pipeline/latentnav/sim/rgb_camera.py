"""RGB images from MuJoCo's OpenGL renderer, used only when `camera.colour` is set."""

import math
import os
import sys
from functools import cache

import mujoco
import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.scenes.schema import MAX_OBSTACLES, Point, Scene
from latentnav.task.types import MASK_SIZE
from latentnav.utils.exceptions import DependencyError

TEXTURE_PATTERNS = ("checker", "gradient", "flat")
TEXTURE_REPEATS = (0.3, 1, 3)  # repetitions per meter
GOAL_MARKER_SIZE = np.array([0.25, 0.25, 50.0])  # m; the goal is a red pole taller than the view
GOAL_MARKER_COLOR = np.array([1, 0, 0, 1], np.float32)

# All scenes share one model, because uploading a model to OpenGL is slow. It contains the floor,
# the light and the materials. Obstacles are added to the MjvScene for each frame.
RENDER_MODEL_XML = """
<mujoco>
  <statistic extent="1"/>
  <visual>
    <global offwidth="{size}" offheight="{size}"/>
    <quality shadowsize="0" offsamples="0" numslices="16" numstacks="1" numquads="1"/>
    <map znear="0.05" zfar="200"/>
    <headlight ambient="0.5 0.5 0.5" diffuse="0.2 0.2 0.2" specular="0 0 0"/>
  </visual>
  <asset>{assets}</asset>
  <worldbody>
    <light type="directional" dir="0.4 0.3 -1" diffuse="0.4 0.4 0.4" castshadow="false"/>
    <camera/>
    <geom type="plane" size="200 200 100"/>
  </worldbody>
</mujoco>
"""


class _RenderContext:
    """The OpenGL context and MuJoCo render state that all RGB cameras of a process share."""

    def __init__(self) -> None:
        textures = [
            f'<texture name="{pattern}" type="2d" builtin="{pattern}" width="32" height="32" '
            'rgb1="1 1 1" rgb2="0.55 0.55 0.55" mark="random" markrgb="0.3 0.3 0.3" random="0.05"/>'
            for pattern in TEXTURE_PATTERNS
        ]
        materials = [
            f'<material name="{pattern}{repeat}" texture="{pattern}" texuniform="true" '
            f'texrepeat="{repeat} {repeat}" specular="0"/>'
            for pattern in TEXTURE_PATTERNS
            for repeat in TEXTURE_REPEATS
        ]
        xml = RENDER_MODEL_XML.format(size=MASK_SIZE, assets="".join(textures + materials))
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, self.data)
        self.visual_scene = mujoco.MjvScene(self.model, MAX_OBSTACLES + 2)
        self.options, self.camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self.camera.type, self.camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._gl_context = create_gl_context("camera.colour")
        self.context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)


def create_gl_context(feature_name: str) -> object:
    """Create an offscreen OpenGL context and make it current.

    The context is destroyed with the returned object. `feature_name` tells the user, in the error
    message, what requires OpenGL.
    """
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads would compete with the workers
    try:
        if sys.platform == "linux":
            from mujoco.egl import GLContext  # needs no display
        else:
            from mujoco import GLContext
        gl_context = GLContext(MASK_SIZE, MASK_SIZE)
        gl_context.make_current()
    except ImportError, AttributeError, OSError, RuntimeError:
        raise DependencyError(
            f"{feature_name} needs OpenGL, which could not be started; on Debian or Ubuntu, run "
            "'apt install libegl1 libgl1 libgl1-mesa-dri'"
        ) from None
    return gl_context


_get_render_context = cache(_RenderContext)


class RGBCamera:
    """Renders one scene with a random texture and color for the floor and each obstacle."""

    def __init__(self, scene: Scene, camera: Camera, seed: int) -> None:
        rng, geom_count = np.random.default_rng(seed), 1 + len(scene.obstacles)
        self._materials = rng.integers(
            len(TEXTURE_PATTERNS) * len(TEXTURE_REPEATS), size=geom_count
        )
        self._colors = rng.uniform((0.2, 0.35, 0.35, 1), 1, (geom_count, 4)).astype(np.float32)
        self._fov, self._floor_center = math.degrees(camera.fov), scene.start[:2]

    def render_image(
        self, solids: np.ndarray, goal: Point, camera_position: np.ndarray, camera_axes: np.ndarray
    ) -> np.ndarray:
        """Render a (MASK_SIZE, MASK_SIZE, 3) uint8 image.

        `goal` is the goal's (x, y) in the world frame. The other arguments are as in `cast_mask`.
        """
        render_context = _get_render_context()
        model, data, visual_scene = (
            render_context.model,
            render_context.data,
            render_context.visual_scene,
        )
        forward, left, up = camera_axes.T
        model.cam_fovy[0], data.geom_xpos[0, :2] = self._fov, self._floor_center
        data.cam_xpos[0], data.cam_xmat[0] = (
            camera_position,
            np.column_stack([-left, up, -forward]).ravel(),
        )
        mujoco.mjv_updateScene(
            model,
            data,
            render_context.options,
            None,
            render_context.camera,
            mujoco.mjtCatBit.mjCAT_ALL,
            visual_scene,
        )
        geoms, geom_types = visual_scene.geoms, mujoco.mjtGeom
        for index, solid in enumerate(solids, start=1):
            x, y, cos, sin, half_length, half_width, height, is_round, _ = solid.item()
            geom_type = geom_types.mjGEOM_CYLINDER if is_round else geom_types.mjGEOM_BOX
            rotation = np.array([cos, -sin, 0, sin, cos, 0, 0, 0, 1])
            position = np.array([x, y, height / 2])
            mujoco.mjv_initGeom(
                geoms[index], geom_type, np.ones(3), position, rotation, GOAL_MARKER_COLOR
            )
            geoms[index].size = (half_length, half_width, height / 2)
        for index, appearance in enumerate(zip(self._materials, self._colors, strict=True)):
            geoms[index].matid, geoms[index].rgba = appearance
        marker, identity = geoms[len(solids) + 1], np.eye(3).ravel()
        mujoco.mjv_initGeom(
            marker,
            geom_types.mjGEOM_CYLINDER,
            GOAL_MARKER_SIZE,
            np.array([*goal, 0]),
            identity,
            GOAL_MARKER_COLOR,
        )
        marker.size = GOAL_MARKER_SIZE
        visual_scene.ngeom = len(solids) + 2

        image = np.empty((MASK_SIZE, MASK_SIZE, 3), np.uint8)
        viewport = mujoco.MjrRect(0, 0, MASK_SIZE, MASK_SIZE)
        mujoco.mjr_render(viewport, visual_scene, render_context.context)
        mujoco.mjr_readPixels(image, None, viewport, render_context.context)
        return image[::-1].copy()
