"""Mapping of a file's arrays to the store's fields, by conventional names or by `--map`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentnav.data.formats.common import DatasetImportOptions
from latentnav.task.types import FIELDS, REQUIRED_FIELDS
from latentnav.utils.exceptions import ConfigError, FormatError
from latentnav.utils.schema import format_unknown_choice

# The per-step arrays that a file may have besides the frame fields, and their conventional names.
STEP_FIELD_ALIASES = {
    "action": ("actions", "action"),
    "reward": ("rewards", "reward"),
    "terminal": ("terminations", "terminals", "is_terminal", "terminated", "terminal"),
    "timeout": ("truncations", "timeouts", "truncated", "timeout"),
    "done": ("dones", "done", "is_last"),
    "success": ("success", "is_success"),
    "first": ("is_first",),
    "discount": ("discount",),
    "time": ("timestamps", "timestamp", "time"),
}
FIELD_ALIASES = {**{name: (name,) for name in FIELDS._fields}, **STEP_FIELD_ALIASES}
OBSERVATION_PREFIXES = ("observations/", "obs/")
NEXT_PREFIX = "next_"
# The key of the file's own command array, if `command` is mapped to the actions.
RECORDED_COMMAND = "recorded_command"
MAX_LISTED_ARRAYS = 30


@dataclass(frozen=True)
class Column:
    """A lazy view of the rows of an array.

    Attributes:
        name: The array's path in its file.
        array: A NumPy array or an h5py dataset.
        rows: Increasing row indices.
        components: A slice of the second axis, or None for whole rows.
    """

    name: str
    array: Any
    rows: range | np.ndarray
    components: slice | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        selected = self.rows[rows] if isinstance(rows, slice) else np.asarray(self.rows)[rows]
        return replace(self, rows=selected)

    def read_rows(self) -> np.ndarray:
        """Read the selected rows into memory."""
        rows = slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows
        return np.asarray(
            self.array[rows] if self.components is None else self.array[rows, self.components]
        )


Columns = dict[str, Column]


def parse_field_mapping(pairs: Iterable[str]) -> dict[str, str]:
    """Parse each `FIELD=NAME` of `--map` into a dictionary of names by field."""
    names: dict[str, str] = {}
    for pair in pairs:
        field, separator, name = (part.strip() for part in pair.partition("="))
        if not separator:
            raise ConfigError(f"--map {pair}: give FIELD=NAME, as in --map mask=obs/segmentation")
        if field in names:
            raise ConfigError(f"--map {pair}: {field} is mapped twice; give it one name")
        names[field] = name
    return names


def find_columns(
    arrays: Mapping[str, Any], options: DatasetImportOptions, location: str
) -> Columns:
    """Return the column of each field that `arrays` provides.

    Args:
        arrays: A file's or an episode's arrays, by path.
        options: `names` overrides `FIELD_ALIASES`. With `actions`, the actions replace the required
            `command`.
        location: The file and episode, for error messages.

    Raises:
        ConfigError: `--map` names an unknown field.
        FormatError: A required array is missing or ambiguous.
    """
    for field, name in options.names.items():
        if field not in FIELD_ALIASES:
            order_hint = f"the field comes first, as in --map {name}={field}"
            cause = (
                order_hint
                if name in FIELD_ALIASES
                else format_unknown_choice("field", field, FIELD_ALIASES)
            )
            raise ConfigError(f"--map {field}={name}: {cause}")
    columns = {
        field: _resolve_mapped_column(arrays, field, name, location)
        for field, name in options.names.items()
        if name
    }
    for field in FIELD_ALIASES.keys() - options.names.keys():
        if key := _find_array_key(arrays, FIELD_ALIASES[field], field, location):
            columns[field] = Column(key, arrays[key], range(len(arrays[key])))
    command, action = columns.get("command"), columns.get("action")
    if command is not None and action is not None and command.name == action.name:
        columns["action"] = command  # keep the slice given in --map
        if (
            key := _find_array_key(arrays, ["command"], "command", location)
        ) and key != command.name:
            columns[RECORDED_COMMAND] = Column(key, arrays[key], range(len(arrays[key])))
    required_fields = [
        "action" if name == "command" and options.actions else name for name in REQUIRED_FIELDS
    ]
    if missing := [name for name in required_fields if name not in columns]:
        hint = "if it has them under other names, give --map FIELD=NAME"
        if "command" in missing and "action" in columns:
            hint += ", or --actions to compute the command from its actions"
        raise FormatError(
            f"{location} lacks {', '.join(missing)}; {hint}\n{_format_array_list(arrays)}"
        )
    return {
        field: columns[field] for field in (*FIELD_ALIASES, RECORDED_COMMAND) if field in columns
    }


def find_next_columns(arrays: Mapping[str, Any], columns: Columns) -> Columns:
    """Return the next-observation column of each field, such as `next_obs/mask` for `obs/mask`."""
    keys = {
        field: NEXT_PREFIX + columns[field].name for field in FIELDS._fields if field in columns
    }
    return {
        field: Column(key, arrays[key], range(len(arrays[key])), columns[field].components)
        for field, key in keys.items()
        if key in arrays
    }


def require_same_length(columns: Iterable[Column], location: str) -> None:
    """Raise a `FormatError` unless all `columns` have the same row count."""
    first, *others = columns
    for column in others:
        if len(column) != len(first):
            raise FormatError(
                f"{location}: {column.name} has {len(column)} rows and {first.name} has "
                f"{len(first)}; write the file again with a row of each for every step"
            )


def _resolve_mapped_column(
    arrays: Mapping[str, Any], field: str, name: str, location: str
) -> Column:
    """Return the column that `--map FIELD=NAME` selects. `name` may end in a slice: `obs[2:5]`."""
    slice_match = re.fullmatch(r"(.+)\[(\d*):(\d*)\]", name)
    key = _find_array_key(
        arrays, [(slice_match[1] if slice_match else name).strip("/")], field, location
    )
    if not key:
        raise FormatError(
            f"{location} has no '{name}'; correct --map "
            f"{field}={name}\n{_format_array_list(arrays)}"
        )
    array, components = arrays[key], None
    if slice_match:
        components = slice(*(int(bound) if bound else None for bound in slice_match.groups()[1:]))
        if (
            array.ndim < 2
            or not range(array.shape[1])[components]
            or (components.stop or 0) > array.shape[1]
        ):
            raise FormatError(
                f"{location}: {key} has shape {array.shape}; correct --map {field}={name}"
            )
    return Column(key, array, range(len(array)), components)


def _find_array_key(
    arrays: Mapping[str, Any], names: Iterable[str], field: str, location: str
) -> str | None:
    """Return the path that equals or ends in one of `names`, preferring observation groups."""
    for name in names:
        if name in arrays:
            return name
        keys = [
            key for key in arrays if key.endswith(f"/{name}") and not key.startswith(NEXT_PREFIX)
        ]
        keys = [key for key in keys if key.startswith(OBSERVATION_PREFIXES)] or keys
        if len(keys) > 1:
            raise FormatError(
                f"{location} has {' and '.join(keys[:2])}; choose with --map {field}=NAME"
            )
        if keys:
            return keys[0]
    return None


def _format_array_list(arrays: Mapping[str, Any]) -> str:
    items = [
        f"{key} ({'×'.join(map(str, array.shape))} {array.dtype})" for key, array in arrays.items()
    ]
    suffix = f" and {len(items) - MAX_LISTED_ARRAYS} more" if len(items) > MAX_LISTED_ARRAYS else ""
    return f"It has {', '.join(items[:MAX_LISTED_ARRAYS]) or 'no arrays'}{suffix}."
