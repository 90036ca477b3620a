import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_scene
from latentnav.sim.rollout import EPISODE_BATCH_SIZE, keep_episode, run_episodes
from latentnav.task.agent import EpisodeSpec
from latentnav.task.scripted_agents import NoisyGoalSeekingAgent


@pytest.mark.slow
def test_run_episodes_is_ordered_and_independent_of_worker_count(monkeypatch):
    episode_specs = [
        EpisodeSpec(make_scene(id=str(i), time_limit=1 + i % 3, obstacles=[make_box(2, 0)]), seed=i)
        for i in range(EPISODE_BATCH_SIZE + 3)
    ]

    def run_with_workers(worker_count):
        monkeypatch.setenv("LATENTNAV_WORKERS", worker_count)
        return list(
            run_episodes(NoisyGoalSeekingAgent, CAMERA, episode_specs, "walking", keep_episode)
        )

    for spec, serial, parallel in zip(
        episode_specs, run_with_workers("1"), run_with_workers("2"), strict=True
    ):
        assert serial.scene == parallel.scene == spec.scene
        assert serial.steps == 4 * spec.scene.time_limit
        np.testing.assert_equal(serial.frames, parallel.frames)
