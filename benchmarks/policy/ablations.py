"""Run the ablations: short trainings from scratch, each without one component."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from benchmarks.pages import ROOT
from benchmarks.policy.seeds import evaluate_test_suites

from latentnav.data.manifest import read_store_manifest
from latentnav.data.replay_buffer import ReplayBuffer
from latentnav.evaluation.agents import load_checkpoint_agent
from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.config.schema import FIRST_ROUND, Params
from latentnav.project.stages.context import Round
from latentnav.rl.policy.policy import Policy, save_policy
from latentnav.rl.policy.ppo import PPOTrainer
from latentnav.rl.policy.trainer import TrainingSchedule
from latentnav.rl.world_model.base import WorldModel
from latentnav.rl.world_model.factory import create_world_model
from latentnav.rl.world_model.metrics import compute_prediction_errors
from latentnav.rl.world_model.trainer import WorldModelTrainer

SUITES = {"traps": 30, "moving": 120, "thicket": 80, "rough": 50}
HYBRID_CONFIG_KEY = "world_model.surroundings"
FIRST_ROUND_ONLY = "the second round's data"
SHORT_TRAINING = ("world_model.updates=600", "policy.updates=200")
# These components have no weights, so they are disabled after training.
INFERENCE_ONLY_ABLATIONS = ("odometry correction", "despeckling")
ABLATIONS = {
    "nothing": (),
    "the costmap": ("policy.route_cells=0",),
    "the dynamic obstacle cost": ("policy.crossing_cost=0",),
    "the sideways and backward penalties": ("reward.sideways=0", "reward.backwards=0.05"),
    "gait perturbations": ("randomisation.gait.share=0",),
    "scene flow": (f"{HYBRID_CONFIG_KEY}.flow=false",),
    "the costmap and obstacle memory": (
        "policy.route_cells=0",
        f"{HYBRID_CONFIG_KEY}.remember=false",
    ),
    "the latent state": (f"{HYBRID_CONFIG_KEY}.latent_gain=0",),
    "the drift and sway losses": (
        f"{HYBRID_CONFIG_KEY}.drift_weight=0",
        f"{HYBRID_CONFIG_KEY}.sway_weight=0",
    ),
    FIRST_ROUND_ONLY: (),
    "odometry correction": (f"{HYBRID_CONFIG_KEY}.anchor=false",),
    "despeckling": (f"{HYBRID_CONFIG_KEY}.despeckle=false",),
}


def run_ablations(work_directory: Path, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each ablation's name and results, after one round on the stores of `dvc repro`."""
    work_directory.mkdir(parents=True, exist_ok=True)
    world_models: dict[str, WorldModel] = {}
    full_policy: Policy | None = None
    for name in names:
        editor = ParamsEditor(ROOT / "params.yaml")
        for assignment in (*SHORT_TRAINING, *ABLATIONS[name]):
            editor.apply_assignment(assignment)
        params = editor.get_params()
        last_round = Round(FIRST_ROUND if name == FIRST_ROUND_ONLY else params.rounds.last)
        replay_buffer = ReplayBuffer.from_stores(
            read_store_manifest(ROOT / last_round.manifest_path)
        )
        training_buffer, held_out = replay_buffer.split_held_out()

        if name in INFERENCE_ONLY_ABLATIONS:
            if full_policy is None:
                sys.exit(f"'{name}' needs the full policy; put --without nothing first")
            policy = Policy(
                create_world_model(params.world_model, params.camera.build()), params.policy
            )
            policy.load_state_dict(full_policy.state_dict())
        else:
            if (key := last_round.name + params.world_model.model_dump_json()) not in world_models:
                world_models[key] = _train_world_model(params, training_buffer)
            policy = _train_policy(params, world_models[key], replay_buffer)
        full_policy = policy if name == "nothing" else full_policy
        save_policy(checkpoint := work_directory / f"{name}.ckpt", policy, {})
        suites = evaluate_test_suites(load_checkpoint_agent(checkpoint), SUITES)
        yield name, {"suites": suites, "errors": compute_prediction_errors(policy.world, held_out)}


def _train_world_model(params: Params, replay_buffer: ReplayBuffer) -> WorldModel:
    torch.manual_seed(0)
    config = params.world_model
    world_model = create_world_model(config, params.camera.build())
    trainer = WorldModelTrainer(
        world_model, replay_buffer, config.updates, config.learning_rate, seed=0
    )
    trainer.fit(params.training, "world model")
    return world_model


def _train_policy(params: Params, world_model: WorldModel, replay_buffer: ReplayBuffer) -> Policy:
    torch.manual_seed(0)
    config, gait_perturbations = params.policy, params.randomisation.gait
    policy = Policy(world_model, config)
    schedule = TrainingSchedule(
        config.updates, config.learning_rate, config.first_noise, gait_perturbations
    )
    PPOTrainer(policy, replay_buffer, params.reward, schedule, seed=0).fit(
        params.training, "policy"
    )
    return policy
