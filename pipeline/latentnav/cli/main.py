"""The root `latentnav` command group, and the hidden `stage` command that dvc.yaml calls."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from latentnav.cli.common import reject_repeated_options
from latentnav.cli.convert import export, import_
from latentnav.cli.data import data
from latentnav.cli.evaluate import evaluate
from latentnav.cli.floor import floor
from latentnav.cli.project import init, report, status, sync
from latentnav.cli.project_source import switch_to_project_source
from latentnav.cli.render import preview, render
from latentnav.cli.restore import restore
from latentnav.cli.retrain import retrain
from latentnav.cli.scenes import scenes
from latentnav.utils.exceptions import UserError

if TYPE_CHECKING:
    from latentnav.project.stages.context import StageContext


@click.command(hidden=True)
@click.argument("name")
def stage(name: str) -> None:
    """Run one stage in the current directory. Prefer 'dvc repro', which records the result."""
    from latentnav.project.stage_runner import run_stage

    run_stage(name, _import_stage_function)


def _import_stage_function(stage_type: str) -> Callable[[StageContext], None]:
    from latentnav.project.stage_table import get_stage_definition

    gc.disable()  # garbage collection during torch's import takes seconds, and frees nothing
    try:
        return import_module(get_stage_definition(stage_type).module).run
    finally:
        gc.freeze()
        gc.enable()


data.add_command(export)
data.add_command(import_)


class _RootGroup(click.Group):
    """The group that applies the common checks, and reports errors without a traceback."""

    def main(self, args: Sequence[str] | None = None, *positional: Any, **options: Any) -> Any:
        if args is None:  # a caller that passes `args` must keep its own process
            switch_to_project_source(sys.argv[1:])
        return super().main(args, *positional, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        reject_repeated_options(self, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click handles this silently
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:  # without its context, click prints no usage lines
            raise click.UsageError(error.format_message()) from None
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(message) from None
        except UserError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_RootGroup,
    commands=[
        init,
        status,
        retrain,
        restore,
        sync,
        evaluate,
        report,
        render,
        preview,
        scenes,
        data,
        floor,
        stage,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="latentnav")
def main() -> None:
    """Train a legged robot to navigate to a goal without a map."""
