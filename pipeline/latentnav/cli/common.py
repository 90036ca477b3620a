"""Parameter types, option checks and output formatting that several commands use."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import click


class FiniteFloatRange(click.FloatRange):
    """A `click.FloatRange` that also rejects NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


speed_option = click.option(
    "--speed",
    type=FiniteFloatRange(0.1, 100),
    default=2.0,
    help="Playback speed, as a multiple of real time.",
)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` as an aligned table on standard output, without reformatting numbers."""
    from tabulate import tabulate

    click.echo(tabulate(list(rows), header, disable_numparse=True))


def format_count(count: int, noun: str) -> str:
    """Return `count` and the singular or plural of `noun`, such as "2 scenes"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def reject_repeated_options(
    command: click.Command, arguments: Sequence[str], parent: click.Context | None = None
) -> None:
    """Raise `click.UsageError` for a repeated option of `command` or of the selected subcommand.

    click would silently keep only the last value. Flags and options with `multiple=True` may
    repeat. Any other error in `arguments` is left for click to report.
    """
    # click caches the help option, so this context must have the real `help_option_names`.
    context = click.Context(command, parent, resilient_parsing=True, **command.context_settings)
    _, remaining, occurrences = command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(occurrences).items():
        if (
            isinstance(option, click.Option)
            and count > 1
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(
                f"{option.opts[0]} is given {count} times, but only one can apply; "
                "give it once, and run the command again for each other value"
            )
    if not (isinstance(command, click.Group) and remaining):
        return
    if subcommand := command.get_command(context, remaining[0]):
        reject_repeated_options(subcommand, remaining[1:], context)
