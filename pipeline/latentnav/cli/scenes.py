"""`latentnav scenes`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentnav.cli.common import format_count
from latentnav.cli.outputs import (
    IMAGE_SUFFIXES,
    OUTPUT_FILE,
    OutputType,
    define_media_type,
    force_option,
    validate_output,
)
from latentnav.utils.exceptions import ConfigError, FormatError

if TYPE_CHECKING:
    from latentnav.task.scenes.schema import Scene

PANEL_INCHES = 4.5
SCENE_FILE = OutputType("scene file")  # users edit these, so even an earlier one needs --force
SCENE_PLOT = define_media_type("scene plot", IMAGE_SUFFIXES)


@click.group()
def scenes() -> None:
    """Import scenes from maps and worlds, and plot scenes."""


@scenes.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option(
    "--out",
    "output_path",
    type=OUTPUT_FILE,
    help="[default: FILE's name with .jsonl, or scenes.jsonl]",
)
@force_option
@click.option("--count", type=int, help="Scenes to sample from each file.  [default: 20]")
@click.option("--seed", type=int, help="Seed of the sampled starts and goals.  [default: 0]")
@click.option(
    "--distance",
    type=(float, float),
    metavar="MIN MAX",
    help="Start-to-goal distance, in m.  [default: 4 10]",
)
@click.option("--start", type=(float, float, float), metavar="X Y YAW", help="Fixed start pose.")
@click.option("--goal", type=(float, float), metavar="X Y", help="Fixed goal. Requires --start.")
@click.option("--goal-radius", type=float, help="Goal radius, in m.  [default: 0.4]")
@click.option("--time-limit", type=float, help="Time limit, in s.  [default: from the path length]")
@click.option("--height", type=float, help="Height of a map's obstacles, in m.  [default: 1.5]")
@click.option(
    "--unknown",
    type=click.Choice(["obstacle", "free"]),
    help="How to treat a map's unknown cells.  [default: obstacle]",
)
@click.option(
    "--skip", metavar="NAME", multiple=True, help="A world's model to omit; * is a wildcard."
)
@click.option(
    "--model-path",
    type=Path,
    metavar="DIRECTORY",
    multiple=True,
    help="Search here first for a world's included models and meshes.",
)
@click.option("--floor-height", type=float, help="The z of a world's floor, in m.  [default: 0]")
def import_(files: tuple[Path, ...], output_path: Path | None, force: bool, **options: Any) -> None:
    """Convert ROS maps (.yaml) or Gazebo worlds (.world, .sdf, .model) to one scene file."""
    from latentnav.task.importers.convert import SceneImportOptions, create_scenes, read_layouts
    from latentnav.task.scenes.io import write_scenes

    given_options = {name: value for name, value in options.items() if value is not None}
    output_path = output_path or Path(f"{files[0].stem if len(files) == 1 else 'scenes'}.jsonl")
    import_options = SceneImportOptions.parse(given_options, "")
    # Only reading reveals the images, models and meshes, so --force is not suggested before that.
    validate_output(output_path, SCENE_FILE, inputs=files, force=True)
    layouts = read_layouts(files, import_options)
    dependencies = [path for layout in layouts for path in layout.dependencies]
    validate_output(output_path, SCENE_FILE, inputs=dependencies, force=force)
    created_scenes, notes = create_scenes(layouts, import_options)
    write_scenes(output_path, created_scenes)
    for note in notes:
        click.echo(note, err=True)
    max_obstacle_count = max(len(scene.obstacles) for scene in created_scenes)
    click.echo(
        f"{output_path}: {format_count(len(created_scenes), 'scene')} "
        f"of up to {format_count(max_obstacle_count, 'obstacle')}"
    )


@scenes.command()
@click.argument("file", type=Path)
@click.option(
    "--out",
    "output_path",
    type=OUTPUT_FILE,
    help="The image.  [default: FILE's name with .scenes.png]",
)
@force_option
@click.option("--count", type=click.IntRange(1, 100), default=6, help="Scenes to draw.")
@click.option("--first", type=click.IntRange(0), default=0, help="Index of the first scene.")
@click.option("--seed", type=int, default=0, help="Seed of a suite, as in 'evaluate'.")
def show(
    file: Path, output_path: Path | None, force: bool, count: int, first: int, seed: int
) -> None:
    """Draw scenes from above. FILE is a scene file, or the name of a suite."""
    from latentnav.evaluation.runner import generate_suite_scenes
    from latentnav.task.importers.convert import MAP_SUFFIXES, SDF_SUFFIXES, find_map_images
    from latentnav.task.scenes.io import read_scenes
    from latentnav.task.scenes.suites import SUITES

    output_path = output_path or Path(
        f"{file.stem}.scenes.png"
    )  # STEM.png is usually the map's own image
    if file.suffix.lower() in (*MAP_SUFFIXES, *SDF_SUFFIXES, *IMAGE_SUFFIXES, ".pgm"):
        raise FormatError(f"{file}: not a scene file; make one with 'latentnav scenes import'")
    map_images = find_map_images({output_path.parent, file.parent}) if output_path.exists() else []
    validate_output(output_path, SCENE_PLOT, inputs=[file, *map_images], force=force)
    if file.is_file():
        all_scenes = read_scenes(file)
    elif str(file) in SUITES:
        all_scenes = generate_suite_scenes(str(file), first + count, seed)
    else:
        raise FormatError(
            f"{file}: no such file; check the path, or choose from {', '.join(SUITES)}"
        )
    if not (selected_scenes := all_scenes[first : first + count]):
        raise ConfigError(f"{file}: only {format_count(len(all_scenes), 'scene')}; lower --first")
    _plot_scenes(output_path, selected_scenes)
    SCENE_PLOT.mark_file(output_path)
    click.echo(f"{output_path}: {len(selected_scenes)} of {format_count(len(all_scenes), 'scene')}")


def _plot_scenes(output_path: Path, selected_scenes: Sequence[Scene]) -> None:
    from matplotlib.figure import Figure

    from latentnav.evaluation.visualization.trajectories import draw_scene
    from latentnav.utils.io import write_atomically

    column_count = math.ceil(math.sqrt(len(selected_scenes)))
    row_count = math.ceil(len(selected_scenes) / column_count)
    figure = Figure(
        figsize=(PANEL_INCHES * column_count, PANEL_INCHES * row_count), layout="constrained"
    )
    for index, scene in enumerate(selected_scenes, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        draw_scene(axes, scene)
        axes.set_title(f"{scene.id}, {scene.time_limit:g} s", parse_math=False)
    figure.supxlabel("Meters. The ring is the robot at its start; the goal is green.", fontsize=9)
    with write_atomically(output_path) as staged_path:
        figure.savefig(staged_path, dpi=120)
