"""Plot clean success against wall time and environment steps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.peers.task import SUITES
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from latentnav.utils.io import write_atomically

X_LABELS = {"seconds": "Seconds of wall time", "steps": "Steps of the environment"}


def plot_learning_curves(path: Path, results: Mapping[str, Any]) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    grid = figure.subplots(len(SUITES), len(X_LABELS), sharex="col", sharey=True)
    for suite, row in zip(SUITES, grid, strict=True):
        row[0].set_ylabel(f"Clean success on {suite}, %")
        for (key, label), axes in zip(X_LABELS.items(), row, strict=True):
            for name, result in results.items():
                x_values = [point[key] for point in result["points"]]
                scores = [point["suites"][suite] for point in result["points"]]
                bounds = np.array([score["intervals"]["clean_success"] for score in scores])
                axes.plot(
                    x_values, [100 * score["clean_success"] for score in scores], "o-", label=name
                )
                axes.fill_between(x_values, *100 * bounds.T, alpha=0.15)
            axes.set(xscale="log", xlabel=label)
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.minorticks_off()
            axes.label_outer()
            axes.grid(alpha=0.3)
    grid[0, 1].legend(title="Bands: 95% intervals", loc="center left")
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
