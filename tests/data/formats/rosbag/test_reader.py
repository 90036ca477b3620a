import numpy as np
import pytest
from benchmarks.slow_log import record_slow_robot_bag
from benchmarks.slow_robot import generate_teleoperated_episodes

from helpers.builders import CAMERA
from helpers.rosbags import import_bag, make_camera_messages, make_imu_messages, stream_commands
from latentnav.data.formats.common import DatasetImportOptions
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.reader import read_bag_episodes
from latentnav.sim.biped import VELOCITY_PER_COMMAND
from latentnav.utils.exceptions import FormatError


def test_command_beyond_one_requires_an_explicit_velocity_scale(bag):
    messages = (
        make_camera_messages() + make_imu_messages() + stream_commands(velocity=(0.1, 0, -2.4))
    )
    with pytest.raises(FormatError, match=r"angular.z .* 2.4, .* 3,.*0.5 0.2 0.8"):
        import_bag(bag, messages, is_velocity_scale_default=True)
    (episode,), notes = import_bag(bag)
    assert episode.frames.command[-1] == pytest.approx([0.2, 0, -3])
    assert "exceed the speed limit" in notes


def test_command_of_exactly_one_is_accepted_by_default(bag):
    messages = (
        make_camera_messages() + make_imu_messages() + stream_commands(velocity=(0.5, -0.2, 0.8))
    )
    (episode,), _ = import_bag(bag, messages, is_velocity_scale_default=True)
    assert episode.frames.command[-1] == pytest.approx([1, -1, 1])


@pytest.mark.slow
def test_slow_robot_bag_reproduces_simulated_frames(tmp_path):
    bag = record_slow_robot_bag(tmp_path / "slow.bag", CAMERA, seconds=20)
    (logged,) = read_bag_episodes(
        [bag], DatasetImportOptions(log=LogConfig(CAMERA, VELOCITY_PER_COMMAND)), print
    )
    (simulated,) = generate_teleoperated_episodes(CAMERA, 20, "log")
    for name, tolerance in {
        "mask": 0.005,
        "command": 0.001,
        "tilt": 0.003,
        "motion": 0.002,
    }.items():
        assert (
            abs(getattr(logged.frames, name) * 1.0 - getattr(simulated.frames, name)).mean()
            < tolerance
        )
    commanded_distance = simulated.frames.command[:, 0].sum() * 0.25 * VELOCITY_PER_COMMAND[0]
    assert np.sum(logged.frames.motion[:, 0]) / commanded_distance == pytest.approx(0.6, abs=0.06)
