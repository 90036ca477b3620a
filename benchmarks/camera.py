"""Measure clean success with rendered cameras, under the watchdog.

Run `python -m benchmarks.camera`. It needs OpenGL, takes about 1.5 s per episode and camera, and
updates benchmarks/results/camera.md.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
from benchmarks.pages import ROOT, format_table, format_with_interval, report_table
from benchmarks.real_camera import run_with_rendered_camera

from latentnav.evaluation.statistics import compute_wilson_interval
from latentnav.runtime.front_end import open_front_end
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.camera_model import CameraExtrinsics
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.preprocessor import ImagePreprocessor
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.suites import generate_scene
from latentnav.task.types import Outcome

CAMERA_FILE = ROOT / "examples/camera.json"
CAMERA_OVERRIDES: dict[str, dict[str, Any]] = {
    "Color": {},
    "Depth": {"obstacles": HeightThreshold()},
    "Color, from 0.7 m high": {"mounting": CameraExtrinsics((0.1, 0, 0.7), 0.5)},
}
GAVE_UP_STATES = ("goal_unreachable", "no_progress")

bundle_option = click.option(
    "--bundle", type=click.Path(exists=True, path_type=Path), default=ROOT / "models/bundle"
)


class EpisodeResult(NamedTuple):
    is_clean_success: bool
    has_camera_fault: bool  # the watchdog reported a `camera_*` state at any step
    gave_up: bool  # the watchdog's last state is in `GAVE_UP_STATES`


def run_episode(navigator: Navigator, preprocessor: ImagePreprocessor, seed: int) -> EpisodeResult:
    """Run the `clutter` scene of `seed`, with the camera of `preprocessor`."""
    simulator = Simulator(generate_scene("clutter", seed), preprocessor.training_camera, seed)
    steps = [
        (status.state, simulator.frame.contact)
        for status in run_with_rendered_camera(simulator, navigator, preprocessor)
    ]
    states, contacts = zip(*steps, strict=True)
    has_contact = any(contacts) or simulator.frame.contact
    return EpisodeResult(
        is_clean_success=simulator.outcome == Outcome.SUCCESS and not has_contact,
        has_camera_fault=any(state.startswith("camera_") for state in states),
        gave_up=states[-1] in GAVE_UP_STATES,
    )


@click.command(help=__doc__)
@bundle_option
@click.option("--episodes", "episode_count", type=click.IntRange(1), default=50, help="Per camera.")
def main(bundle: Path, episode_count: int) -> None:
    navigator, rows = Navigator(bundle), []
    example = open_front_end(navigator.manifest, CAMERA_FILE)
    for name, overrides in CAMERA_OVERRIDES.items():
        camera_config = replace(example.camera_config, **overrides)
        preprocessor = ImagePreprocessor(camera_config, example.training_camera)
        results = [run_episode(navigator, preprocessor, seed) for seed in range(episode_count)]
        success_count, fault_count, gave_up_count = map(sum, zip(*results, strict=True))
        rate = success_count / episode_count
        interval = [100 * bound for bound in compute_wilson_interval(rate, episode_count)]
        percentage = format_with_interval(100 * rate, interval, ".0f")
        successes = f"{success_count} of {episode_count}"
        rows.append([name, successes, percentage, fault_count, gave_up_count])
    header = ["Camera", "Clean successes", "% (95% interval)", "Camera faults", "Gave up"]
    report_table("camera.md", "closed-loop", format_table(header, rows))


if __name__ == "__main__":
    main()
