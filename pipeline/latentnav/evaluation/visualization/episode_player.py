"""Animation of a stored episode: the camera images, a top-down view and the commands."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

from latentnav.evaluation.visualization.trajectories import (
    FAILURE_COLOR,
    GOAL_COLOR,
    SUCCESS_COLOR,
    draw_obstacles,
)
from latentnav.evaluation.visualization.video_writer import GIF_SUFFIX, write_animation
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, ROBOT_RADIUS
from latentnav.task.se2 import compose_poses, convert_to_cartesian
from latentnav.task.types import Episode, Frames
from latentnav.utils.progress import show_progress

PANEL_WIDTH, FRAME_HEIGHT, DPI = 320, 336, 80  # video codecs require multiples of 16 pixels
MARGIN = 1.5  # m around the path
MIN_GOAL_RADIUS = 0.15  # m, for drawing only
MIN_FRAME_DURATION = 0.04  # s; browsers slow down faster GIFs
MAX_GIF_FRAMES = 500  # all frames of a GIF are held in memory
COMMAND_COLORS = {"forward": SUCCESS_COLOR, "left": FAILURE_COLOR, "turn": "#cc79a7"}


class Panel:
    """A subplot that draws its static content once, and updates its animated artists."""

    def update_artists(self, frame_index: int) -> Sequence[Artist]:
        """Update the animated artists for a frame, and return them in drawing order."""
        raise NotImplementedError


class CameraPanel(Panel):
    def __init__(self, axes: Axes, images: np.ndarray, title: str) -> None:
        self._images = images
        self._image = axes.imshow(images[0], interpolation="nearest", animated=True)
        axes.set(title=title, xticks=[], yticks=[], frame_on=False)

    def update_artists(self, frame_index: int) -> Sequence[Artist]:
        self._image.set_data(self._images[frame_index])
        return [self._image]


class TopDownPanel(Panel):
    def __init__(self, axes: Axes, episode: Episode, poses: np.ndarray) -> None:
        scene, frames = episode.scene, episode.frames
        obstacles = scene.obstacles if scene else ()
        self._axes, self._poses, self._contact = axes, poses, frames.contact
        self._goals = None if frames.goal is None else compute_goal_positions(poses, frames.goal)
        self._dynamic_obstacles = [obstacle for obstacle in obstacles if obstacle.path]
        self._dynamic_patches: Sequence[Artist] = []
        draw_obstacles(axes, [obstacle for obstacle in obstacles if not obstacle.path])
        axes.plot(*poses[:, :2].T, ":", color=SUCCESS_COLOR, linewidth=1)
        radius = max(scene.goal_radius if scene else 0, MIN_GOAL_RADIUS)
        self._goal = Circle((0, 0), radius, color=GOAL_COLOR, alpha=0.6, animated=True)
        self._robot = Circle((0, 0), ROBOT_RADIUS, edgecolor="black", animated=True)
        axes.add_patch(self._goal)
        axes.add_patch(self._robot)
        (self._trail,) = axes.plot([], [], color=SUCCESS_COLOR, animated=True)
        (self._heading_line,) = axes.plot([], [], color="black", linewidth=1, animated=True)

        positions = poses[:, :2] if self._goals is None else np.vstack([poses[:, :2], self._goals])
        x, y = (positions.min(0) + positions.max(0)) / 2
        half_extent = np.ptp(positions, axis=0).max() / 2 + MARGIN
        axes.set(
            xlim=(x - half_extent, x + half_extent),
            ylim=(y - half_extent, y + half_extent),
            aspect="equal",
        )
        axes.set_title("from above, m")

    def update_artists(self, frame_index: int) -> Sequence[Artist]:
        for patch in self._dynamic_patches:
            patch.remove()
        self._dynamic_patches = draw_obstacles(
            self._axes, self._dynamic_obstacles, frame_index * CONTROL_DT
        )
        x, y, yaw = self._poses[frame_index]
        in_contact = self._contact is not None and self._contact[frame_index]
        self._robot.set(center=(x, y), facecolor=FAILURE_COLOR if in_contact else "white")
        self._heading_line.set_data([x, x + 0.5 * np.cos(yaw)], [y, y + 0.5 * np.sin(yaw)])
        self._trail.set_data(*self._poses[: frame_index + 1, :2].T)
        self._goal.set_visible(self._goals is not None)
        if self._goals is not None:
            self._goal.set_center(tuple(self._goals[frame_index]))
        return [*self._dynamic_patches, self._goal, self._trail, self._robot, self._heading_line]


class CommandPanel(Panel):
    def __init__(self, axes: Axes, commands: np.ndarray) -> None:
        times = np.arange(len(commands)) * CONTROL_DT
        for (name, color), values in zip(COMMAND_COLORS.items(), commands.T, strict=True):
            axes.plot(times, values, color=color, label=name)
        limit = 1.1 * max(MAX_SPEED, np.abs(commands).max())
        axes.set(title="command, over seconds", ylim=(-1.25 * limit, limit), box_aspect=1)
        axes.legend(loc="lower center", ncols=3, frameon=False, handlelength=1, columnspacing=1)
        self._cursor = axes.axvline(0, color="black", linewidth=1, animated=True)

    def update_artists(self, frame_index: int) -> Sequence[Artist]:
        self._cursor.set_xdata([frame_index * CONTROL_DT] * 2)
        return [self._cursor]


def compute_poses(frames: Frames[np.ndarray]) -> np.ndarray | None:
    """Return the (N, 3) recorded poses, or else integrate the odometry from the origin."""
    if frames.pose is not None or frames.motion is None:
        return frames.pose
    return np.array(list(accumulate(frames.motion[1:], compose_poses, initial=np.zeros(3))))


def compute_goal_positions(poses: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Convert (N, 2) goals given as (distance, bearing) from `poses` to world-frame (x, y)."""
    return poses[:, :2] + np.stack(convert_to_cartesian(goals[:, 0], goals[:, 1] + poses[:, 2]), -1)


