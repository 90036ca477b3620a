"""Episodes rendered from given poses of an upright robot, without a gait simulation."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from helpers.builders import CAMERA, make_episode, make_scene
from latentnav.rl.world_model.filtering import to_tensors
from latentnav.sim.raycast import cast_mask
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.task.scenes.geometry import pack_obstacles
from latentnav.task.types import MASK_SIZE, Episode, Outcome, tree_index


def render_obstacle_mask(obstacles, pose=(0, 0, 0), time=0.0):
    rotation = Rotation.from_euler("z", pose[2]).as_matrix()
    camera_position = rotation @ CAMERA.position + [*pose[:2], 0]
    packed_obstacles = pack_obstacles(obstacles, time)
    return cast_mask(
        packed_obstacles,
        camera_position,
        rotation @ CAMERA.axes,
        CAMERA.compute_focal_length(MASK_SIZE),
    )


def make_kinematic_episode(obstacles, poses):
    """Return an episode whose commands equal its ego-motion, as `use_identity_motion` assumes."""
    poses = np.array(poses, float)
    pose_deltas = np.diff(poses, axis=0, prepend=poses[:1])
    translations = (pose_deltas[:, 0] + 1j * pose_deltas[:, 1]) * np.exp(
        -1j * (poses - pose_deltas)[:, 2]
    )
    motion = np.column_stack([translations.real, translations.imag, pose_deltas[:, 2]])
    frames = make_episode(
        len(poses) - 1,
        mask=[
            render_obstacle_mask(obstacles, pose, CONTROL_DT * step)
            for step, pose in enumerate(poses)
        ],
        pose=poses,
        motion=motion,
        command=motion,
        goal=np.zeros((len(poses), 2)),  # too close to correct the odometry
        tilt=np.zeros((len(poses), 2)),
        contact=np.zeros(len(poses)),
    ).frames
    return Episode(make_scene(obstacles=obstacles), frames, Outcome.TIMEOUT)


def use_identity_motion(model):
    model.predict_ego_motion = lambda _, command: command
    return model


@torch.no_grad()
def compute_final_belief(model, episode):
    belief = model.create_initial_belief(1)
    for step in range(episode.steps + 1):
        belief = model.observe(
            belief, to_tensors(tree_index(episode.frames.observation, [step]), "cpu")
        )
    return belief
