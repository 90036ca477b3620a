import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from helpers.builders import make_cylinder, make_episode, make_logged_episode, make_scene
from latentnav.evaluation.visualization import episode_player
from latentnav.evaluation.visualization.episode_player import (
    PANEL_WIDTH,
    compute_goal_positions,
    compute_poses,
    render_episode_frames,
    write_episode_animation,
)
from latentnav.evaluation.visualization.trajectories import OBSTACLE_COLOR


def test_poses_and_goal_positions_are_integrated_from_odometry():
    right_angle = math.pi / 2
    motion = np.array([[9, 9, 9], [1, 0, right_angle], [2, 0, 0]])
    poses = compute_poses(make_logged_episode(2).frames._replace(motion=motion))
    np.testing.assert_allclose(
        poses, [[0, 0, 0], [1, 0, right_angle], [1, 2, right_angle]], atol=1e-9
    )
    goals = np.array([[2, right_angle], [math.hypot(1, 2), math.atan2(1, 2)], [1, right_angle]])
    np.testing.assert_allclose(compute_goal_positions(poses, goals), [[0, 2]] * 3, atol=1e-9)


def test_mask_is_upright_and_dynamic_obstacle_is_redrawn():
    masks = np.zeros((2, 64, 64))
    masks[1, :32, :32] = 1
    episode = make_episode(1, mask=masks, pose=np.zeros((2, 3)), goal=[[1, 0]] * 2)
    dynamic_obstacle = make_cylinder(-1, 1, path=[(0, -1, 1), (0.25, 2, 1)])
    first, second = map(
        np.asarray,
        render_episode_frames(
            replace(episode, scene=make_scene(obstacles=[dynamic_obstacle])), "", [0, 1]
        ),
    )
    quadrant_pixels = np.ix_([110, 250], [90, 230])
    assert (second[quadrant_pixels][..., 0] < 128).tolist() == [[True, False], [False, False]]
    assert (first[quadrant_pixels] > 128).all()
    before, after = (
        np.nonzero((image[:, PANEL_WIDTH:] == ImageColor.getrgb(OBSTACLE_COLOR)).all(-1))[1]
        for image in (first, second)
    )
    assert np.median(after) - np.median(before) == pytest.approx(3 / 4 * 258, abs=10)
    assert len(after) == pytest.approx(len(before), rel=0.1)


def test_long_gif_is_subsampled_and_keeps_speed_and_last_frame(tmp_path, monkeypatch):
    def render_numbered_frames(episode, title, frame_indices):
        return (Image.new("RGB", (2, 2), (32 * index, 0, 0)) for index in frame_indices)

    monkeypatch.setattr(episode_player, "MAX_GIF_FRAMES", 3)
    monkeypatch.setattr(episode_player, "render_episode_frames", render_numbered_frames)
    assert write_episode_animation(tmp_path / "a.gif", make_logged_episode(7), "", speed=1) == 4
    with Image.open(tmp_path / "a.gif") as gif:
        gif.seek(3)
        assert (gif.convert("RGB").getpixel((0, 0))[0], gif.info["duration"]) == (32 * 7, 750)
