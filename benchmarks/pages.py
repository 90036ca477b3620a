"""Format benchmark results, and write them to the pages in benchmarks/results/."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
RESULTS_DIRECTORY = ROOT / "benchmarks/results"


def get_commit_hash(directory: Path = ROOT) -> str:
    """Return the short hash of HEAD, followed by -dirty if there are uncommitted changes."""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]  # a hash, never a tag
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    return process.stdout.strip() or "unknown"  # outside a git repository


def update_page_blocks(page: Path, blocks: dict[str, str]) -> None:
    """Replace the text between `<!-- NAME -->` and `<!-- end -->` with `blocks[NAME]`."""
    pattern = re.compile(rf"(<!-- ({'|'.join(blocks)}) -->\n).*?(<!-- end -->)", re.DOTALL)
    text = pattern.sub(
        lambda match: f"{match[1]}{blocks[match[2]]}\n{match[3]}", page.read_text(encoding="utf-8")
    )
    page.write_text(text, encoding="utf-8")


def format_table(header: list[str], rows: list[list[Any]]) -> str:
    return tabulate(rows, header, tablefmt="github", disable_numparse=True)


def format_metric(
    summary: dict[str, Any], name: str, scale: float = 1, format_spec: str = ".0f"
) -> str:
    """Format the metric `name` and its 95% interval, both multiplied by `scale`."""
    interval = summary["intervals"].get(name) or summary.get(f"{name}_interval")
    if not interval:
        return "–"
    return format_with_interval(
        scale * summary[name], [scale * bound for bound in interval], format_spec
    )


def format_with_interval(value: float, interval: Sequence[float] | None, format_spec: str) -> str:
    if not interval:
        return f"{value:{format_spec}}"
    low, high = interval
    return f"{value:{format_spec}} ({low:{format_spec}} to {high:{format_spec}})"


def report_table(page_name: str, block_name: str, table: str, caption: str = "") -> None:
    """Print `table`, and write it to a results page. The default caption is the commit hash."""
    block = f"{table}\n\n{caption or f'On commit `{get_commit_hash()}`.'}"
    print(block)
    update_page_blocks(RESULTS_DIRECTORY / page_name, {block_name: block})
