import pytest

from latentnav.project.config.yaml_editor import copy_entry, set_value
from latentnav.utils.exceptions import ConfigError

TEXT = """\
---
a:
    name: "λ"     # quoted
    rate: 1.0e-3  # per step
    list:         # of two
        - 1
        - 2
    empty:
    flow: {x: 1}
    mix:          # weights
        x: 1      # of x
        y: 2

# About b
b: 0
"""


@pytest.mark.parametrize(
    ("key", "value", "old", "new"),
    [
        ("a.rate", "6e-4", "1.0e-3  #", "6e-4    #"),
        ("a.rate", "0.000000001", "1.0e-3  #", "0.000000001 #"),
        ("b", "1", "b: 0", "b: 1"),
        ("a.list", "[3]", "         # of two\n        - 1\n        - 2", " [3]     # of two"),
        ("a.empty", "1", "empty:", "empty: 1"),
        ("a.flow.y", "2", "{x: 1}", "{y: 2, x: 1}"),
        ("a.mix.z", "3", "y: 2\n", "y: 2\n        z: 3\n"),
        ("a.mix", "{x: 5}", "1      # of x\n        y: 2", "5      # of x"),
        (
            "a.mix",
            "{}",
            "          # weights\n        x: 1      # of x\n        y: 2",
            " {}       # weights",
        ),
        ("c.d", "1", "b: 0\n", "b: 0\n\nc: {d: 1}\n"),
    ],
)
def test_set_value_changes_only_the_value(key, value, old, new):
    assert old in TEXT
    assert set_value(TEXT, tuple(key.split(".")), value) == TEXT.replace(old, new)


def test_copy_entry_keeps_the_comment_and_uses_the_destination_indent():
    edited = copy_entry(TEXT, ("a", "size"), "a:\n  size: 2 # m\n\nb: 0\n")
    assert edited == TEXT.replace("y: 2\n", "y: 2\n    size: 2 # m\n")


@pytest.mark.parametrize("key", ["a", "b"])
def test_set_value_rejects_a_value_shared_through_an_anchor(key):
    with pytest.raises(ConfigError, match="anchor"):
        set_value("a: &rate 1\nb: *rate\n", (key,), "2")
