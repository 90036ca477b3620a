"""`latentnav data`: the commands that inspect episode stores."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentnav.cli.common import format_count, print_table, speed_option
from latentnav.cli.outputs import (
    ANIMATION_SUFFIXES,
    OUTPUT_FILE,
    define_media_type,
    force_option,
    validate_output,
)
from latentnav.utils.exceptions import ConfigError, FormatError, UserError

if TYPE_CHECKING:
    from latentnav.project.datasets.registry import DatasetRegistry

MAX_VALUE_LENGTH = 70  # characters
MAX_ONE_SIDED_ROWS = 10  # in a diff; a later round adds all of its training settings
EPISODE_PLAYBACK = define_media_type("episode playback", ANIMATION_SUFFIXES)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
rev_option = click.option("--rev", help="Read this git revision's stores, from DVC's cache.")


@click.group()
def data() -> None:
    """Inspect the episode stores in datasets/."""


@data.command("list")
@rev_option
@json_option
def list_stores(rev: str | None, as_json: bool) -> None:
    """List the stores, with their episodes, outcomes and sizes."""
    from latentnav.project.datasets.inspection import summarize_store
    from latentnav.project.datasets.registry import open_dataset_registry

    with open_dataset_registry(rev) as registry:
        stores, errors = _map_store_names(
            registry.list_names(),
            lambda name: summarize_store(*registry.open_store(name)),
            registry,
        )
    if as_json:
        _print_json(stores)
    elif stores:
        _print_stores(stores)
    elif not errors:
        hint = "yet. 'dvc repro' collects them, and 'dvc pull' fetches them"
        click.echo(f"No stores {f'at {rev}' if rev else hint}.")
    _raise_store_errors(errors)


@data.command()
@click.argument("name")
@rev_option
@click.option("--scan", is_flag=True, help="Read all frames for ranges that the store lacks.")
@json_option
def show(name: str, rev: str | None, scan: bool, as_json: bool) -> None:
    """Show a store's contents, fields and provenance. NAME is from 'data list', or a path."""
    from latentnav.datasets import describe

    (_print_json if as_json else _print_store)(describe(name, rev, scan))


@data.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@rev_option
@json_option
def verify(names: tuple[str, ...], rev: str | None, as_json: bool) -> None:
    """Read the named stores, or all, and check their hashes, values, totals and motion."""
    from latentnav.project.datasets import inspection
    from latentnav.project.datasets.registry import open_dataset_registry

    def verify_named_store(name: str) -> None:
        store = registry.open_store(name)[1]
        inspection.verify_store(store)
        if not as_json:
            totals = (format_count(store.summary[f"{noun}s"], noun) for noun in ("episode", "step"))
            click.echo(f"{registry.format_label(name)}: ok, {', '.join(totals)}")

    with open_dataset_registry(rev) as registry:
        if not (selected_names := names or registry.list_names()):
            raise FormatError("datasets/ has no store to verify; run 'dvc repro' or 'dvc pull'")
        _, errors = _map_store_names(selected_names, verify_named_store, registry)
    if as_json:
        _print_json(
            [
                {"name": name, "ok": name not in errors, "fault": errors.get(name)}
                for name in selected_names
            ]
        )
    _raise_store_errors(errors)


@data.command()
@click.argument("old", required=False)
@click.argument("new", required=False)
@click.option("--rev", "revs", multiple=True, help="The old revision; a second is the new one.")
@json_option
def diff(old: str | None, new: str | None, revs: tuple[str, ...], as_json: bool) -> None:
    """Compare two stores, or one store or all between revisions.

    \b
    data diff r1 r2                 two stores; with one --rev, both at that revision
    data diff [r1]                  from HEAD to what is in datasets/ now
    data diff [r1] --rev A          from A to what is in datasets/ now
    data diff [r1] --rev A --rev B  from A to B
    """
    from latentnav.project.datasets.inspection import diff_named_stores
    from latentnav.project.datasets.registry import open_dataset_registry

    if len(revs) > 2:
        raise ConfigError("--rev: given more than twice; give the old revision and the new one")
    old_rev = revs[0] if revs else None if new else "HEAD"
    new_rev = revs[1] if len(revs) == 2 else old_rev if new else None
    with (
        open_dataset_registry(old_rev) as old_registry,
        open_dataset_registry(new_rev) as new_registry,
    ):
        names = (
            [old] if old else dict.fromkeys(old_registry.list_names() + new_registry.list_names())
        )
        differences, errors = _map_store_names(
            names,
            lambda name: diff_named_stores(old_registry, new_registry, name, new),
            old_registry,
            new_registry,
        )
    if as_json:
        _print_json(differences)
    else:
        for difference in differences:
            _print_difference(difference)
        if not names:
            click.echo("No stores on either side.")
    _raise_store_errors(errors)


