"""A YAML 1.2 parser that matches DVC's, with limits on nesting depth and alias expansion."""

from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from latentnav.utils.exceptions import FormatError

MAX_DEPTH = 32
MAX_CHARACTERS = 1_000_000  # after alias expansion
# ruamel.yaml raises built-in errors for an invalid date (2026-13-01), key, tag or version.
_PARSER_ERRORS = (YAMLError, ValueError, TypeError, LookupError, AssertionError)


def parse_yaml(text: str, source: str) -> Any:
    """Parse one YAML document.

    Args:
        text: The document.
        source: The origin of `text`, such as a filename. It starts the error message.

    Raises:
        FormatError: If `text` is invalid, or exceeds `MAX_DEPTH` or `MAX_CHARACTERS`.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _SizeLimitedConstructor
    yaml.max_depth = MAX_DEPTH + 1  # ruamel.yaml counts the leaf too, and ignores aliases
    try:
        return yaml.load(text)
    except MaxDepthExceededError, RecursionError:
        raise FormatError(f"{source}: nested more than {MAX_DEPTH} deep; flatten it") from None
    except MemoryError:
        raise FormatError(
            f"{source}: more than {MAX_CHARACTERS:,} characters after alias expansion; "
            "use fewer aliases"
        ) from None
    except _PARSER_ERRORS as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        cause = str(getattr(error, "problem", None) or error).partition("\n")[0]
        preceding_text, no_break_space, _ = text.partition("\N{NO-BREAK SPACE}")
        line_number = preceding_text.count("\n") + 1
        hint = ""
        if no_break_space:
            hint = f"; line {line_number} has a no-break space, which is not YAML whitespace"
        raise FormatError(f"{location}: not valid YAML: {cause[:200]}{hint}") from None


class _SizeLimitedConstructor(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        _compute_expanded_size(node, 0, {})
        return super().construct_document(node)


def _compute_expanded_size(node: Node, depth: int, size_cache: dict[tuple[int, int], int]) -> int:
    """Return a lower bound on the character count of `node` after alias expansion.

    Raises:
        RecursionError: If the nesting exceeds `MAX_DEPTH`, as it does for cyclic aliases.
        MemoryError: If the count exceeds `MAX_CHARACTERS`.
    """
    if isinstance(node, ScalarNode):
        return len(node.value) or 1
    if depth >= MAX_DEPTH:
        raise RecursionError
    if (cache_key := (id(node), depth)) not in size_cache:
        children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        size_cache[cache_key] = 1 + sum(
            _compute_expanded_size(child, depth + 1, size_cache) for child in children
        )
    if size_cache[cache_key] > MAX_CHARACTERS:
        raise MemoryError
    return size_cache[cache_key]
