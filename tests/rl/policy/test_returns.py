import pytest
import torch
from torch.distributions import Normal

from latentnav.rl.policy.returns import (
    compute_continuation_weights,
    compute_lambda_returns,
    compute_likelihood_ratio,
    compute_ppo_loss,
)

REWARDS, NEXT_VALUES = torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0])


def test_lambda_returns_bootstrap_at_horizon_but_not_at_termination():
    continuing = compute_lambda_returns(
        REWARDS, torch.tensor([0.5, 0.5]), NEXT_VALUES, td_lambda=1.0
    )
    terminating = compute_lambda_returns(
        REWARDS, torch.tensor([0.5, 0.0]), NEXT_VALUES, td_lambda=1.0
    )
    assert continuing.tolist() == [7.0, 12.0]
    assert terminating.tolist() == [2.0, 2.0]


@pytest.mark.parametrize(("td_lambda", "expected"), [(0.0, 6.0), (0.25, 6.25)])
def test_lambda_returns_interpolate_between_value_and_later_return(td_lambda, expected):
    assert (
        compute_lambda_returns(REWARDS, torch.full((2,), 0.5), NEXT_VALUES, td_lambda)[0]
        == expected
    )


def test_continuation_weights_depend_only_on_earlier_steps():
    assert compute_continuation_weights(torch.tensor([0.5, 0.5, 0.0])).tolist() == [1.0, 0.5, 0.25]


def test_likelihood_ratio_matches_torch_distributions():
    torch.manual_seed(0)
    action, mean, old_mean = torch.randn(3, 4, 3)
    expected = (Normal(mean, 0.7).log_prob(action) - Normal(old_mean, 0.7).log_prob(action)).sum(-1)
    torch.testing.assert_close(
        compute_likelihood_ratio(action, mean, old_mean, 0.7), expected.exp()
    )


def test_ppo_loss_clips_improvement_but_not_degradation():
    loss = compute_ppo_loss(
        torch.tensor([2.0, 2.0, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    )
    assert loss.tolist() == pytest.approx([-1.2, 2.0, -0.5, 0.8])
