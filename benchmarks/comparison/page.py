"""Write the tables and plots of benchmarks/results/comparison.md."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.pages import RESULTS_DIRECTORY, format_metric, format_table, update_page_blocks
from matplotlib.figure import Figure

from latentnav.project.stages.context import PREDICTIONS_PLOT_PATH

Results = dict[str, Any]

# The thesis's tables 5.1 and 5.2: steps of training, return, episode length, success and falls.
PUBLISHED_ROUNDS = {
    "thesis-a": [("0.5M", 247, 149, 98.7, 1.2), ("1.5M", 187, 212, 29.0, 0.0)],
    "thesis-b": [
        ("0.5M", 213, 188, 66.6, 0.7),
        ("1.0M", 206, 194, 53.7, 0.8),
        ("1.5M", 202, 199, 44.4, 0.0),
        ("2.0M", 213, 186, 56.5, 0.0),
    ],
    "thesis-c": [
        ("0.5M", 204, 188, 66.0, 6.0),
        ("1.0M", 182, 211, 45.0, 8.0),
        ("1.5M", 236, 158, 92.0, 1.0),
        ("2.0M", 216, 168, 80.3, 8.5),
    ],
    "dreamer": [("3M", 134, 209, 19.0, 13.0)],
}
PUBLISHED_BEST = {
    "astar": (178, 193, 75, 1),
    "dreamer": (134, 209, 19, 13),
    "thesis-a": (247, 149, 99, 1),
}
PUBLISHED_ERRORS = {
    "image": 0.025,
    "forward": 0.026,
    "reward": 0.029,
    "success": 0.082,
    "failure": 0.072,
}


def write_page(results: Results, work_directory: Path) -> None:
    blocks = {
        "commit": f"All were scored on commit `{results['commit']}`.",
        "budgets": _format_budgets(results),
        "rounds": _format_rounds(results),
        "methods": _format_methods(results),
        "blocked": _format_paired_differences(results["suites"]["blocked"]),
        "clutter": _format_paired_differences(results["suites"]["clutter"]),
        "thesis": _format_paired_differences(results["suites"]["thesis"]),
        "errors": _format_errors(results),
    }
    update_page_blocks(RESULTS_DIRECTORY / "comparison.md", blocks)
    _plot_learning_curves(results).savefig(RESULTS_DIRECTORY / "learning_curves.png", dpi=90)
    for preset in ("thesis-c", "dreamer"):
        if (plot_path := work_directory / preset / PREDICTIONS_PLOT_PATH).exists():
            shutil.copyfile(plot_path, RESULTS_DIRECTORY / f"predictions_{preset}.png")


def _format_thesis_metrics(summary: Results) -> list[str]:
    means = [format_metric(summary, name) for name in ("thesis_return", "steps")]
    return means + [format_metric(summary, name, 100, ".1f") for name in ("success", "fall")]


def _format_budgets(results: Results) -> str:
    rows = [
        [
            f"`{name}`",
            len(rounds),
            f"{rounds[-1]['training_steps']:,}",
            f"{budget['cpu_seconds'] / 60:.0f}",
            f"`{budget['commit']}`",
        ]
        for name, budget in results["budgets"].items()
        for rounds in [results["rounds"][name]]
    ]
    return format_table(
        ["Preset", "Rounds", "Steps of data", "Minutes on one core", "Commit"], rows
    )


def _format_rounds(results: Results) -> str:
    rows = []
    for name, rounds in results["rounds"].items():
        rows += [
            [
                f"`{name}`",
                f"{summary['training_steps'] / 1e6:.2f}M",
                *_format_thesis_metrics(summary),
            ]
            for summary in rounds
        ]
        rows += [["*published*", *published] for published in PUBLISHED_ROUNDS.get(name, [])]
    return format_table(
        ["Model", "Steps of data", "Return", "Episode length", "Success, %", "Falls, %"], rows
    )


def _format_methods(results: Results) -> str:
    rows = []
    for name, summary in results["suites"]["thesis"].items():
        rows.append([f"`{name}`", *_format_thesis_metrics(summary)])
        rows += [["*published*", *PUBLISHED_BEST[name]]] if name in PUBLISHED_BEST else []
    return format_table(["Method", "Return", "Episode length", "Success, %", "Falls, %"], rows)


def _format_paired_differences(suite: Results) -> str:
    rows = [
        [
            f"`{name}`",
            format_metric(summary, "clean_success", 100, ".1f"),
            "" if name == "default" else format_metric(summary, "difference", 100, "+.1f"),
            "" if name == "astar" else _format_ratio(summary, "length_ratio"),
            "" if name == "astar" else _format_ratio(summary, "ahead_ratio"),
        ]
        for name, summary in suite.items()
    ]
    return format_table(
        [
            "Method",
            "Clean success, %",
            "Difference from `default`",
            "Length ratio to `astar`",
            "With the goal ahead",
        ],
        rows,
    )


def _format_ratio(summary: Results, name: str) -> str:
    """Format a length ratio. Under 10 successes its interval can be negative, so omit it."""
    success_count = round(summary["clean_success"] * summary["episodes"])
    return format_metric(summary, name, format_spec=".3f") if success_count >= 10 else "–"


def _format_errors(results: Results) -> str:
    errors = {
        name: results["rounds"][name][-1]["errors"] for name in ("default", "thesis-c", "dreamer")
    }
    quantities = dict.fromkeys(name for entry in errors.values() for name in entry["one_step"])

    def format_cell(entry: Results, name: str) -> str:
        is_predicted = name in entry["one_step"]
        return (
            f"{entry['one_step'][name]:.3f} / {entry['open_loop'][name]:.3f}"
            if is_predicted
            else ""
        )

    rows = [
        [
            f"`{name}`",
            *(format_cell(entry, name) for entry in errors.values()),
            PUBLISHED_ERRORS.get(name, ""),
        ]
        for name in quantities
    ]
    return format_table(
        ["Quantity", *(f"`{name}`" for name in errors), "*published* C, one step"], rows
    )


def _plot_learning_curves(results: Results) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    titles = {"success": "Success", "thesis_return": "Return", "steps": "Episode length, steps"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for name, rounds in results["rounds"].items():
            steps = [entry["training_steps"] / 1000 for entry in rounds]
            axes.plot(steps, [entry[key] for entry in rounds], "o-", label=name)
            axes.fill_between(
                steps,
                *zip(*(summary["intervals"][key] for summary in rounds), strict=True),
                alpha=0.2,
            )
        axes.set(title=title, xlabel="Thousands of steps of data")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure
