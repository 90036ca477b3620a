"""Static analysis of the source files that a module needs at run time."""

import ast
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path

from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import list_files

SOURCE_ROOT = Path("pipeline")  # the import root, relative to the project


class ImportGraph:
    """The imports between the modules of one project. Each file is parsed once, on demand.

    Imports inside functions count, and those under `if TYPE_CHECKING` do not. A module that uses
    `__file__` also depends on the data files that its string literals name relative to its own
    directory, as in `Path(__file__).with_name("biped.xml")`.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._direct_dependencies: dict[str, tuple[set[str], set[Path]]] = {}

    def find_files(self, module: str, packages: Iterable[str] = ()) -> list[Path]:
        """Return the transitive source dependencies, sorted and relative to the project.

        Args:
            module: The dotted name of the entry point.
            packages: Dotted names of packages whose modules count even if nothing imports them.
        """
        pending = {module}
        for name in (module, *packages):
            if not self._find_module_file(name):
                raise FormatError(
                    f"{self._root / SOURCE_ROOT}: module {name} does not exist; "
                    "restore it, or correct its name in the stage table"
                )
        for package in packages:
            for file in self._get_base_path(package).rglob("[!.]*.py"):
                parts = file.relative_to(self._root / SOURCE_ROOT).with_suffix("").parts
                pending.add(".".join(parts).removesuffix(".__init__"))
        visited: set[str] = set()
        files: set[Path] = set()
        while pending:
            visited.add(name := pending.pop())
            if name not in self._direct_dependencies:
                self._direct_dependencies[name] = self._scan_module(name)
            imported, own_files = self._direct_dependencies[name]
            pending |= imported - visited
            files |= own_files
        return sorted(files, key=str)

    def _get_base_path(self, module: str) -> Path:
        return self._root.joinpath(SOURCE_ROOT, *module.split("."))

    def _find_module_file(self, module: str) -> Path | None:
        base = self._get_base_path(module)
        return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)

    def _scan_module(self, module: str) -> tuple[set[str], set[Path]]:
        """Return the names that importing `module` imports, and its own source and data files."""
        parent = module.rpartition(".")[0]
        imported = {parent} if parent else set()
        if not (file := self._find_module_file(module)):
            return imported, set()  # a library, a namespace package, or an attribute of `parent`
        source = file.read_bytes()
        try:
            tree = ast.parse(source)
            imported.update(_list_imports(tree, module if file.stem == "__init__" else parent))
        except (SyntaxError, ImportError) as error:
            line = f"line {error.lineno}: " if isinstance(error, SyntaxError) else ""
            raise FormatError(f"{file}: {line}{error.msg}; correct the file") from None
        data_files = _list_data_files(tree, file.parent) if b"__file__" in source else ()
        return imported, {path.relative_to(self._root) for path in (file, *data_files)}


def _list_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the absolute dotted name of everything that `node` imports at run time."""
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            children = node.orelse
    for child in children:
        if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _list_imports(child, package)


def _list_data_files(tree: ast.Module, directory: Path) -> Iterator[Path]:
    """Yield the non-Python files in the entries of `directory` that a string literal names."""
    names = {
        node.value.partition("/")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    for entry in directory.iterdir():
        if entry.name in names:
            for file in list_files(entry):
                is_temporary = file.name.startswith(".") or file.name.endswith("~")
                if file.suffix != ".py" and not is_temporary:
                    yield file
