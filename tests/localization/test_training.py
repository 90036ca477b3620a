from dataclasses import replace

import numpy as np
import pytest

from latentnav.evaluation.statistics import run_paired_t_test
from latentnav.localization.baselines import (
    create_constant_policy,
    create_dual_mode_steps_policy,
    create_equidistant_policy,
)
from latentnav.localization.cmaes_search import search_policy
from latentnav.localization.config import TrialConfig
from latentnav.localization.q_learning import (
    GREEDY,
    TransitionBatch,
    collect_transitions,
    compute_sarsa_lambda_returns,
    create_knn_q_function,
    create_rbf_q_function,
    train_q_function,
)
from latentnav.localization.rollout import (
    generate_episode_seeds,
    run_task_episodes,
    select_best_policy,
)
from latentnav.localization.training import FitJob, FitResult, assign_roles
from latentnav.utils.parallel.pool import map_jobs

SEEDS = generate_episode_seeds("test", 200, "learners")


@pytest.fixture
def create_learning_config(localization_config):
    return lambda name, **overrides: localization_config.learning[name].model_copy(update=overrides)


def collect_greedy_transitions(task, basis, action):
    values = np.tile(np.array(task.actions) == action, (len(basis.centres), 1)).astype(np.float32)
    robots = task.start_episodes(SEEDS[:1])
    return collect_transitions(
        task, robots, basis, values, np.full((1, len(values)), GREEDY)
    ), robots.states[0]


def test_lambda_returns_are_weighted_sum_of_n_step_returns():
    rewards, values, td_lambda = np.array([1.0, 2, 4]), np.array([10.0, 20, 40]), 0.3
    template = TransitionBatch(*[np.array([0])] * len(TransitionBatch._fields))
    transitions = [template._replace(rewards=rewards[[n]], values=values[[n]]) for n in range(3)]
    expected = (1 - td_lambda) * ((1 + 20) + td_lambda * (1 + 2 + 40)) + td_lambda**2 * (1 + 2 + 4)
    assert compute_sarsa_lambda_returns(transitions, 1, td_lambda)[0] == pytest.approx(expected)
    assert np.ravel(compute_sarsa_lambda_returns(transitions, 1, 1.0)).tolist() == [7, 6, 4]


def test_reward_shaping_adds_constant_to_episode_return(create_task):
    task = create_task("speed")
    transitions, final_state = collect_greedy_transitions(
        task, create_rbf_q_function(task, task.features), 0.3
    )
    assert sum(batch.rewards[0] for batch in transitions) == pytest.approx(
        8 - (final_state["cost"] - 0.1)
    )


def test_round_trip_return_is_mean_of_future_errors(create_task):
    task = create_task("landmarks-round-trip", count=1, sensor_range=1000.0, distance=3.0)
    transitions, final_state = collect_greedy_transitions(
        task, create_knn_q_function(task, task.features, 0), "reject"
    )
    robots, errors = task.start_episodes(SEEDS[:1]), []
    for _ in range(4):
        task.step(robots, np.array([0]), np.array([task.encode_action("reject")]))
        errors.append(np.linalg.norm(robots.means[0, :2] - robots.states[["x", "y"]][0].item()))
    returns = np.ravel(compute_sarsa_lambda_returns(transitions, 1, 1.0))
    mean_future_error = (final_state["cost"] * final_state["moves"] - sum(errors)) / (
        final_state["moves"] - 4
    )
    assert returns[[0, 4]] == pytest.approx([-final_state["cost"], -mean_future_error])


@pytest.mark.parametrize(
    ("name", "learner", "overrides", "create_baseline"),
    [
        (
            "speed",
            train_q_function,
            {"updates": 20, "update_episodes": 50},
            lambda task: create_constant_policy(task, 1.0),
        ),
        (
            "landmarks-goal",
            train_q_function,
            {"updates": 30, "update_episodes": 50},
            create_equidistant_policy,
        ),
        (
            "steps",
            search_policy,
            {"generations": 8, "search_episodes": 15},
            lambda task: create_dual_mode_steps_policy(task, -4, 35),
        ),
    ],
)
@pytest.mark.slow
def test_short_training_outperforms_paper_baseline(
    create_task, create_learning_config, name, learner, overrides, create_baseline
):
    task = create_task(name)
    *_, policy = learner(task, create_learning_config(name, **overrides), task.features, 0)
    costs = (
        run_task_episodes(task, candidate, SEEDS)["cost"]
        for candidate in (policy, create_baseline(task))
    )
    assert run_paired_t_test(*costs).interval[1] < 0


@pytest.mark.parametrize("learner", [train_q_function, search_policy])
def test_learner_supports_missing_entropy_feature_and_no_landmarks(
    create_task, create_learning_config, learner
):
    task = create_task("landmarks-goal", distance=2.0, sensor_range=1e-6)
    features = [name for name in task.features if name != "entropy"]
    learning_config = create_learning_config(
        task.name, generations=1, search_episodes=2, updates=1, update_episodes=2
    )
    *_, policy = learner(task, learning_config, features, 0)
    assert policy.act(**dict.fromkeys(features, 1.0)) in task.actions


@pytest.mark.parametrize("episode_count", [1, 30])
def test_select_best_policy_returns_lowest_cost_candidate(create_task, episode_count):
    task = replace(create_task("speed"), privileged=True)
    speeds = (0.5, 0.3, 0.8, 0.4, 0.6, 0.9, 1.0, 0.35, 0.7, 0.45, 0.55)
    assert select_best_policy(
        task, [create_constant_policy(task, speed) for speed in speeds], SEEDS[:episode_count]
    ).actions == [1.0]


def test_assign_roles_selects_by_validation_cost_not_test_cost():
    methods = {
        "best-on-test": FitResult(None, None, 2.0, np.array([0.0])),
        "best-on-validation": FitResult(None, None, 1.0, np.array([9.0])),
        "heuristic": FitResult(None, "paper-baseline", None, np.array([0.0])),
    }
    assert assign_roles(methods) == {"learned": "best-on-validation", "paper-baseline": "heuristic"}


@pytest.mark.slow
def test_fit_results_do_not_depend_on_worker_count(
    create_task, create_learning_config, monkeypatch
):
    learning = create_learning_config(
        "speed", generations=2, search_episodes=3, updates=2, update_episodes=5
    )
    trials = TrialConfig(validation_episodes=5, test_episodes=5, test_seed=0)
    jobs = [
        FitJob(create_task("speed"), method, learning, trials, 0)
        for method in ("search", "sarsa-rbf")
    ]
    results = []
    for worker_count in "12":
        monkeypatch.setenv("LATENTNAV_WORKERS", worker_count)
        results.append(
            [
                (result.policy.dumps(), result.test_states.tolist())
                for result in map_jobs(FitJob.run, jobs)
            ]
        )
    assert results[0] == results[1]
