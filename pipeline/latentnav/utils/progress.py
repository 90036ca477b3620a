"""Progress on standard error: a bar on a terminal, and otherwise a log line every 10%."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


@dataclass
class ProgressBar:
    """The handle that `show_progress` yields."""

    _progress: Progress
    _task: TaskID
    _total: int

    def advance(self, count: int = 1, message: str = "") -> None:
        """Record `count` more completed items, and display `message` beside the bar."""
        self._progress.update(self._task, advance=count, message=message)
        task, console = self._progress.tasks[0], self._progress.console
        completed_count = int(task.completed)
        is_new_decile = (
            10 * completed_count // self._total > 10 * (completed_count - count) // self._total
        )
        if is_new_decile and not console.is_terminal:
            line = (
                f"{task.description} {completed_count}/{self._total} {task.elapsed:.0f} s {message}"
            )
            console.out(line.rstrip(), highlight=False)


@contextmanager
def show_progress(description: str, total: int) -> Iterator[ProgressBar]:
    """Display the progress of `total` items for the duration of the block."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[message]}", markup=False),
    )
    with Progress(
        *columns, console=console, refresh_per_second=4, disable=not console.is_terminal
    ) as display:
        yield ProgressBar(display, display.add_task(description, total=total, message=""), total)
