"""Recovery of an episode's noise-free goal, for rewards and metrics."""

from dataclasses import replace

import numpy as np

from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.se2 import convert_to_polar, transform_to_local
from latentnav.task.types import Episode


def restore_true_goal(episode: Episode) -> Episode:
    """Recompute `frames.goal` from the scene and the poses, if the goal was observed with noise.

    The noise can exceed the progress of one step, so it would dominate the progress reward.
    """
    scene, frames = episode.scene, episode.frames
    if not (scene and scene.flaws and scene.flaws.goal_noise) or frames.pose is None:
        return episode
    goal_positions = np.array(
        [scene.get_goal_position(step * CONTROL_DT) for step in range(len(frames.pose))]
    )
    goal_in_robot = transform_to_local(frames.pose, *goal_positions.T)
    goal = np.stack(convert_to_polar(*goal_in_robot), -1).astype(np.float32)
    return replace(episode, frames=frames._replace(goal=goal))
