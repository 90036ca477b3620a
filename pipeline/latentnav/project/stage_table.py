"""The definition of every pipeline stage. `latentnav sync` generates dvc.yaml from this table.

Source dependencies are not listed here: they are derived from the imports of `module`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from latentnav.project.config.schema import FIRST_ROUND
from latentnav.project.stages import context
from latentnav.project.stages.context import Round
from latentnav.sim.robot import ROBOTS_DIRECTORY
from latentnav.task.scenes.sampler import SCENES_DIRECTORY
from latentnav.utils.exceptions import ConfigError
from latentnav.utils.schema import format_unknown_choice


@dataclass(frozen=True)
class Output:
    """A file or directory that a stage writes."""

    path: Path
    cache: bool = False  # stored in DVC's cache instead of git
    persist: bool = False  # not deleted by DVC before the stage runs
    axes: tuple[str, str] | None = None  # the x and y columns of a plot


@dataclass(frozen=True, kw_only=True)
class StageDefinition:
    """One entry of dvc.yaml. Paths and keys may contain DVC's `${...}` expressions."""

    module: str  # dotted name of the module that defines `run(context)`
    foreach: str | Mapping[str, Mapping[str, str]] | None = None
    item: str = "${key}"  # with `foreach`, the text after the @ in the stage's name
    params: Sequence[str] = ()  # dotted keys of params.yaml
    inputs: Sequence[Path] = ()
    copied_packages: Sequence[str] = ()  # packages whose source the stage copies to its output
    outs: Sequence[Output] = ()
    metrics: Sequence[Output] = ()
    plots: Sequence[Output] = ()
    uses_last_round: bool = False  # `context.round` is the last round instead of the first


_FIRST = Round(FIRST_ROUND)
_CURRENT = Round("${key}")
_PREVIOUS = Round("${item.after}")
_LAST = Round("${rounds.last}")
_LATER_ROUNDS = "${rounds.later}"
_IMPORTED_NAMES = context.IMPORT_RECORDS_DIRECTORY / "names.txt"


def _define_collection(
    module: str, current: Round, params: Sequence[str], previous: Round | None = None
) -> StageDefinition:
    return StageDefinition(
        module=module,
        foreach=_LATER_ROUNDS if previous else None,
        params=["seed", "robot", "camera", "randomisation.sensors", *params],
        inputs=[
            *([previous.manifest_path, previous.policy_path] if previous else []),
            ROBOTS_DIRECTORY,
            SCENES_DIRECTORY,
        ],
        outs=[Output(current.store_path, cache=True), Output(current.manifest_path, cache=True)],
    )


def _define_world_model_training(
    current: Round, params: Sequence[str], previous: Round | None = None
) -> StageDefinition:
    return StageDefinition(
        module="latentnav.project.stages.train_world_model",
        foreach=_LATER_ROUNDS if previous else None,
        params=["seed", "imported", "training", *params],
        inputs=[
            current.store_path,
            current.manifest_path,
            *([previous.world_model_path] if previous else []),
            context.IMPORT_RECORDS_DIRECTORY,
        ],
        outs=[Output(current.world_model_path, cache=True)],
        metrics=[Output(current.metrics_path)],
        plots=[Output(current.get_curve_path("world_model"), axes=("update", "loss"))],
    )


def _define_policy_training(
    current: Round, params: Sequence[str], previous: Round | None = None
) -> StageDefinition:
    return StageDefinition(
        module="latentnav.project.stages.train_policy",
        foreach=_LATER_ROUNDS if previous else None,
        params=["seed", "imported", "training", "randomisation.gait", "reward", *params],
        inputs=[
            current.store_path,
            current.manifest_path,
            current.world_model_path,
            *([previous.policy_path] if previous else []),
            context.IMPORT_RECORDS_DIRECTORY,
        ],
        outs=[Output(current.policy_path, cache=True)],
        plots=[Output(current.get_curve_path("policy"), axes=("update", "return"))],
    )


