import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from latentnav.localization.baselines import (
    create_constant_policy,
    create_dual_mode_speed_policy,
    create_dual_mode_steps_policy,
    create_equidistant_policy,
)
from latentnav.localization.kernels.speed_task import compute_detection_probability
from latentnav.localization.rollout import (
    compute_mean_cost,
    generate_episode_seeds,
    iterate_decisions,
    iterate_policy_commands,
    run_task_episodes,
)

SEEDS = generate_episode_seeds("test", 400, "tasks")
NO_MOTION_NOISE = {"drift": 0, "distance_noise": 0, "heading_noise": 0}


def apply_actions(task, actions, seeds=SEEDS):
    robots = task.start_episodes(seeds)
    for action in actions:
        task.step(robots, np.arange(len(seeds)), np.full(len(seeds), task.encode_action(action)))
    return robots


def test_true_pose_travel_time_matches_acceleration_limit(create_task):
    task = replace(create_task("speed", **NO_MOTION_NOISE), privileged=True)
    expected = (8 - 0.15) / 1.0 + 1.0 / (2 * 0.45)
    assert compute_mean_cost(task, create_constant_policy(task, 1.0), SEEDS[:2]) == pytest.approx(
        expected, abs=0.1
    )


def test_detection_probability_matches_configured_sigmoid(create_task):
    task = create_task("speed", detection_peak=0.7, detection_midpoint=0.5, detection_width=0.1)
    assert compute_detection_probability(task.kernel_params, 0.45, -0.5) == pytest.approx(
        0.7 * expit(-(0.6 - 0.5) / 0.1)
    )


def test_dead_reckoning_has_configured_noise_and_symmetric_drift(create_task):
    no_landmarks = {"density": 0, "turn_gain": 1e-9, "half_width": 50, "acceleration": 100}
    drifted = apply_actions(
        create_task("speed", **no_landmarks, heading_noise=0), [1.0] * 40
    ).states
    assert np.abs(drifted["heading"]) == pytest.approx(np.full(len(SEEDS), 0.04 * 4), abs=1e-6)
    assert np.mean(drifted["heading"] > 0) == pytest.approx(0.5, abs=0.08)
    noisy = apply_actions(create_task("speed", **no_landmarks, drift=0), [1.0] * 40).states
    assert noisy["heading"].std() == pytest.approx(0.06 * math.sqrt(4), rel=0.1)
    assert noisy["x"].std() == pytest.approx(0.05 * math.sqrt(4), rel=0.1)


@pytest.mark.parametrize(
    ("name", "action", "detection_probability"),
    [("steps", "stand", 0.8), ("steps", "left", 0.4), ("steps-blurred", "walk", 0.08)],
)
def test_empty_frame_rate_matches_poisson_distribution(
    create_task, name, action, detection_probability
):
    seeds = generate_episode_seeds("test", 4000, "floor")
    with_landmarks, no_landmarks = (
        apply_actions(create_task(name, density=density), [action], seeds) for density in (5, 0)
    )
    empty = with_landmarks.features["entropy"] == no_landmarks.features["entropy"]
    assert empty.mean() == pytest.approx(
        math.exp(-5 * 0.68 * 0.6 * detection_probability), abs=0.025
    )


def test_humanoid_actions_match_paper_kinematics(create_task):
    task = create_task("steps", drift=0, position_noise=0, walk_noise=0, turn_noise=0)
    (robot,) = apply_actions(
        task, ["walk", "left", "left", "right", "stand", "walk"], SEEDS[:1]
    ).states
    turn = math.radians(23)
    expected = (0.1 + 0.1 * math.cos(turn), 0.1 * math.sin(turn), turn, 5 * 2.5 + 0.7)
    assert robot[["x", "y", "heading", "cost"]].item() == pytest.approx(expected, abs=1e-4)


def test_wall_collision_blocks_motion_and_adds_time_penalty(create_task):
    task = create_task(
        "steps", half_width=0.15, drift=0, position_noise=0, walk_noise=0, turn_noise=0
    )
    (robot,) = apply_actions(task, ["left"] * 4 + ["walk"] * 2, SEEDS[:1]).states
    assert (robot["contact"], robot["reward"], robot["cost"]) == (True, -5.5, 6 * 2.5 + 3)
    assert 0 < robot["y"] < 0.15


def test_episode_ends_at_time_limit(create_task):
    task = create_task("steps", time_limit=7)
    (final_state,) = run_task_episodes(task, create_constant_policy(task, "stand"), SEEDS[:1])
    assert (final_state["arrived"], final_state["moves"]) == (False, 10)


