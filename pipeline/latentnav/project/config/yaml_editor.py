"""Text-level editing of YAML, which preserves everything outside the edited value.

A round trip through ruamel.yaml would change indents and quotes, and drop the comments inside
and after a mapping that is replaced.
"""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

from latentnav.utils.exceptions import ConfigError

KeyPath = tuple[str, ...]


class Entry(NamedTuple):
    """The character offsets of a key, and its value's node. The document has the key path `()`."""

    start: int
    key_end: int
    node: Node

    @property
    def is_block(self) -> bool:
        return isinstance(self.node, CollectionNode) and not self.node.flow_style

    @property
    def is_section(self) -> bool:
        return self.is_block and isinstance(self.node, MappingNode)

    @property
    def end(self) -> int:
        """The offset after the value. A block's own end mark includes the comments after it."""
        if not self.is_block:
            start, end = self.node.start_mark.index, self.node.end_mark.index
            # An alias has its anchor's marks, and an empty value those of whatever follows it.
            return end if self.key_end <= start < end else self.key_end + len(":")
        last = self.node.value[-1]
        return (_create_entry(*last) if self.is_section else self._replace(node=last)).end

    def get_value_text(self, text: str) -> str:
        return text[self.node.start_mark.index : self.end]

    def get_line_span(self, text: str) -> slice:
        return slice(text.rfind("\n", 0, self.start) + 1, _find_next_line(text, self.end))


def parse_entries(text: str) -> dict[KeyPath, Entry]:
    """Return the entry of every key in the nested mappings of `text`, by key path."""
    return dict(_iter_entries((), Entry(0, 0, YAML(typ="safe", pure=True).compose(text))))


def set_value(text: str, keys: KeyPath, value: str) -> str:
    """Return `text`, which must end in a newline, with `keys` set to the one-line YAML `value`."""
    entries = parse_entries(text)
    if keys not in entries:
        if keys[:-1] not in entries:
            return set_value(text, keys[:-1], f"{{{keys[-1]}: {value}}}")
        return _insert_lines(text, keys, f"{keys[-1]}: {value}\n")
    return _overwrite_entry(text, entries, keys, value)


def set_values(text: str, values: dict[KeyPath, str]) -> str:
    """Apply `set_value` for each item. Existing keys are edited bottom-up, which saves parsing."""
    entries = parse_entries(text)
    for keys in sorted(values.keys() & entries, key=lambda keys: -entries[keys].start):
        text = _overwrite_entry(text, entries, keys, values[keys])
    for keys in (keys for keys in values if keys not in entries):
        text = set_value(text, keys, values[keys])
    return text


def _overwrite_entry(text: str, entries: dict[KeyPath, Entry], keys: KeyPath, value: str) -> str:
    if any(entries[keys[:n]].node.anchor for n in range(1, len(keys) + 1)):
        raise ConfigError(f"{'.'.join(keys)}: shared through a YAML anchor; edit it in the file")
    child_values = {
        path[0]: new.get_value_text(value)
        for path, new in parse_entries(value).items()
        if len(path) == 1
    }
    if not (child_values and entries[keys].is_section):
        return _replace_value(text, entries[keys], value)
    added = "".join(
        f"{name}: {new}\n" for name, new in child_values.items() if (*keys, name) not in entries
    )
    text = _insert_lines(text, (*keys, ""), added)
    text = set_values(
        text, {(*keys, name): new for name, new in child_values.items() if (*keys, name) in entries}
    )
    for path in entries:
        if path and path[:-1] == keys and path[-1] not in child_values:
            lines = parse_entries(text)[path].get_line_span(text)
            text = text[: lines.start] + text[lines.stop :]
    return text


def copy_entry(text: str, keys: KeyPath, source: str) -> str:
    """Return `text` with the lines of `keys` copied from `source`, including their comments."""
    return _insert_lines(
        text, keys, textwrap.dedent(source[parse_entries(source)[keys].get_line_span(source)])
    )


def _insert_lines(text: str, keys: KeyPath, lines: str) -> str:
    parent = parse_entries(text)[keys[:-1]]
    if not isinstance(parent.node, MappingNode):
        raise ConfigError(f"{'.'.join(keys)}: '{keys[-2]}' is a single setting; set it whole")
    if parent.is_section:
        index = _find_next_line(text, parent.end)
        indent = " " * parent.node.value[0][0].start_mark.column
        separator = "" if keys[:-1] else "\n"
        return text[:index] + separator + textwrap.indent(lines, indent) + text[index:]
    index = parent.node.start_mark.index + 1
    value = parse_entries(lines)[keys[-1:]].get_value_text(lines)
    return f"{text[:index]}{keys[-1]}: {value}, {text[index:]}"


def _replace_value(text: str, entry: Entry, value: str) -> str:
    start, end = text.index(":", entry.key_end) + 1, entry.end
    if entry.is_block:
        text, end = text[: _find_next_line(text, start)] + text[_find_next_line(text, end) :], start
    remainder = text[end:].lstrip(" ")
    if not remainder.startswith("#"):
        return f"{text[:start]} {value}{text[end:]}"
    width = len(text) - len(remainder) - start  # the comment stays in its column
    return text[:start] + f" {value} ".ljust(width) + remainder


def _iter_entries(keys: KeyPath, entry: Entry) -> Iterator[tuple[KeyPath, Entry]]:
    yield keys, entry
    if isinstance(entry.node, MappingNode) and entry.node.start_mark.index >= entry.key_end:
        for key, value in entry.node.value:
            yield from _iter_entries((*keys, str(key.value)), _create_entry(key, value))


def _create_entry(key: Node, value: Node) -> Entry:
    return Entry(key.start_mark.index, key.end_mark.index, value)


def _find_next_line(text: str, index: int) -> int:
    return text.index("\n", index) + 1
