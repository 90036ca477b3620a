import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentnav.task.robot_spec import apply_action, ramp_command

ACTIONS = st.tuples(*[st.floats(allow_nan=False, width=32)] * 3)


@given(st.lists(ACTIONS, min_size=1, max_size=3))
def test_apply_action_respects_both_limits_in_numpy_and_torch(actions):
    command = np.zeros(3, np.float32)
    for action in np.repeat(np.array(actions, np.float32), 30, axis=0):
        next_command = apply_action(command, action)
        torch_command = apply_action(torch.from_numpy(command), torch.from_numpy(action))
        assert abs(next_command - torch_command.numpy()).max() < 1e-6
        assert abs(next_command - command).max() <= 0.025 + 1e-6
        assert np.linalg.norm(next_command) <= 0.65 + 1e-6
        command = next_command


def test_apply_action_respects_increment_limit_at_speed_limit():
    rng = np.random.default_rng(0)
    command = rng.normal(size=(10_000, 3))
    command *= 0.65 / np.linalg.norm(command, axis=1, keepdims=True)
    next_command = apply_action(command, rng.choice([-1.0, 1.0], command.shape))
    assert abs(next_command - command).max() == pytest.approx(0.025)
    assert np.linalg.norm(next_command, axis=1).max() == pytest.approx(0.65)


def test_apply_action_scales_and_clips_each_component():
    next_command = apply_action(np.array([0.1, 0.2, 0.3]), np.array([1, -0.4, -7]))
    assert next_command == pytest.approx([0.125, 0.19, 0.275])


def test_ramp_command_reaches_target_in_minimum_steps():
    command, target = np.zeros(3), np.array([0.5, -0.1, 0.3])
    for _ in range(20):
        command = ramp_command(command, target)
    assert command == pytest.approx(target)
