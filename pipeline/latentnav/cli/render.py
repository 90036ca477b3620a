"""The commands that visualize a policy: `render` and `preview`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from latentnav.cli.common import FiniteFloatRange, speed_option
from latentnav.cli.outputs import (
    ANIMATION_SUFFIXES,
    IMAGE_SUFFIXES,
    OUTPUT_FILE,
    define_media_type,
    force_option,
    validate_output,
)
from latentnav.cli.policies import list_policy_inputs, resolve_policy, resolve_robot, robot_option
from latentnav.utils.exceptions import ConfigError, FormatError

if TYPE_CHECKING:
    from latentnav.task.scenes.schema import Scene


INPUT_PATH = click.Path(path_type=Path)
MASK_PREVIEW = define_media_type("mask preview", IMAGE_SUFFIXES)
BLUE_HUE_RANGE = (190, 260)  # degrees
ROBOT_VIDEO = define_media_type("robot video", ANIMATION_SUFFIXES)
FINAL_FRAME_SECONDS = 1.0
MAX_GIF_PIXELS = 1e9  # a GIF is built in memory, at one byte per pixel


@click.command()
@click.argument("photo", type=INPUT_PATH)
@click.option(
    "--camera",
    "camera_file",
    type=INPUT_PATH,
    help="The robot's camera file.  [default: blue obstacles; the photo spans the trained view]",
)
@click.option(
    "--bundle",
    type=INPUT_PATH,
    help="Bundle that defines the trained view.  [default: models/bundle]",
)
@click.option(
    "--tilt",
    type=FiniteFloatRange(-math.pi, math.pi),
    nargs=2,
    default=(0, 0),
    metavar="ROLL PITCH",
    help="Trunk orientation when the photo was taken, in radians.",
)
@click.option(
    "--out", "output_path", type=OUTPUT_FILE, default="preview.png", help="The image to write."
)
@force_option
def preview(
    photo: Path,
    camera_file: Path | None,
    bundle: Path | None,
    tilt: tuple[float, float],
    output_path: Path,
    force: bool,
) -> None:
    """Show the mask that the policy would get from a photo or a depth image."""
    from latentnav.evaluation.visualization.mask_preview import draw_segmentation, read_image
    from latentnav.project.paths import find_project_root
    from latentnav.project.stages.context import BUNDLE_DIRECTORY
    from latentnav.runtime.front_end import open_front_end, parse_training_camera
    from latentnav.runtime.manifest import read_manifest
    from latentnav.runtime.perception.camera_config import list_referenced_files
    from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
    from latentnav.runtime.perception.preprocessor import CameraConfig, ImagePreprocessor
    from latentnav.runtime.perception.segmentation import ColorKey, PrecomputedMask

    bundle = bundle or (find_project_root() or Path()) / BUNDLE_DIRECTORY
    try:
        referenced_files = list_referenced_files(camera_file) if camera_file else []
        validate_output(
            output_path, MASK_PREVIEW, inputs=[photo, camera_file, *referenced_files], force=force
        )
        image, manifest = read_image(photo), read_manifest(bundle)
        if camera_file:
            preprocessor = open_front_end(manifest, camera_file)
        else:
            training_camera = parse_training_camera(manifest)
            intrinsics = CameraIntrinsics.from_fov(
                training_camera.fov, image.shape[1], image.shape[0]
            )
            segmentation = ColorKey(BLUE_HUE_RANGE) if image.ndim == 3 else PrecomputedMask()
            preprocessor = ImagePreprocessor(
                CameraConfig(
                    intrinsics, CameraExtrinsics.from_camera(training_camera), segmentation
                ),
                training_camera,
            )
    except ValueError as error:
        raise FormatError(str(error)) from None
    try:
        mask = preprocessor.mask(image, tilt)
    except ValueError as error:
        raise FormatError(f"{photo}: {error}") from None
    draw_segmentation(output_path, image, preprocessor.compute_reprojection(tilt), mask)
    MASK_PREVIEW.mark_file(output_path)
    click.echo(f"Wrote {output_path}. Obstacles fill {mask.mean():.1%} of the mask.")
    if preprocessor.coverage < 1:
        click.echo(f"The camera sees {int(100 * preprocessor.coverage)}% of the trained view.")


@click.command()
@click.argument("output_path", metavar="OUT", type=OUTPUT_FILE)
@click.option("--policy", metavar="P", help="As for 'evaluate'.  [default: models/bundle]")
@robot_option
@click.option("--suite", metavar="NAME", help="Generate a scene of this suite.  [default: clutter]")
@click.option("--scenes", "scene_file", type=click.Path(path_type=Path), help="Use a scene file.")
@click.option("--episode", type=click.IntRange(0, 9999), default=0, help="Zero-based scene index.")
@click.option("--seed", type=int, default=0, help="Seed of the scenes and the gait phase.")
@speed_option
@click.option("--fps", type=click.IntRange(1, 50), default=20, help="Frames per second.")
@click.option("--width", type=click.IntRange(256, 1920), default=640, help="Width in pixels.")
@force_option
def render(
    output_path: Path,
    policy: str | None,
    robot_names: tuple[str, str] | None,
    suite: str | None,
    scene_file: Path | None,
    episode: int,
    seed: int,
    speed: float,
    fps: int,
    width: int,
    force: bool,
) -> None:
    """Render an episode in 3D. OUT ends in .gif or .mp4. Requires OpenGL."""
    from latentnav.evaluation.runner import create_episode_specs
    from latentnav.evaluation.visualization.recorder import record_episode
    from latentnav.evaluation.visualization.renderer import compute_frame_size, render_video
    from latentnav.evaluation.visualization.video_writer import GIF_SUFFIX, write_animation
    from latentnav.sim.rgb_camera import create_gl_context

    inputs = [scene_file, *list_policy_inputs(policy, robot_names)]
    validate_output(output_path, ROBOT_VIDEO, inputs=inputs, force=force)
    scenes = _load_scenes(suite, scene_file, episode + 1, seed)
    episode_spec = create_episode_specs(scenes, episode + 1, seed)[episode]
    robot = resolve_robot(robot_names)
    agent_spec, gl_context = resolve_policy(policy, robot), create_gl_context("rendering")
    click.echo(f"Simulating {episode_spec.scene.id}", err=True)
    recording, frame_size = (
        record_episode(agent_spec, episode_spec, robot),
        compute_frame_size(width),
    )

    is_gif = output_path.suffix.lower() == GIF_SUFFIX
    frame_duration = round(1 / fps, 2) if is_gif else 1 / fps  # a GIF stores centiseconds
    ticks = recording.sample_ticks(speed * frame_duration)
    if is_gif and len(ticks) * math.prod(frame_size) > MAX_GIF_PIXELS:
        raise ConfigError(
            f"{output_path}: {len(ticks)} frames are too many for a GIF; "
            "raise --speed, or write an .mp4"
        )
    frames = render_video(
        gl_context,
        recording,
        ticks,
        frame_size,
        speed,
        final_frame_repeats=round(FINAL_FRAME_SECONDS * fps),
    )
    write_animation(output_path, frames, frame_duration)
    ROBOT_VIDEO.mark_file(output_path)
    recorded_episode = recording.episode
    contact = " after contact" if recorded_episode.frames.contact.any() else ""
    click.echo(
        f"Wrote {output_path} ({output_path.stat().st_size / 1e6:.2f} MB): "
        f"{recorded_episode.outcome}{contact} in {recording.times[-1]:.0f} s"
    )


def _load_scenes(
    suite: str | None, scene_file: Path | None, scene_count: int, seed: int
) -> list[Scene]:
    from latentnav.evaluation.runner import generate_suite_scenes
    from latentnav.task.scenes.io import read_scenes

    if suite and scene_file:
        raise ConfigError("--suite and --scenes both choose the scenes; give only one")
    if not scene_file:
        return generate_suite_scenes(suite or "clutter", scene_count, seed)
    if len(scenes := read_scenes(scene_file)) < scene_count:
        raise ConfigError(
            f"{scene_file}: no scene {scene_count - 1}; give --episode 0 to {len(scenes) - 1}"
        )
    return scenes
