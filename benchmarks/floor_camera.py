"""Measure the floor camera's accuracy, and the coverage of the detection curve's intervals.

Run `PYTHONPATH=tests python -m benchmarks.floor_camera`. It updates benchmarks/results/other.md.
"""

import time

import cv2
import numpy as np
from benchmarks.pages import format_table, get_commit_hash, report_table

from helpers.rendered_floor import (
    CAMERA,
    MAPPING_POSES,
    compute_range_and_bearing,
    compute_viewing_pose,
    make_floor_texture,
    render_floor_image,
)
from latentnav.floor.camera import FloorCamera
from latentnav.floor.curve import DetectionCurve, fit_curve
from latentnav.floor.detections import Detections
from latentnav.floor.mapping import build_map
from latentnav.floor.observer import Observer
from latentnav.floor.shots import Pose, Shot

IMAGE_COUNT, FIT_COUNT = 30, 200


def measure_observer(rng: np.random.Generator) -> None:
    camera = FloorCamera.parse(CAMERA, "CAMERA")
    mapping_shots = [
        Shot(render_floor_image(pose, seed=index), Pose(*pose))
        for index, pose in enumerate(MAPPING_POSES)
    ]
    landmarks = build_map(camera, mapping_shots)
    observer, rows, seconds = Observer(camera, landmarks), [], []
    poses = [
        Pose(*compute_viewing_pose(*rng.uniform(-1, 1, 3) * (0.15, 0.15, np.pi)))
        for _ in range(IMAGE_COUNT)
    ]
    for speed in (0, 0.2, 0.4, 0.5, 0.6, 0.8, 1.0):
        shots = [
            Shot(render_floor_image(pose, speed, seed=100 + index), pose, speed)
            for index, pose in enumerate(poses)
        ]
        errors = []
        for image, pose, _ in shots:
            start = time.process_time()
            observation = observer.observe(image)
            seconds.append(time.process_time() - start)
            truth = compute_range_and_bearing(pose, landmarks.positions[observation.ids])
            errors += list(np.transpose(np.subtract(observation[1:], truth)))
        counts = observer.count_detections(shots)
        rate = counts.detected.sum() / counts.visible.sum()
        rms_errors = np.sqrt(np.mean(np.square(errors), axis=0)) if errors else ()
        rows.append(
            [speed, len(errors), f"{rate:.1%}", *(f"{1000 * error:.1f}" for error in rms_errors)]
        )
    false_positive_count = sum(
        len(observer.observe(render_floor_image(pose, floor=make_floor_texture(1))).ids)
        for pose in poses
    )
    header = [
        "Speed, m/s",
        "Observations",
        "Detected",
        "RMS range error, mm",
        "RMS bearing error, mrad",
    ]
    caption = (
        f"The map has {len(landmarks.positions)} landmarks. An image takes "
        f"{1000 * np.median(seconds):.0f} ms, and {IMAGE_COUNT} images of another floor give "
        f"{false_positive_count} observations. On commit `{get_commit_hash()}`."
    )
    report_table("other.md", "floor-camera", format_table(header, rows), caption)


def measure_coverage(rng: np.random.Generator) -> None:
    truth, speeds = DetectionCurve(0.8, 0.32, 0.04), np.linspace(0.05, 0.6, 12).repeat(10)
    visible = np.full(len(speeds), 30)
    rows = []
    for jitter in (0, 0.04):  # m/s, the standard deviation of a blur common to an image
        nodes, weights = np.polynomial.hermite_e.hermegauss(21)
        mean = truth.compute_probability(speeds[:, None] + jitter * nodes) @ weights / weights.sum()
        target = fit_curve(Detections(speeds, mean * 1e6, np.full(len(speeds), 1e6))).curve
        covered = []
        for _ in range(FIT_COUNT):
            probabilities = truth.compute_probability(speeds + rng.normal(0, jitter, len(speeds)))
            fit = fit_curve(Detections(speeds, rng.binomial(visible, probabilities), visible))
            covered.append(np.less(fit.low, target) & np.less(target, fit.high))
        rows.append([jitter, *(f"{rate:.1%}" for rate in np.mean(covered, axis=0))])
    header = ["Blur common to an image, m/s", "Peak", "Midpoint", "Width"]
    report_table("other.md", "floor-coverage", format_table(header, rows))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    measure_observer(np.random.default_rng(0))
    measure_coverage(np.random.default_rng(0))
