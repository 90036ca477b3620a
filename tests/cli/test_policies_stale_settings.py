import shutil
from pathlib import Path

import pytest

from latentnav.cli.policies import resolve_policy, warn_if_stale
from latentnav.project.config.params_file import ParamsEditor, read_settings
from latentnav.project.paths import TEMPLATE_DIRECTORY


def set_setting(assignment):
    editor = ParamsEditor(Path("params.yaml"))
    editor.apply_assignment(assignment)
    Path("params.yaml").write_text(editor.get_text())


@pytest.fixture
def provenance(project):
    settings = read_settings(Path("params.yaml").read_text())
    trained = {key: settings[key] for key in settings if key.startswith(("collect.", "camera."))}
    return {"collect": {"parameters": trained}}


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("camera.pitch=0.3", "camera.pitch: 0.436 -> 0.3"),
        ("collect.scenes.thesis=2", "collect.scenes.thesis: unset -> 2"),
        ("collect.scenes={blocked: 1}", "collect.scenes.clutter: 4 -> unset"),
    ],
)
def test_warn_if_stale_names_changed_setting(provenance, capsys, assignment, expected):
    set_setting(assignment)
    warn_if_stale(Path("models/bundle"), provenance)
    assert expected in capsys.readouterr().err


def test_warn_if_stale_ignores_unrelated_setting_and_external_model(provenance, capsys):
    set_setting("baselines.episodes=3")
    warn_if_stale(Path("models/bundle"), provenance)
    set_setting("camera.pitch=0.3")
    warn_if_stale(Path("../another/bundle"), provenance)
    assert capsys.readouterr().err == ""


def test_default_bundle_is_stale_only_after_an_edit(project, capsys):
    shutil.copytree(TEMPLATE_DIRECTORY / "models/bundle", "models/bundle")
    resolve_policy(None)
    assert "stale" not in capsys.readouterr().err
    set_setting("reward.time=0.04")
    resolve_policy(None)
    assert "models/bundle is stale" in capsys.readouterr().err
