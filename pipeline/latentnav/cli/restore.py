"""`latentnav restore`."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from latentnav.cli.common import print_table
from latentnav.utils.exceptions import ConfigError, FormatError, UserError

if TYPE_CHECKING:
    from latentnav.utils.backups import Backup

MAX_LISTED_SETTINGS = 5


@click.command()
@click.argument("number", type=int, required=False)
def restore(number: int | None) -> None:
    """Restore a replaced bundle, localization policy or params.yaml.

    Without NUMBER, list the backups. Whatever a restore replaces is backed up too.
    """
    from latentnav.project.paths import require_project_root
    from latentnav.utils.backups import list_backups

    root = require_project_root()
    backups = {backup.number: backup for backup in list_backups(root)}
    if number in backups:
        _restore_backup(root, backups[number])
    elif number is not None:
        raise ConfigError(f"there is no backup {number}; 'latentnav restore' lists the backups")
    elif backups:
        rows = [
            (
                backup.number,
                f"{backup.created:%Y-%m-%d %H:%M}",
                backup.target,
                _describe_backup(root, backup),
            )
            for backup in backups.values()
        ]
        print_table(("number", "replaced on", "backup of", "contents"), rows)
    else:
        click.echo("No backups: nothing has been replaced in this project.")


def _restore_backup(root: Path, backup: Backup) -> None:
    from latentnav.project.bundle.replacement import replace_model_directory
    from latentnav.project.stage_runner import lock_project, write_params

    if backup.content.is_dir():
        with lock_project(root), replace_model_directory(backup.target, root) as staged_path:
            shutil.copytree(backup.content, staged_path)
        click.echo(
            f"Restored {backup.target}. The next 'latentnav retrain' or 'dvc repro' replaces it "
            "with the result of the current params.yaml."
        )
        return
    try:
        text = backup.content.read_bytes().decode()
    except UnicodeDecodeError:
        raise FormatError(
            f"{backup.content}: not UTF-8 text; save it as {backup.target} in UTF-8"
        ) from None
    if replaced := write_params(root, text):
        click.echo(replaced.format_restore_hint())
    click.echo(f"Restored {backup.target}.")


def _describe_backup(root: Path, backup: Backup) -> str:
    """Return a bundle's scores, or the settings that differ from the current params.yaml."""
    from latentnav.project.bundle.replacement import read_bundle_scores
    from latentnav.project.config.params_file import (
        MAX_PARAMS_BYTES,
        compare_settings,
        read_settings,
    )
    from latentnav.utils.io import read_text

    if backup.content.is_dir():
        scores = read_bundle_scores(backup.content)
        return "\n".join(f"{suite}: {score:.1%} clean success" for suite, score in scores.items())
    try:
        paths = (backup.content, root / backup.target)
        changes = compare_settings(
            *(read_settings(read_text(path, MAX_PARAMS_BYTES)) for path in paths)
        )
    except UserError:  # a broken params.yaml must not hide the backups that would repair it
        return ""
    lines = [f"{key}: {old} (now {new})" for key, old, new in changes[:MAX_LISTED_SETTINGS]]
    if len(changes) > MAX_LISTED_SETTINGS:
        lines.append(f"and {len(changes) - MAX_LISTED_SETTINGS} more settings")
    return "\n".join(lines) or "the current settings"
