"""Measure the biped's stopping distance when the watchdog stops it from full speed.

Run `python -m benchmarks.stopping [STOP_SECONDS]`. Without the argument, it uses the default ramp
and updates benchmarks/results/other.md.
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
from benchmarks.pages import ROOT, format_table, report_table

from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.pinhole import Camera
from latentnav.runtime.watchdog import Reading, Safety, Watchdog
from latentnav.sim.simulator import Simulator
from latentnav.task.robot_spec import CONTROL_DT, FALL_TILT_THRESHOLD
from latentnav.task.scenes.schema import Scene

BUNDLE = ROOT / "models/bundle"
EMPTY_SCENE = Scene(
    id="floor", start=(0, 0, 0), goal=(99, 0), goal_radius=0, time_limit=99, obstacles=()
)
DIRECTIONS = [axes for axes in itertools.product((-1, 0, 1), repeat=3) if any(axes)]
ACCELERATION_STEPS, BRAKING_STEPS = 14, 12
PHASE_COUNT = 16  # gait phases per direction


class FullSpeedNavigator(Navigator):
    """Replaces the policy with a ramp to full speed in one direction over two seconds."""

    def __init__(self, direction: tuple[int, ...]) -> None:
        super().__init__(BUNDLE)
        max_command = self.manifest["limits"]["speed"] * np.divide(
            direction, np.linalg.norm(direction)
        )
        self.commands = (max_command * min(step / 8, 1) for step in itertools.count(1))

    def step(self, *_: object) -> np.ndarray:
        self.last_command = next(self.commands)
        return self.last_command

    def override_command(self, *_: object) -> np.ndarray:
        """Keep the direction, although the watchdog would turn to look at the floor first."""
        return self.last_command


class StopMetrics(NamedTuple):
    """Distances are the trunk's maximum displacement in m over the following three seconds."""

    from_decision: float
    from_last_image: float
    tilt: float  # rad, the largest roll or pitch
    drift: float  # m/s, over the last stride, so that the sway cancels


def measure_stop(
    direction: tuple[int, ...], seed: int, safety: Safety | None = None
) -> StopMetrics:
    """Freeze the camera at full speed. `seed` sets the gait's phase at that moment."""
    watchdog = Watchdog(FullSpeedNavigator(direction), safety)
    simulator = Simulator(EMPTY_SCENE, Camera(**watchdog.navigator.manifest["camera"]), seed)
    frames, walking_step_count = [], 0
    for step in range(ACCELERATION_STEPS + BRAKING_STEPS + 2):
        frames.append(frame := simulator.frame)
        now = step * CONTROL_DT
        mask = Reading(frame.mask, min(step, ACCELERATION_STEPS) * CONTROL_DT)
        decision = watchdog.step(now, mask, Reading(frame.goal, now), Reading(frame.tilt, now))
        walking_step_count += decision.status.state == "walking"
        simulator.step(decision.command)
    positions = np.array([frame.pose[:2] for frame in frames], float)
    return StopMetrics(
        *(
            np.linalg.norm(positions[i:] - positions[i], axis=1).max()
            for i in (walking_step_count, ACCELERATION_STEPS)
        ),
        tilt=max(abs(frame.tilt).max() for frame in frames),
        drift=float(np.linalg.norm(positions[-1] - positions[-4])) / (3 * CONTROL_DT),
    )


def main() -> None:
    safety = Safety(stop_seconds=float(sys.argv[1])) if sys.argv[1:] else None
    stops = [
        measure_stop(direction, seed, safety)
        for direction in DIRECTIONS
        for seed in range(PHASE_COUNT)
    ]
    worst = StopMetrics(*np.max(stops, axis=0))
    rows = [
        ["Falls", str(sum(stop.tilt > FALL_TILT_THRESHOLD for stop in stops))],
        ["Distance from the decision to stop", f"{worst.from_decision:.2f} m"],
        ["Distance from the last image", f"{worst.from_last_image:.2f} m"],
        ["Roll or pitch", f"{worst.tilt:.2f} rad"],
        ["Residual speed", f"{worst.drift:.3f} m/s"],
    ]
    table = format_table([f"Worst of {len(stops)} stops", ""], rows)
    if safety is None:
        report_table("other.md", "stopping", table)
    else:
        print(table)


if __name__ == "__main__":
    main()
