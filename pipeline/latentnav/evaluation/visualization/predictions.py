"""Plots of a world model's predictions against the ground truth (thesis figures 5.4 to 5.8)."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure

from latentnav.rl.world_model.metrics import IMAGE_METRIC_KEY, OPEN_LOOP_STEPS, EpisodePredictions
from latentnav.task.robot_spec import CONTROL_DT
from latentnav.utils.io import write_atomically

IMAGE_COUNT, COLUMN_COUNT = 10, 5
OPEN_LOOP_LABEL = f"{OPEN_LOOP_STEPS * CONTROL_DT:g} s open loop"


def plot_predictions(path: Path, predictions: EpisodePredictions) -> None:
    """Plot one episode's one-step and open-loop predictions of images and signals to `path`."""
    names = [name for name in predictions.one_step if name != IMAGE_METRIC_KEY]
    heights = [4.0, 0.4 + 1.9 * math.ceil(len(names) / COLUMN_COUNT)]
    figure = Figure(figsize=(13, sum(heights)), layout="constrained")
    grid_spec = figure.add_gridspec(2, height_ratios=heights)
    _draw_images(figure.add_subfigure(grid_spec[0]), predictions)
    _draw_signals(figure.add_subfigure(grid_spec[1]), predictions, names)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=90, metadata={"Software": None})


def _draw_images(figure: SubFigure, predictions: EpisodePredictions) -> None:
    one_step, open_loop = (
        predictions.one_step[IMAGE_METRIC_KEY],
        predictions.open_loop[IMAGE_METRIC_KEY],
    )
    rows = {
        "truth": one_step.target,
        "one step": one_step.predicted,
        OPEN_LOOP_LABEL: open_loop.predicted,
    }
    frame_indices = np.linspace(0, len(predictions.steps) - 1, IMAGE_COUNT).astype(int)
    grid = figure.subplots(len(rows), IMAGE_COUNT, subplot_kw={"xticks": [], "yticks": []})
    for row, (label, images) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, channels in zip(row, images[frame_indices].numpy(), strict=True):
            image = np.moveaxis(channels, 0, -1) if len(channels) == 3 else channels.max(0)
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
    for axes, step in zip(grid[0], predictions.steps[frame_indices], strict=True):
        axes.set_title(f"{step * CONTROL_DT:g} s", fontsize=9)


def _draw_signals(figure: SubFigure, predictions: EpisodePredictions, names: list[str]) -> None:
    seconds, grid = (
        predictions.steps * CONTROL_DT,
        (math.ceil(len(names) / COLUMN_COUNT), COLUMN_COUNT),
    )
    for subplot_index, name in enumerate(names, start=1):
        one_step, open_loop = predictions.one_step[name], predictions.open_loop[name]
        axes = figure.add_subplot(*grid, subplot_index)
        axes.plot(seconds, open_loop.predicted, color="#e69f00", linewidth=1, label=OPEN_LOOP_LABEL)
        axes.plot(seconds, one_step.predicted, color="#0072b2", linewidth=1, label="one step")
        axes.plot(seconds, one_step.target, "k--", linewidth=1, label="truth")
        if not one_step.target.equal(open_loop.target):  # motion targets depend on the horizon
            axes.plot(seconds, open_loop.target, "k--", linewidth=1)
        axes.set_title(name, fontsize=9)
        axes.set_xlabel("s", fontsize=8, labelpad=0)
        axes.tick_params(labelsize=7)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