STAGES = {
    "collect": _define_collection("latentnav.project.stages.collect", _FIRST, ["collect"]),
    # DVC cannot expand a list into dependencies, so training depends on the directory that
    # these two stages fill.
    "list_imported": StageDefinition(
        module="latentnav.project.stages.list_imports",
        params=["imported"],
        # `persist` disables the run cache, which would skip the removal of obsolete records.
        outs=[Output(_IMPORTED_NAMES, persist=True)],
    ),
    "check_imported": StageDefinition(
        module="latentnav.project.stages.validate_imports",
        foreach="${imported}",
        item="${item}",
        inputs=[context.IMPORTED_STORES_DIRECTORY / "${item}.zarr", _IMPORTED_NAMES],
        outs=[Output(context.IMPORT_RECORDS_DIRECTORY / "${item}.json")],
    ),
    "world_model": _define_world_model_training(_FIRST, ["camera", "world_model"]),
    "policy": _define_policy_training(_FIRST, ["policy"]),
    "collect_again": _define_collection(
        "latentnav.project.stages.collect_on_policy",
        _CURRENT,
        [
            "collect.scenes",
            "later_rounds.episodes",
            "later_rounds.noise",
            "later_rounds.noise_seconds",
        ],
        _PREVIOUS,
    ),
    "world_model_again": _define_world_model_training(
        _CURRENT,
        [
            "world_model.learning_rate",
            "later_rounds.world_updates",
            "later_rounds.learning_rate_share",
        ],
        _PREVIOUS,
    ),
    "policy_again": _define_policy_training(
        _CURRENT,
        [
            "policy.learning_rate",
            "later_rounds.policy_updates",
            "later_rounds.policy_noise",
            "later_rounds.learning_rate_share",
        ],
        _PREVIOUS,
    ),
    "predictions": StageDefinition(
        module="latentnav.project.stages.plot_predictions",
        params=["rounds.last"],
        inputs=[_LAST.store_path, _LAST.manifest_path, _LAST.world_model_path],
        plots=[Output(context.PREDICTIONS_PLOT_PATH)],
        uses_last_round=True,
    ),
    "export": StageDefinition(
        module="latentnav.project.stages.export",
        params=["imported", "rounds.last"],
        inputs=[
            _LAST.store_path,
            _LAST.manifest_path,
            _LAST.policy_path,
            context.IMPORT_RECORDS_DIRECTORY,
        ],
        copied_packages=["latentnav.runtime"],
        outs=[Output(context.EXPORT_DIRECTORY, cache=True)],
        uses_last_round=True,
    ),
    "evaluate": StageDefinition(
        module="latentnav.project.stages.evaluate",
        params=["robot", "evaluate"],
        inputs=[context.EXPORT_DIRECTORY, ROBOTS_DIRECTORY],
        outs=[Output(context.POLICY_EPISODES_PATH), Output(context.PROVENANCE_PATH)],
        # Without `persist`, DVC would delete a user's files in this directory.
        metrics=[Output(context.EVALUATION_DIRECTORY, persist=True)],
        plots=[Output(context.TRAJECTORIES_PLOT_PATH)],
        uses_last_round=True,
    ),
    "package": StageDefinition(
        module="latentnav.project.stages.package",
        inputs=[context.EXPORT_DIRECTORY, context.EVALUATION_DIRECTORY, context.PROVENANCE_PATH],
        # Without `persist`, DVC would delete the working bundle before the new one exists.
        outs=[Output(context.BUNDLE_DIRECTORY, persist=True)],
        uses_last_round=True,
    ),
    "baselines": StageDefinition(
        module="latentnav.project.stages.evaluate_baselines",
        params=[
            "robot",
            "camera.position",
            "camera.pitch",
            "camera.fov",
            "evaluate.suites",
            "evaluate.seed",
            "baselines",
        ],
        inputs=[ROBOTS_DIRECTORY],
        outs=[Output(context.BASELINE_EPISODES_PATH)],
        metrics=[Output(context.BASELINE_METRICS_PATH)],
    ),
    "localize": StageDefinition(
        module="latentnav.project.stages.train_localization",
        foreach={
            "speed": {"world": "speed"},
            "steps": {"world": "steps"},
            "landmarks-goal": {"world": "landmarks"},
            "landmarks-round-trip": {"world": "landmarks"},
        },
        params=[
            "seed",
            "localization.trials",
            "localization.${item.world}",
            "localization.learning.${key}",
        ],
        outs=[Output(context.LOCALIZATION_MODELS_DIRECTORY / "${key}", persist=True)],
        metrics=[Output(context.LOCALIZATION_METRICS_DIRECTORY / "${key}.json")],
    ),
    "report": StageDefinition(
        module="latentnav.project.stages.report",
        params=["rounds"],
        inputs=[
            _LAST.manifest_path,  # lists the stores with their hashes
            context.BUNDLE_DIRECTORY,
            context.LOCALIZATION_MODELS_DIRECTORY,
            context.CURVES_DIRECTORY,
            context.EPISODE_LOGS_DIRECTORY,
            context.EVALUATION_DIRECTORY,
            context.IMPORT_RECORDS_DIRECTORY,
            context.LOCALIZATION_METRICS_DIRECTORY,
            context.PREDICTIONS_PLOT_PATH,
            context.PROVENANCE_PATH,
            _LAST.metrics_path,
        ],
        outs=[Output(context.REPORT_PATH)],
    ),
}


def get_stage_definition(name: str) -> StageDefinition:
    """Return the definition of a stage, given a name such as `policy` or `policy_again@r2`."""
    base_name = name.partition("@")[0]
    if base_name not in STAGES:
        raise ConfigError(format_unknown_choice("stage", base_name, STAGES))
    return STAGES[base_name]
