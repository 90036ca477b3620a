"""A 640×480 camera on the simulated robot, rendered by MuJoCo with OpenGL.

It uses none of the image preprocessor's geometry code, so tests use it as an independent reference.
"""

import math
from collections.abc import Callable, Iterator

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.pinhole import Camera
from latentnav.runtime.perception.preprocessor import CameraConfig, ImagePreprocessor
from latentnav.runtime.watchdog import Reading, Safety, Status, Watchdog
from latentnav.sim.rgb_camera import create_gl_context
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.schema import Box, Cylinder, Scene

SCENE_TEMPLATE = """
<mujoco>
  <statistic extent="1"/>
  <visual>
    <global offwidth="{width}" offheight="{height}"/>
    <quality shadowsize="0" offsamples="0" numslices="32" numstacks="1" numquads="1"/>
    <map znear="0.05" zfar="100"/>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.2 0.2 0.2" specular="0 0 0"/>
  </visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="16" height="16"
             rgb1="0.3 0.55 0.25" rgb2="0.6 0.55 0.45"/>
    <material name="tiles" texture="tiles" texuniform="true" specular="0"/>
  </asset>
  <worldbody>
    <light type="directional" dir="0.4 0.3 -1" diffuse="0.5 0.5 0.5" castshadow="false"/>
    <camera fovy="{fovy}"/>
    <geom type="plane" size="60 60 30" material="tiles"/>
    {obstacles}
  </worldbody>
</mujoco>
"""
DEPTH_RANGE = 10.0  # m; beyond it there is no reading
TO_OPENGL = np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]])  # its camera has x right and y up


class RenderedCamera:
    """Renders a scene's obstacles, blue and static, with a centered pinhole and no robot."""

    def __init__(self, scene: Scene, camera_config: CameraConfig, training_camera: Camera) -> None:
        (width, height), mounting = camera_config.lens.size, camera_config.mounting
        fovy = math.degrees(2 * math.atan(height / 2 / camera_config.lens.focal_lengths[1]))
        obstacles = "".join(map(_format_geom, scene.obstacles))
        xml = SCENE_TEMPLATE.format(width=width, height=height, fovy=fovy, obstacles=obstacles)
        self._gl = create_gl_context("a rendered camera")
        self._model = mujoco.MjModel.from_xml_string(xml)
        self._data = mujoco.MjData(self._model)
        mujoco.mj_forward(self._model, self._data)
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene, self._view = mujoco.MjvScene(self._model, 1000), mujoco.MjvCamera()
        self._view.type, self._view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._viewport, self._training_camera = mujoco.MjrRect(0, 0, width, height), training_camera
        self._offset = np.subtract(mounting.position, training_camera.position)
        angles = (mounting.roll, mounting.pitch, mounting.yaw)
        self._rotation = Rotation.from_euler("xyz", angles).as_matrix() @ TO_OPENGL

    def __enter__(self) -> RenderedCamera:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.free()
        self._gl.free()

    def render_rgbd(self, position: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an (H, W, 3) uint8 RGB image and (H, W) depths in m, NaN where out of range.

        Args:
            position: (3,) the training camera's position in m, in the world frame.
            axes: (3, 3) the training camera's axes, as `Simulator.get_camera_pose` returns them.
        """
        model, data, viewport = self._model, self._data, self._viewport
        trunk_rotation = axes @ self._training_camera.axes.T
        data.cam_xpos[0], data.cam_xmat[0] = (
            position + trunk_rotation @ self._offset,
            (trunk_rotation @ self._rotation).ravel(),
        )
        categories = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._view, categories, self._scene
        )
        rgb = np.empty((viewport.height, viewport.width, 3), np.uint8)
        depth_buffer = np.empty(rgb.shape[:2], np.float32)
        mujoco.mjr_render(viewport, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, depth_buffer, viewport, self._context)
        near, far = model.vis.map.znear, model.vis.map.zfar
        depth = near / (1 - depth_buffer[::-1] * (1 - near / far))
        return rgb[::-1].copy(), np.where(depth < DEPTH_RANGE, depth, np.nan)


def run_with_rendered_camera(
    simulator: Simulator,
    navigator: Navigator,
    preprocessor: ImagePreprocessor,
    corrupt: Callable[[np.ndarray], np.ndarray] = lambda image: image,
) -> Iterator[Status]:
    """Steer by rendered images under the watchdog, and yield its status before each step.

    The simulator detects arrival, because the watchdog's goal radius is half of the scene's.
    `corrupt` modifies each image before it is preprocessed.
    """
    watchdog = Watchdog(navigator, Safety(goal_radius=simulator.scene.goal_radius / 2))
    with RenderedCamera(
        simulator.scene, preprocessor.camera_config, preprocessor.training_camera
    ) as camera:
        while simulator.outcome is None:
            frame, (rgb, depth) = simulator.frame, camera.render_rgbd(*simulator.get_camera_pose())
            image = (
                depth if isinstance(preprocessor.camera_config.obstacles, HeightThreshold) else rgb
            )
            now = simulator.step_count * watchdog.period
            try:
                mask = Reading(preprocessor.mask(corrupt(image), frame.tilt), now)
            except ValueError as error:
                mask = Reading(None, now, str(error))
            goal, tilt = Reading(frame.goal, now), Reading(frame.tilt, now)
            command, status = watchdog.step(now, mask, goal, tilt)
            yield status
            simulator.step(command)


def _format_geom(obstacle: Box | Cylinder) -> str:
    if isinstance(obstacle, Box):
        half_sizes, yaw, geom_type = [side / 2 for side in obstacle.size], obstacle.yaw, "box"
    else:
        half_sizes, yaw, geom_type = [obstacle.radius, obstacle.height / 2], 0, "cylinder"
    (x, y), size = obstacle.position, " ".join(map(str, half_sizes))
    return (
        f'<geom type="{geom_type}" size="{size}" pos="{x} {y} {half_sizes[-1]}" '
        f'euler="0 0 {math.degrees(yaw)}" rgba="0.1 0.25 0.9 1"/>'
    )
