"""The report's training sections: dataset summaries, learning curves and prediction errors."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from latentnav.data.store import Store
from latentnav.evaluation.report.common import (
    GRID_COLOR,
    ReportInputs,
    apply_report_style,
    encode_svg_uri,
)
from latentnav.utils.exceptions import UserError

ROUND_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
UPDATE_COLUMN = "update"

Curve = dict[str, list[float]]  # by column


class Dataset(NamedTuple):
    name: str
    summary: dict[str, Any]
    fields: list[str]
    origin: dict[str, Any]
    sha256: str


def read_datasets(inputs: ReportInputs, paths: Iterable[Path]) -> list[Dataset]:
    """Read each store's summary. Missing or unreadable stores are recorded in `inputs`."""
    datasets = []
    for path in paths:
        if not path.exists():
            inputs.record_missing(path, "run 'dvc pull' or 'dvc repro'")
            continue
        try:
            store = Store(path)
        except UserError as error:  # an unreadable store must not abort the report
            inputs.missing.append(str(error))
            continue
        origin = {key: value for key, value in store.provenance.items() if key != "stages"}
        name = path.as_posix()
        datasets.append(Dataset(name, store.summary, store.field_names, origin, store.sha256))
    return datasets


def draw_curves(inputs: ReportInputs, stage: str, files: dict[str, Path]) -> dict[str, str]:
    """Plot each metric that `stage` logged, with the training rounds concatenated.

    `files` maps round names to CSV files, in order. The result maps metric names to data URIs.
    """
    curves = [
        inputs.read_output(file, f"{stage}_again@{name}" if index else stage, _parse_curve) or {}
        for index, (name, file) in enumerate(files.items())
    ]
    columns = dict.fromkeys(
        column for curve in curves for column in curve if column != UPDATE_COLUMN
    )
    return {column: _draw_curve(curves, column) for column in columns}


def parse_prediction_errors(errors: dict[str, Any]) -> dict[str, tuple[float, float]]:
    """Return the (one-step, open-loop) prediction errors of each quantity."""
    one_step, open_loop = errors["one_step"], errors["open_loop"]
    return {name: (float(one_step[name]), float(open_loop[name])) for name in one_step}


def _parse_curve(content: bytes) -> Curve:
    header, *rows = csv.reader(content.decode().splitlines())
    curve = {name: [*map(float, values)] for name, *values in zip(header, *rows, strict=True)}
    if not curve[UPDATE_COLUMN]:
        raise ValueError("no rows")
    return curve


@apply_report_style
def _draw_curve(curves: list[Curve], column: str) -> str:
    figure = Figure(figsize=(2.9, 1.9))
    axes, update_offset = figure.add_axes((0.17, 0.14, 0.78, 0.79)), 0.0
    for index, curve in enumerate(curves):
        if column in curve:
            updates = [update_offset + update for update in curve[UPDATE_COLUMN]]
            color = ROUND_COLORS[index % len(ROUND_COLORS)]
            axes.plot(updates, curve[column], ".-" if len(updates) < 5 else "-", color=color)
            update_offset = updates[-1]
    axes.locator_params(nbins=4)
    axes.grid(axis="y", color=GRID_COLOR, linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return encode_svg_uri(figure)
