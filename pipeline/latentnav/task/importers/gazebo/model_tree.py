"""Build the tree of a world's models, with every <include> expanded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

from latentnav.task.importers.gazebo.diagnostics import Diagnostics
from latentnav.task.importers.gazebo.resources import (
    ResourceResolver,
    get_model_name,
    normalize_name,
)
from latentnav.task.importers.gazebo.sdf import get_text, parse_bool, read_sdf
from latentnav.utils.exceptions import FormatError

BUILTIN_MODELS = ("ground_plane", "ground plane", "sun")  # no obstacle, so no file is needed
MAX_DEPTH = 50
MAX_MODELS = 100_000
SKIP_HINT = "or leave it out with --skip"


@dataclass(eq=False)
class Model:
    """A <model>, or the world at the root of the tree."""

    element: Element
    source: Path  # the file that contains `element`, and the base of its relative URIs
    name: str = ""
    scope: tuple[str, ...] = ()  # the names from the top-level model down to this one
    include: Element | None = None  # the <include> that instantiated it
    is_merged: bool = False  # its links and frames belong to the parent's scope
    children: list[Model] = field(default_factory=list)

    def qualify_name(self, name: str) -> str:
        """Return the scoped name, such as house::door::link, of a member of this model."""
        return "::".join((*self.scope, name))


class ModelTreeBuilder:
    """Expands includes, and omits the models whose scoped names match `skip_patterns`."""

    def __init__(
        self, resolver: ResourceResolver, diagnostics: Diagnostics, skip_patterns: Sequence[str]
    ) -> None:
        self._resolver, self._diagnostics = resolver, diagnostics
        self._skip_patterns = skip_patterns
        self._read_sdf, self._find_model = cache(read_sdf), cache(resolver.find_model)
        self._model_count = 0
        self.unmatched_patterns = list(skip_patterns)

    def build_tree(self, world_path: Path) -> Model:
        """Return the root of the tree. Errors in single models go to the diagnostics."""
        world = Model(read_sdf(world_path), world_path)
        self._add_children(world, ancestors=())
        if self._model_count > MAX_MODELS:
            raise FormatError(
                f"{world_path}: more than {MAX_MODELS:,} models; drop some with --skip"
            )
        return world

    def is_skipped(self, scoped_name: str) -> bool:
        """Return whether a pattern matches the name, and note it if so."""
        matches = [pattern for pattern in self._skip_patterns if fnmatchcase(scoped_name, pattern)]
        if matches:
            self._diagnostics.add_note("skipped, as asked", scoped_name)
            self.unmatched_patterns = [p for p in self.unmatched_patterns if p not in matches]
        return bool(matches)

    def _add_children(self, parent: Model, ancestors: tuple[Element, ...]) -> None:
        for element in parent.element:
            if element.tag not in ("model", "include", "population", "actor"):
                continue
            self._model_count += 1
            if self._model_count > MAX_MODELS:
                return
            uri_name = get_model_name(get_text(element, "uri"))
            name = element.get("name") or get_text(element, "name") or uri_name or element.tag
            scoped_name = parent.qualify_name(name)
            if self.is_skipped(scoped_name) or normalize_name(uri_name) in BUILTIN_MODELS:
                continue
            with self._diagnostics.collect_errors(scoped_name):
                if (child := self._create_model(parent, element, name)) is None:
                    continue
                if child.element in ancestors:
                    raise FormatError(
                        f"{scoped_name!r}: {child.source} includes itself; correct it"
                    )
                if len(ancestors) >= MAX_DEPTH:
                    raise FormatError(f"models nested more than {MAX_DEPTH} deep; flatten them")
                parent.children.append(child)
                self._add_children(child, (*ancestors, child.element))

    def _create_model(self, parent: Model, element: Element, name: str) -> Model | None:
        """Return the model that `element` defines or includes, or None if it is no obstacle."""
        source, include = parent.source, None
        if element.tag == "include":
            include, source = element, self._find_model(get_text(element, "uri"), source).resolve()
            root = self._read_sdf(source)
            entities = [child for child in root if child.tag in ("model", "actor", "light")]
            if root.tag != "sdf" or not entities:
                raise FormatError(
                    f"{source}: no <model> inside <sdf>; correct the <uri>, {SKIP_HINT}"
                )
            element = min(entities, key=lambda entity: entity.tag != "model")
            if not get_text(include, "name"):
                name = element.get("name", name)
                if self.is_skipped(parent.qualify_name(name)):
                    return None
        scoped_name = parent.qualify_name(name)
        if element.tag == "population":
            raise FormatError(
                f"{scoped_name!r}: <population> is not expanded; "
                f"save the world from Gazebo, which writes its models out, {SKIP_HINT}"
            )
        if element.tag == "actor":
            self._diagnostics.add_note("skipped, as an animated actor", scoped_name)
        if element.tag != "model":
            return None
        is_merged = include is not None and parse_bool(include.get("merge"))
        scope = parent.scope if is_merged else (*parent.scope, name)
        return Model(element, source, name, scope, include, is_merged)
