"""OpenGL rendering of a recording, with an overlay of the robot's mask, time and outcome.

The camera follows the robot at a fixed azimuth, so that the view does not rotate when the robot
turns.
"""

import math
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter1d

from latentnav.evaluation.visualization.recorder import Recording
from latentnav.evaluation.visualization.render_scene import (
    LIGHT_DIRECTION,
    LIGHT_NAME,
    OBSTACLE_GROUP,
    build_render_model,
)
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.schema import Scene, interpolate_path
from latentnav.task.types import MASK_SIZE, Episode
from latentnav.utils.progress import show_progress

OVERLAY_BACKGROUND, OVERLAY_FOREGROUND = (18, 38, 58), (255, 255, 255)


CAMERA_DISTANCE, CAMERA_ELEVATION = 5.4, -38.0  # m; degrees
# Degrees from the goal direction, in order of preference.
AZIMUTH_OFFSETS = (35, 20, 50, 0, -20, 70, -40, 90, -65)
KNEE_HEIGHT = 0.35  # m
OCCLUSION_SAMPLE_COUNT = 60  # positions along the path


SMOOTHING_SIGMA = 1.5  # s, of the Gaussian filter on the camera's path
DOT_SPACING, MAX_DOTS = 0.16, 500  # m along the trail; older dots are dropped
DOT_SIZE, DOT_COLOR = np.array([0.035, 0.004, 0]), np.array([0.05, 0.47, 0.78, 1], np.float32)


def render_video(
    gl_context: Any,
    recording: Recording,
    ticks: np.ndarray,
    size: tuple[int, int],
    speed: float,
    final_frame_repeats: int = 0,
) -> Iterator[Image.Image]:
    """Yield the RGB frames of a video of the recording.

    Args:
        gl_context: An OpenGL context from `create_gl_context`.
        recording: The recorded episode.
        ticks: Indices of the physics steps to render, from `Recording.sample_ticks`.
        size: (width, height) in pixels.
        speed: Playback speed relative to real time, which the caption shows.
        final_frame_repeats: Number of extra copies of the last frame.
    """
    episode, positions = recording.episode, recording.trunk_positions
    smoothed_path = gaussian_filter1d(
        positions, SMOOTHING_SIGMA / recording.times[1], axis=0, mode="nearest"
    )
    dot_ticks = compute_trail_ticks(smoothed_path)
    gl_context.make_current()  # an RGB camera may have made its own context current
    renderer = _SceneRenderer(recording, smoothed_path, *size)
    with show_progress("rendering", len(ticks)) as progress_bar:
        for tick in ticks:
            time, is_last = recording.times[tick], tick == ticks[-1]
            trail = smoothed_path[dot_ticks[dot_ticks <= tick][-MAX_DOTS:]]
            image = renderer.render_frame(time, recording.qpos[tick], smoothed_path[tick], trail)
            draw_overlay(
                image, episode, episode.steps if is_last else int(time / CONTROL_DT), speed
            )
            progress_bar.advance()
            yield image
    yield from [image] * final_frame_repeats


def compute_frame_size(width: int) -> tuple[int, int]:
    """Return a (width, height) near 16:9, in the multiples of 16 that video encoders require."""
    return 16 * round(width / 16), 16 * round(width * 9 / 256)


