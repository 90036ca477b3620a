import re
from itertools import product

import pytest
from dvc.utils.serialize import load_yaml

from latentnav.project.config.params_file import (
    PRESETS_DIRECTORY,
    ParamsEditor,
    flatten_mapping,
    load_params,
)
from latentnav.project.config.plausible_ranges import PLAUSIBLE_RANGES
from latentnav.project.config.schema import Params
from latentnav.project.config.yaml_editor import parse_entries, set_value
from latentnav.project.dvc_pipeline import read_stages
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.utils.exceptions import ConfigError, FormatError


def set_param(file, key, value):
    file.write_text(set_value(file.read_text(), tuple(key.split(".")), value))


def find_comments(text):
    return re.findall(r"#.*", text)


@pytest.mark.parametrize(
    ("key", "value", "pattern"),
    [
        ("sead", "1", "'sead'; did you mean 'seed'"),
        ("policy.learning_rat", "1", "policy: unknown key 'learning_rat'.*'learning_rate'"),
        ("collect.scenes.cluter", "1", "did you mean 'clutter'"),
        ("seed", "true", "seed: .*integer"),
        ("seed", "-1", "seed: .*equal to 0"),
        ("policy.updates", "1.5", "policy.updates: .*integer"),
        ("policy.learning_rate", "'0.1'", "policy.learning_rate: .*valid number"),
        ("policy.learning_rate", "0,1", "policy.learning_rate: .*valid number"),
        ("policy.learning_rate", ".nan", "policy.learning_rate: .*finite"),
        ("policy.learning_rate", ".inf", "policy.learning_rate: .*finite"),
        ("policy.learning_rate", "0", "policy.learning_rate: .*than 0"),
        ("camera.fov", "110", "camera.fov: 110 .*0.1 to 3.14 rad"),
        ("camera.pitch", "25", "camera.pitch: 25 .* rad$"),
        ("camera.position", "[0, 0, 140]", "camera.position.2: 140"),
        ("camera.position", "[0, -4, 1.4]", "camera.position.1: -4 .* m$"),
        ("randomisation.gait.lag", "800", "lag: 800 .*0 to 10 s"),
        ("policy.arrival_radius", "35", "policy.arrival_radius: 35"),
        ("localization.steps.stride", "10", "localization.steps.stride: 10"),
        ("evaluate.suites", "", "evaluate.suites: .*at least 1"),
        ("reward", "3", "reward: expected keys"),
        ("reward.time", "1000", "reward.failure"),
        ("collect.scenes", "{blocked: 0}", "collect: .*weight"),
        ("rounds.last", "r99", "retrain --rounds N"),
    ],
)
def test_load_params_names_the_invalid_key(params_file, key, value, pattern):
    set_param(params_file, key, value)
    with pytest.raises(ConfigError, match=rf"^params\.yaml: .*{pattern}"):
        load_params(params_file)


