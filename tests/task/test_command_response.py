import numpy as np
import pytest
import torch

from latentnav.task.command_response import (
    AxisResponse,
    CommandResponse,
    parse_response,
    serialize_response,
)
from latentnav.utils.exceptions import ConfigError

RESPONSE = CommandResponse(
    forward=AxisResponse(gain=0.6, lag=0.5),
    left=AxisResponse(gain=0.0),
    turn=AxisResponse(drift=0.1),
)


def test_effective_commands_follow_step_exponentially_from_steady_state():
    commands = np.full((12, 3), 0.3)
    commands[0] = 0
    effective = RESPONSE.compute_effective_commands(commands, np.array([9, 3]))
    assert effective[:9, 0] == pytest.approx(0.18 * (1 - np.exp(-np.arange(9) * 0.25 / 0.5)))
    assert effective[9:] == pytest.approx(np.tile([0.18, 0, 0.4], (3, 1)))


def test_update_effective_command_accepts_torch_and_preserves_dtype():
    effective = RESPONSE.update_effective_command(torch.zeros(1, 3), torch.full((1, 3), 0.3))
    torch.testing.assert_close(effective, torch.tensor([[0.18 * (1 - 1 / np.e**0.5), 0, 0.4]]))


def test_invert_steady_state_respects_speed_limit_with_zero_gain_axis():
    assert RESPONSE.invert_steady_state(np.array([0.18, 0, 0.3])) == pytest.approx([0.3, 0, 0.2])
    assert np.linalg.norm(RESPONSE.invert_steady_state(np.array([0.6, 0.2, 0]))) == pytest.approx(
        0.65
    )


def test_serialize_and_parse_response_round_trip():
    assert (serialize_response(None), parse_response({}, "file")) == ({}, None)
    assert parse_response(serialize_response(RESPONSE), "file") == RESPONSE
    with pytest.raises(ConfigError, match=r"file: response: turn\.lag"):
        parse_response({"response": {"turn": {"lag": -1}}}, "file")
