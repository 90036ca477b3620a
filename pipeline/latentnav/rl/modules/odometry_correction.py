"""Goal-based odometry correction, which uses a stationary goal as a landmark.

Without it, a gait that is 15% slow makes walls appear to move, and smears the costmap.
"""

import torch
from torch import Tensor

from latentnav.rl.modules.transforms import SE2

# The fraction of the residual that is corrected per step. A higher gain amplifies goal noise.
CORRECTION_GAIN = 0.3
# A moving goal is mistaken for ego-motion, so the correction is limited to plausible gait errors.
MAX_CORRECTION_FRACTION = 0.3  # of the predicted motion
MAX_CORRECTION_OFFSET = (0.012, 0.012, 0.02)  # m, m and rad per step
GOAL_JUMP_THRESHOLD = 0.5  # m; a residual above this plus distance / 5 indicates a new goal
MIN_GOAL_DISTANCE = 0.3  # m; the bearing of a nearer goal is uninformative


def correct_odometry(motion: Tensor, goal_estimate: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
    """Return the corrected (B, 3) motion and the next (B, 2, 1) goal estimate.

    The radial residual is attributed to translation, and the tangential residual to rotation.

    Args:
        motion: (B, 3) predicted ego-motion of one step: x and y in m, and yaw in rad.
        goal_estimate: (B, 2, 1) smoothed goal position in m, in the robot's previous frame.
        goal: (B, 2) observed distance in m and bearing in rad. NaN disables the correction.
    """
    distance, bearing = goal.chunk(2, -1)
    goal_rotation = SE2.yaw_to_rotation(bearing[..., None])
    goal_direction = goal_rotation[..., :1]
    observed, expected = (
        goal_direction * distance[..., None],
        SE2.from_pose(motion).to_local(goal_estimate),
    )
    residual = expected - observed
    radial, tangential = (goal_rotation.mT @ residual).flatten(1).chunk(2, -1)
    yaw_error = tangential * distance / (distance.square() + 1)
    correction = CORRECTION_GAIN * torch.cat([radial * goal_direction.flatten(1), yaw_error], -1)
    limit = MAX_CORRECTION_FRACTION * motion.abs() + motion.new_tensor(MAX_CORRECTION_OFFSET)
    is_same_goal = (residual.abs().sum(1) < GOAL_JUMP_THRESHOLD + distance / 5) & (
        distance > MIN_GOAL_DISTANCE
    )
    corrected = torch.where(
        is_same_goal, motion + correction.minimum(limit).maximum(-limit), motion
    )
    return corrected, torch.where(
        is_same_goal[..., None], expected - CORRECTION_GAIN * residual, observed
    )
