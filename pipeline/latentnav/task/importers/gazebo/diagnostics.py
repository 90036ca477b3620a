"""Collect the notes and errors of one world, so that a single run reports all of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from latentnav.task.importers.gazebo.resources import MissingResourceError
from latentnav.utils.exceptions import FormatError, UserError

MAX_NAMES_PER_NOTE = 3
MAX_LISTED_ERRORS = 20  # missing files are all listed


class Diagnostics:
    """Groups notes and missing files by text, with the names of the affected models."""

    def __init__(self, world_path: Path) -> None:
        self._world_path = world_path
        self._names_by_note: dict[str, list[str]] = defaultdict(list)
        self._names_by_missing_uri: dict[str, list[str]] = defaultdict(list)
        self._errors: list[str] = []

    def add_note(self, note: str, name: str) -> None:
        """Record how the model or link `name` differs from the file."""
        self._names_by_note[note].append(name)

    @contextmanager
    def collect_errors(self, name: str) -> Iterator[None]:
        """Record an input error in the model or link `name`, and continue after the block."""
        try:
            yield
        except MissingResourceError as error:
            self._names_by_missing_uri[error.uri].append(name)
        except UserError as error:
            self._errors.append(str(error))

    def format_notes(self) -> tuple[str, ...]:
        return tuple(f"{note}: {_join_names(names)}" for note, names in self._names_by_note.items())

    def raise_errors(self, search_directories: Sequence[Path]) -> None:
        """Raise one error that lists everything recorded by `collect_errors`, if anything was."""
        errors = list(dict.fromkeys(self._errors))
        lines = [f"{self._world_path}: {error}" for error in errors[:MAX_LISTED_ERRORS]]
        if len(errors) > MAX_LISTED_ERRORS:
            lines.append(f"{self._world_path}: {len(errors) - MAX_LISTED_ERRORS} more errors")
        if self._names_by_missing_uri:
            lines.append(f"{self._world_path}: these models and meshes were not found:")
            for uri, names in self._names_by_missing_uri.items():
                lines.append(f"  {uri or '(an empty <uri>)'}, for {_join_names(names)}")
            lines.append(
                f"Searched {', '.join(map(str, search_directories))} and the Fuel cache. "
                "Add their parent directory with --model-path, download Fuel models with "
                "'gz fuel download -u URL', or leave a model out with --skip NAME"
            )
        if lines:
            raise FormatError("\n".join(lines))


def _join_names(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    omitted_count = len(names) - MAX_NAMES_PER_NOTE
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_NAMES_PER_NOTE]) + suffix
