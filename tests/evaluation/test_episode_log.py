import numpy as np

from helpers.builders import make_scene
from latentnav.evaluation.episode_log import select_worst_trajectories
from latentnav.evaluation.metrics import EpisodeMetrics
from latentnav.task.types import Outcome


def test_select_worst_trajectories_ranks_falls_then_contacts_then_goal_distance():
    cases = {
        "clean": (Outcome.SUCCESS, False, -9),
        "near": (Outcome.TIMEOUT, False, 2),
        "far": (Outcome.TIMEOUT, False, -2),
        "contact": (Outcome.SUCCESS, True, 3),
        "fall": (Outcome.FALL, False, 2.9),
    }
    episode_metrics = [
        EpisodeMetrics(name, outcome, contact, 1, 0.0, np.array([[0, 0], [x, 0]], np.float32))
        for name, (outcome, contact, x) in cases.items()
    ]
    trajectories = select_worst_trajectories(
        [make_scene(id=name) for name in cases], episode_metrics
    )
    assert list(trajectories) == ["fall", "contact", "far"]
    assert trajectories["fall"].trajectory == [(0, 0), (2.9, 0)]