def test_true_pose_visits_waypoints_in_order(create_task):
    task = create_task("speed-waypoints")
    robots = task.start_episodes(SEEDS[:1])
    path = [
        robots.states[["x", "y"]][0].item()
        for _ in iterate_policy_commands(task, create_dual_mode_speed_policy(task, -3), robots)
    ]
    path.append(robots.states[["x", "y"]][0].item())
    distances = np.linalg.norm(np.array(task.settings.waypoints)[:, None] - path, axis=2)
    assert (distances.min(1) <= 0.15).all()
    assert (np.diff(distances.argmin(1)) > 0).all()
    assert task.compute_min_cost_to_go(task.start_episodes(SEEDS[:1]), [0]) == pytest.approx(
        8 + math.hypot(3, 2)
    )


def test_goal_task_cost_is_true_distance_at_estimated_arrival(create_task):
    task = create_task("landmarks-goal")
    robots = task.start_episodes(SEEDS[:50])
    list(iterate_policy_commands(task, create_equidistant_policy(task), robots))
    final_states = robots.states
    assert (np.hypot(robots.means[:, 0] - 44, robots.means[:, 1]) <= 0.1).all()
    assert final_states["cost"] == pytest.approx(
        np.hypot(final_states["x"] - 44, final_states["y"])
    )
    assert (final_states["reward"] == -final_states["cost"]).all()


def test_round_trip_cost_matches_random_walk_mean_error(create_task):
    task = create_task("landmarks-round-trip", heading_noise=0, distance=5.0, count=1)
    final_states = run_task_episodes(task, create_constant_policy(task, "reject"), SEEDS)
    assert (final_states["moves"] == 40).all()
    expected = np.mean(0.05 * np.sqrt(2 / math.pi * 0.5 * np.arange(1, 41)))
    assert final_states["cost"].mean() == pytest.approx(expected, rel=0.08)


def test_rejected_landmark_is_candidate_again_only_on_first_leg(create_task):
    task = create_task("landmarks-round-trip", count=3, sensor_range=1000.0, distance=5.0)
    robots, candidates = task.start_episodes(SEEDS[:1]), []
    for _ in iterate_policy_commands(task, create_constant_policy(task, "reject"), robots):
        candidates.append(robots.states[["leg", "candidate_index"]][0].item())
    assert candidates == [(0, 0), (0, 1), (0, 2)] * 10


def test_landmark_count_is_limited_by_capacity_unless_privileged(create_task):
    task = create_task("landmarks-goal", count=8, capacity=3, sensor_range=1000.0)
    for variant, expected_count in ((task, 3), (replace(task, privileged=True), 8)):
        assert (
            run_task_episodes(variant, create_constant_policy(task, "accept"), SEEDS[:5])[
                "landmarks"
            ]
            == expected_count
        ).all()


def test_equidistant_policy_accepts_at_equal_intervals(create_task):
    task = create_task("landmarks-goal", count=200, capacity=4, heading_noise=0)
    policy, robots, accept_distances = (
        create_equidistant_policy(task),
        task.start_episodes(SEEDS[:1]),
        [],
    )
    for indices, features in iterate_decisions(task, robots):
        action = policy.actions[policy.select_actions(features)[0]]
        accept_distances += [44 - features["distance"][0]] * (action == "accept")
        task.step(robots, indices, np.array([task.encode_action(action)]))
    assert accept_distances == pytest.approx([0, 11, 22, 33], abs=0.7)


def test_episode_result_is_independent_of_batch(create_task):
    speed, steps, slam = map(create_task, ("speed", "steps", "landmarks-goal"))
    policies = (
        create_dual_mode_speed_policy(speed, -2),
        create_dual_mode_steps_policy(steps, -5, 20),
        create_equidistant_policy(slam),
    )
    for task, policy in zip((speed, steps, slam), policies, strict=True):
        batch_states = run_task_episodes(task, policy, SEEDS[:4])
        assert batch_states.tolist() == [
            run_task_episodes(task, policy, SEEDS[n : n + 1]).item() for n in range(4)
        ]
        assert len(set(batch_states["y"])) == 4


def test_train_validation_and_test_seeds_are_disjoint():
    streams = [
        generate_episode_seeds(purpose, 2000, 0) for purpose in ("train", "validate", "test")
    ]
    assert len(np.unique(streams)) == 6000
    assert (generate_episode_seeds("test", 5, 0) == streams[2][:5]).all()
