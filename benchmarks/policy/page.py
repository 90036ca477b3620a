"""Write the seed and ablation tables of benchmarks/results/policy.md."""

from typing import Any

from benchmarks.pages import RESULTS_DIRECTORY, format_metric, format_table, update_page_blocks

from latentnav.evaluation.statistics import compute_wilson_interval

Results = dict[str, Any]


def write_page(seeds: Results, ablations: list[Results]) -> None:
    tables = "\n\n".join(map(_format_ablations, ablations))
    update_page_blocks(
        RESULTS_DIRECTORY / "policy.md", {"seeds": _format_seeds(seeds), "ablations": tables}
    )


def _format_seeds(seeds: Results) -> str:
    rows = [
        [
            seed,
            *(
                format_metric(summary, "clean_success", 100, ".1f")
                for summary in run["suites"].values()
            ),
            f"`{run['commit']}`",
        ]
        for seed, run in sorted(seeds.items())
    ]
    suites = [
        f"`{name}` of {summary['episodes']}" for name, summary in seeds["0"]["suites"].items()
    ]
    return format_table(["Seed", *suites, "Commit"], rows)


def _format_ablations(ablations: Results) -> str:
    full_model_suites = ablations["nothing"]["suites"]
    suites = [f"`{suite}` of {summary['episodes']}" for suite, summary in full_model_suites.items()]
    rows = [
        [name, *_format_failures(run["suites"]), _format_drift(run)]
        for name, run in ablations.items()
    ]
    header = ["Without", *suites, "All failures, %", "Of them with contact", "Drift, mrad"]
    return f"On commit `{ablations['nothing']['commit']}`:\n\n{format_table(header, rows)}"


def _format_failures(suites: Results) -> list[Any]:
    failure_counts = [
        round(summary["episodes"] * (1 - summary["clean_success"])) for summary in suites.values()
    ]
    contact_count = sum(
        round(summary["episodes"] * summary["contact"]) for summary in suites.values()
    )
    episode_count = sum(summary["episodes"] for summary in suites.values())
    rate = sum(failure_counts) / episode_count
    pooled = {"rate": rate, "intervals": {"rate": compute_wilson_interval(rate, episode_count)}}
    return [*failure_counts, format_metric(pooled, "rate", 100, ".1f"), contact_count]


def _format_drift(run: Results) -> str:
    return f"{1000 * run['errors']['open_loop']['turn_rad']:.0f}"
