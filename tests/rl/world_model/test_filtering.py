import pytest
import torch

from helpers import small_models
from helpers.kinematic_episodes import compute_final_belief
from latentnav.rl.world_model import filtering
from latentnav.task.types import tree_flatten, tree_index


@pytest.fixture
def episodes(monkeypatch):
    """Return episodes of different lengths, which fill three batches."""
    monkeypatch.setattr(filtering, "FILTER_BATCH_SIZE", 2)
    return [small_models.make_noise_episodes(1, step_count)[0] for step_count in (3, 6, 1, 4, 2)]


@torch.no_grad()
def test_compute_beliefs_matches_filtering_each_episode_separately(episodes):
    model, replay_buffer = (
        small_models.make_world_model(),
        small_models.make_replay_buffer(episodes),
    )
    beliefs = filtering.compute_beliefs(model, replay_buffer)
    for episode, last_row in zip(
        episodes, replay_buffer.episode_starts + replay_buffer.episode_lengths - 1, strict=True
    ):
        expected = compute_final_belief(model, episode).recurrent
        torch.testing.assert_close(tree_index(beliefs, [last_row]).recurrent, expected.half())


def test_compute_beliefs_is_independent_of_thread_count(episodes, monkeypatch):
    def compute_beliefs_with_workers(worker_count):
        monkeypatch.setenv("LATENTNAV_WORKERS", worker_count)
        return tree_flatten(
            filtering.compute_beliefs(
                small_models.make_world_model(), small_models.make_replay_buffer(episodes)
            )
        )

    torch.testing.assert_close(
        compute_beliefs_with_workers("1"), compute_beliefs_with_workers("2"), rtol=0, atol=0
    )
