"""The committed bundle in closed loop, on scenes that it was not trained on."""

import json
from functools import partial

import numpy as np
import pytest

from helpers.bundles import COMMITTED_BUNDLE
from latentnav.evaluation.agents import BundleAgent, load_bundle_agent
from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.evaluation.runner import generate_suite_scenes
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.pinhole import Camera
from latentnav.sim.raycast import cast_mask
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scenes.geometry import compute_obstacle_distance, pack_obstacles
from latentnav.task.se2 import compose_poses, convert_to_polar, transform_to_local

SCENES = generate_suite_scenes("blocked", 20, seed=1)


class BlankMaskAgent(BundleAgent):
    def act(self, running, frames):
        return super().act(running, frames._replace(mask=np.zeros_like(frames.mask)))


def count_clean_successes(agent_class):
    episode_specs = [EpisodeSpec(scene, seed) for seed, scene in enumerate(SCENES)]
    episodes = run_episode_batch(
        partial(agent_class, COMMITTED_BUNDLE),
        load_bundle_agent(COMMITTED_BUNDLE).camera,
        episode_specs,
    )
    return sum(EpisodeMetrics.from_episode(episode).clean_success for episode in episodes)


@pytest.mark.slow
def test_policy_avoids_obstacles_and_fails_with_a_blank_mask():
    assert count_clean_successes(BundleAgent) >= 19
    assert count_clean_successes(BlankMaskAgent) <= 10  # a curved path can miss a small obstacle


def run_disc_episode(scene, time_constant):
    """Return whether a disc that tracks commands with a first-order lag reaches the goal."""
    manifest = json.loads((COMMITTED_BUNDLE / "manifest.json").read_text())
    camera, navigator = Camera(**manifest["camera"]), Navigator(COMMITTED_BUNDLE)
    obstacles, pose, velocity = pack_obstacles(scene.obstacles), np.array(scene.start), np.zeros(3)
    for _ in range(int(4 * scene.time_limit)):
        goal = convert_to_polar(*transform_to_local(pose, *np.array(scene.goal)))
        if goal[0] < scene.goal_radius or compute_obstacle_distance(obstacles, *pose[:2]) < 0.25:
            return goal[0] < scene.goal_radius
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        camera_position = rotation @ camera.position + (*pose[:2], 0)
        mask = cast_mask(
            obstacles, camera_position, rotation @ camera.axes, camera.compute_focal_length(64)
        )
        target_velocity = navigator.step(mask, goal, (0, 0)) * manifest["velocity_per_command"]
        velocity += (target_velocity - velocity) * 0.25 / (0.25 + time_constant)
        pose = compose_poses(pose, velocity * 0.25)
    return False


@pytest.mark.parametrize("time_constant", [0.0, 0.3])
@pytest.mark.slow
def test_policy_steers_a_disc_robot_built_from_the_manifest(time_constant):
    assert sum(run_disc_episode(scene, time_constant) for scene in SCENES) >= 19
