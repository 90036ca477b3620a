"""Re-execution of a command on the project's copy of the source, which its stages run."""

import os
import shlex
import sys
from collections.abc import Sequence

import click

from latentnav.project.paths import PACKAGE_DIRECTORY, find_project_root
from latentnav.project.source_copy import SOURCE_COPY, hash_source, read_origin

# These commands repair a project, so they must work when its source is outdated or broken.
INSTALLED_COMMANDS = ("init", "restore")
LAUNCHER_CODE = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); "
    "from latentnav.cli.main import main; main(prog_name='latentnav')"
)


def switch_to_project_source(arguments: Sequence[str]) -> None:
    """Replace this process with one that runs `arguments` on the nearest project's source.

    That happens only if the source is this user's edited copy of the running package. A copy of
    another release lacks this one's fixes, and another user's code needs consent, so either gets
    a warning instead.
    """
    command = next((argument for argument in arguments if not argument.startswith("-")), None)
    if command in (None, *INSTALLED_COMMANDS) or not (root := find_project_root()):
        return
    package = root / SOURCE_COPY
    if package.samefile(PACKAGE_DIRECTORY) or hash_source(package) == (
        installed_hash := hash_source(PACKAGE_DIRECTORY)
    ):
        return
    difference = f"{package} differs from the installed latentnav"
    update_command = f"latentnav init {shlex.quote(str(root))} --update"
    if read_origin(root) != installed_hash or package.stat().st_uid != os.geteuid():
        click.echo(
            f"Warning: {difference}; the installed source runs this command, and the project's "
            f"runs the stages. After an upgrade, run '{update_command}'; to run the project's "
            "source, use 'python cli.py'",
            err=True,
        )
        return
    if not all((package / name).is_file() for name in ("__init__.py", "cli/main.py")):
        sys.exit(f"Error: {package} is incomplete; restore it with '{update_command}'")
    click.echo(f"Note: {difference}; running the project's source", err=True)
    launcher = [sys.executable, "-P", "-c", LAUNCHER_CODE, str(package.parent)]
    os.execv(sys.executable, [*launcher, *arguments])
