"""Measure the steps per second that one core collects, including masks, labels and storage."""

import math
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import mujoco
import numpy as np
from benchmarks.pages import ROOT, format_table

from latentnav.data.store import write_store
from latentnav.project.config.params_file import load_params
from latentnav.project.stages.context import Round
from latentnav.rl.policy.policy import PolicyAgent
from latentnav.sim.rollout import EPISODE_BATCH_SIZE, keep_episode, run_episodes
from latentnav.task.agent import AgentFactory, EpisodeSpec
from latentnav.task.scenes.schema import Cylinder, Scene
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.scripted_agents import GoalSeekingAgent, NoisyGoalSeekingAgent

PARAMS = load_params(ROOT / "params.yaml")
SUITES = ("blocked", "clutter", "thicket", "crowd")


def measure_collection(work_directory: Path) -> str:
    round_config, checkpoint = PARAMS.later_rounds, ROOT / Round(PARAMS.rounds.last).policy_path
    policy = partial(PolicyAgent, checkpoint, round_config.noise, round_config.noise_seconds)
    _time_collection(
        work_directory, policy, [generate_scene("blocked", 0)]
    )  # loads the compiled code
    rows = []
    for suite in SUITES:
        scenes = [generate_scene(suite, seed) for seed in range(EPISODE_BATCH_SIZE)]
        rows.append(
            [
                f"`{suite}`",
                *_time_collection(work_directory, NoisyGoalSeekingAgent, scenes),
                *_time_collection(work_directory, policy, scenes),
            ]
        )
    return format_table(
        ["Scenes", "Noisy goal seeking", "In `mj_step`", "Policy", "In `mj_step`"], rows
    )


def measure_obstacles(work_directory: Path) -> str:
    _time_collection(work_directory, GoalSeekingAgent, [_generate_pole_scene(1, 0)])
    rows = [
        [
            f"{count:,}",
            *_time_collection(
                work_directory,
                GoalSeekingAgent,
                [_generate_pole_scene(count, seed) for seed in range(10)],
            ),
        ]
        for count in (20, 200, 2000)
    ]
    return format_table(["Obstacles", "Steps per second", "In `mj_step`"], rows)


def _generate_pole_scene(count: int, seed: int) -> Scene:
    """Return a scene with one pole per square meter, on both sides of a free lane."""
    side, rng = math.sqrt(count), np.random.default_rng(seed)
    poles = [
        Cylinder(shape="cylinder", position=(4 + x, y + math.copysign(1, y)), radius=0.1, height=1)
        for x, y in rng.uniform(-side / 2, side / 2, (count, 2)).tolist()
    ]
    return generate_scene("thesis", seed).model_copy(
        update={"goal": (8.0, 0.0), "obstacles": tuple(poles)}
    )


def _time_collection(
    work_directory: Path, agent: AgentFactory, scenes: Sequence[Scene]
) -> tuple[str, str]:
    """Return the steps per second, and the fraction of the time spent in `mj_step`."""
    physics_seconds, step, clock = 0.0, mujoco.mj_step, time.perf_counter

    def step_and_time(model: mujoco.MjModel, data: mujoco.MjData) -> None:
        nonlocal physics_seconds
        step_start = clock()
        step(model, data)
        physics_seconds += clock() - step_start

    episode_specs, start = [EpisodeSpec(scene, seed) for seed, scene in enumerate(scenes)], clock()
    with patch("mujoco.mj_step", step_and_time), patch.dict(os.environ, LATENTNAV_WORKERS="1"):
        episodes = run_episodes(
            agent, PARAMS.camera.build(), episode_specs, "episodes", keep_episode
        )
        store = write_store(work_directory / "timing.zarr", episodes, {})
    seconds = clock() - start
    return f"{store.summary['steps'] / seconds:,.0f}", f"{physics_seconds / seconds:.0%}"