def colorize_masks(masks: np.ndarray) -> np.ndarray:
    """Convert masks to RGB: free space is light gray, and each label has its own dark gray."""
    gray_levels = np.r_[220, np.linspace(60, 170, masks.max(initial=1))].astype(np.uint8)
    return np.broadcast_to(gray_levels[masks][..., None], (*masks.shape, 3))


def render_episode_frames(
    episode: Episode, title: str, frame_indices: Sequence[int]
) -> Iterator[Image.Image]:
    """Yield an RGB image for each of `frame_indices`."""
    frames, poses = episode.frames, compute_poses(episode.frames)
    panel_count = 2 + (frames.rgb is not None) + (poses is not None)
    size = (panel_count * PANEL_WIDTH / DPI, FRAME_HEIGHT / DPI)
    figure = Figure(figsize=size, dpi=DPI)
    side_margin = 0.06 / panel_count
    figure.subplots_adjust(
        left=side_margin, right=1 - side_margin, bottom=0.08, top=0.85, wspace=0.2
    )
    canvas, axes = FigureCanvasAgg(figure), iter(figure.subplots(1, panel_count))
    panels: list[Panel] = []
    if frames.rgb is not None:
        panels.append(CameraPanel(next(axes), frames.rgb, "camera"))
    panels.append(CameraPanel(next(axes), colorize_masks(frames.mask), "mask"))
    if poses is not None:
        panels.append(TopDownPanel(next(axes), episode, poses))
    panels.append(CommandPanel(next(axes), frames.command))
    figure.suptitle(title, x=0.01, ha="left", parse_math=False)
    time_label = figure.text(0.99, 0.98, "", ha="right", va="top", size="large", animated=True)

    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for frame_index in frame_indices:
        canvas.restore_region(background)
        time_label.set_text(f"{frame_index * CONTROL_DT:.2f} s")
        for artist in (
            time_label,
            *(artist for panel in panels for artist in panel.update_artists(frame_index)),
        ):
            figure.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def write_episode_animation(path: Path, episode: Episode, title: str, speed: float) -> int:
    """Write an animation at `speed` times real time, and return its number of frames.

    Frames are skipped to respect MIN_FRAME_DURATION and, for a GIF, MAX_GIF_FRAMES. The final frame
    is always included.
    """
    stride = math.ceil(MIN_FRAME_DURATION * speed / CONTROL_DT)
    if path.suffix.lower() == GIF_SUFFIX:
        stride = max(stride, math.ceil(episode.steps / MAX_GIF_FRAMES))
    frame_indices = [*range(0, episode.steps, stride), episode.steps]

    def render_with_progress() -> Iterator[Image.Image]:
        with show_progress("drawing", len(frame_indices)) as progress_bar:
            for image in render_episode_frames(episode, title, frame_indices):
                yield image
                progress_bar.advance()

    write_animation(path, render_with_progress(), stride * CONTROL_DT / speed)
    return len(frame_indices)
