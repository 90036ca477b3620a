"""`latentnav retrain`."""

from pathlib import Path

import click

from latentnav.cli.common import print_table
from latentnav.cli.project import normalize_params_file, print_stage_status, sync_dvc_file


@click.command()
@click.argument("targets", metavar="[STAGE]...", nargs=-1)
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Change a setting.")
@click.option("--preset", metavar="NAME", help="Apply these settings first, such as 'quick'.")
@click.option("--rounds", type=click.IntRange(1, 100), help="Number of collect-and-train rounds.")
@click.option("--force", is_flag=True, help="Rerun each STAGE, or every stage, even if up to date.")
@click.option("--dry-run", is_flag=True, help="List what would run, and change nothing.")
def retrain(
    targets: tuple[str, ...],
    assignments: tuple[str, ...],
    preset: str | None,
    rounds: int | None,
    force: bool,
    dry_run: bool,
) -> None:
    """Change settings, and rerun only what is stale, up to STAGE if given."""
    from latentnav.data.manifest import find_imported_store
    from latentnav.project import dvc_pipeline
    from latentnav.project.bundle.replacement import describe_score_drops, read_bundle_scores
    from latentnav.project.config.params_file import ParamsEditor
    from latentnav.project.paths import require_project_root
    from latentnav.project.stages.context import BUNDLE_DIRECTORY
    from latentnav.task.scenes.sampler import SceneSampler
    from latentnav.utils.backups import list_backups
    from latentnav.utils.exceptions import ConfigError
    from latentnav.utils.schema import format_unknown_choice

    root = require_project_root()
    editor = ParamsEditor(root / "params.yaml")
    if preset:
        editor.apply_preset(preset)
    if rounds:
        editor.set_rounds(rounds)
    for assignment in assignments:
        editor.apply_assignment(assignment)
    text = editor.get_text()

    if not dry_run:
        sync_dvc_file(root)
    stages = dvc_pipeline.read_stages(root, text)
    for target in targets:
        if target not in stages:
            raise ConfigError(format_unknown_choice("stage", target, stages))
    selected_stages = dvc_pipeline.select_with_upstream(stages, targets or list(stages))
    for stage_type, _, store_name in (name.partition("@") for name in selected_stages):
        if stage_type == "check_imported":
            find_imported_store(store_name, root)  # DVC's own error for a missing store has no hint
    forced_stages = [name for name in selected_stages if force and (name in targets or not targets)]
    if "collect" in selected_stages:  # validate the scenes before DVC removes the old episodes
        SceneSampler(editor.get_params().collect.scenes, root)
    if assignments or preset or rounds:  # first, since DVC may be unable to read the old file
        _apply_settings(root, text, dry_run)
    normalize_params_file(root)
    reasons = dvc_pipeline.find_stale_stages(root, stages)
    print_stage_status(
        {name: reasons[name] + ["forced"] * (name in forced_stages) for name in selected_stages}
    )
    if dry_run:
        return

    metrics_before = dvc_pipeline.read_metrics(root, stages)
    scores_before, backups_before = read_bundle_scores(root / BUNDLE_DIRECTORY), list_backups(root)
    for name in forced_stages:  # DVC's own --force would rerun everything upstream as well
        if stages[name].upstream:
            dvc_pipeline.run_dvc_repro(root, *stages[name].upstream)
        dvc_pipeline.run_dvc_repro(root, "--force", "--single-item", name)
    if not forced_stages:
        dvc_pipeline.run_dvc_repro(root, *targets)
    _print_metric_changes(metrics_before, dvc_pipeline.read_metrics(root, stages))
    for line in describe_score_drops(scores_before, read_bundle_scores(root / BUNDLE_DIRECTORY)):
        click.echo(line)
    for backup in list_backups(root):
        if backup not in backups_before:
            click.echo(backup.format_restore_hint())


def _apply_settings(root: Path, text: str, dry_run: bool) -> None:
    """List the values that `text` replaces in params.yaml, and write it unless `dry_run`."""
    from latentnav.project.config.params_file import compare_settings, read_settings
    from latentnav.project.stage_runner import write_params

    old_text = (root / "params.yaml").read_text(encoding="utf-8-sig")
    backup = None if dry_run else write_params(root, text)
    if changes := compare_settings(read_settings(old_text), read_settings(text)):
        print_table(("setting", "old value", "new value"), changes)
        click.echo(f"{backup.format_restore_hint()}\n" if backup else "")


def _print_metric_changes(before: dict[str, float], after: dict[str, float]) -> None:
    rows = []
    for key in after | before:
        old, new = before.get(key), after.get(key)
        if old != new:
            values = ["" if value is None else f"{value:g}" for value in (old, new)]
            rows.append((key, *values, "" if old is None or new is None else f"{new - old:+.4g}"))
    click.echo()
    if rows:
        print_table(("metric", "before", "after", "change"), rows)
    else:
        click.echo("No metric moved.")
