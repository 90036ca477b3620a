from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.builders import CAMERA, make_box, make_scene
from helpers.dataset_files import make_arc_episode
from latentnav.data.plausibility import (
    ViolationCause,
    find_jumps,
    require_plausible_motion,
    require_plausible_stored_episode,
)
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.randomization import Perturbations
from latentnav.task.scripted_agents import GoalSeekingAgent
from latentnav.utils.exceptions import FormatError

SCENES = {
    "fall": make_scene(obstacles=(make_box(3, 0, size=(1, 3, 2), path=((0, 3, 0), (6, -3, 0))),)),
    "thrown": make_scene(
        obstacles=(make_box(3, 0, size=(1, 3, 2), path=((0, 23, 0), (6, -37, 0))),)
    ),
    "moving goal": make_scene(goal_path=((0, 3, 0), (1, 3, 0), (1.1, -9, 4)), time_limit=3),
    "noisy sensors": make_scene(
        goal_radius=0,
        time_limit=10,
        flaws=Perturbations(goal_noise=0.5, tilt_noise=0.5, gain=(2, 2, 2)),
    ),
}


def get_jump_indices(frames):
    return {jump.frame_index for jump in find_jumps(frames, None)}


@pytest.mark.parametrize("name", SCENES)
def test_simulated_episode_is_plausible(name):
    (episode,) = run_episode_batch(GoalSeekingAgent, CAMERA, [EpisodeSpec(SCENES[name], 1)])
    assert (episode.outcome == "fall") == (name in ("fall", "thrown"))
    require_plausible_motion(episode.frames, episode.scene, name, dict.fromkeys(ViolationCause, ""))


def test_stored_episode_is_checked_only_without_a_scene():
    episode = make_arc_episode(20)
    episode.frames.pose[7:, 0] += 3
    require_plausible_stored_episode(replace(episode, scene=make_scene()), "simulated")
    with pytest.raises(FormatError, match="imported, frame 7: pose jumps"):
        require_plausible_stored_episode(episode, "imported")


@settings(max_examples=30)
@given(st.floats(0, 2.4), st.floats(0.01, 3), st.floats(-3, 3), st.integers(0, 40))
def test_smooth_motion_is_plausible(speed, turn_rate, initial_yaw, step_count):
    episode = make_arc_episode(step_count, 4, speed, turn_rate, (3, 0.1), initial_yaw)
    require_plausible_stored_episode(episode, "arc")
    assert not get_jump_indices(episode.frames)


def test_sustained_running_speed_is_plausible():
    assert not get_jump_indices(make_arc_episode(20, speed=4.5, goal=(60, 0)).frames)


@settings(max_examples=30)
@given(st.integers(1, 20), st.floats(0.8, 50), st.floats(-3.2, 3.2))
def test_find_jumps_locates_a_pose_reset(index, length, direction):
    frames = make_arc_episode(20).frames
    frames.pose[index:, :2] += length * np.array([np.cos(direction), np.sin(direction)])
    assert get_jump_indices(frames) == {index}


@pytest.mark.parametrize(
    ("field", "index", "offset"),
    [
        ("goal", np.s_[7:, 0], 2),
        ("goal", np.s_[7:, 1], 2),
        ("pose", np.s_[7:, 2], 2),
        ("tilt", np.s_[6, 1], 1.3),
        ("motion", np.s_[7, 0], -2.85),
    ],
)
def test_find_jumps_locates_a_reset_from_a_single_field(field, index, offset):
    frames = make_arc_episode(20).frames._replace(motion=np.zeros((21, 3)))
    getattr(frames, field)[index] += offset
    assert get_jump_indices(frames) == {7}


def test_earlier_contact_does_not_excuse_a_jump_in_a_log():
    frames = make_arc_episode(20).frames._replace(contact=np.arange(21) == 6)
    frames.pose[7:, 0] += 2
    assert get_jump_indices(frames) == {7}


def test_noisy_goal_detector_is_not_a_jump():
    frames = make_arc_episode(2000, goal=(20, 0)).frames
    frames.goal[:] += np.random.default_rng(0).normal(0, (0.5, 0.05), (2001, 2))
    assert not get_jump_indices(frames)


@pytest.mark.parametrize(
    ("field", "scale", "message"),
    [
        ("goal", (1, 57.3), "goal bearing is 24, outside"),
        ("goal", (-1, 1), "goal distance is -9.85 m"),
        ("goal", (100, 1), "goal typically moves by 9.89"),
        ("pose", (100, 100, 1), "pose typically moves by 10 m"),
        ("pose", (1, 1, 57.3), "pose typically turns by 2.8"),
        ("tilt", 57.3, "tilt is 4.58, outside"),
        ("tilt", 20, "starts fallen"),
    ],
)
def test_wrong_units_are_rejected(field, scale, message):
    episode = make_arc_episode(12)
    frames = episode.frames._replace(**{field: getattr(episode.frames, field) * scale})
    with pytest.raises(FormatError, match=f"arc, frame 0: .*{message}"):
        require_plausible_stored_episode(replace(episode, frames=frames), "arc")
