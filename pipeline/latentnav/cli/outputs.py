"""Validation of output paths, which every command runs before any other work.

A command declares the parameter with `type=OUTPUT_FILE` (`OUTPUT_PATH` if it may be a directory),
adds `@force_option`, and calls `validate_output` with an `OutputType`:

    SCENE_PLOT = define_media_type("scene plot", IMAGE_SUFFIXES)
    validate_output(out, SCENE_PLOT, inputs=[scene_file], force=force)
    draw_scenes(out, scenes)
    SCENE_PLOT.mark_file(out)  # images and videos only: a rerun then needs no --force

    SCENE_FILE = OutputType("scene file")  # data that users edit: a rerun needs --force
    STORE = OutputType("store", matches=is_store, is_directory=True, requires_force=True)
"""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from latentnav.utils.exceptions import OutputError
from latentnav.utils.file_markers import has_marker, write_marker

IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
ANIMATION_SUFFIXES = (".gif", ".mp4")
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
OUTPUT_PATH = click.Path(path_type=Path)

force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")


@dataclass(frozen=True)
class OutputType:
    """What a command writes, and how to recognize an earlier output of it.

    Attributes:
        name: A noun for error messages, such as "trajectory plot".
        suffixes: The accepted suffixes in lower case. If empty, any suffix is accepted.
        matches: Returns whether an existing path holds such an output, judged by its content.
            For a directory it must return False if any other file is inside.
        is_directory: Whether the output is a directory.
        requires_force: Whether even a matching output is replaced only with `--force`.
    """

    name: str
    suffixes: tuple[str, ...] = ()
    matches: Callable[[Path], bool] = lambda _: False
    is_directory: bool = False
    requires_force: bool = False

    def mark_file(self, path: Path) -> None:
        """Mark a finished file of a type from `define_media_type`, so that it `matches`."""
        write_marker(path, self.name)


def define_media_type(name: str, suffixes: tuple[str, ...]) -> OutputType:
    """Return the type of an image or video that is recognized by the comment of `mark_file`."""
    return OutputType(name, suffixes, partial(has_marker, label=name))


def validate_output(
    path: Path, output_type: OutputType, *, inputs: Iterable[Path | None] = (), force: bool = False
) -> None:
    """Raise `OutputError` unless writing `path` is possible and loses nothing. Creates nothing.

    An input is never replaced, under any name or link. An earlier output of the same type, an
    empty directory and an empty file, as from `mktemp`, are replaced. Any other file is replaced
    only with `force`, and any other directory never.

    Args:
        path: The file or directory that the command will write.
        output_type: What the command writes there.
        inputs: Every file and directory that the command reads, including those that another
            input refers to, such as a map's image. None and missing paths are ignored.
        force: The value of the command's `--force` option.
    """
    if output_type.suffixes and path.suffix.lower() not in output_type.suffixes:
        raise OutputError(
            f"{path}: wrong suffix for the {output_type.name}; "
            f"use {' or '.join(output_type.suffixes)}"
        )
    _require_writable(path)
    if not path.exists():
        return
    if not (path.is_file() or path.is_dir()):
        raise OutputError(
            f"{path}: a device or pipe, which must not be replaced; name a regular file"
        )
    is_same_type = path.is_dir() == output_type.is_directory and output_type.matches(path)
    for source in (source for source in inputs if source and source.exists()):
        if _contains_path(path, source) or (_contains_path(source, path) and not is_same_type):
            raise OutputError(
                f"{path}: would overwrite the input {source}; choose another output path"
            )
    if path.is_dir() != output_type.is_directory:
        path_type = "directory" if path.is_dir() else "file"
        raise OutputError(
            f"{path}: is a {path_type}, unlike the {output_type.name}; choose another output path"
        )
    if not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
        return
    if path.is_dir() and not is_same_type:
        raise OutputError(
            f"{path}: holds files that are not from an earlier {output_type.name}; "
            "choose another output path"
        )
    if not force and (output_type.requires_force or not is_same_type):
        raise OutputError(
            f"{path}: already exists, and writing the {output_type.name} would replace it; "
            "choose another output path, or pass --force"
        )


def _contains_path(outer: Path, inner: Path) -> bool:
    """Return whether `inner` is `outer` or lies below it. Both exist, and links are followed."""
    resolved = inner.resolve()
    return any(outer.samefile(candidate) for candidate in (resolved, *resolved.parents))


def _require_writable(path: Path) -> None:
    """Raise `OutputError` unless `path` and its nearest existing parent are writable."""
    resolved = path.resolve()
    try:
        parent = next(filter(Path.exists, resolved.parents), resolved)
        tempfile.TemporaryFile(dir=parent).close()
        resolved.stat()  # raises for a name that is too long, or for a loop of links
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename == str(resolved):
            return
        raise OutputError(
            f"{path}: cannot write in {parent}: {error.strerror}; choose another output path"
        ) from None
    if not os.access(resolved, os.W_OK):
        raise OutputError(f"{path}: is read-only; make it writable, or choose another output path")
