"""An import converts alignment, units and rate, or raises an error that names the option."""

import json

import h5py
import numpy as np
import pytest

from helpers.dataset_files import (
    concatenate_arrays,
    make_arc_episode,
    make_flat_d4rl_arrays,
    make_foreign_episode,
    make_robomimic_arrays,
    omit_arrays,
    save_arrays,
)
from latentnav.data.formats.common import DatasetImportOptions
from latentnav.data.formats.downsampling import downsample_values
from latentnav.data.formats.importer import import_store
from latentnav.task.types import get_present_fields
from latentnav.utils.exceptions import FormatError

ARC_FRAMES = make_arc_episode(19).frames


def make_d4rl_arrays(frames=ARC_FRAMES, **overrides):
    """Return one episode with no next observations, whose last row has the timeout flag."""
    is_last = np.arange(len(frames.mask)) == len(frames.mask) - 1
    arrays = {
        f"observations/{name}": rows
        for name, rows in (get_present_fields(frames) | overrides).items()
    }
    return arrays | {"terminals": np.zeros_like(is_last), "timeouts": is_last}


def import_file(path, **options):
    store, _ = import_store([path], path.with_suffix(".zarr"), DatasetImportOptions(**options))
    return store.episodes()


@pytest.fixture
def import_arrays(tmp_path):
    return lambda arrays, **options: import_file(save_arrays(tmp_path / "a.h5", arrays), **options)


def save_robomimic(path, episode, env_args):
    pose = episode.frames.pose
    poses = {"data/demo_0/obs/pose": pose[:-1], "data/demo_0/next_obs/pose": pose[1:]}
    save_arrays(path, make_robomimic_arrays([episode]) | poses)
    with h5py.File(path, "a") as file:
        file["data"].attrs["env_args"] = env_args
    return path


def format_env_args(rate):
    return json.dumps({"env_name": "Walk", "env_kwargs": {"control_freq": rate}})


@pytest.mark.parametrize("flag", ["timeouts", "terminals"])
def test_late_flags_are_rejected_until_the_episodes_are_split(import_arrays, flag):
    arrays = concatenate_arrays([make_d4rl_arrays()] * 2)
    arrays["timeouts"][19], arrays[flag][21] = False, True
    with pytest.raises(
        FormatError, match=r"row 0\), frame 20: pose jumps by 1.8.*--split-at-jumps"
    ):
        import_arrays(arrays)
    episodes = import_arrays(arrays, split_at_jumps=True)
    assert [(episode.steps, episode.outcome) for episode in episodes] == [
        (step_count, "timeout") for step_count in (19, 1, 17)
    ]
    np.testing.assert_array_equal(episodes[0].frames.pose, ARC_FRAMES.pose)
    np.testing.assert_array_equal(episodes[1].frames.mask, ARC_FRAMES.mask[:2])
    assert max(abs(episode.frames.motion).max() for episode in episodes) == pytest.approx(
        0.1, abs=1e-3
    )


def test_late_flags_are_detected_from_the_next_observations(import_arrays):
    arrays = make_flat_d4rl_arrays([make_foreign_episode(4, 0), make_foreign_episode(5, 1)])
    arrays["timeouts"][3:5] = False, True
    with pytest.raises(FormatError, match=r"row 4 .*--split-at-jumps"):
        import_arrays(arrays)
    assert [episode.steps for episode in import_arrays(arrays, split_at_jumps=True)] == [4, 1, 4]


def test_split_segments_get_their_outcome_from_their_last_frame(import_arrays):
    fallen, arrived = make_arc_episode(9).frames, make_arc_episode(19, goal=(1.6, 0.8)).frames
    fallen.tilt[-1] = 0, 1.4
    arrays = omit_arrays(
        concatenate_arrays(map(make_d4rl_arrays, (fallen, arrived, ARC_FRAMES))), "timeouts"
    )
    episodes = import_arrays(arrays, split_at_jumps=True)
    assert [episode.outcome for episode in episodes] == ["fall", "success", "timeout"]


def test_split_at_jumps_does_not_accept_a_pose_in_centimeters(import_arrays):
    with pytest.raises(FormatError, match=r"pose typically moves by 10 m.*meters"):
        import_arrays(make_d4rl_arrays(pose=ARC_FRAMES.pose * (100, 100, 1)), split_at_jumps=True)


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_undetectable_episode_boundaries_are_rejected_until_declared(tmp_path, suffix):
    path = save_arrays(tmp_path / f"a{suffix}", omit_arrays(make_d4rl_arrays(), "timeouts", "pose"))
    with pytest.raises(FormatError, match="--map timeout= "):
        import_file(path)
    assert [episode.steps for episode in import_file(path, names={"timeout": ""})] == [19]


