"""The model card of a bundle. It depends only on the manifest, so it is reproducible."""

import math
from typing import Any

from tabulate import tabulate

OUTCOME_LABELS = {
    "clean_success": "Clean success",
    "contact": "Contact",
    "fall": "Fall",
    "timeout": "Timeout",
}

CARD_TEMPLATE = """\
# Model card: a latentnav policy

This policy steers a walking robot to a goal among obstacles, without a map. Its inputs are a
64×64 obstacle mask, the goal's distance and bearing, and the trunk's roll and pitch.
Every {step_seconds:g} s it outputs a gait command: forward, left and turn.

## Measured results

The ONNX graph in this directory was evaluated in simulation, on held-out scenes. A clean success
reaches the goal without contact. Each cell gives the count, the rate and the 95% Wilson interval.
The intervals apply to this policy only; they do not include the variance between training seeds.

{results}

On {parity[steps]:,} steps of stored episodes, the graph's command was within
{parity[tolerance]:g} of torch's on {parity[share_within_tolerance]:.1%}.
The largest difference was {parity[largest_difference]:.2g}.

## The camera and the robot

{robot}

## Known limits

- These results are from simulation. They do not cover hardware, or scenes unlike the suites'.
- In its weakest suite, `{weakest}`, {failures} of {episodes} episodes had a contact,
  a fall or a timeout.
- The masks were simulated. The policy collides with obstacles that a real segmentation misses.
- It assumes a flat floor. It detects holes, steps down and table tops only with a depth camera.
- Its obstacle memory is local, so it may not reach a goal behind a deep dead end.
- It predicts its own motion from its commands, so the robot's speeds must be close to those above.
- A world model of the `surroundings` kind corrects its odometry with the goal's position, so
  a goal that moves slightly causes odometry errors. For such goals, retrain with
  `world_model.surroundings.anchor` set to false.
- It is not a safety system. `Navigator` has no timeouts and never stops by itself. Run it inside
  the watchdog, and keep an emergency stop in reach.

## Provenance

`manifest.json` records every training parameter and the checksums of the source.

{provenance}
"""


def render_model_card(manifest: dict[str, Any]) -> str:
    """Return the Markdown text of the card, given a manifest with an `evaluation` section."""
    suites = manifest["evaluation"]
    weakest = min(suites, key=lambda name: suites[name]["clean_success"])
    episodes = suites[weakest]["episodes"]
    hashes = {"policy.onnx": manifest["checksums"]["policy.onnx"]} | manifest["provenance"]["data"]
    return CARD_TEMPLATE.format(
        step_seconds=manifest["step_seconds"],
        parity=manifest["parity"],
        results=_format_table(
            ["Suite", "Episodes", *OUTCOME_LABELS.values()],
            [
                [
                    f"`{name}`",
                    summary["episodes"],
                    *(_format_rate(summary, key) for key in OUTCOME_LABELS),
                ]
                for name, summary in suites.items()
            ],
        ),
        robot=_format_table(["Trained for", "Value"], _build_robot_rows(manifest)),
        weakest=weakest,
        failures=episodes - _count_episodes(suites[weakest], "clean_success"),
        episodes=episodes,
        provenance=_format_table(
            ["Graph and data", "SHA-256"],
            [[f"`{name}`", f"`{checksum}`"] for name, checksum in hashes.items()],
        ),
    )


def _build_robot_rows(manifest: dict[str, Any]) -> list[list[Any]]:
    camera, limits = manifest["camera"], manifest["limits"]
    velocity_format = "{:.2f} m/s forward, {:.2f} m/s sideways, {:.2f} rad/s"
    gains = manifest["velocity_per_command"]
    collect_parameters = manifest["provenance"]["stages"].get("collect", {}).get("parameters", {})
    return [
        ["Camera position", "{:g} m forward, {:g} m left, {:g} m up".format(*camera["position"])],
        ["Camera pitch", f"{_format_angle(camera['pitch'])} downwards"],
        ["Field of view", f"{_format_angle(camera['fov'])} horizontally and vertically"],
        *(
            [f"`{key}`", f"`{value}`"]
            for key, value in collect_parameters.items()
            if key.startswith("robot.")
        ),
        ["A command of 1", velocity_format.format(*gains)],
        ["Top speeds", velocity_format.format(*(gain * limits["speed"] for gain in gains))],
        [
            "Command limits",
            f"norm {limits['speed']:g}; change per step {limits['increment']:g} on each axis",
        ],
        [
            "Gait response",
            "fitted to a robot's logs" if "response" in manifest else "the simulated robot's",
        ],
    ]


def _format_rate(summary: dict[str, Any], key: str) -> str:
    low, high = summary["intervals"][key]
    return (
        f"{_count_episodes(summary, key)}: {summary[key]:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    )


def _count_episodes(summary: dict[str, Any], key: str) -> int:
    return round(float(summary[key] * summary["episodes"]))


def _format_angle(radians: float) -> str:
    return f"{radians:g} rad ({math.degrees(radians):.0f}°)"


def _format_table(header: list[str], rows: list[list[Any]]) -> str:
    return str(tabulate(rows, header, tablefmt="github", disable_numparse=True))
