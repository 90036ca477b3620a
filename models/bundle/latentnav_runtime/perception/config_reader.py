"""Reads and validates a JSON or YAML configuration file. Only YAML needs PyYAML."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Iterable

import numpy as np

MAX_FILE_SIZE = 1_000_000  # bytes
# OpenCV writes the directive "%YAML:1.0", and reads "key:1" without a space. Neither is YAML.
YAML_DIRECTIVE = re.compile(r"^%YAML.*", re.MULTILINE)
KEY_WITHOUT_SPACE = re.compile(r"^( *\w+:)(?=[-\d\[])", re.MULTILINE)
# PyYAML implements YAML 1.1, in which 1e-05 is a string and 010 is 8, so scalars are typed here.
YAML_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
YAML_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
YAML_CONSTANTS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "": None}


def read_config(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of a `.json` file, or of any other file as JSON or YAML.

    The documents of a YAML stream, such as the output of `rostopic echo`, are merged.

    Raises:
        ValueError: The file is unreadable or malformed. The message omits `path`.
    """
    try:
        documents = _parse_documents(_read_text(path), allow_yaml=path.suffix.lower() != ".json")
    except RecursionError:
        raise ValueError("its values are nested too deeply; check the path") from None
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise ValueError("it holds no keys with values; write it as a JSON or YAML mapping")
    # Successive messages of one topic differ in their header only.
    return build_mapping(
        item for document in documents for item in document.items() if item[0] != "header"
    )


def build_mapping(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return `dict(items)`, but reject a key that is repeated with a different value."""
    mapping: dict[str, Any] = {}
    for key, value in items:
        if key in mapping and mapping[key] != value:
            raise ValueError(f"{key} is given twice with different values; delete one")
        mapping[key] = value
    return mapping


def _read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise ValueError("no such file; check the path")
        if path.stat().st_size > MAX_FILE_SIZE:
            raise ValueError(f"it is too large, at over {MAX_FILE_SIZE} bytes; check the path")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise ValueError(f"{error.strerror}; make it readable") from None
    except UnicodeDecodeError:
        raise ValueError("not JSON or YAML text; save it as UTF-8") from None


def _parse_documents(text: str, allow_yaml: bool) -> list[Any]:
    try:
        return [json.loads(text, object_pairs_hook=build_mapping)]
    except json.JSONDecodeError as error:
        if not allow_yaml:
            raise ValueError(f"line {error.lineno}: {error.msg}; write it as JSON") from None
    return _parse_yaml(text)


def _parse_yaml(text: str) -> list[Any]:
    try:
        import yaml
    except ImportError:
        raise ValueError(
            "reading YAML needs PyYAML; run `pip install pyyaml`, or write the file as JSON"
        ) from None
    text = KEY_WITHOUT_SPACE.sub(r"\1 ", YAML_DIRECTIVE.sub("", text))
    try:
        documents = [_convert_node(node, set()) for node in yaml.compose_all(text, yaml.BaseLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line}: {error.problem}; write it as YAML") from None
    except yaml.YAMLError:
        raise ValueError("it contains control characters; save it as UTF-8 text") from None
    return [document for document in documents if document is not None]


def _convert_node(node: Any, visited: set[Any]) -> Any:
    """Return a YAML node as JSON types. Tags, such as `!!opencv-matrix`, are ignored."""
    if node.id == "scalar":
        return node.value if node.style else _parse_scalar(node.value)
    if node in visited:  # nested aliases expand exponentially
        raise ValueError(
            f"line {node.start_mark.line + 1}: this value is reused through a YAML alias; "
            "write it out in each place"
        )
    visited.add(node)
    if node.id == "sequence":
        return [_convert_node(item, visited) for item in node.value]
    return build_mapping(
        (str(_convert_node(key, visited)), _convert_node(value, visited))
        for key, value in node.value
    )


def _parse_scalar(text: str) -> Any:
    if YAML_INTEGER.fullmatch(text):
        return int(text)
    return float(text) if YAML_FLOAT.fullmatch(text) else YAML_CONSTANTS.get(text.lower(), text)


MAX_FLOAT = np.finfo(np.float32).max.item()
TYPE_DESCRIPTIONS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    dict: "a section in { }",
    tuple: "a list of numbers",
    (dict, str): "a section in { } or the path of a file",
}


def validate_section(
    section: dict[str, Any], prefix: str, schema: dict[str, Any], *required: str
) -> dict[str, Any]:
    """Return `section` with lists as tuples, and with integers such as 640.0 as `int`.

    Args:
        section: The parsed keys and values.
        prefix: The section's name in error messages, such as "mounting.".
        schema: For each allowed key, a key of `TYPE_DESCRIPTIONS` or the length of a number list.
        required: The keys that must be present.
    """
    for key in section:
        if key not in schema:
            remedy = f"choose from {', '.join(schema)}" if schema else "delete it"
            raise ValueError(f"{prefix}{key} is no key here; {remedy}")
    for key in required:
        if key not in section:
            raise ValueError(f"{prefix}{key} is missing; give {_describe_type(schema[key])}")
    for key, value in section.items():
        if not _has_type(value, schema[key]):
            raise ValueError(
                f"{prefix}{key} is {json.dumps(value):.60}; give {_describe_type(schema[key])}"
            )
    return {key: _convert_value(value, schema[key]) for key, value in section.items()}


def _has_type(value: Any, expected: Any) -> bool:
    if expected is float:
        return type(value) in (int, float) and abs(value) < MAX_FLOAT
    if expected is int:
        return _has_type(value, float) and abs(value) < 2**31 and value == int(value)
    if expected is tuple or isinstance(expected, int):
        is_number_list = isinstance(value, list) and all(_has_type(item, float) for item in value)
        return is_number_list and expected in (tuple, len(value))
    return isinstance(value, expected)


def _convert_value(value: Any, expected: Any) -> Any:
    if expected is int:
        return int(value)
    return tuple(value) if isinstance(value, list) else value


def _describe_type(expected: Any) -> str:
    return TYPE_DESCRIPTIONS.get(expected, f"a list of {expected} numbers")
