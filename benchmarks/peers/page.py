"""Write the learning curves' table and plot to benchmarks/results/speed.md."""

from collections.abc import Mapping
from typing import Any

from benchmarks.pages import RESULTS_DIRECTORY, format_metric, format_table, update_page_blocks
from benchmarks.peers.plot import plot_learning_curves
from benchmarks.peers.task import SUITES


def write_page(results: Mapping[str, Any]) -> None:
    rows = [
        [
            name,
            f"{point['seconds']:,}",
            f"{point['steps']:,}",
            *(
                format_metric(point["suites"][suite], "clean_success", 100, ".1f")
                for suite in SUITES
            ),
        ]
        for name, result in results.items()
        for point in result["points"]
    ]
    header = ["", "Seconds", "Steps", *(f"`{suite}`, %" for suite in SUITES)]
    commits = ", ".join(f"{name} on `{result['commit']}`" for name, result in results.items())
    update_page_blocks(
        RESULTS_DIRECTORY / "speed.md",
        {"race": f"{format_table(header, rows)}\n\nTrained: {commits}."},
    )
    plot_learning_curves(RESULTS_DIRECTORY / "race.png", results)