def test_unexplained_terminal_flag_is_rejected_until_ending_is_given(import_arrays):
    arrays = make_d4rl_arrays()
    arrays["terminals"], arrays["timeouts"] = arrays["timeouts"], arrays["terminals"]
    with pytest.raises(FormatError, match=r"terminal flag.*--ending"):
        import_arrays(arrays)
    assert import_arrays(arrays, ending="success")[0].outcome == "success"


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"actions": "increment"}, 1),
        ({"actions": "normalised"}, 40),
        ({"actions": "command"}, None),
        ({"names": {"command": "actions"}}, None),
    ],
)
def test_actions_must_agree_with_the_recorded_command(import_arrays, options, scale, shift):
    episode = make_foreign_episode(8)
    arrays, command = make_flat_d4rl_arrays([episode]), episode.frames.command
    arrays["actions"] = np.diff(command, axis=0) * scale if scale else command[1:]
    (actual,) = import_arrays(arrays, **options)
    np.testing.assert_allclose(actual.frames.command, command, atol=1e-6)
    arrays["actions"] = np.roll(arrays["actions"], shift, axis=0)
    with pytest.raises(
        FormatError, match=r"observations/command is .* in frame 1, .*omit --actions"
    ):
        import_arrays(arrays, **options)


def test_increments_are_not_summed_across_jumps(import_arrays):
    arrays = omit_arrays(make_d4rl_arrays(), "command") | {"actions": np.zeros((20, 3))}
    with pytest.raises(FormatError, match="omit --split-at-jumps"):
        import_arrays(arrays, actions="increment", split_at_jumps=True)


def test_d4rl_goal_is_rejected_until_its_format_is_given(import_arrays):
    arrays = omit_arrays(make_d4rl_arrays(), "goal") | {"infos/goal": np.tile([9.0, 4.0], (20, 1))}
    with pytest.raises(FormatError, match=r"infos/goal .*D4RL.*--goal-format"):
        import_arrays(arrays)
    (actual,) = import_arrays(arrays, goal_format="world")
    np.testing.assert_allclose(actual.frames.goal, ARC_FRAMES.goal, atol=1e-5)
    assert import_arrays(arrays, names={"goal": ""})[0].frames.goal is None
    with pytest.raises(FormatError, match="--map pose=NAME"):
        import_arrays(omit_arrays(arrays, "pose"), goal_format="world")


def test_world_goal_extends_to_the_last_next_observation(import_arrays):
    arrays = omit_arrays(make_flat_d4rl_arrays([make_arc_episode(19)]), "goal")
    arrays |= {
        "observations/pose": ARC_FRAMES.pose[:-1],
        "next_observations/pose": ARC_FRAMES.pose[1:],
    }
    (actual,) = import_arrays(arrays | {"infos/goal": [[9, 4]] * 19}, goal_format="world")
    np.testing.assert_allclose(actual.frames.goal, ARC_FRAMES.goal, atol=1e-5)


@pytest.mark.parametrize("goal_format", ["world", "robot"])
def test_cartesian_goal_is_detected_from_the_pose(import_arrays, goal_format):
    frames = make_arc_episode(19, goal=(4, 2)).frames
    distance, bearing = frames.goal.T
    offsets = np.c_[distance * np.cos(bearing), distance * np.sin(bearing)]
    arrays = make_d4rl_arrays(frames, goal=offsets if goal_format == "robot" else [[4, 2]] * 20)
    with pytest.raises(FormatError, match=f"{goal_format} frame.*--goal-format"):
        import_arrays(arrays)
    (actual,) = import_arrays(arrays, goal_format=goal_format)
    np.testing.assert_allclose(actual.frames.goal, frames.goal, atol=1e-5)


def test_bearing_in_degrees_is_rejected_until_every_angle_unit_is_given(import_arrays):
    frames = make_arc_episode(19, goal=(0, 5)).frames
    arrays = make_d4rl_arrays(frames, goal=frames.goal * (1, 180 / np.pi))
    with pytest.raises(FormatError, match=r"goal bearing is 90, .*--angles degrees"):
        import_arrays(arrays)
    with pytest.raises(FormatError, match=r"goal .* 90 rad"):
        import_arrays(arrays, angles={"all": "radians"})
    with pytest.raises(FormatError, match="--angles tilt=degrees"):
        import_arrays(arrays, angles={"goal": "degrees"})
    (actual,) = import_arrays(arrays, angles={"goal": "degrees", "all": "radians"})
    assert actual.frames.goal[0] == pytest.approx([5, np.pi / 2])
    np.testing.assert_array_equal(actual.frames.tilt, frames.tilt)


def test_bearing_from_zero_to_two_pi_is_wrapped(import_arrays):
    arrays = make_d4rl_arrays(goal=ARC_FRAMES.goal % (np.inf, 2 * np.pi))
    (actual,) = import_arrays(arrays, angles={"all": "radians"})
    np.testing.assert_allclose(actual.frames.goal, ARC_FRAMES.goal, atol=1e-5)


