import math

import pytest

from helpers.builders import make_episode
from latentnav.task.rewards.thesis import compute_thesis_return
from latentnav.task.types import Outcome


@pytest.mark.parametrize(
    ("outcome", "terminal_reward"),
    [(Outcome.SUCCESS, 1.75 * 238), (Outcome.FALL, -0.85 * 238), (Outcome.TIMEOUT, 0)],
)
def test_compute_thesis_return_matches_analytic_value(outcome, terminal_reward):
    episode = make_episode(
        2,
        outcome=outcome,
        goal=[(4, 3), (3, -math.pi / 2), (1, 0)],
        command=[(0.65, 0, 0), (0, 0, 0), (0.65, 0, 0)],
        clearance=[0, 5, 0.25],
    )
    first_reward, second_reward = 0.25 - 0.2 * 0.5, 0.75 - 0.35 * 0.5 - 0.25 * 0.5
    assert compute_thesis_return(episode) == pytest.approx(
        first_reward + second_reward + terminal_reward, abs=1e-5
    )


def test_compute_thesis_return_ignores_fall_after_time_limit():
    assert compute_thesis_return(make_episode(300, outcome=Outcome.FALL)) == compute_thesis_return(
        make_episode(300)
    )
