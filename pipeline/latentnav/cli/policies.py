"""Resolution of the `--policy` and `--robot` options of `evaluate` and `render`.

A policy never selects the robot, because a robot's gait is executable code.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentnav.utils.exceptions import ConfigError, FormatError

if TYPE_CHECKING:
    from latentnav.evaluation.agents import AgentSpec
    from latentnav.sim.robot import Robot

PLANNER_NAME = "plan"
MAX_LISTED_SETTINGS = 3
SCENE_WEIGHTS_PREFIX = "collect.scenes."  # the only section with user-defined keys


robot_option = click.option(
    "--robot",
    "robot_names",
    nargs=2,
    metavar="MJCF GAIT",
    help="Simulate this robot: FILE.xml FILE.py:CLASS.  [default: that of params.yaml]",
)


def resolve_robot(robot_names: tuple[str, str] | None) -> Robot:
    """Return the robot of `--robot MJCF GAIT`, or else the project's, or else the biped."""
    from latentnav.project.config.params_file import load_params
    from latentnav.project.paths import find_project_root
    from latentnav.sim.robot import BIPED, Robot

    if robot_names:
        return Robot.from_names(*robot_names, Path())
    root = find_project_root()
    return load_params(root / "params.yaml").robot.build(root) if root else BIPED


def list_policy_inputs(name: str | None, robot_names: tuple[str, str] | None) -> list[Path]:
    """Return the paths that a run with `--policy name` and `--robot robot_names` may read."""
    from latentnav.project.paths import find_project_root
    from latentnav.sim.robot import ROBOTS_DIRECTORY

    root = find_project_root() or Path()
    paths = [root / "params.yaml", root / "models", root / ROBOTS_DIRECTORY]
    if name:
        paths.append(Path(name))
    if robot_names:
        paths += [Path(robot_names[0]), Path(robot_names[1].rpartition(":")[0] or robot_names[1])]
    return paths


def resolve_policy(name: str | None, robot: Robot | None = None) -> AgentSpec:
    """Return the agent that `--policy name` selects.

    Args:
        name: A baseline's name, "plan" for the CEM planner, a policy checkpoint or a bundle
            directory. None selects the project's bundle.
        robot: The simulated robot, to compare with the bundle's. None selects the biped.
    """
    from latentnav.evaluation.agents import AgentSpec, load_bundle_agent, load_checkpoint_agent
    from latentnav.evaluation.baselines.registry import BASELINES
    from latentnav.project.config.params_file import load_params
    from latentnav.project.paths import TEMPLATE_DIRECTORY, find_project_root, require_project_root
    from latentnav.project.stages.context import BUNDLE_DIRECTORY, EXPORTED_CHECKPOINT_PATH
    from latentnav.runtime.manifest import read_manifest
    from latentnav.sim.robot import BIPED

    root = find_project_root()
    if name in BASELINES:
        camera = load_params((root or TEMPLATE_DIRECTORY) / "params.yaml").camera.build()
        return AgentSpec(BASELINES[name](camera), camera)
    if name == PLANNER_NAME:
        return _load_planner(require_project_root())
    if not name and root and (root / EXPORTED_CHECKPOINT_PATH).exists():
        raise ConfigError(
            f"the last policy trained here is not the one in {BUNDLE_DIRECTORY}, as it cannot be "
            f"packaged; select one with --policy {EXPORTED_CHECKPOINT_PATH} or "
            f"--policy {BUNDLE_DIRECTORY}"
        )
    path = Path(name) if name else (root or Path()) / BUNDLE_DIRECTORY
    if path.suffix == ".ckpt":
        from latentnav.rl.world_model.factory import load_checkpoint

        agent_spec = load_checkpoint_agent(path)
        warn_if_stale(path, load_checkpoint(path, "policy").provenance)
        return agent_spec
    if not path.is_dir():
        raise FormatError(
            f"{path}: no such bundle; train one with 'dvc repro', or give --policy a bundle "
            f"directory, a policy's .ckpt or one of: {', '.join([*BASELINES, PLANNER_NAME])}"
        )
    agent_spec = load_bundle_agent(path)
    _warn_if_robot_differs(path, robot or BIPED)
    warn_if_stale(path, read_manifest(path).get("provenance", {}).get("stages", {}))
    return agent_spec


def _load_planner(root: Path) -> AgentSpec:
    from latentnav.evaluation.agents import AgentSpec
    from latentnav.project.config.params_file import load_params
    from latentnav.project.stages.context import Round
    from latentnav.rl.policy.cem import CEMPlanner
    from latentnav.rl.world_model.factory import load_world_model

    params = load_params(root / "params.yaml")
    checkpoint = root / Round(params.rounds.last).world_model_path
    world_model, provenance = load_world_model(checkpoint)
    warn_if_stale(checkpoint, provenance)
    return AgentSpec(
        partial(CEMPlanner, checkpoint, params.policy, params.reward), world_model.camera
    )


def warn_if_stale(model: Path, stages: Mapping[str, Any]) -> None:
    """Print a warning if `model` is in the project's models/ and its settings have changed.

    Args:
        model: A bundle, a checkpoint or the directory of a localization task.
        stages: The provenance of `model`: for each stage, a record with its `parameters`.
    """
    from latentnav.project.config.params_file import (
        MAX_PARAMS_BYTES,
        compare_settings,
        read_settings,
    )
    from latentnav.project.paths import find_project_root
    from latentnav.utils.io import read_text

    root = find_project_root()
    if not root or not model.resolve().is_relative_to((root / "models").resolve()):
        return
    trained_settings = {
        key: value
        for stage in stages.values()
        for key, value in stage.get("parameters", {}).items()
    }
    has_scene_weights = any(key.startswith(SCENE_WEIGHTS_PREFIX) for key in trained_settings)
    current_settings = {
        key: value
        for key, value in read_settings(read_text(root / "params.yaml", MAX_PARAMS_BYTES)).items()
        if key in trained_settings or (has_scene_weights and key.startswith(SCENE_WEIGHTS_PREFIX))
    }
    if not (changes := compare_settings(trained_settings, current_settings)):
        return
    details = [f"{key}: {old} -> {new}" for key, old, new in changes[:MAX_LISTED_SETTINGS]]
    if len(changes) > MAX_LISTED_SETTINGS:
        details.append(f"{len(changes) - MAX_LISTED_SETTINGS} more")
    click.echo(
        f"Warning: {model} is stale: params.yaml has changed since it was trained "
        f"({', '.join(details)}); run 'latentnav retrain' to apply the change",
        err=True,
    )


def _warn_if_robot_differs(bundle: Path, robot: Robot) -> None:
    """Print a warning if the bundle's provenance names a different MJCF file than `robot`."""
    from latentnav.runtime.manifest import read_manifest

    try:
        parameters = read_manifest(bundle)["provenance"]["stages"]["collect"]["parameters"]
        trained_robot = Path(parameters["robot.model"]).stem
    except KeyError, TypeError:
        trained_robot = "biped"  # bundles without `robot.model` were all trained on the biped
    if trained_robot != robot.model.stem:
        click.echo(
            f"{bundle} was trained on {trained_robot!r}, and drives {robot.model} here", err=True
        )
