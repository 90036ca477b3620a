"""Measure each pipeline stage, and how time and memory scale with episodes and rounds."""

from pathlib import Path

from benchmarks.pages import format_table
from benchmarks.speed.running import Cost, measure_stage_costs, sum_costs

from latentnav.project import scaffold

TRAINING_STAGES = ("collect", "world_model", "policy")
SMALL_OPTIONS = ("--preset=quick", "--set=later_rounds.episodes=20")


def measure_repro(work_directory: Path) -> str:
    return _format_stage_table(_run_new_project(work_directory / "default"))


def measure_quick(work_directory: Path) -> str:
    return _format_stage_table(_run_new_project(work_directory / "quick", "--preset=quick"))


def measure_episodes(work_directory: Path) -> str:
    """Vary the number of collected episodes, with a constant number of updates."""
    rows = []
    for count in (200, 2000):
        arguments = ("policy", *SMALL_OPTIONS, f"--set=collect.episodes={count}")
        costs = _run_new_project(work_directory / f"episodes-{count}", *arguments)
        rows.append([f"{count:,}", *(_format_cost(costs[stage]) for stage in TRAINING_STAGES)])
    return format_table(["Episodes", *(f"`{stage}`" for stage in TRAINING_STAGES)], rows)


def measure_rounds(work_directory: Path) -> str:
    costs = _run_new_project(
        work_directory / "rounds", "policy_again@r11", *SMALL_OPTIONS, "--rounds=11"
    )
    rows = [
        [name, *(_format_cost(costs[f"{stage}_again@{name}"]) for stage in TRAINING_STAGES)]
        for name in ("r2", "r6", "r11")
    ]
    return format_table(["Round", *(f"`{stage}_again`" for stage in TRAINING_STAGES)], rows)


def _run_new_project(project: Path, *arguments: str) -> dict[str, Cost]:
    scaffold.create_project(project, None)
    return measure_stage_costs(project, *arguments)


def _format_stage_table(costs: dict[str, Cost]) -> str:
    groups: dict[str, dict[str, Cost]] = {}
    for name, cost in costs.items():
        groups.setdefault(name.partition("@")[0], {})[name] = cost
    rows = {
        stage if " " in stage else f"`{stage}`": sum_costs(group) for stage, group in groups.items()
    }
    rows["All"] = sum_costs(costs)
    cells = [[name, f"{cost.seconds:,.0f}", f"{cost.gigabytes:.1f}"] for name, cost in rows.items()]
    return format_table(["Stage", "Seconds", "Peak memory, GB"], cells)


def _format_cost(cost: Cost) -> str:
    return f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB"
