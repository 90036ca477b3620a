import pytest

from latentnav.project.import_graph import ImportGraph
from latentnav.utils.exceptions import FormatError

FILES = ("a/__init__.py", "a/b.py", "a/namespace/c.py", "top.py", "a/assets/x.xml", "a/assets/.swp")


def find_files(root, source, packages=()):
    for name in FILES:
        (path := root / "pipeline" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (root / "pipeline/a/main.py").write_text(source, encoding="utf-8")
    files = ImportGraph(root).find_files("a.main", packages)
    return {file.relative_to("pipeline").as_posix() for file in files}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import os.path, a.main", []),
        ("\ufeffimport a.b as c\r\n", ["a/b.py"]),
        ("from . import b", ["a/b.py"]),
        ("from .b import *", ["a/b.py"]),
        ("from a.namespace.c import name", ["a/namespace/c.py"]),
        ("def f():\n try: pass\n except OSError: import top", ["top.py"]),
        ("if TYPE_CHECKING: import a.b\nelse: import top", ["top.py"]),
        ("if typing.TYPE_CHECKING: import a.b", []),
        ("Path(__file__).parent / 'assets/x.xml'", ["a/assets/x.xml"]),
        ("Path(__file__).with_name('assets'), '..', '', 'namespace'", ["a/assets/x.xml"]),
        ("name = 'assets'", []),
    ],
)
def test_find_files_resolves_imports_and_data_files(tmp_path, source, expected):
    assert find_files(tmp_path, source) == {"a/__init__.py", "a/main.py", *expected}


def test_find_files_includes_every_module_of_a_listed_package(tmp_path):
    expected = {"a/__init__.py", "a/main.py", "a/b.py", "a/namespace/c.py"}
    assert find_files(tmp_path, "", ["a"]) == expected


@pytest.mark.parametrize(
    ("source", "message"), [("\ndef f(:", "line 2"), ("from ... import b", "attempted relative")]
)
def test_find_files_names_an_invalid_file(tmp_path, source, message):
    with pytest.raises(FormatError, match=rf"main\.py: {message}"):
        find_files(tmp_path, source)


def test_find_files_rejects_a_missing_entry_point(tmp_path):
    with pytest.raises(FormatError, match=r"module a\.main"):
        ImportGraph(tmp_path).find_files("a.main")
