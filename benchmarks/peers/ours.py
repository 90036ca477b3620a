"""latentnav with several budgets. Learning rates decay over a run, so each run starts anew."""

from pathlib import Path

from benchmarks.peers.task import SUITES, Checkpoint
from benchmarks.speed.running import time_command

from latentnav.data.manifest import read_store_manifest
from latentnav.evaluation.agents import load_checkpoint_agent as load_agent
from latentnav.project import scaffold
from latentnav.project.config.params_file import load_params
from latentnav.project.stages.context import Round

__all__ = ["load_agent", "train_checkpoints"]

SINGLE_ROUND_OPTIONS = (
    "--rounds=1",
    "--set=training.accelerator=cpu",
    "--set=randomisation.sensors.share=0",
    "--set=randomisation.gait.share=0",
    "--set=world_model.surroundings.flow=false",
)
# Episodes, and updates of the world model and of the policy.
BUDGETS = ((40, 100, 25), (100, 200, 50), (400, 500, 300))


def train_checkpoints(work_directory: Path, _: object) -> list[Checkpoint]:
    keys = ("collect.episodes", "world_model.updates", "policy.updates")
    return [
        _train_project(
            work_directory / f"run-{index}",
            *(f"--set={key}={value}" for key, value in zip(keys, budget, strict=True)),
        )
        for index, budget in enumerate(BUDGETS)
    ]


def _train_project(project: Path, *set_options: str) -> Checkpoint:
    """Train a new project. The time includes DVC and the startup of each stage."""
    scaffold.create_project(project, None)
    scene_weights = load_params(project / "params.yaml").collect.scenes
    scenes = (f"--set=collect.scenes.{name}={int(name in SUITES)}" for name in scene_weights)
    print(f"Training {project.name}", flush=True)
    seconds = time_command(
        project, "retrain", "policy", *SINGLE_ROUND_OPTIONS, *scenes, *set_options
    )
    first_round = Round("r1")
    steps = sum(
        store.summary["steps"] for store in read_store_manifest(project / first_round.manifest_path)
    )
    return Checkpoint(seconds, steps, project / first_round.policy_path)
