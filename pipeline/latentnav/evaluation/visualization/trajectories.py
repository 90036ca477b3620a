"""Top-down plots of scenes and robot trajectories, in the world frame in meters."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle

from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.task.robot_spec import CONTROL_DT, ROBOT_RADIUS
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.scenes.schema import Obstacle, Scene
from latentnav.utils.io import write_atomically

COLUMN_COUNT = 5
PRIORITY_FAILURE_COUNT = 2
SUCCESS_COLOR = "#0072b2"
FAILURE_COLOR = "#d55e00"
OBSTACLE_COLOR = "#8c8c8c"
GOAL_COLOR = "#009e73"

ScoredEpisode = tuple[Scene, EpisodeMetrics]


def draw_obstacles(axes: Axes, obstacles: Iterable[Obstacle], time: float = 0.0) -> list[Patch]:
    """Draw the obstacles' footprints at `time` in s, and return the added patches."""
    patches = []
    for solid in pack_obstacles(obstacles, time):
        x, y, half_length, half_width = (
            solid[name] for name in ("x", "y", "half_length", "half_width")
        )
        yaw = math.degrees(math.atan2(solid["sin"], solid["cos"]))
        patch = (
            Circle((x, y), half_length)
            if solid["round"]
            else Rectangle(
                (x - half_length, y - half_width),
                2 * half_length,
                2 * half_width,
                angle=yaw,
                rotation_point="center",
            )
        )
        # Snapping to pixels would erase thin walls. The outline hides seams between boxes.
        patch.set(color=OBSTACLE_COLOR, linewidth=0.3, snap=False)
        patches.append(axes.add_patch(patch))
    return patches


def draw_scene(axes: Axes, scene: Scene) -> None:
    """Draw the obstacles, the goal, their paths and the robot's start pose at time 0."""
    draw_obstacles(axes, scene.obstacles)
    for path in filter(None, [*(obstacle.path for obstacle in scene.obstacles), scene.goal_path]):
        axes.plot(*np.array(path)[:, 1:].T, ":", color=OBSTACLE_COLOR)
    x, y, yaw = scene.start
    axes.add_patch(
        Circle(scene.get_goal_position(0), max(scene.goal_radius, 0.1), color=GOAL_COLOR, alpha=0.6)
    )
    axes.add_patch(Circle((x, y), ROBOT_RADIUS, fill=False))
    axes.plot([x, x + 0.5 * math.cos(yaw)], [y, y + 0.5 * math.sin(yaw)], "k", linewidth=1)
    axes.set_aspect("equal")


def draw_trajectory(axes: Axes, scene: Scene, metrics: EpisodeMetrics) -> None:
    """Draw a scene and one episode's trajectory, colored by whether it was a clean success."""
    draw_scene(axes, scene)
    color = SUCCESS_COLOR if metrics.clean_success else FAILURE_COLOR
    axes.plot(*metrics.trajectory.T, color=color, linewidth=1.5)
    positions = np.vstack([metrics.trajectory, scene.goal])
    center, half_extent = (
        (positions.min(0) + positions.max(0)) / 2,
        np.ptp(positions, axis=0).max() / 2 + 1.5,
    )
    axes.set(
        xlim=(center[0] - half_extent, center[0] + half_extent),
        ylim=(center[1] - half_extent, center[1] + half_extent),
    )
    outcome_label = f"{metrics.outcome}{' after contact' if metrics.contact else ''}"
    title = f"{scene.id}: {outcome_label}, {metrics.steps * CONTROL_DT:.0f} s"
    axes.set_title(title, fontsize=9, color=color, parse_math=False)
    axes.tick_params(labelsize=7)


def plot_trajectories(path: Path, suites: Mapping[str, Sequence[ScoredEpisode]]) -> None:
    """Plot one row per suite to `path`: its first failures, then its other episodes in order."""
    figure = Figure(figsize=(2.8 * COLUMN_COUNT, 2.9 * len(suites) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(suites), COLUMN_COUNT)
    for row, episodes in enumerate(suites.values()):
        failures = [i for i, (_, metrics) in enumerate(episodes) if not metrics.clean_success]
        order = list(dict.fromkeys([*failures[:PRIORITY_FAILURE_COUNT], *range(len(episodes))]))
        for column, index in enumerate(order[:COLUMN_COUNT]):
            draw_trajectory(figure.add_subplot(grid[row, column]), *episodes[index])
    figure.supxlabel("Metres. The ring is the robot at its start; the goal is green.", fontsize=9)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=90)
