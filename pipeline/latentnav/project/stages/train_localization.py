"""Train and evaluate every method on one localization task of Hornung et al. and its variant."""

from typing import Any

from latentnav.evaluation.comparison import compare_costs, summarize_costs
from latentnav.localization import policy_io
from latentnav.localization.baselines import (
    LEARNED_ROLE,
    PAPER_BASELINE_ROLE,
    TUNED_BASELINE_ROLE,
    create_constant_policy,
)
from latentnav.localization.rollout import generate_episode_seeds, run_task_episodes
from latentnav.localization.tasks import BASE_TASK_BY_VARIANT, make_task
from latentnav.localization.training import FitJob, FitResult, assign_roles, list_method_names
from latentnav.project.bundle.replacement import replace_model_directory
from latentnav.project.stages.context import (
    LOCALIZATION_METRICS_DIRECTORY,
    LOCALIZATION_MODELS_DIRECTORY,
    StageContext,
)
from latentnav.utils.io import write_json
from latentnav.utils.parallel.pool import map_jobs
from latentnav.utils.progress import show_progress


def run(context: StageContext) -> None:
    config, seed = context.params.localization, context.params.seed
    task_names = [
        context.item,
        *(variant for variant, base in BASE_TASK_BY_VARIANT.items() if base == context.item),
    ]
    tasks = [make_task(name, config) for name in task_names]
    learning_config = next(value for name, value in config.learning.items() if name == context.item)
    fit_jobs = [
        FitJob(task, method, learning_config, config.trials, seed)
        for method in list_method_names(tasks[0])
        for task in tasks
    ]
    # Run the JIT compilation once here instead of in every worker.
    run_task_episodes(
        tasks[0],
        create_constant_policy(tasks[0], tasks[0].actions[-1]),
        generate_episode_seeds("train", 1),
    )
    results_by_task: dict[str, dict[str, FitResult]] = {name: {} for name in task_names}
    with show_progress(context.item, len(fit_jobs)) as progress:
        for fit_job, result in zip(fit_jobs, map_jobs(FitJob.run, fit_jobs), strict=True):
            results_by_task[fit_job.task.name][fit_job.method] = result
            progress.advance(message=f"{fit_job.task.name} {fit_job.method}")

    metrics: dict[str, Any] = {"episodes": config.trials.test_episodes}
    with replace_model_directory(
        LOCALIZATION_MODELS_DIRECTORY / context.item
    ) as temporary_directory:
        for task in tasks:
            methods = results_by_task[task.name]
            roles = assign_roles(methods)
            summary = {
                name: _summarize_method(method, methods, roles) for name, method in methods.items()
            }
            policies = {name: method.policy for name, method in methods.items()}
            metadata = {"evaluation": summary, "provenance": context.provenance}
            policy_io.save_task_policies(
                temporary_directory.parent / policy_io.get_task_directory(task.name),
                task,
                policies,
                roles,
                metadata,
            )
            if task.name == context.item:
                metrics |= {role: summary[name]["cost"] for role, name in roles.items()}
                for role in (PAPER_BASELINE_ROLE, TUNED_BASELINE_ROLE):
                    metrics[f"gain-over-{role}"] = summary[roles[LEARNED_ROLE]][role]["gain"]
    write_json(
        LOCALIZATION_METRICS_DIRECTORY / f"{context.item}.json",
        {key.replace("-", "_"): value for key, value in metrics.items()},
    )


def _summarize_method(
    method: FitResult, methods: dict[str, FitResult], roles: dict[str, str]
) -> dict[str, Any]:
    """Return the test metrics of `method`, and its paired comparisons with the baselines."""
    costs = method.test_states["cost"]
    summary = summarize_costs(costs) | {"arrived": float(method.test_states["arrived"].mean())}
    if method.validation_cost is not None:
        summary["validation_cost"] = round(method.validation_cost, 5)
    for role in (PAPER_BASELINE_ROLE, TUNED_BASELINE_ROLE):
        if role != method.role:
            summary[role] = compare_costs(costs, methods[roles[role]].test_states["cost"])
    return summary
