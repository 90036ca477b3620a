import math

import pytest
import torch
from scipy.stats import beta

from latentnav.rl.world_model.dreamer.thesis import (
    compute_beta_mode,
    compute_beta_parameters,
    compute_termination_loss,
    compute_termination_signals,
)

PSI = torch.tensor([-1.0, -0.5, 0.0, 0.5, 1.0])


def test_compute_beta_parameters_varies_one_parameter_at_a_time():
    alpha, beta_parameter = compute_beta_parameters(PSI)
    assert alpha.tolist() == [1, 6.5, 12, 12, 12]
    assert beta_parameter.tolist() == [12, 12, 12, 6.5, 1]
    assert compute_beta_mode(PSI).tolist() == pytest.approx([0, 1 / 3, 0.5, 2 / 3, 1])


def test_compute_termination_loss_matches_scipy_log_density():
    loss = compute_termination_loss(torch.tensor([-0.5, 0.5]), torch.tensor([0.2, 0.9]))
    assert loss.item() == pytest.approx(-beta.logpdf([0.2, 0.9], [6.5, 12], [12, 6.5]).sum(), 1e-5)


@pytest.mark.parametrize("signal", [0.0, 1.0])
def test_optimal_psi_for_extreme_signal_does_not_saturate(signal):
    psi = torch.linspace(-1, 1, 2001)[:, None]
    optimal_psi = psi[compute_termination_loss(psi, torch.tensor([signal])).argmin()]
    assert abs(optimal_psi) < 0.999
    assert compute_beta_mode(optimal_psi).item() == pytest.approx(signal, abs=0.02)


def test_compute_termination_signals_saturates_at_limit_and_decays_before():
    goals = torch.tensor([[0.3, 1.0], [1.4, 1.0]])
    tilts = torch.tensor([[0.5, 0.7 - math.pi / 3], [-0.6, 0.6]])
    expected = torch.tensor([[math.exp(-3 * 0.2), 1], [1, math.exp(-1)]])
    torch.testing.assert_close(compute_termination_signals(goals, tilts), expected)