def test_load_params_rejects_a_missing_key(params_file):
    params_file.write_text(re.sub(r"(?m)^seed:.*", "", params_file.read_text()))
    with pytest.raises(ConfigError, match="seed: missing"):
        load_params(params_file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed: 1\nseed: 2\n", "line 2: .*duplicate key"),
        (b"policy:\n\tupdates: 1\n", "line 2: not valid YAML"),
        (b"seed: 2026-13-01\n", "not valid YAML"),
        ("seed: 1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_file_that_dvc_cannot_read_is_rejected(params_file, content, message):
    params_file.write_bytes(content)
    with pytest.raises(Exception, match=r"unable to read|month"):
        load_yaml(params_file)
    for read in (load_params, ParamsEditor):
        with pytest.raises(FormatError, match=message):
            read(params_file)


@pytest.mark.parametrize(
    ("byte_order_mark", "newline"), [("", "\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")]
)
def test_load_params_matches_dvc_on_exponents_bom_and_crlf(params_file, byte_order_mark, newline):
    set_param(params_file, "policy.learning_rate", "6e-4")
    set_param(params_file, "policy.updates", "1e5")
    params_file.write_text(byte_order_mark + params_file.read_text(), newline=newline)
    params = load_params(params_file)
    assert (params.policy.learning_rate, params.policy.updates) == (0.0006, 100_000)
    assert params == Params.parse(load_yaml(params_file), "DVC")
    assert "updates: 1e5" in ParamsEditor(params_file).get_text()


def test_every_setting_has_a_comment(params_file):
    text = params_file.read_text()
    for keys, entry in parse_entries(text).items():
        if len(keys) == 2 or (len(keys) == 1 and not entry.is_section):
            assert "#" in text[entry.get_line_span(text)].splitlines()[0], keys


def test_every_setting_is_a_dependency_of_some_stage(params_file):
    declared = {
        key for stage in read_stages(TEMPLATE_DIRECTORY).values() for key in stage.parameters
    }
    settings = {key for key, _ in flatten_mapping(load_yaml(params_file))}
    later = ("rounds.later.", *(() if load_params(params_file).rounds.later else ["later_rounds."]))
    assert {key for key in settings - declared if not key.startswith(later)} == set()


@pytest.mark.parametrize(
    "preset", sorted(PRESETS_DIRECTORY.glob("*.yaml")), ids=lambda file: file.stem
)
@pytest.mark.slow
def test_apply_preset_sets_valid_values_and_keeps_comments(params_file, preset):
    original_text, editor = params_file.read_text(), ParamsEditor(params_file)
    editor.apply_preset(preset.stem)
    params_file.write_text(editor.get_text())
    expected = dict(flatten_mapping(load_yaml(preset)))
    written = dict(flatten_mapping(load_yaml(params_file)))
    expected.pop("based_on", None)
    if rounds := expected.pop("rounds", None):
        expected["rounds.last"] = f"r{rounds}"
    assert {key: written[key] for key in expected} == expected
    assert find_comments(editor.get_text()) == find_comments(original_text)


def test_set_rounds_defines_the_stages_and_keeps_comments(params_file):
    editor = ParamsEditor(params_file)
    for count in (3, 1, 3):
        editor.set_rounds(count)
        stages = read_stages(TEMPLATE_DIRECTORY, editor.get_text())
        base_names = ("collect", "world_model", "policy")
        later = [f"{base_name}_again@r{n}" for n in range(2, count + 1) for base_name in base_names]
        navigation_stages = [
            name for name in stages if not name.startswith(("localize@", "baselines"))
        ]
        navigation_stages.remove("list_imported")
        last = ("predictions", "export", "evaluate", "package", "report")
        assert navigation_stages == [*base_names, *later, *last]
        assert [*base_names, *later][-1] in stages["export"].upstream
        assert find_comments(editor.get_text()) == find_comments(params_file.read_text())


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("seed", "expected KEY=VALUE"),
        ("=1", "expected KEY=VALUE"),
        ("seed=", "expected KEY=VALUE"),
        ("seed=a: b", "expected KEY=VALUE"),
        ("seed.first=1", "'seed' is a single setting"),
        ("learning_rate=1", "world_model.learning_rate or policy.learning_rate"),
    ],
)
def test_apply_assignment_rejects_malformed_input(params_file, assignment, message):
    with pytest.raises(ConfigError, match=message):
        ParamsEditor(params_file).apply_assignment(assignment)


def test_apply_assignment_rejects_invalid_yaml(params_file):
    with pytest.raises(FormatError, match="--set seed"):
        ParamsEditor(params_file).apply_assignment("seed=[1")


def test_every_plausible_range_belongs_to_a_setting():
    settings = dict(flatten_mapping(load_yaml(TEMPLATE_DIRECTORY / "params.yaml")))
    for pattern in PLAUSIBLE_RANGES:
        for keys in product(*(part.split("|") for part in pattern.split("."))):
            assert ".".join(key for key in keys if not key.isdigit()) in settings


@pytest.mark.parametrize(
    ("value", "expected"), [("", []), ("null", []), ("lab", ["lab"]), ("a, b", ["a", "b"])]
)
def test_imported_list_is_read_without_brackets(params_file, value, expected):
    set_param(params_file, "imported", value)
    assert load_params(params_file).imported == expected
    stages = read_stages(TEMPLATE_DIRECTORY, ParamsEditor(params_file).get_text())
    assert [name.partition("@")[2] for name in stages if "check_imported" in name] == expected


def test_empty_later_rounds_are_read_as_one_round(params_file):
    text = params_file.read_text().replace("last: r2", "last: r1")
    params_file.write_text(text.replace("    r2: {after: r1}\n", ""))
    assert load_params(params_file).rounds.names == ["r1"]
