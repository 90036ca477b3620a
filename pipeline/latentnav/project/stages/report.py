"""Combine the outputs of the other stages into one HTML report."""

from pathlib import Path

from latentnav.evaluation.report.common import ReportInputs, encode_png_uri
from latentnav.evaluation.report.page import write_page
from latentnav.evaluation.report.provenance import read_provenance
from latentnav.evaluation.report.results import (
    draw_worst_failures,
    parse_episode_log,
    read_results,
    read_tasks,
)
from latentnav.evaluation.report.training import draw_curves, parse_prediction_errors, read_datasets
from latentnav.project.stages.context import (
    BASELINE_EPISODES_PATH,
    BUNDLE_DIRECTORY,
    EVALUATION_DIRECTORY,
    IMPORTED_STORES_DIRECTORY,
    LOCALIZATION_METRICS_DIRECTORY,
    LOCALIZATION_MODELS_DIRECTORY,
    POLICY_EPISODES_PATH,
    PREDICTIONS_PLOT_PATH,
    PROVENANCE_PATH,
    REPORT_PATH,
    Round,
    StageContext,
)


def run(context: StageContext) -> None:
    for line in write_report(REPORT_PATH, context.params.rounds.names):
        print(line)


def write_report(path: Path, round_names: list[str]) -> list[str]:
    """Write the report of the project in the working directory to `path`.

    Returns:
        A message for each missing input.
    """
    inputs, rounds = ReportInputs(), [Round(name) for name in round_names]
    policy_episodes = inputs.read_output(POLICY_EPISODES_PATH, "evaluate", parse_episode_log)
    baseline_episodes = inputs.read_output(BASELINE_EPISODES_PATH, "baselines", parse_episode_log)
    stores = [
        *(round_.store_path for round_ in rounds),
        *sorted(IMPORTED_STORES_DIRECTORY.glob("*.zarr")),
    ]
    last_model_stage = f"world_model_again@{rounds[-1].name}" if rounds[1:] else "world_model"
    write_page(
        path,
        results=read_results(
            inputs, EVALUATION_DIRECTORY, policy_episodes or [], baseline_episodes or []
        ),
        failures=draw_worst_failures(policy_episodes) if policy_episodes else None,
        rounds=round_names,
        curves={
            model: draw_curves(
                inputs, model, {round_.name: round_.get_curve_path(model) for round_ in rounds}
            )
            for model in ("world_model", "policy")
        },
        predictions=inputs.read_output(PREDICTIONS_PLOT_PATH, "predictions", encode_png_uri),
        errors=inputs.read_json(rounds[-1].metrics_path, last_model_stage, parse_prediction_errors),
        datasets=read_datasets(inputs, stores),
        tasks=read_tasks(inputs, LOCALIZATION_METRICS_DIRECTORY, LOCALIZATION_MODELS_DIRECTORY),
        provenance=read_provenance(inputs, PROVENANCE_PATH, BUNDLE_DIRECTORY),
        missing=inputs.missing,
    )
    return inputs.missing
