"""Section 5.2: landmark selection, with every policy trained from scratch."""

from itertools import product

import numpy as np
from benchmarks.localization.page import (
    BASELINE_COLOR,
    LEARNED_COLOR,
    Page,
    format_cost,
    format_gain,
    plot_cost_bars,
)
from benchmarks.localization.training_runs import Budget, TrainingExperiment, compute_run_costs

from latentnav.evaluation.comparison import compare_costs, summarize_costs
from latentnav.localization.baselines import create_constant_policy, create_equidistant_policy
from latentnav.localization.tasks import make_task

KNN = "monte-carlo-knn"
# Far less than the pipeline spends on one policy, since there are 160 to train.
SHORT_TRAINING = {"updates": 30, "update_episodes": 50, "generations": 25, "search_episodes": 12}
LANDMARK_COUNTS, CAPACITIES = (50, 100), (5, 10, 15)


def compare_learners(page: Page, budget: Budget) -> None:
    task, seeds = make_task("landmarks-goal", budget.config), budget.generate_test_seeds(1000)
    learning = budget.create_learning_config(task.name, **SHORT_TRAINING)
    page.add_section(
        "Figure 13: learners, heuristics, and the entropy as a feature",
        f"`{task.name}`, {budget.runs} runs of each learner. k-NN trains on "
        f"{learning.updates * learning.update_episodes} episodes, and the search for "
        f"{learning.generations} generations of {learning.search_episodes} episodes. Each run's "
        f"last policy meets {seeds.shape[1]} episodes of its own; intervals and tests count runs.",
    )
    heuristics = {
        "m-first": create_constant_policy(task, "accept"),
        "equidistant": create_equidistant_policy(task),
    }
    costs = {name: compute_run_costs(task, policy, seeds) for name, policy in heuristics.items()}
    ablation = []
    for method in (KNN, "search"):
        (with_entropy,), (without_entropy,) = (
            TrainingExperiment(task, method, learning, [task], omitted_feature).repeat_runs(seeds)
            for omitted_feature in (None, "entropy")
        )
        costs |= {method: with_entropy, f"{method} without entropy": without_entropy}
        ablation.append((method, format_gain(with_entropy, without_entropy)))

    axes = page.add_figure("figure_13", "Final distance from the goal", (7, 3)).subplots()
    plot_cost_bars(axes, costs, costs.keys() - heuristics.keys())
    axes.set(xlabel="final distance from the goal (m)")
    equidistant_costs = costs["equidistant"]
    rows = [
        (
            name,
            format_cost(cost),
            "" if cost is equidistant_costs else format_gain(cost, equidistant_costs),
        )
        for name, cost in costs.items()
    ]
    page.add_table(("policy", "error (m)", "gain on equidistant"), rows)
    page.add_table(("learner", "gain from seeing the entropy"), ablation)


def measure_generalization(page: Page, budget: Budget) -> None:
    for letter, name in zip("ab", ("landmarks-goal", "landmarks-round-trip"), strict=True):
        _evaluate_across_configs(page, budget, name, letter)


def _evaluate_across_configs(page: Page, budget: Budget, name: str, letter: str) -> None:
    seeds, learning = (
        budget.generate_test_seeds(100),
        budget.create_learning_config(name, **SHORT_TRAINING),
    )
    page.add_section(
        f"Figure 14{letter}: generalization in `{name}`",
        f"k-NN, trained {budget.runs} times on {learning.updates * learning.update_episodes} "
        f"episodes in the setting of each row, and tested in that of each column on "
        f"{seeds.shape[1]} episodes a run. Errors are in meters. A star marks a policy that is "
        "better than equidistant at p < 0.05, with no correction for the number of tests. "
        "At another M, the feature `landmarks` is rescaled to a fraction of that capacity.",
    )
    base = make_task(name, budget.config)
    tasks = {
        f"N={count}, M={capacity}": base.override_config(count=count, capacity=capacity)
        for count, capacity in product(LANDMARK_COUNTS, CAPACITIES)
    }
    tests = list(tasks.values())
    equidistant_costs = [
        compute_run_costs(task, create_equidistant_policy(task), seeds) for task in tests
    ]
    costs = np.array(
        [TrainingExperiment(task, KNN, learning, tests).repeat_runs(seeds) for task in tests]
    )

    figure = page.add_figure(f"figure_14{letter}", "Errors by training and test setting", (11, 3.8))
    panels = figure.subplots(1, len(tests), sharey=True)
    for axes, title, column, baseline in zip(
        panels, tasks, costs.swapaxes(0, 1), equidistant_costs, strict=True
    ):
        for index, runs in enumerate(column):
            metrics = summarize_costs(runs)
            if metrics["interval"]:  # None if there are too few runs
                axes.vlines(index, *metrics["interval"], LEARNED_COLOR)
            axes.plot(index, metrics["cost"], "o", color=LEARNED_COLOR)
        if interval := summarize_costs(baseline)["interval"]:
            axes.axhspan(*interval, color=BASELINE_COLOR, alpha=0.25, lw=0)
        axes.axhline(baseline.mean(), color=BASELINE_COLOR, linestyle="--")
        axes.set_xticks(range(len(tasks)), list(tasks), rotation=90, fontsize=8)
        axes.set_title(f"tested with {title}", fontsize=9)
    panels[0].set(ylabel="error (m)", ylim=(0, None))
    figure.supxlabel("The setting of training. The dashed line is equidistant.", fontsize=9)

    rows = [
        [label, *map(_format_cost_with_significance, row, equidistant_costs, strict=True)]
        for label, row in zip(tasks, costs, strict=True)
    ]
    page.add_table(
        ("trained with", *tasks), [*rows, ["equidistant", *map(format_cost, equidistant_costs)]]
    )


def _format_cost_with_significance(costs: np.ndarray, baseline: np.ndarray) -> str:
    metrics = compare_costs(costs, baseline)
    return format_cost(costs) + (
        " \\*" if metrics["gain"] > 0 and metrics["p_value"] < 0.05 else ""
    )


EXPERIMENTS = (compare_learners, measure_generalization)
