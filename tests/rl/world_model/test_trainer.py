import os
import signal

import pytest
import torch

from helpers import small_models
from latentnav.rl.world_model.filtering import compute_beliefs, select_beliefs, to_tensors
from latentnav.rl.world_model.metrics import compute_prediction_errors
from latentnav.rl.world_model.trainer import WorldModelTrainer
from latentnav.task.types import tree_flatten, tree_index
from latentnav.utils.exceptions import TrainingError


def train_model(update_count, learning_rate=1e-2, trainer_class=WorldModelTrainer):
    model = small_models.make_world_model()
    trainer_class(
        model, small_models.make_sample_replay_buffer(), update_count, learning_rate, seed=0
    ).fit(small_models.SINGLE_THREAD_CONFIG, "")
    return model


@pytest.mark.slow
def test_training_reduces_open_loop_errors():
    before = compute_prediction_errors(
        small_models.make_world_model(), small_models.make_sample_replay_buffer()
    )["open_loop"]
    after = compute_prediction_errors(train_model(80), small_models.make_sample_replay_buffer())[
        "open_loop"
    ]
    assert after["ahead_m"] < before["ahead_m"] / 3
    assert after["turn_rad"] < before["turn_rad"] / 3
    assert after["nearness"] < before["nearness"] * 0.7


@pytest.mark.slow
def test_training_is_deterministic_for_same_seed():
    torch.testing.assert_close(
        train_model(3).state_dict(), train_model(3).state_dict(), rtol=0, atol=0
    )


def test_diverging_loss_raises_training_error():
    with pytest.raises(TrainingError, match="learning_rate"):
        train_model(10, learning_rate=1e30)


def test_non_finite_weight_after_last_update_raises_training_error():
    trainer = small_models.make_tiny_trainer(1)
    next(trainer.parameters()).register_hook(lambda gradient: gradient * torch.nan)
    with pytest.raises(TrainingError, match="weight is not finite"):
        trainer.fit(small_models.SINGLE_THREAD_CONFIG, "")


def test_sigterm_raises_training_error():
    class SelfTerminatingTrainer(WorldModelTrainer):
        def on_train_batch_start(self, *_):
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(TrainingError, match="terminated"):
        train_model(5, trainer_class=SelfTerminatingTrainer)


@torch.no_grad()
def test_select_beliefs_matches_stepwise_filtering():
    model, replay_buffer, episode = (
        small_models.make_world_model(),
        small_models.make_sample_replay_buffer(),
        small_models.collect_sample_episodes()[2],
    )
    belief = model.create_initial_belief(1)
    for step in range(episode.steps + 1):
        belief = model.observe(
            belief, to_tensors(tree_index(episode.frames.observation, [step]), "cpu")
        )
    last_row = replay_buffer.episode_starts[2] + episode.steps
    actual = select_beliefs(compute_beliefs(model, replay_buffer), [last_row])
    torch.testing.assert_close(
        tree_flatten(actual), tree_flatten(model.strip_filter_state(belief)), atol=5e-3, rtol=0
    )
