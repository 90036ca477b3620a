"""Section 5.1: navigation in a known map, with the shipped policies."""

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
from benchmarks.pages import ROOT

from latentnav.localization import policy_io
from latentnav.localization.baselines import (
    BOUND_ROLE,
    CONSTANT_SPEEDS,
    LEARNED_ROLE,
    PAPER_BASELINE_ROLE,
    PAPER_TURN_THRESHOLD,
    TUNED_BASELINE_ROLE,
    create_constant_policy,
    create_dual_mode_speed_policy,
    create_dual_mode_steps_policy,
)
from latentnav.localization.policy import Policy
from latentnav.localization.rollout import (
    generate_episode_seeds,
    iterate_policy_commands,
    run_task_episodes,
)
from latentnav.localization.tasks import Task

MODELS_DIRECTORY = ROOT / policy_io.LOCALIZATION_MODELS_DIRECTORY
PLOTTED_SEEDS = generate_episode_seeds(
    "test", 1, "benchmark"
)  # the first episode, not a chosen one


def _load_shipped_policy(task: str, method: str) -> tuple[Task, Policy]:
    trained_task, _, policy = policy_io.load_task_policy(MODELS_DIRECTORY, task, method)
    return trained_task, policy


def _trace_episode(task: Task, policy: Policy) -> dict[str, np.ndarray]:
    """Return the true state, estimate, features and command at each step of one episode."""
    robots = task.start_episodes(PLOTTED_SEEDS)
    frames = [
        {name: robots.states[name][0] for name in ("x", "y", "speed", "cost")}
        | {name: robots.features[name][0] for name in task.features}
        | {"estimate": robots.means[0, :2].copy(), "command": commands[0]}
        for commands in iterate_policy_commands(task, policy, robots)
    ]
    return {name: np.array([frame[name] for frame in frames]) for name in frames[0]}


def plot_wheeled_episode(page: Page, budget: Budget) -> None:
    page.add_section(
        "Figures 7 and 8: one run of `speed`", "The shipped policy, in the first episode."
    )
    task, policy = _load_shipped_policy("speed", LEARNED_ROLE)
    trace, settings = _trace_episode(task, policy), task.settings
    figure = page.add_figure("figure_7_8", "A trajectory, and its features over time", (8, 7))
    top, *rows = figure.subplots(4, height_ratios=(1.3, 1, 1, 1))
    top.plot(trace["x"], trace["y"], color=LEARNED_COLOR, label="true")
    top.plot(*trace["estimate"].T, "--", color=BASELINE_COLOR, label="estimated")
    top.plot(settings.distance, 0, "k*", label="goal")
    top.hlines([-settings.half_width, settings.half_width], 0, settings.distance, "k")
    top.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    figure.legend(loc="outside upper center", ncols=3)
    labels = {"distance": "distance (m)", "entropy": "entropy (nats)", "speed": "speed (m/s)"}
    for axes, (name, label) in zip(rows, labels.items(), strict=True):
        axes.plot(trace["cost"], trace[name], color=LEARNED_COLOR)
        axes.set(ylabel=label)
    rows[-1].step(trace["cost"], trace["command"], "k:", where="post", label="target")
    rows[-1].set(xlabel="time (s)")
    rows[-1].legend(loc="lower right")


def compare_speed_baselines(page: Page, budget: Budget) -> None:
    seeds = generate_episode_seeds("test", budget.scale_episode_count(2000), "benchmark")
    page.add_section(
        "Figure 9: constant speeds and dual-mode control", f"{len(seeds)} episodes each."
    )
    task, policy = _load_shipped_policy("speed", LEARNED_ROLE)
    learned = run_task_episodes(task, policy, seeds)["cost"]
    families = {
        "constant speed": {
            f"{speed} m/s": create_constant_policy(task, speed) for speed in CONSTANT_SPEEDS[1:]
        },
        "dual-mode": {
            f"h > {h / 2:g}": create_dual_mode_speed_policy(task, h / 2) for h in range(-8, 1)
        },
    }
    figure, rows = page.add_figure("figure_9", "Time to the goal", (9, 3.6)), []
    for axes, (family, policies) in zip(figure.subplots(1, 2), families.items(), strict=True):
        costs = {
            name: run_task_episodes(task, baseline, seeds)["cost"]
            for name, baseline in policies.items()
        }
        plot_cost_bars(axes, costs | {LEARNED_ROLE: learned}, [LEARNED_ROLE])
        axes.set(title=family, xlabel="time to the goal (s)")
        rows += [
            (f"{family}, {name}", format_cost(cost), format_gain(learned, cost))
            for name, cost in costs.items()
        ]
    page.add_table(
        ("policy", "time (s)", "gain of `learned`"), [*rows, (LEARNED_ROLE, format_cost(learned))]
    )


