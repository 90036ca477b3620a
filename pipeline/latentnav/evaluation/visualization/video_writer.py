"""Encoding of image sequences as GIF or MP4 files."""

from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from PIL import Image

from latentnav.utils.exceptions import ConfigError, DependencyError, OutputError
from latentnav.utils.io import write_atomically

GIF_SUFFIX, VIDEO_SUFFIX = ".gif", ".mp4"


def validate_animation_suffix(path: Path) -> None:
    if path.suffix.lower() not in (GIF_SUFFIX, VIDEO_SUFFIX):
        raise ConfigError(
            f"{path}: unsupported animation format; use {GIF_SUFFIX} or {VIDEO_SUFFIX}"
        )


def write_animation(path: Path, images: Iterable[Image.Image], frame_duration: float) -> None:
    """Write RGB images of equal size, each shown for `frame_duration` seconds.

    The suffix of `path` selects the format. An MP4 is streamed, while a GIF is built in memory.
    """
    validate_animation_suffix(path)
    write_file = _write_gif if path.suffix.lower() == GIF_SUFFIX else _write_video
    with write_atomically(path) as temporary_path:
        write_file(temporary_path, images, frame_duration)


def _write_gif(path: Path, images: Iterable[Image.Image], frame_duration: float) -> None:
    frames = (image.quantize(method=Image.Quantize.FASTOCTREE) for image in images)
    duration = 10 * round(100 * frame_duration)  # ms; GIF has a resolution of 10 ms
    next(frames).save(path, save_all=True, append_images=frames, duration=duration, loop=0)


def _write_video(path: Path, images: Iterable[Image.Image], frame_duration: float) -> None:
    try:
        from imageio_ffmpeg import count_frames_and_secs, write_frames
    except ImportError:
        raise DependencyError(
            f"{path.name}: a video needs ffmpeg; run 'pip install imageio-ffmpeg', "
            f"or write a {GIF_SUFFIX}"
        ) from None
    first_image, frame_count = next(images := iter(images)), 0
    encoder = write_frames(str(path), first_image.size, fps=1 / frame_duration, codec="libx264")
    with closing(encoder):
        next(encoder)
        for image in chain([first_image], images):
            encoder.send(image.tobytes())
            frame_count += 1
    with suppress(RuntimeError):  # `write_frames` ignores ffmpeg's exit code, so read the file back
        if count_frames_and_secs(path)[0] == frame_count:
            return
    raise OutputError(f"{path.name}: ffmpeg wrote an incomplete video; check the free disk space")
