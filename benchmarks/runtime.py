"""Measure the time and memory of a control step of the bundle, on one thread.

Run `python -m benchmarks.runtime` on an idle Linux machine with OpenGL. It updates
benchmarks/results/speed.md.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
from benchmarks.camera import CAMERA_FILE, bundle_option
from benchmarks.pages import format_table, get_commit_hash, report_table
from benchmarks.real_camera import RenderedCamera

from latentnav.runtime.front_end import open_front_end
from latentnav.runtime.navigator import Navigator
from latentnav.sim.simulator import Simulator
from latentnav.task.scenes.suites import generate_scene

INPUTS = {  # each row's label and its target in ms
    "mask": ("`Navigator.step` on a mask", "0.5"),
    "color": ("With a 640×480 color frame", "3"),
    "depth": ("With a 640×480 depth frame", "–"),
}


def record_inputs(bundle: Path, episodes: int, directory: Path) -> None:
    """Run `clutter` episodes, and append each step's inputs to one file per key of `INPUTS`."""
    navigator = Navigator(bundle)
    preprocessor = open_front_end(navigator.manifest, CAMERA_FILE)
    for seed in range(episodes):
        simulator = Simulator(generate_scene("clutter", seed), preprocessor.training_camera, seed)
        navigator.reset()
        with RenderedCamera(
            simulator.scene, preprocessor.camera_config, preprocessor.training_camera
        ) as camera:
            while simulator.outcome is None:
                frame, (rgb, depth) = (
                    simulator.frame,
                    camera.render_rgbd(*simulator.get_camera_pose()),
                )
                depth_mm = np.nan_to_num(1000 * depth).astype(np.uint16)
                for name, image in zip(INPUTS, (frame.mask, rgb, depth_mm), strict=True):
                    with (directory / name).open("ab") as file:
                        for array in (simulator.step_count == 0, image, frame.goal, frame.tilt):
                            np.save(file, array)
                simulator.step(navigator.step(frame.mask, frame.goal, frame.tilt))


def measure_input(name: str, bundle: Path, directory: Path) -> list[str]:
    probe = Path(__file__).with_name("runtime_probe.py")
    command = [sys.executable, "-I", "-B", probe, bundle, directory / name]
    if name != "mask":
        camera = json.loads(CAMERA_FILE.read_bytes())
        if name == "depth":
            camera["obstacles"] = {"method": "depth"}
        (directory / "camera.json").write_text(json.dumps(camera))
        command.append(directory / "camera.json")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    metrics = json.loads(subprocess.check_output(command, env=environment))
    label, target = INPUTS[name]
    cells = (
        f"{metrics['median']:.2f}",
        target,
        f"{metrics['p99']:.2f}",
        f"{metrics['peak'] / 1e6:.0f}",
    )
    return [label, f"{metrics['steps']:,}", *cells]


@click.command(help=__doc__)
@bundle_option
@click.option("--episodes", default=5, help="Each takes about 250 MB of temporary disk.")
def main(bundle: Path, episodes: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        record_inputs(bundle, episodes, Path(directory))
        rows = [measure_input(name, bundle, Path(directory)) for name in INPUTS]
    header = ["Input", "Steps", "Median, ms", "Target", "99th percentile, ms", "Peak memory, MB"]
    cpu_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    caption = (
        f"One thread of {cpu_match[1] if cpu_match else os.uname().machine}, with NumPy "
        f"{version('numpy')} and onnxruntime {version('onnxruntime')}, "
        f"on commit `{get_commit_hash()}`."
    )
    report_table("speed.md", "runtime", format_table(header, rows), caption)


if __name__ == "__main__":
    main()
