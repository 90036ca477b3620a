import pytest

from latentnav.utils.exceptions import FormatError
from latentnav.utils.yaml_loader import parse_yaml


def make_exponential_aliases(template):
    lines = (f"k{i + 1}: &k{i + 1} " + template.format(f"*k{i}, " * 9) for i in range(12))
    return "\n".join(["k0: &k0 {a: 1}", *lines])


def test_parse_yaml_reads_aliases_merges_and_exponents():
    document = parse_yaml("a: &a {rate: 6e-4, steps: 1e5}\n\nb: {<<: *a, flag: no}", "file")
    assert document["b"] == {"rate": 0.0006, "steps": 100_000, "flag": "no"}


def test_parse_yaml_accepts_maximum_depth():
    assert str(parse_yaml(text := "[" * 32 + "1" + "]" * 32, "file")) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(make_exponential_aliases("[{}]"), "alias expansion", id="aliases"),
        pytest.param(make_exponential_aliases("{{<<: [{}]}}"), "alias expansion", id="merges"),
        pytest.param("[" * 33 + "]" * 33, "32 deep", id="deep"),
        pytest.param("- " * 100_000, "32 deep", id="very deep"),
        ("&a [*a, *a]", "32 deep"),
        ("? [[1]]\n: 2", "not valid YAML"),
        ("a:\xa01\nb: 2", "line 1 has a no-break space"),
        ("a: !!bool perhaps", "not valid YAML"),
        ("%YAML 1.3\n---\na: 1", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
)
def test_parse_yaml_rejects_invalid_or_oversized_document(text, cause):
    with pytest.raises(FormatError, match=f"^file.*{cause}"):
        parse_yaml(text, "file")
