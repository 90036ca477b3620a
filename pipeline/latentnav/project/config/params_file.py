"""Parsing of params.yaml as YAML 1.2, like DVC, and editing that preserves its comments."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from latentnav.project.config.plausible_ranges import validate_ranges
from latentnav.project.config.schema import Params, build_rounds_section
from latentnav.project.config.yaml_editor import KeyPath, copy_entry, parse_entries, set_values
from latentnav.project.paths import PACKAGE_DIRECTORY
from latentnav.utils.exceptions import ConfigError, UserError
from latentnav.utils.io import read_text
from latentnav.utils.schema import format_unknown_choice
from latentnav.utils.yaml_loader import parse_yaml

MAX_PARAMS_BYTES = 1_000_000
PRESETS_DIRECTORY = PACKAGE_DIRECTORY / "presets"
USER_KEYED_SECTIONS = (("collect", "scenes"), ("rounds", "later"))  # the user defines their keys
# YAML reads these as null or as a string when they are typed without brackets.
EMPTY_COLLECTIONS = {("imported",): "[]", ("evaluate", "suites"): "[]", ("rounds", "later"): "{}"}


def load_params(path: Path) -> Params:
    """Read and validate the params.yaml at `path`."""
    return _parse_params(read_text(path, MAX_PARAMS_BYTES), path.name)


def _parse_params(text: str, source: str, *, check_ranges: bool = True) -> Params:
    tree = _read_tree(text, source)
    if check_ranges:
        validate_ranges(tree, source)
    try:
        return Params.parse(tree, source)
    except UserError as error:
        if str(error).endswith(": missing; add it"):
            raise ConfigError(
                f"{error}, or after an upgrade run 'latentnav init . --update'"
            ) from None
        raise


def _read_tree(text: str, source: str) -> Any:
    tree = parse_yaml(text, source)
    edits = _find_missing_brackets(tree)
    return parse_yaml(set_values(text + "\n", edits), source) if edits else tree


def add_missing_brackets(text: str) -> str:
    """Return `text` with `imported:` as `imported: []`, and `imported: a, b` as `[a, b]`."""
    edits = _find_missing_brackets(parse_yaml(text, "params.yaml"))
    return set_values(text.removesuffix("\n") + "\n", edits) if edits else text


def _find_missing_brackets(tree: Any) -> dict[KeyPath, str]:
    values = dict(flatten_mapping(tree)) if isinstance(tree, dict) else {}
    edits = {}
    for keys, empty in EMPTY_COLLECTIONS.items():
        value = values.get(".".join(keys), ())
        if value is None:
            edits[keys] = empty
        elif isinstance(value, str) and empty == "[]":
            edits[keys] = json.dumps([name.strip() for name in value.split(",") if name.strip()])
    return edits


def read_settings(text: str) -> dict[str, Any]:
    """Return the values in the text of a params.yaml by dotted key, without validating them."""
    tree = _read_tree(text, "params.yaml")
    return dict(flatten_mapping(tree)) if isinstance(tree, dict) else {}


def compare_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Return the dotted key, the old value and the new value of each setting that differs."""

    def format_value(value: object) -> str:
        if value is None:
            return "unset"
        return value if isinstance(value, str) else json.dumps(value, default=str)

    return [
        (key, format_value(old.get(key)), format_value(new.get(key)))
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]


def flatten_mapping(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key, after `prefix`, and the value of each leaf of a nested mapping."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class ParamsEditor:
    """Edits the text of a params.yaml in memory. `get_text` validates and returns the result."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._text = read_text(path, MAX_PARAMS_BYTES).removesuffix("\n") + "\n"
        if not isinstance(parse_yaml(self._text, path.name), dict):
            raise ConfigError(f"{path.name}: expected keys with values")

    def apply_assignment(self, assignment: str) -> None:
        """Apply `KEY=VALUE`, with a dotted key and a value in YAML."""
        key, _, value = (part.strip() for part in assignment.partition("="))
        # A scene file's name is one key, for all its dots.
        keys = key.split(".", 2 if key.startswith("collect.scenes.") else -1)
        if (
            not re.fullmatch(r"\w+(\.\w+)*|collect\.scenes\.[\w./ ]+", key.replace("-", "_"))
            or parse_yaml(value, f"--set {key}") is None
            or (entry := parse_entries(value)[()]).is_block
        ):
            raise ConfigError(f"--set {assignment}: expected KEY=VALUE, such as reward.time=0.03")
        known_keys = [".".join(keys) for keys in parse_entries(self._text)]
        qualified_keys = [name for name in known_keys if name.endswith(f".{key}")]
        if qualified_keys and keys[0] not in Params.model_fields:
            raise ConfigError(
                f"--set {key}: name its section too, as in {' or '.join(qualified_keys)}"
            )
        self._set_values({tuple(keys): entry.get_value_text(value)})

    def apply_preset(self, name: str) -> None:
        """Apply the values in presets/`name`.yaml."""
        names = sorted(file.stem for file in PRESETS_DIRECTORY.glob("*.yaml"))
        if name not in names:
            raise ConfigError(format_unknown_choice("preset", name, names))
        self._merge_preset(read_text(PRESETS_DIRECTORY / f"{name}.yaml", MAX_PARAMS_BYTES))

    def set_rounds(self, count: int) -> None:
        """Rewrite the `rounds` section for a total of `count` rounds."""
        self._set_values({("rounds",): json.dumps(build_rounds_section(count)).replace('"', "")})

    def add_missing_keys(self, template: Path) -> None:
        """Copy the keys that only the params.yaml at `template` has, with their comments."""
        source, existing_entries = read_text(template, MAX_PARAMS_BYTES), parse_entries(self._text)
        for keys in parse_entries(source):
            if (
                keys[:-1] not in USER_KEYED_SECTIONS
                and keys not in existing_entries
                and keys[:-1] in existing_entries
            ):
                self._text = copy_entry(self._text, keys, source)

    def get_text(self, *, check_ranges: bool = True) -> str:
        """Return the validated text. `check_ranges` enables the plausible-range checks."""
        _parse_params(self._text, self._name, check_ranges=check_ranges)
        return add_missing_brackets(self._text)

    def get_params(self) -> Params:
        """Return the validated parameters."""
        return _parse_params(self._text, self._name)

    def _merge_preset(self, preset: str) -> None:
        """Merge the text `preset` by section. Any other value, even a flow mapping, is replaced.

        A preset may start with `based_on: NAME`, and gives its `rounds` as a number.
        """
        entries, values = parse_entries(preset), {}
        for keys, entry in entries.items():
            if keys == ("based_on",):
                self.apply_preset(entry.get_value_text(preset))
            elif keys == ("rounds",):
                self.set_rounds(int(entry.get_value_text(preset)))
            elif not entry.is_section and entries[keys[:-1]].is_section:
                values[keys] = entry.get_value_text(preset)
        self._set_values(values)

    def _set_values(self, values: dict[KeyPath, str]) -> None:
        self._text = set_values(self._text, values)
        parse_yaml(self._text, self._name)  # the next edit requires valid YAML
