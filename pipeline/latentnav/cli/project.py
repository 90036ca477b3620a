"""The commands that manage a project: `init`, `status`, `sync` and `report`."""

import shlex
from contextlib import chdir
from pathlib import Path

import click

from latentnav.cli.common import print_table
from latentnav.cli.outputs import OUTPUT_FILE, OutputType, force_option, validate_output
from latentnav.utils.exceptions import UserError


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--preset", metavar="NAME", help="Start from these settings, such as 'quick'.")
@click.option("--update", is_flag=True, help="Refresh an existing project's copy of the source.")
def init(directory: Path, preset: str | None, update: bool) -> None:
    """Create a project directory, ready for 'dvc repro'."""
    from latentnav.project import scaffold

    if update:
        backup = scaffold.update_project(directory, preset)
        click.echo(f"Updated {directory}. Its earlier source and settings are in {backup}.")
        _report_replaced_settings(backup / "params.yaml", directory / "params.yaml")
    else:
        scaffold.create_project(directory, preset)
        click.echo(f"Created {directory}. Next: cd {shlex.quote(str(directory))} && dvc repro")


def _report_replaced_settings(old_file: Path, new_file: Path) -> None:
    """List the values that the update replaced, and warn if `new_file` is invalid."""
    from latentnav.project.config.params_file import compare_settings, load_params, read_settings

    old, new = (read_settings(file.read_text("utf-8-sig")) for file in (old_file, new_file))
    if replaced := [change for change in compare_settings(old, new) if change[0] in old]:
        print_table(("setting", "old value", "new value"), replaced)
    try:
        load_params(new_file)
    except UserError as error:
        click.echo(f"Warning: {error}", err=True)


@click.command()
def status() -> None:
    """List the stale stages, with the reason for each."""
    from latentnav.project.config.params_file import load_params
    from latentnav.project.dvc_pipeline import find_stale_stages, read_stages
    from latentnav.project.paths import require_project_root

    root = require_project_root()
    load_params(root / "params.yaml")
    normalize_params_file(root)
    sync_dvc_file(root)
    print_stage_status(find_stale_stages(root, read_stages(root)))


@click.command()
@click.option("--force", is_flag=True, help="Discard manual edits to dvc.yaml, after a backup.")
def sync(force: bool) -> None:
    """Regenerate dvc.yaml from the stage table and the imports in pipeline/.

    If dvc.yaml was edited manually, only its source dependencies are updated.
    """
    from latentnav.project.dvc_file import DVC_FILE, MAX_DVC_FILE_BYTES, is_edited
    from latentnav.project.paths import require_project_root
    from latentnav.utils.io import read_text

    root = require_project_root()
    is_changed = _replace_dvc_file(root) if force else sync_dvc_file(root)
    if is_edited(read_text(root / DVC_FILE, MAX_DVC_FILE_BYTES)):
        click.echo(
            "dvc.yaml has manual edits, which were kept. Its source dependencies are up to date; "
            "use --force to apply changes to the stage table too."
        )
    elif not is_changed:
        click.echo("dvc.yaml is up to date.")


def sync_dvc_file(root: Path) -> bool:
    """Update the project's dvc.yaml, keeping manual edits, and return whether it changed."""
    from latentnav.project.dvc_file import DVC_FILE, MAX_DVC_FILE_BYTES, update_dvc_yaml
    from latentnav.utils.io import read_text

    old_text = read_text(root / DVC_FILE, MAX_DVC_FILE_BYTES)
    new_text = update_dvc_yaml(root, old_text)
    if new_text != old_text:
        _write_dvc_file(root, new_text)
    return new_text != old_text


def _replace_dvc_file(root: Path) -> bool:
    from latentnav.project.dvc_file import DVC_FILE, generate_dvc_yaml
    from latentnav.utils.backups import BACKUP_DIRECTORY, copy_file
    from latentnav.utils.io import hash_file

    path, text = root / DVC_FILE, generate_dvc_yaml(root)
    if path.read_bytes() == text.encode():
        return False
    backup = root / BACKUP_DIRECTORY / hash_file(path)[:8] / DVC_FILE
    copy_file(path, backup)
    _write_dvc_file(root, text)
    click.echo(f"The previous dvc.yaml is saved as {backup}.")
    return True


def _write_dvc_file(root: Path, text: str) -> None:
    from latentnav.project.dvc_file import DVC_FILE
    from latentnav.project.stage_runner import lock_project
    from latentnav.utils.io import write_atomically

    with lock_project(root), write_atomically(root / DVC_FILE) as temporary_path:
        temporary_path.write_bytes(text.encode())
    click.echo("dvc.yaml: updated to match the source in pipeline/", err=True)


def normalize_params_file(root: Path) -> None:
    """Add the brackets that DVC requires around a list in params.yaml. No value changes."""
    from latentnav.project.config.params_file import add_missing_brackets
    from latentnav.project.stage_runner import write_params

    text = (root / "params.yaml").read_text(encoding="utf-8-sig")
    if (normalized := add_missing_brackets(text)) != text:
        write_params(root, normalized)
        click.echo("params.yaml: added the brackets that DVC requires around a list", err=True)


def print_stage_status(reasons: dict[str, list[str]]) -> None:
    """Print a table of stages. `reasons` maps each to why it is stale, or to an empty list."""
    rows = [
        (name, "stale" if stage_reasons else "up to date", "\n".join(stage_reasons))
        for name, stage_reasons in reasons.items()
    ]
    print_table(("stage", "state", "reason"), rows)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>latentnav report</title>" in file.read(1024)


HTML_REPORT = OutputType("report", (".html", ".htm"), _is_report)


@click.command()
@click.option(
    "--out",
    "output_path",
    type=OUTPUT_FILE,
    help="The page to write.  [default: reports/report.html]",
)
@force_option
def report(output_path: Path | None, force: bool) -> None:
    """Write the results as one HTML page that works offline."""
    from latentnav.project.config.params_file import load_params
    from latentnav.project.paths import require_project_root
    from latentnav.project.stages.report import REPORT_PATH, write_report

    root = require_project_root()
    output_path = output_path.absolute() if output_path else root / REPORT_PATH
    inputs = [root / name for name in ("params.yaml", "datasets", "models", "pipeline")]
    validate_output(output_path, HTML_REPORT, inputs=inputs, force=force)
    rounds = load_params(root / "params.yaml").rounds
    with chdir(root):  # the page names files as the stage does, relative to the project
        missing = write_report(output_path, rounds.names)
    click.echo(f"Wrote {output_path}" + (", without:" if missing else ""))
    for line in missing:
        click.echo(f"  {line}")