@data.command()
@click.argument("name")
@click.option("--episode", "index", type=click.IntRange(0), default=0, help="Zero-based index.")
@click.option(
    "--outcome",
    type=click.Choice(["success", "fall", "timeout"]),
    help="Index only the episodes with this outcome.",
)
@click.option(
    "--out", "output_path", type=OUTPUT_FILE, help="A .gif or an .mp4.  [default: NAME-EPISODE.gif]"
)
@force_option
@speed_option
@rev_option
def play(
    name: str,
    index: int,
    outcome: str | None,
    output_path: Path | None,
    force: bool,
    speed: float,
    rev: str | None,
) -> None:
    """Write an episode's mask, top view and command as a GIF or a video."""
    from itertools import islice

    from latentnav.evaluation.visualization import episode_player
    from latentnav.project.datasets.registry import open_dataset_registry

    with open_dataset_registry(rev) as registry:
        name, store = registry.open_store(name)
        outcomes = enumerate(store.read("episodes/outcome"))
        episode_indices = [
            episode_index
            for episode_index, episode_outcome in outcomes
            if outcome in (None, episode_outcome)
        ]
        if index >= len(episode_indices):
            available = format_count(len(episode_indices), f"{outcome or ''} episode".strip())
            hint = (
                f"give an --episode below {len(episode_indices)}"
                if episode_indices
                else "choose another"
            )
            raise ConfigError(f"{registry.format_label(name)}: has {available}; {hint}")
        episode_index = episode_indices[index]
        output_path = output_path or Path(f"{Path(name).name}-{episode_index}.gif")
        validate_output(output_path, EPISODE_PLAYBACK, inputs=[store.path], force=force)
        episode = next(islice(store.iter_episodes(), episode_index, None))
    title = f"{registry.format_label(name)}, episode {episode_index}: {episode.outcome}"
    written_frame_count = episode_player.write_episode_animation(output_path, episode, title, speed)
    EPISODE_PLAYBACK.mark_file(output_path)
    total_frames = format_count(episode.steps + 1, "frame")
    click.echo(f"{output_path}: {title}, {written_frame_count} of {total_frames}")


def _map_store_names(
    names: Iterable[str], function: Callable[[str], Any], *registries: DatasetRegistry
) -> tuple[list[Any], dict[str, str]]:
    """Apply `function` to each name, and return the results and the error messages by name.

    Errors are collected so that one damaged store does not hide the others.
    """
    results, errors = [], {}
    for name in names:
        try:
            results.append(function(name))
        except UserError as error:
            errors[name] = str(error)
            for registry in registries:
                errors[name] = registry.rewrite_paths(errors[name])
    return results, errors


def _raise_store_errors(errors: dict[str, str]) -> None:
    if errors:
        raise FormatError("\n".join(dict.fromkeys(errors.values())))


def _print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))


def _print_stores(stores: list[dict[str, Any]]) -> None:
    rows = [_create_overview_row(store) for store in stores]
    print_table(list(rows[0]), [list(row.values()) for row in rows])


def _print_store(store: dict[str, Any]) -> None:
    from latentnav.task.robot_spec import CONTROL_DT

    properties = _create_overview_row(store) | {
        "duration": f"{store['steps'] * CONTROL_DT / 60:.1f} min",
        "bytes per step": round(store["bytes"] / store["steps"]) if store["steps"] else "",
        "lacks": ", ".join(store["lacks"]),
        "sha256": store["sha256"],
    }
    print_table((), [(key, value) for key, value in properties.items() if value != ""])
    click.echo()
    fields = [
        (
            field,
            " x ".join(map(str, field_spec["shape"])),
            field_spec["dtype"],
            field_spec["unit"],
            _format_ranges(field_spec),
            field_spec["meaning"],
        )
        for field, field_spec in store["fields"].items()
    ]
    print_table(("field", "shape", "type", "unit", "range", "description"), fields)
    if (covered_frame_count := store["frames_in_ranges"]) < store["frames"]:
        click.echo(
            f"These ranges are of the first {covered_frame_count} frames; --scan reads them all."
        )
    provenance = {key: value for key, value in store["provenance"].items() if key != "agent"}
    for stage, record in list(provenance.pop("stages", {}).items())[-1:]:
        click.echo()
        print_table((f"setting of {stage}", "value"), record["parameters"].items())
    if provenance:
        from latentnav.project.config.params_file import flatten_mapping

        click.echo()
        print_table(
            ("provenance", "value"),
            [(key, _abbreviate_value(value)) for key, value in flatten_mapping(provenance)],
        )


def _print_difference(difference: dict[str, Any]) -> None:
    old, new, status = (difference[key] for key in ("old", "new", "status"))
    if status in ("added", "removed"):
        click.echo(f"{old or new}: {status}")
        return
    click.echo(f"{old} -> {new}: {'the same episodes' if status == 'same' else status}")
    if status == "changed":
        counts = (f"{count} {change_type}" for change_type, count in difference["episodes"].items())
        click.echo(f"episodes: {', '.join(counts)}")
        for change_type, fields in difference["fields"].items():
            if fields:
                click.echo(f"fields {change_type}: {', '.join(fields)}")
    changes = difference["summary"] | difference["provenance"]
    one_sided_keys = [key for key, pair in changes.items() if None in pair.values()]
    hidden_keys = one_sided_keys if len(one_sided_keys) > MAX_ONE_SIDED_ROWS else []
    rows = [
        (key, *map(_abbreviate_value, pair.values()))
        for key, pair in changes.items()
        if key not in hidden_keys
    ]
    if rows:
        print_table(("", old, new), rows)
    if hidden_keys:
        click.echo(f"{len(hidden_keys)} more are recorded on one side only; --json lists them.")
    if changes:
        click.echo()


def _create_overview_row(store: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": store["name"],
        "episodes": store["episodes"],
        "steps": store["steps"],
        **store["outcomes"],
        "with contact": _abbreviate_value(store["episodes_with_contact"]),
        "size": f"{store['bytes'] / 1e6:.1f} MB",
        "agent": store["provenance"].get("agent", ""),
    }


def _format_ranges(field: dict[str, Any]) -> str:
    bounds = zip(field["least"] or (), field["greatest"] or (), strict=True)
    return "\n".join(f"{minimum:.3g} to {maximum:.3g}" for minimum, maximum in bounds)


def _abbreviate_value(value: object) -> str:
    """Format `value` for a table: None as a dash, and hashes and long values truncated."""
    text = re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\b", r"\1", "-" if value is None else str(value))
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[: MAX_VALUE_LENGTH - 3]}..."
