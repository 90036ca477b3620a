import math

import numpy as np
import pytest
import torch

from latentnav.task.rewards.navigation import RewardInputs, RewardWeights

WEIGHTS = RewardWeights(
    progress=2,
    time=0.1,
    facing_away=0.4,
    backwards=0.5,
    sideways=0.3,
    nearness=0.8,
    haste=0.07,
    success=3,
    failure=8,
)
STEP_REWARD = -(0.1 + 0.4 * 0.5 + 0.5 * 0.6 + 0.3 * 0.8 + 0.8 * 0.25 + 0.07)


@pytest.mark.parametrize("make_array", [np.array, torch.tensor])
@pytest.mark.parametrize(
    ("steps", "success", "failure", "terminal_reward"),
    [(1, 0, 0, 0), (3, 1, 0, 3), (3, 1, 1, -8), (1, 0.5, 0.25, 3 * 0.5 * 0.75 - 2)],
)
def test_compute_reward_scales_costs_by_steps_and_failure_cancels_success(
    make_array, steps, success, failure, terminal_reward
):
    inputs = RewardInputs(
        *map(make_array, ([4, -math.pi / 2], [-0.39, 0.52, 0], 0.25, success, failure))
    )
    reward = WEIGHTS.compute_reward(make_array([4.5, 0]), inputs, steps)
    assert float(reward) == pytest.approx(2 * 0.5 + steps * STEP_REWARD + terminal_reward, abs=1e-5)
