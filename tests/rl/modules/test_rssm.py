import torch
from torch.distributions import Normal, kl_divergence

from latentnav.rl.modules.rssm import Gaussian


def test_compute_kl_divergence_matches_torch_distributions():
    torch.manual_seed(0)
    a, b = Gaussian.from_output(torch.randn(5, 8)), Gaussian.from_output(3 * torch.randn(5, 8))
    expected = kl_divergence(Normal(*a), Normal(*b)).sum(-1)
    torch.testing.assert_close(a.compute_kl_divergence(b), expected)


def test_sample_has_expected_mean_and_std():
    torch.manual_seed(0)
    samples = Gaussian(torch.full((20_000,), 2.0), torch.full((20_000,), 0.5)).sample()
    assert abs(samples.mean() - 2) < 0.02
    assert abs(samples.std() - 0.5) < 0.02