def compare_humanoid_policies(page: Page, budget: Budget) -> None:
    seeds = generate_episode_seeds("test", budget.scale_episode_count(2000), "benchmark")
    page.add_section(
        "Figure 12: when to stand in `steps-blurred`",
        f"The plot is of the first episode, and dots are stands. The table is of {len(seeds)}.",
    )
    task, learned = _load_shipped_policy("steps-blurred", LEARNED_ROLE)
    policies = {
        "dual-mode, h > -5": create_dual_mode_steps_policy(
            task, -5, PAPER_TURN_THRESHOLD
        ),  # stands often
        PAPER_BASELINE_ROLE: _load_shipped_policy(task.name, PAPER_BASELINE_ROLE)[1],
        LEARNED_ROLE: learned,
    }
    figure = page.add_figure("figure_12", "Features over time, dual-mode and learned", (9, 5.5))
    grid, rows = figure.subplots(3, len(policies), sharex=True, sharey="row"), []
    labels = {"distance": "distance (m)", "angle": "angle (rad)", "entropy": "entropy (nats)"}
    for column, (title, policy) in zip(grid.T, policies.items(), strict=True):
        trace, stand = _trace_episode(task, policy), task.encode_action("stand")
        stands = trace["command"] == stand
        for axes, (name, label) in zip(column, labels.items(), strict=True):
            axes.plot(trace["cost"], trace[name], color=LEARNED_COLOR)
            axes.plot(trace["cost"][stands], trace[name][stands], "o", color=BASELINE_COLOR)
            axes.set(ylabel=label, xlabel="time (s)")
            axes.label_outer()
        column[0].set(title=title)
        robots = task.start_episodes(seeds)
        stand_count = sum(
            (commands == stand).sum() for commands in iterate_policy_commands(task, policy, robots)
        )
        arrived = f"{robots.states['arrived'].mean():.1%}"
        rows.append(
            (title, format_cost(robots.states["cost"]), f"{stand_count / len(seeds):.1f}", arrived)
        )
    page.add_table(("policy", "time (s)", "stands an episode", "arrived"), rows)


def repeat_sarsa_training(page: Page, budget: Budget) -> None:
    seeds, rows = budget.generate_test_seeds(200), []
    page.add_section(
        "Sarsa(λ) from other seeds",
        f"{budget.runs} runs with the pipeline's settings. Each run's last policy meets "
        f"{seeds.shape[1]} episodes of its own, and the intervals and tests count runs.",
    )
    for name in ("speed", "steps"):
        task, _ = _load_shipped_policy(name, LEARNED_ROLE)
        (costs,) = TrainingExperiment(
            task, "sarsa-rbf", budget.create_learning_config(name), [task]
        ).repeat_runs(seeds)
        paper, tuned, bound = (
            compute_run_costs(*_load_shipped_policy(name, role), seeds)
            for role in (PAPER_BASELINE_ROLE, TUNED_BASELINE_ROLE, BOUND_ROLE)
        )
        gains = format_gain(costs, paper), format_gain(costs, tuned)
        rows.append((name, format_cost(costs), f"{costs.max():.2f}", *gains, format_cost(bound)))
    page.add_table(
        (
            "task",
            "time (s)",
            "worst run",
            f"gain on {PAPER_BASELINE_ROLE}",
            f"on {TUNED_BASELINE_ROLE}",
            BOUND_ROLE,
        ),
        rows,
    )


EXPERIMENTS = (
    plot_wheeled_episode,
    compare_speed_baselines,
    compare_humanoid_policies,
    repeat_sarsa_training,
)