def compute_trail_ticks(positions: np.ndarray) -> np.ndarray:
    """Return the tick indices at which the path length passes each multiple of DOT_SPACING."""
    path_lengths = np.linalg.norm(np.diff(positions, axis=0), axis=1).cumsum()
    return np.unique(path_lengths // DOT_SPACING, return_index=True)[1]


def select_unoccluded_view(
    model: mujoco.MjModel, scene: Scene, path: np.ndarray
) -> mujoco.MjvCamera:
    """Return the camera in which static obstacles least often occlude the robot.

    `path` holds the robot's (T, 2) world-frame positions in m.
    """
    data, groups = mujoco.MjData(model), np.zeros(mujoco.mjNGROUP, np.uint8)
    mujoco.mj_kinematics(model, data)
    groups[OBSTACLE_GROUP] = 1
    knee_positions = [
        np.append(position, KNEE_HEIGHT)
        for position in path[:: max(len(path) // OCCLUSION_SAMPLE_COUNT, 1)]
    ]

    def count_occlusions(azimuth: float) -> int:
        yaw, pitch = math.radians(azimuth), math.radians(-CAMERA_ELEVATION)
        to_camera = np.array([-math.cos(yaw), -math.sin(yaw), math.tan(pitch)])
        return sum(
            mujoco.mj_ray(model, data, knee, to_camera, groups, 1, -1, None) >= 0
            for knee in knee_positions
        )

    dx, dy = np.subtract(scene.goal, scene.start[:2])
    camera = mujoco.MjvCamera()
    camera.distance, camera.elevation = CAMERA_DISTANCE, CAMERA_ELEVATION
    camera.azimuth = min(
        (math.degrees(math.atan2(dy, dx)) + offset for offset in AZIMUTH_OFFSETS),
        key=count_occlusions,
    )
    return camera


def draw_overlay(image: Image.Image, episode: Episode, step: int, speed: float) -> None:
    """Draw the mask and the caption of control step `step` onto `image`, in place."""
    inset_size = MASK_SIZE // 2 * max(2, image.height // 96)  # about a third of the height
    margin, text_size = inset_size // 12, max(10, inset_size // 8)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(text_size)
    line_height = round(1.6 * text_size)

    left = margin + 2  # the goal lies ahead and to the right
    draw.rectangle(
        (left - 2, margin - 2, left + inset_size + 1, margin + inset_size + line_height),
        OVERLAY_BACKGROUND,
    )
    obstacles = Image.fromarray(episode.frames.mask[step] > 0)
    image.paste(
        OVERLAY_FOREGROUND,
        (left, margin),
        obstacles.resize((inset_size, inset_size), Image.Resampling.NEAREST),
    )
    draw.text(
        (left + inset_size / 2, margin + inset_size + line_height / 2),
        "robot's view",
        OVERLAY_FOREGROUND,
        font,
        anchor="mm",
    )

    text, center_y = format_caption(episode, step, speed), image.height - margin - line_height / 2
    right = 3 * margin + draw.textlength(text, font)
    draw.rectangle(
        (margin, center_y - line_height / 2, right, center_y + line_height / 2), OVERLAY_BACKGROUND
    )
    draw.text((2 * margin, center_y), text, OVERLAY_FOREGROUND, font, anchor="lm")


def format_caption(episode: Episode, step: int, speed: float) -> str:
    state = (
        episode.outcome if step == episode.steps else f"{episode.frames.goal[step, 0]:.1f} m to go"
    )
    contact_note = ", after contact" if np.any(episode.frames.contact[: step + 1]) else ""
    return f"{speed:g}x speed   {step * CONTROL_DT:.0f} s   {state}{contact_note}"


class _SceneRenderer:
    def __init__(self, recording: Recording, path: np.ndarray, width: int, height: int) -> None:
        scene = recording.scene
        self._scene, self._viewport = scene, mujoco.MjrRect(0, 0, width, height)
        self._model = build_render_model(scene, width, height, recording.robot)
        self._data = mujoco.MjData(self._model)
        self._visual_scene = mujoco.MjvScene(self._model, self._model.ngeom + MAX_DOTS)
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._camera = select_unoccluded_view(self._model, scene, path)

    def render_frame(
        self, time: float, qpos: np.ndarray, focus: np.ndarray, trail: np.ndarray
    ) -> Image.Image:
        model, data, visual_scene, viewport = (
            self._model,
            self._data,
            self._visual_scene,
            self._viewport,
        )
        obstacle_positions = [
            interpolate_path(obstacle.path, time)
            for obstacle in self._scene.obstacles
            if obstacle.path
        ]
        goal = self._scene.get_goal_position(time)
        data.qpos, data.mocap_pos[-len(obstacle_positions) - 1 :, :2] = (
            qpos,
            [*obstacle_positions, goal],
        )
        # Snap the light to a 2 m grid, because shadows flicker whenever it moves.
        light_target = np.append(2 * np.round(focus / 2), 0)
        model.light(LIGHT_NAME).pos = light_target - 15 * np.array(LIGHT_DIRECTION)
        self._camera.lookat = (*focus, 0.75)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        all_categories = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._camera, all_categories, visual_scene
        )
        for dot, position in zip(visual_scene.geoms[visual_scene.ngeom :], trail, strict=False):
            geom_type, identity = mujoco.mjtGeom.mjGEOM_CYLINDER, np.eye(3).ravel()
            mujoco.mjv_initGeom(
                dot, geom_type, DOT_SIZE, np.append(position, 0), identity, DOT_COLOR
            )
        visual_scene.ngeom += len(trail)

        pixels = np.empty((viewport.height, viewport.width, 3), np.uint8)
        mujoco.mjr_render(viewport, visual_scene, self._context)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return Image.fromarray(pixels[::-1])
