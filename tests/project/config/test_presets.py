import re

import pytest

from latentnav.project.config.params_file import PRESETS_DIRECTORY, ParamsEditor, flatten_mapping
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.utils.exceptions import ConfigError
from latentnav.utils.yaml_loader import parse_yaml


def read_preset_keys(name):
    preset = parse_yaml((PRESETS_DIRECTORY / f"{name}.yaml").read_text(), name)
    return {
        key
        for key, _ in flatten_mapping(preset)
        if not key.startswith(("based_on", "collect.scenes"))
    }


def test_base_preset_sets_every_key_that_a_model_preset_sets():
    models = [file.stem for file in PRESETS_DIRECTORY.glob("*.yaml") if file.stem != "quick"]
    assert set().union(*map(read_preset_keys, models)) == read_preset_keys("thesis-a")


def test_unused_termination_weights_are_rejected():
    editor = ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    editor.apply_assignment("policy.termination_weights=[-1, 1]")
    with pytest.raises(ConfigError, match=r"policy\.termination_weights"):
        editor.get_text()


@pytest.mark.parametrize(
    ("preset", "expected_weights"), [("thesis-b", {"blocked": 1}), ("dreamer-exact", {"thesis": 1})]
)
def test_preset_replaces_the_scene_weights_and_add_missing_keys_adds_none(
    params_file, preset, expected_weights
):
    editor = ParamsEditor(params_file)
    editor.apply_preset(preset)
    editor.add_missing_keys(TEMPLATE_DIRECTORY / "params.yaml")
    assert editor.get_params().collect.scenes == expected_weights


def test_add_missing_keys_keeps_scene_weights_written_as_a_block(params_file):
    old_text = re.sub(
        r"(?m)^(  scenes:.*\n)(    .*\n)+", r"\1    traps: 7\n", params_file.read_text()
    )
    params_file.write_text(old_text)
    editor = ParamsEditor(params_file)
    editor.add_missing_keys(TEMPLATE_DIRECTORY / "params.yaml")
    assert editor.get_params().collect.scenes == {"traps": 7}
