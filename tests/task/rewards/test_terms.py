import math

import numpy as np
import pytest
import torch

from latentnav.task.rewards import terms


@pytest.mark.parametrize("make_array", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("compute_term", "arguments", "expected"),
    [
        (terms.compute_progress_reward, ([5.0, 1], [4.5, 2]), 0.5),
        (
            terms.compute_heading_penalty,
            ([[1, 0], [1, math.pi / 2], [1, -math.pi]],),
            [0, -0.5, -1],
        ),
        (terms.compute_reverse_penalty, ([[0.65, 0, 0], [-0.325, -0.3, 0]],), [0, -0.5]),
        (
            terms.compute_lateral_penalty,
            ([[0, 0.65, 0], [0, -0.325, 0.3], [0.13, 0.39, 0]],),
            [-1, -0.5, -0.4],
        ),
        (
            terms.compute_lateral_penalty,
            ([[0.4, -0.4, 0], [-0.5, 0, 0], [-0.3, 0.13, 0]],),
            [0, 0, -0.2],
        ),
        (
            terms.compute_overspeed_penalty,
            ([[0.6, 0, 0], [0, 0.635, 0], [0.39, 0, -0.52]],),
            [0, -0.5, -1],
        ),
        (terms.compute_distance_fraction, ([[8.0, 0], [2, 1], [12, 0]], [8.0, 0]), [0, 0.75, -0.5]),
        (terms.compute_distance_fraction, ([0.0, 0], [0.0, 0]), 1),
        (
            terms.compute_speed_limit_penalty,
            ([[0, 0, 0], [0.39, 0.52, 0], [0.69, 0, 0]],),
            [0, -0.5, -0.73106],
        ),
        (terms.compute_obstacle_penalty, ([5, 0.75, 0.25, -0.25],), [0, 0, -0.5, -1]),
    ],
)
def test_reward_terms_match_analytic_values(make_array, compute_term, arguments, expected):
    assert compute_term(*map(make_array, arguments)).tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("make_array", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("compute_likelihood", "distances"),
    [
        (
            lambda distance: terms.compute_success_likelihood(distance, radius=0.4, decay=5),
            [0, 0.4, 0.6, 50],
        ),
        (terms.compute_collision_likelihood, [-0.2, 0, 1 / 12, 50]),
        (terms.compute_obstacle_proximity, [-0.2, 0, 0.6, 50]),
    ],
)
def test_likelihoods_are_one_at_event_and_decay_exponentially(
    make_array, compute_likelihood, distances
):
    assert compute_likelihood(make_array(distances)).tolist() == pytest.approx(
        [1, 1, 1 / math.e, 0], abs=1e-6
    )
