"""`latentnav floor`: landmark mapping and detection from a real robot's floor images."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from latentnav.cli.common import FiniteFloatRange, print_table
from latentnav.cli.data import json_option
from latentnav.cli.outputs import (
    IMAGE_SUFFIXES,
    OUTPUT_FILE,
    OutputType,
    define_media_type,
    force_option,
    validate_output,
)

if TYPE_CHECKING:
    from latentnav.floor.observer import Observer
    from latentnav.floor.shots import Shot

DETECTION_HEADER = b"speed,detected,visible\n"
DETECTION_ROW = re.compile(rb"\d+\.\d+,\d+,\d+\n|[\d.]+e-\d+,\d+,\d+\n")
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DISTANCE_METERS = FiniteFloatRange(0, 10, min_open=True)

camera_option = click.option(
    "--camera", type=INPUT_FILE, required=True, help="Calibration, in TOML."
)
map_option = click.option(
    "--map", "map_file", type=INPUT_FILE, required=True, help="From 'floor map'."
)
output_option = click.option(
    "--out", "output_path", type=OUTPUT_FILE, required=True, help="The file to write."
)
tolerance_option = click.option(
    "--tolerance", type=DISTANCE_METERS, default=0.02, help="Maximum sighting mismatch, in m."
)


def _is_landmark_map(path: Path) -> bool:
    from latentnav.floor.mapping import LandmarkMap
    from latentnav.utils.exceptions import UserError

    try:
        LandmarkMap.load(path)
    except UserError:
        return False
    return True


def _is_generated_detection_table(path: Path) -> bool:
    """Return whether every line has exactly the format that `Detections.save` writes."""
    with path.open("rb") as file:
        return file.readline(len(DETECTION_HEADER)) == DETECTION_HEADER and all(
            map(DETECTION_ROW.fullmatch, file)
        )


LANDMARK_MAP = OutputType("landmark map", matches=_is_landmark_map)
DETECTION_TABLE = OutputType("detection table", matches=_is_generated_detection_table)
DETECTION_PLOT = define_media_type("detection plot", IMAGE_SUFFIXES)


@click.group()
def floor() -> None:
    """Find landmarks in a real robot's floor images."""


@floor.command("map")
@click.argument("poses", type=INPUT_FILE)
@camera_option
@output_option
@force_option
@tolerance_option
@click.option(
    "--min-sightings", type=click.IntRange(1), default=2, help="Minimum images per landmark."
)
@click.option(
    "--spacing", type=DISTANCE_METERS, default=0.04, help="Minimum landmark spacing, in m."
)
def build_landmark_map(
    poses: Path,
    camera: Path,
    output_path: Path,
    force: bool,
    tolerance: float,
    min_sightings: int,
    spacing: float,
) -> None:
    """Build a landmark map. POSES is a CSV of image, x, y and yaw."""
    from latentnav.floor.camera import FloorCamera
    from latentnav.floor.mapping import build_map
    from latentnav.floor.shots import read_shots

    shots = read_shots(poses)
    validate_output(
        output_path, LANDMARK_MAP, inputs=[poses, camera, *_list_images(shots)], force=force
    )
    landmarks = build_map(
        FloorCamera.load(camera),
        _iter_with_progress(shots),
        tolerance=tolerance,
        min_sightings=min_sightings,
        spacing=spacing,
    )
    landmarks.save(output_path)
    landmark_count, mean_sightings = len(landmarks.sightings), landmarks.sightings.mean()
    click.echo(
        f"{output_path}: {landmark_count} landmarks, seen in {mean_sightings:.1f} images on average"
    )


@floor.command()
@click.argument("image", type=INPUT_FILE)
@camera_option
@map_option
@tolerance_option
@json_option
def observe(image: Path, camera: Path, map_file: Path, tolerance: float, as_json: bool) -> None:
    """List the landmarks in IMAGE, with range and bearing."""
    observation = _load_observer(camera, map_file, tolerance).observe(image)
    if as_json:
        click.echo(
            json.dumps({name: values.tolist() for name, values in observation._asdict().items()})
        )
    elif len(observation.ids):
        rows = [
            (landmark_id, f"{distance:.3f}", f"{bearing:+.3f}")
            for landmark_id, distance, bearing in zip(*observation, strict=True)
        ]
        print_table(("landmark", "range (m)", "bearing (rad)"), rows)
    else:
        click.echo("No landmarks recognized. The image may be blurred, or of unmapped floor.")


@floor.command()
@click.argument("drive", type=INPUT_FILE)
@camera_option
@map_option
@output_option
@force_option
@tolerance_option
def count(
    drive: Path, camera: Path, map_file: Path, output_path: Path, force: bool, tolerance: float
) -> None:
    """Count detections for 'fit'. DRIVE is a CSV of image, x, y, yaw and speed."""
    from latentnav.floor.shots import read_shots

    shots = read_shots(drive, with_speed=True)
    inputs = [drive, camera, map_file, *_list_images(shots)]
    validate_output(output_path, DETECTION_TABLE, inputs=inputs, force=force)
    counts = _load_observer(camera, map_file, tolerance).count_detections(
        _iter_with_progress(shots)
    )
    counts.save(output_path)
    click.echo(
        f"{output_path}: {counts.detected.sum()} of {counts.visible.sum()} landmarks detected, "
        f"in the {len(counts.speeds)} of {len(shots)} images that had any in view"
    )


@floor.command()
@click.argument("detections", type=INPUT_FILE)
@click.option("--plot", type=OUTPUT_FILE, help="Plot the data and the curve in this file.")
@force_option
@json_option
def fit(detections: Path, plot: Path | None, force: bool, as_json: bool) -> None:
    """Fit the detection curve p(z|v).

    DETECTIONS is a CSV of speed, detected and, optionally, visible.
    """
    from latentnav.floor.curve import fit_curve
    from latentnav.floor.detections import Detections

    if plot:
        validate_output(plot, DETECTION_PLOT, inputs=[detections], force=force)
    counts = Detections.load(detections)
    result = fit_curve(counts, str(detections))
    if plot:
        from latentnav.floor.curve import plot_curve

        plot_curve(plot, counts, result.curve)
        DETECTION_PLOT.mark_file(plot)
    names = result.curve._fields
    if as_json:
        intervals = dict(zip(names, zip(result.low, result.high, strict=True), strict=True))
        click.echo(json.dumps({**result.curve._asdict(), "intervals": intervals}, indent=2))
        return
    click.echo(f"# From {counts.detected.sum()} detections of {counts.visible.sum()} in view.")
    click.echo("# For localization.speed in params.yaml:")
    for name, unit, value, low, high in zip(names, ("", " m/s", " m/s"), *result, strict=True):
        setting = f"detection_{name}: {value:.3g}"
        click.echo(f"{setting:<27} # 95% interval {low:.3g} to {high:.3g}{unit}")


def _list_images(shots: Sequence[Shot]) -> list[Path]:
    return [shot.image for shot in shots if isinstance(shot.image, Path)]


def _load_observer(camera: Path, map_file: Path, tolerance: float) -> Observer:
    from latentnav.floor.camera import FloorCamera
    from latentnav.floor.mapping import LandmarkMap
    from latentnav.floor.observer import Observer

    return Observer(FloorCamera.load(camera), LandmarkMap.load(map_file), tolerance=tolerance)


def _iter_with_progress(shots: Sequence[Shot]) -> Iterator[Shot]:
    from latentnav.utils.progress import show_progress

    with show_progress("images", len(shots)) as bar:
        for shot in shots:
            yield shot
            bar.advance()