def test_constant_yaw_in_degrees_is_rejected(import_arrays):
    pose = np.c_[np.zeros(20), np.arange(20) / 10, np.full(20, 90)]
    arrays = omit_arrays(make_d4rl_arrays(pose=pose), "goal")
    with pytest.raises(FormatError, match=r"yaw of 90.*--angles"):
        import_arrays(arrays)
    (actual,) = import_arrays(arrays, angles={"all": "radians", "pose": "degrees"})
    np.testing.assert_allclose(actual.frames.motion[1:], [[0.1, 0, 0]] * 19, atol=1e-6)


def test_command_beyond_gait_units_is_rejected_until_it_is_scaled(import_arrays):
    arrays = make_d4rl_arrays(command=ARC_FRAMES.command * (2.5, 1, 2))
    with pytest.raises(FormatError, match=r"command reaches 1.5, .*--command-scale"):
        import_arrays(arrays)
    (actual,) = import_arrays(arrays, command_scale=(2.5, 1, 2))
    np.testing.assert_allclose(actual.frames.command, ARC_FRAMES.command, atol=1e-6)


def test_velocity_stored_as_motion_is_rejected(import_arrays):
    with pytest.raises(FormatError, match=r"motion .*--map motion="):
        import_arrays(make_d4rl_arrays(motion=[[0.4, 0, 0.2]] * 20))
    assert import_arrays(make_d4rl_arrays(motion=[[0.1, 0, 0.05]] * 20))[0].steps == 19


@pytest.mark.parametrize(
    ("rate", "mask_rows"), [(20, [0, 5, 10, 15, 20]), (10, [0, 3, 5, 8, 10]), (4, [0, 1, 2, 3, 4])]
)
def test_robomimic_is_downsampled_from_its_control_frequency(tmp_path, rate, mask_rows):
    episode = make_arc_episode(rate, rate, initial_yaw=3.05)  # one second; the yaw passes π
    path = save_robomimic(tmp_path / "a.h5", episode, format_env_args(rate))
    (actual,) = import_file(path, ending="timeout")
    expected = make_arc_episode(4, initial_yaw=3.05).frames
    for field in ("command", "goal", "tilt", "pose"):
        np.testing.assert_allclose(
            getattr(actual.frames, field), getattr(expected, field), atol=1e-3
        )
    np.testing.assert_allclose(actual.frames.motion[1:], [[0.1, 0.0025, 0.05]] * 4, atol=1e-3)
    assert [mask.argmax() for mask in actual.frames.mask] == mask_rows


def test_downsampling_keeps_the_terminal_frame(tmp_path):
    episode = make_arc_episode(12, rate=20)
    episode.frames.tilt[-1] = 0, 1.2
    (actual,) = import_file(save_robomimic(tmp_path / "a.h5", episode, format_env_args(20)))
    assert actual.outcome == "fall"
    assert [mask.argmax() for mask in actual.frames.mask] == [2, 7, 12]


def test_downsample_values_accumulates_command_motion_and_contact():
    values = {
        "command": np.outer([0, 0.1, 0.3, 0.5, 0.5], [1, 0, 0]),
        "motion": np.array([[0, 0, 0], [1, 0, np.pi / 2], [2, 0, 0], [1, 0, 0], [0, 1, 0]]),
        "contact": np.array([False, True, False, False, False]),
    }
    actual = downsample_values(values, np.array([0.0, 2.0, 4.0]))
    np.testing.assert_allclose(actual["command"][:, 0], [0, 0.2, 0.5])
    expected_motion = [[0, 0, 0], [1, 2, np.pi / 2], [1, 1, 0]]
    np.testing.assert_allclose(actual["motion"], expected_motion, atol=1e-9)
    assert actual["contact"].tolist() == [False, True, False]


@pytest.mark.parametrize("env_args", ["{", "[]", *map(format_env_args, (2, "fast", np.nan))])
def test_unusable_control_frequency_is_rejected_until_rate_is_given(tmp_path, env_args):
    path = save_robomimic(tmp_path / "a.h5", make_arc_episode(4), env_args)
    with pytest.raises(FormatError, match="with --rate"):
        import_file(path)
    assert import_file(path, rate=4, ending="timeout")[0].steps == 4


def test_timestamps_must_agree_with_the_default_rate(import_arrays):
    arrays = make_d4rl_arrays()
    assert import_arrays(arrays | {"timestamps": 250 * np.arange(20)})[0].steps == 19
    arrays["timestamps"] = np.arange(20) / 8
    with pytest.raises(FormatError, match=r"timestamps .* 0.125 .*--rate"):
        import_arrays(arrays)
    assert import_arrays(arrays, rate=8)[0].steps == 9
