import pytest
import torch

from helpers.small_models import (
    PARAMS,
    SINGLE_THREAD_CONFIG,
    make_ideal_policy,
    make_policy,
    make_sample_replay_buffer,
    make_world_model,
)
from latentnav.project.stages.train_policy import POLICY_TRAINERS
from latentnav.rl.policy.dynamics_backprop import DynamicsBackpropTrainer
from latentnav.rl.policy.imagination import create_rollout_generator
from latentnav.rl.policy.start_states import UniformStartStateSampler
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.task.rewards.thesis import ThesisRewardTerms


@pytest.mark.parametrize("route_cells", [0, 16])
def test_imagined_rollout_earns_progress_reward_and_succeeds(route_cells):
    policy = make_ideal_policy(hold=2, decisions=8, route_cells=route_cells)
    weights = PARAMS.reward.model_copy(update={"time": 0.01, "success": 0.0})
    goal, command = torch.tensor([[1.1, 0.0]]), torch.tensor([[0.5, 0.0, 0.0]])
    start_state = policy.dynamics.create_start_state(
        policy.dynamics.create_initial_belief(1), goal, command
    )
    rollout_generator = create_rollout_generator(
        policy.world, policy.dynamics, policy.config, weights
    )
    rollout = rollout_generator.imagine_rollout(start_state, lambda *_: 0 * command)
    assert rollout.rewards[:, 0].tolist() == pytest.approx([2 * (0.06 - 0.01)] * 8, abs=1e-4)
    assert rollout.successes[0] < 0.01
    assert rollout.successes[-1] == 1


def test_start_state_goals_are_resampled_with_configured_probability():
    replay_buffer = make_sample_replay_buffer()
    goals = (
        UniformStartStateSampler(make_world_model(), replay_buffer)
        .sample_states(2000, goal_resampling_probability=0.25)
        .goal
    )
    is_stored_goal = torch.isin(
        goals[:, 0], torch.from_numpy(replay_buffer.packed_frames.goal[:, 0])
    )
    assert is_stored_goal.float().mean().item() == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(
    ("method", "starts", "schedule"),
    [
        ("clipped", 256, TrainingSchedule(20, 3e-3, 1.0)),
        ("dynamics", 32, TrainingSchedule(60, 1e-2, 1.0)),
    ],
)
@pytest.mark.slow
def test_training_turns_actor_toward_goal_and_preserves_world_model(method, starts, schedule):
    policy = make_ideal_policy(starts=starts, method=method)
    initial_weights = {name: weight.clone() for name, weight in policy.world.state_dict().items()}
    weights = PARAMS.reward.model_copy(update={"facing_away": 0.5})
    trainer = POLICY_TRAINERS[method](
        policy, make_sample_replay_buffer(), weights, schedule, seed=0
    )
    trainer.fit(SINGLE_THREAD_CONFIG, "")

    goals = torch.tensor([[3.0, 1.2], [3.0, -1.2]])
    state = policy.dynamics.create_start_state(
        policy.dynamics.create_initial_belief(2), goals, torch.zeros(2, 3)
    )
    turns = policy.actor(policy.dynamics.compute_features(state))[:, 2]
    assert turns[0] > 0.5 > -0.5 > turns[1]
    torch.testing.assert_close(policy.world.state_dict(), initial_weights)


@pytest.mark.parametrize("weight", [-1000, 1000])
def test_termination_weight_alone_trains_actor(weight):
    """Turning left increases the success probability, and all reward weights are zero."""
    policy = make_policy(kind="thesis", method="dynamics", termination_weights=(0, weight), hold=1)
    world_model, reward = policy.world, PARAMS.reward
    world_model.compute_features = lambda state: torch.nn.functional.pad(
        state.command, (0, world_model.feature_size - 3)
    )
    world_model.predict_termination = lambda features: (0.5 + 0.5 * features[..., 1:3]).clamp(
        0, 0.9
    )
    zero_weights = reward.thesis.model_copy(update=dict.fromkeys(vars(reward.thesis), 0))
    reward = reward.model_copy(update={"thesis": zero_weights})
    trainer = DynamicsBackpropTrainer(
        policy, make_sample_replay_buffer(), reward, TrainingSchedule(20, 1e-2, 1.0), seed=0
    )
    trainer.fit(SINGLE_THREAD_CONFIG, "")
    assert policy.actor(torch.zeros(world_model.feature_size))[2] * weight > 500


@pytest.mark.parametrize(("signal", "continues"), [(0.97, 1), (0.99, 0)])
def test_thesis_rollout_terminates_only_above_threshold(signal, continues):
    policy = make_policy(kind="thesis", termination_threshold=0.98)
    policy.world.predict_termination = lambda _: torch.tensor([[0.0, signal]])
    rollout_generator = create_rollout_generator(
        policy.world, policy.dynamics, policy.config, PARAMS.reward
    )
    rollout = rollout_generator.imagine_rollout(
        policy.world.create_initial_belief(1), lambda *_: torch.zeros(1, 3)
    )
    assert rollout.continuation_weights[:2, 0].tolist() == pytest.approx([1, continues], abs=0.05)


def test_thesis_success_reward_is_collected_at_most_once():
    policy, weights = make_policy(kind="dreamer", hold=3), PARAMS.reward
    terms = ThesisRewardTerms(*torch.zeros(7, 1))._replace(success=torch.tensor([0.5]))
    policy.world.predict_reward_terms = lambda _: terms
    rollout_generator = create_rollout_generator(
        policy.world, policy.dynamics, policy.config, weights
    )
    rollout = rollout_generator.imagine_rollout(
        policy.world.create_initial_belief(1), lambda *_: torch.zeros(1, 3)
    )
    total = (rollout.continuation_weights * rollout.rewards).sum().item()
    assert total == pytest.approx(240 * weights.thesis.success, rel=1e-3)
