"""`latentnav data export` and `latentnav data import`."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentnav.cli.common import FiniteFloatRange, format_count
from latentnav.cli.data import rev_option
from latentnav.cli.outputs import OUTPUT_PATH, OutputType, force_option, validate_output
from latentnav.cli.rosbag_options import add_log_options, pop_log_config
from latentnav.utils.exceptions import ConfigError, OutputError

if TYPE_CHECKING:
    from latentnav.data.store import Store


@click.command()
@click.argument("name")
@click.argument("output_path", metavar="OUT", type=OUTPUT_PATH)
@force_option
@rev_option
def export(name: str, output_path: Path, force: bool, rev: str | None) -> None:
    """Write a store as a Minari dataset in the directory OUT.

    NAME is from 'data list', or a path. If OUT ends in .hdf5, only the data file is written.
    """
    from latentnav.data.formats.minari import export_store
    from latentnav.data.store import Store
    from latentnav.project.config.params_file import load_params
    from latentnav.project.datasets.registry import open_dataset_registry
    from latentnav.project.paths import TEMPLATE_DIRECTORY, find_project_root

    with open_dataset_registry(rev) as registry:
        registered_store = registry.open_store(name)[1]
        # A plain `Store` displays no progress, which the export displays itself.
        store = Store(registered_store.path, registered_store.recovery_hint)
        validate_output(
            output_path, _select_export_type(output_path), inputs=[store.path], force=force
        )
        reward = load_params((find_project_root() or TEMPLATE_DIRECTORY) / "params.yaml").reward
        export_store(store, output_path, reward)
    click.echo(f"Wrote {_format_store_totals(store)} to {output_path}")


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("--name", help="Name of the new store.  [default: from the first FILE]")
@click.option(
    "--map",
    "field_mappings",
    metavar="FIELD=NAME",
    multiple=True,
    help="The source key of a field, as in mask=obs/seg or tilt=observations[3:5]. "
    "An empty NAME omits the field.",
)
@click.option(
    "--actions",
    type=click.Choice(["command", "increment", "normalised"]),
    help="Derive the command from the actions, which are commands, increments in gait units, "
    "or increments from -1 to 1.",
)
@click.option(
    "--masks",
    type=click.Choice(["labels", "grey"]),
    help="Keep a mask's values as labels, or threshold gray levels at half the range.",
)
@click.option(
    "--ending",
    type=click.Choice(["success", "fall", "timeout"]),
    help="The outcome of a terminal step at which the robot is upright and not at a goal.",
)
@click.option(
    "--angles",
    metavar="[FIELD=]UNIT",
    multiple=True,
    help="degrees or radians: the unit of all angles, or of those in goal, tilt, pose or motion.",
)
@click.option(
    "--goal-format",
    type=click.Choice(["polar", "robot", "world"]),
    help="The goal is a distance and bearing, an offset forward and left, "
    "or a position in the pose's frame.",
)
@click.option(
    "--command-scale",
    type=FiniteFloatRange(1e-6),
    nargs=3,
    metavar="X Y YAW",
    help="The file's values for a command of 1 in gait units.",
)
@click.option(
    "--rate",
    type=FiniteFloatRange(4, 10_000),
    metavar="HZ",
    help="The file's sample rate.  [default: robomimic's control_freq, or 4]",
)
@click.option(
    "--split-at-jumps",
    is_flag=True,
    help="Start a new episode wherever the pose, goal or tilt jumps.",
)
@add_log_options
@force_option
def import_(
    files: tuple[Path, ...],
    name: str | None,
    field_mappings: tuple[str, ...],
    force: bool,
    **options: Any,
) -> None:
    """Convert external episodes to the store datasets/imported/NAME.zarr.

    FILE is a Minari dataset, a D4RL-style or robomimic HDF5 file, Dreamer's .npz files or
    their directory, a ROS 1 .bag, or a ROS 2 recording's directory or .mcap file.
    """
    from latentnav.data.formats.common import DatasetImportOptions
    from latentnav.data.formats.field_mapping import parse_field_mapping
    from latentnav.data.formats.importer import import_store, list_import_files
    from latentnav.data.formats.units import parse_angle_units

    options["angles"] = parse_angle_units(options["angles"])
    log_config = pop_log_config(list_import_files(files[0])[0], options)
    target = _resolve_import_path(_derive_store_name(files[0]) if name is None else name)
    output_type = OutputType("store", matches=_is_store, is_directory=True, requires_force=True)
    validate_output(target, output_type, inputs=files, force=force)
    store, notes = import_store(
        files,
        target,
        DatasetImportOptions(parse_field_mapping(field_mappings), log=log_config, **options),
    )
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    outcomes = ", ".join(
        f"{count} {outcome}" for outcome, count in store.summary["outcomes"].items()
    )
    click.echo(f"Imported {_format_store_totals(store)} ({outcomes}) to {target}")
    missing_fields = ", ".join(store.missing_fields) or "nothing"
    click.echo(f"It has {', '.join(store.field_names)}, and lacks {missing_fields}.")
    # Unquoted, YAML may read such a name as a number or a date.
    yaml_name = f'"{target.stem}"' if target.stem[0].isdigit() else target.stem
    click.echo(
        f"Version it with 'dvc add {shlex.quote(os.path.relpath(target))}'. "
        f"To train on it, add {yaml_name} to 'imported' in params.yaml."
    )


def _format_store_totals(store: Store) -> str:
    episodes, steps = (
        format_count(store.summary[f"{noun}s"], noun) for noun in ("episode", "step")
    )
    return f"{episodes} of {steps} in all"


def _derive_store_name(file: Path) -> str:
    """Return a store name from `file`, or from the Minari dataset or ROS 2 bag that holds it."""
    from latentnav.data.formats.minari import MINARI_DATA_FILE, MINARI_METADATA_FILE
    from latentnav.data.formats.rosbag import bag

    path = file.resolve()
    for inner_names in (
        {MINARI_DATA_FILE.name, MINARI_METADATA_FILE.name, bag.BAG_METADATA_FILE},
        {MINARI_DATA_FILE.parent.name},
    ):
        path = path.parent if path.name in inner_names else path
    return re.sub(r"[^-\w]+", "-", path.stem).strip("-") or "imported"


def _resolve_import_path(name: str) -> Path:
    from latentnav.data.store import IMPORTED_STORES_DIRECTORY
    from latentnav.project.paths import require_project_root

    if not re.fullmatch(r"\w[-\w]*", name := name.removesuffix(".zarr")):
        raise ConfigError(f"--name {name}: use only letters, digits, - and _")
    directory = require_project_root() / IMPORTED_STORES_DIRECTORY
    target = directory / f"{name}.zarr"
    if target.resolve().parent == directory.parent.resolve():
        raise OutputError(f"{target}: a link to the pipeline's own stores; choose another --name")
    return target


def _is_store(directory: Path) -> bool:
    """Return whether `directory` holds nothing but a store's entries. The store may be damaged."""
    return {path.name for path in directory.iterdir()} <= {"zarr.json", "frames", "episodes"}


def _select_export_type(output_path: Path) -> OutputType:
    """Return the output type of the Minari layout that `output_path` selects."""
    from latentnav.data.formats.minari import MINARI_DATA_FILE, MINARI_METADATA_FILE, is_single_file
    from latentnav.utils.io import list_files

    if any(
        path.suffix == ".zarr" for path in (output_path.resolve(), *output_path.resolve().parents)
    ):
        raise OutputError(
            f"{output_path}: a .zarr path is reserved for stores; choose another output path"
        )
    if output_path.suffix.lower() in (".npz", ".bag", ".mcap"):
        raise OutputError(
            f"{output_path}: only Minari's layout is written; name a directory or an .hdf5 file"
        )
    if output_path.resolve() == Path.cwd():
        raise OutputError(f"{output_path}: is the current directory; name a new one")
    if is_single_file(output_path):
        return OutputType("export")
    return OutputType(
        "export",
        matches=lambda path: (
            set(list_files(path)) <= {path / MINARI_DATA_FILE, path / MINARI_METADATA_FILE}
        ),
        is_directory=True,
        requires_force=True,  # an export may be the only copy of its episodes
    )
