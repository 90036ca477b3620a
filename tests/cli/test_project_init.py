import re
import subprocess
from pathlib import Path

import pytest
from dvc.repo import Repo

from latentnav.project.config.params_file import ParamsEditor, load_params
from latentnav.project.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY
from latentnav.utils.io import hash_files


@pytest.mark.parametrize("name", ["robot", "mes robots/élève 1", "."])
def test_init_copies_source_and_creates_dvc_repository(run_cli, name):
    assert "dvc repro" in run_cli("init", name)
    directory = Path(name).resolve()
    source = directory / "pipeline/latentnav"
    assert hash_files([source], source) == hash_files([PACKAGE_DIRECTORY], PACKAGE_DIRECTORY)
    assert (directory / "params.yaml").read_text() == (
        TEMPLATE_DIRECTORY / "params.yaml"
    ).read_text()
    with Repo(str(directory)) as repo:
        assert repo.scm.root_dir == str(directory)
        assert "collect" in [stage.name for stage in repo.index.stages]


def test_init_disables_dvc_analytics_and_update_check(project):
    with Repo(str(project)) as repo:
        core = repo.config.read("repo")["core"]
    assert (core["analytics"], core["check_update"]) == ("false", "false")


def test_gitignore_covers_generated_stores_only(project):
    names = ["datasets/r12.zarr", "datasets/r1.json", "datasets/real.zarr", "datasets/results.json"]
    ignored = subprocess.check_output(["git", "check-ignore", *names], text=True)
    assert ignored.split() == names[:2]


def test_init_applies_preset(run_cli):
    run_cli("init", "robot", "--preset", "quick")
    expected = ParamsEditor(TEMPLATE_DIRECTORY / "params.yaml")
    expected.apply_preset("quick")
    assert Path("robot/params.yaml").read_text() == expected.get_text()


def test_init_with_unknown_preset_creates_no_directory(run_failing_cli):
    assert "did you mean 'quick'?" in run_failing_cli("init", "robot", "--preset", "quik")
    assert not Path("robot").exists()


@pytest.mark.parametrize(
    ("ignore", "expected_root"), [("", "."), ("work/", "work/robot"), ("*.lock", "work/robot")]
)
def test_init_uses_enclosing_git_repository_unless_ignored(run_cli, ignore, expected_root):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(".gitignore").write_text(ignore)
    run_cli("init", "work/robot")
    with Repo("work/robot") as repo:
        assert Path(repo.scm.root_dir) == Path(expected_root).resolve()
        assert not repo.scm.is_ignored(str(Path("work/robot/dvc.lock").resolve()))


def test_init_overwrites_nothing(run_failing_cli, tmp_path):
    Path("params.yaml").write_text("mine")
    assert "params.yaml: would be overwritten" in run_failing_cli("init", ".")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("params.yaml", "mine")
    ]


def test_existing_project_requires_update_option_and_vice_versa(run_failing_cli, project):
    assert "use --update" in run_failing_cli("init", project)
    assert "--update" in run_failing_cli("init", project.parent, "--update")


def test_update_keeps_settings_adds_missing_ones_and_backs_up_edits(run_cli, project):
    params, module = Path("params.yaml"), Path("pipeline/latentnav/utils/seeding.py")
    editor = ParamsEditor(params)
    editor.apply_assignment("seed=77")
    editor.apply_assignment("collect.scenes={thesis: 3}")
    params.write_text(editor.get_text())
    expected = load_params(params)
    outdated_text = (
        re.sub(r"(?m)^  learning_rate:.*\n|^camera:.*\n(  .*\n)+", "", editor.get_text())
        + "# mine\n"
    )
    params.write_text(outdated_text)
    module.write_text("edited")

    output = run_cli("init", ".", "--update")

    assert load_params(params) == expected
    assert set(params.read_text().splitlines()) == {*editor.get_text().splitlines(), "# mine"}
    assert module.read_bytes() == (TEMPLATE_DIRECTORY / module).read_bytes()
    (backup,) = Path(".latentnav-backup").iterdir()
    assert str(backup) in output
    assert ((backup / module).read_text(), (backup / params).read_text()) == (
        "edited",
        outdated_text,
    )


def test_outdated_project_requires_update_and_gets_new_ignore_patterns(
    run_cli, run_failing_cli, project
):
    params = Path("params.yaml")
    params.write_text(re.sub(r"(?m)^imported:.*\n", "", params.read_text()))
    Path(".dvcignore").write_text("/mine\n__pycache__")
    assert "init . --update" in run_failing_cli("status")
    run_cli("init", ".", "--update")
    lines = Path(".dvcignore").read_text().splitlines()
    assert (lines[0], lines.count("__pycache__")) == ("/mine", 1)
    assert lines.index("/scenes/*") < lines.index("!/scenes/*.jsonl")


def test_update_with_invalid_settings_changes_nothing(run_failing_cli, project):
    Path("params.yaml").write_text("sead: 1\n")
    Path("cli.py").write_text("edited")
    assert "did you mean 'seed'?" in run_failing_cli("init", ".", "--update")
    assert Path("cli.py").read_text() == "edited"
