"""A Markdown page of tables and plots."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tabulate import tabulate

from latentnav.evaluation.comparison import compare_costs, summarize_costs
from latentnav.utils.io import write_atomically

LEARNED_COLOR, BASELINE_COLOR, OTHER_COLOR = "#0072b2", "#d55e00", "#8c8c8c"


def format_cost(costs: np.ndarray) -> str:
    metrics = summarize_costs(costs)
    digits = 2 if metrics["cost"] > 5 else 3
    return _format_estimate(metrics["cost"], metrics["interval"], f".{digits}f")


def format_gain(costs: np.ndarray, baseline: np.ndarray) -> str:
    metrics = compare_costs(costs, baseline)
    p_value = metrics["p_value"]
    significance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"{_format_estimate(metrics['gain'], metrics['interval'], '.1%')}, {significance}"


def _format_estimate(value: float, interval: tuple[float, float] | None, format_spec: str) -> str:
    bounds = f" [{interval[0]:{format_spec}}, {interval[1]:{format_spec}}]" if interval else ""
    return f"{value:{format_spec}}{bounds}"


def plot_cost_bars(axes: Axes, costs: Mapping[str, np.ndarray], learned: Iterable[str]) -> None:
    metrics, learned = [summarize_costs(values) for values in costs.values()], set(learned)
    axes.barh(
        list(costs),
        [summary["cost"] for summary in metrics],
        xerr=[
            summary["interval"][1] - summary["cost"] if summary["interval"] else 0
            for summary in metrics
        ],
        color=[LEARNED_COLOR if name in learned else OTHER_COLOR for name in costs],
        capsize=3,
    )
    axes.invert_yaxis()


class Page:
    def __init__(self) -> None:
        self._blocks: list[str] = []
        self._figures: dict[str, Figure] = {}

    def add_section(self, title: str, text: str) -> None:
        self._blocks += [f"## {title}", text]

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self._blocks.append(tabulate(list(rows), header, "github", disable_numparse=True))

    def add_figure(self, name: str, description: str, size: tuple[float, float]) -> Figure:
        self._blocks.append(f"![{description}]({name}.png)")
        return self._figures.setdefault(name, Figure(figsize=size, layout="constrained"))

    def write_files(self, directory: Path, preface: str) -> None:
        for name, figure in self._figures.items():
            with write_atomically(directory / f"{name}.png") as temporary_path:
                figure.savefig(temporary_path, dpi=90, metadata={"Software": None})
        with write_atomically(directory / "README.md") as temporary_path:
            blocks = ["# The experiments of Hornung et al.", preface, *self._blocks]
            temporary_path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
