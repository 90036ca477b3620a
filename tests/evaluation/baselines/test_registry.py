"""Closed-loop tests of the registered astar and mppi baselines on the simulated biped."""

import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from helpers.builders import CAMERA, make_box, make_cylinder, make_scene
from latentnav.evaluation.baselines.registry import BASELINES
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.sim.rollout import run_episode_batch
from latentnav.task.agent import EpisodeSpec
from latentnav.task.types import Outcome, tree_map

CROSSING = make_cylinder(2, 1.5, path=((0, 2, 1.5), (20, 2, -1.5)))
SCENES = {
    "blocked": make_scene(goal=(4, 0), obstacles=[make_box(2, 0)]),
    "behind": make_scene(start=(1, 1, 2.5), goal=(4, 0), obstacles=[make_cylinder(2.5, 0.5)]),
    "gap": make_scene(
        goal=(4, 0.5), obstacles=[make_box(2, 0.3 + y, (0.3, 4, 1)) for y in (-2.375, 2.375)]
    ),
    "walled": make_scene(time_limit=20, obstacles=[make_box(1.5, 0, (0.2, 50, 1))]),
    "follow": make_scene(goal_radius=0, time_limit=30, goal_path=((6, 1.5, 0), (12, 3, 1))),
    "crossing": make_scene(goal=(4, 0), obstacles=[CROSSING]),
    "dead_end": make_scene(
        goal=(3, 0),
        obstacles=[
            make_box(1.5, 0, (0.2, 2, 1)),
            *(make_box(0.5, y, (2, 0.2, 1)) for y in (-1, 1)),
        ],
    ),
}
parametrize_planners = pytest.mark.parametrize("policy", ["astar", "mppi"])


@cache
def run_episode(policy, name):
    [episode] = run_episode_batch(BASELINES[policy](CAMERA), CAMERA, [EpisodeSpec(SCENES[name], 1)])
    return episode


def is_clean_success(episode):
    return episode.outcome == Outcome.SUCCESS and not episode.frames.contact.any()


@parametrize_planners
@pytest.mark.parametrize("name", ["blocked", "behind", "gap"])
def test_planner_reaches_goal_without_contact_within_command_limits(policy, name):
    episode = run_episode(policy, name)
    assert is_clean_success(episode)
    assert abs(np.diff(episode.frames.command, axis=0)).max() <= 0.025 + 1e-6
    assert np.linalg.norm(episode.frames.command, axis=1).max() <= 0.65 + 1e-6


@parametrize_planners
def test_planner_does_not_touch_impassable_wall(policy):
    episode = run_episode(policy, "walled")
    assert episode.outcome == Outcome.TIMEOUT
    assert not episode.frames.contact.any()


@parametrize_planners
def test_planner_tracks_moving_goal(policy):
    assert run_episode(policy, "follow").frames.goal[-20:, 0].max() < 0.5


@pytest.mark.parametrize("name", ["crossing", "dead_end"])
def test_astar_avoids_dynamic_obstacle_and_escapes_dead_end(name):
    assert is_clean_success(run_episode("astar", name))


def test_astar_detour_is_at_most_25_percent_longer_than_direct_path():
    [blind] = run_episode_batch(
        BASELINES["blind"](CAMERA), CAMERA, [EpisodeSpec(make_scene(goal=(4, 0)), 1)]
    )
    assert run_episode("astar", "blocked").steps < 1.25 * blind.steps


def test_astar_moves_toward_goal_beyond_max_planning_distance():
    distant_goal_scene = make_scene(goal=(9_000, 9_000), time_limit=3)
    [episode] = run_episode_batch(
        BASELINES["astar"](CAMERA), CAMERA, [EpisodeSpec(distant_goal_scene, 1)]
    )
    assert episode.frames.command[-1, 0] > 0.1


def test_mppi_commands_depend_only_on_observations():
    frames = run_episode("mppi", "blocked").frames
    agent = BASELINES["mppi"](CAMERA)([EpisodeSpec(scene=None, seed=1)])
    for step in range(40):
        observation = tree_map(lambda field, step=step: field[[step]], frames.observation)
        [command] = agent.act(np.array([0]), SimpleNamespace(observation=observation))
        assert np.array_equal(command.astype(np.float32), frames.command[step + 1])


@parametrize_planners
def test_episode_depends_on_its_seed_and_not_on_its_batch(policy):
    short_scene = SCENES["blocked"].model_copy(update={"time_limit": 3})
    episode_specs = [EpisodeSpec(short_scene, 2), EpisodeSpec(SCENES["blocked"], 1)]
    other_seed_episode, same_seed_episode = run_episode_batch(
        BASELINES[policy](CAMERA), CAMERA, episode_specs
    )
    expected_commands = run_episode(policy, "blocked").frames.command
    assert np.array_equal(same_seed_episode.frames.command, expected_commands)
    assert not np.array_equal(
        other_seed_episode.frames.command, expected_commands[: other_seed_episode.steps + 1]
    )


def test_selecting_blind_or_astar_does_not_import_torch():
    code = (
        "import sys; from latentnav.cli.policies import resolve_policy; "
        "resolve_policy('blind'); resolve_policy('astar'); sys.exit('torch' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=TEMPLATE_DIRECTORY / "pipeline").returncode
        == 0
    )


def test_mppi_ignores_speckle_noise():
    speckled = make_scene(time_limit=25, flaws={"speckle": 0.002})
    (episode,) = run_episode_batch(BASELINES["mppi"](CAMERA), CAMERA, [EpisodeSpec(speckled, 0)])
    assert episode.outcome == Outcome.SUCCESS
