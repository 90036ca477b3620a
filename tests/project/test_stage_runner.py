import signal
from pathlib import Path

import pytest

from latentnav.project.config.params_file import ParamsEditor
from latentnav.project.stage_runner import SCRATCH_DIRECTORY, run_stage, write_params
from latentnav.project.stage_table import STAGES
from latentnav.utils.exceptions import ConfigError, FormatError, OutputError, TrainingError

DVC_YAML = """\
stages:
  collect: &stage
    {cmd: unused, params: [seed], deps: [pipeline/latentnav, pipeline/code.py, data.txt]}
  export: *stage
  localize: {foreach: [speed], do: *stage}
  policy_again: {foreach: "${rounds.later}", do: *stage}
"""


def edit_params(*assignments, rounds=3):
    editor = ParamsEditor(Path("params.yaml"))
    editor.set_rounds(rounds)
    for assignment in assignments:
        editor.apply_assignment(assignment)
    Path("params.yaml").write_text(editor.get_text())


def get_module_path(module):
    return Path("pipeline", *module.split(".")).with_suffix(".py")


def run_stub_stage(name, stage_function):
    run_stage(name, lambda base_name: stage_function)


@pytest.fixture(autouse=True)
def _create_project(params_file, monkeypatch):
    monkeypatch.chdir(params_file.parent)
    Path("dvc.yaml").write_text(DVC_YAML)
    for stage in STAGES.values():
        for module in (stage.module, *stage.copied_packages):
            get_module_path(module).parent.mkdir(parents=True, exist_ok=True)
            get_module_path(module).touch()
    Path("pipeline/code.py").touch()
    Path("data.txt").touch()
    edit_params("seed=7")
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize(
    ("name", "current", "previous"),
    [("collect", "r1", None), ("policy_again@r2", "r2", "r1"), ("export", "r3", None)],
)
def test_context_has_the_round_and_the_parameters(name, current, previous):
    contexts = []
    run_stub_stage(name, contexts.append)
    (context,) = contexts
    assert (context.round.name, context.previous and context.previous.name) == (current, previous)
    assert context.provenance[name]["parameters"] == {"seed": 7}


def test_context_has_an_item_that_is_not_a_round():
    contexts = []
    run_stub_stage("localize@speed", contexts.append)
    assert [(context.item, context.previous) for context in contexts] == [("speed", None)]


parametrize_edits = pytest.mark.parametrize(
    ("input_type", "edit_input"),
    [
        ("parameters", lambda context: edit_params("seed=8")),
        ("source", lambda context: Path("pipeline/code.py").write_text("edited")),
        ("data", lambda context: Path("data.txt").write_text("edited")),
    ],
)


@parametrize_edits
def test_editing_an_input_during_the_run_fails_the_stage(input_type, edit_input):
    with pytest.raises(TrainingError, match=f"{input_type} of collect"):
        run_stub_stage("collect", edit_input)


def test_editing_a_parameter_of_another_stage_does_not_fail_the_stage():
    run_stub_stage("collect", lambda context: edit_params("evaluate.seed=12345"))
    assert "seed: 12345" in Path("params.yaml").read_text()


def test_run_stage_rejects_a_concurrent_run_and_releases_the_lock():
    contexts = []
    with pytest.raises(OutputError, match="another stage"):
        run_stub_stage("collect", lambda context: run_stub_stage("export", contexts.append))
    assert contexts == []
    run_stub_stage("export", contexts.append)
    assert len(contexts) == 1


def test_write_params_is_rejected_while_a_stage_runs():
    Path(".dvc").mkdir()
    Path(".dvc/config").write_text("[core]\nno_scm = true\n")
    original_text = Path("params.yaml").read_text()
    with pytest.raises(OutputError, match="another stage"):
        run_stub_stage("collect", lambda context: write_params(Path(), "seed: 8"))
    assert Path("params.yaml").read_text() == original_text


def test_sigterm_exits_with_a_nonzero_status():
    with pytest.raises(SystemExit) as exit_info:
        run_stub_stage("collect", lambda context: signal.raise_signal(signal.SIGTERM))
    assert exit_info.value.code == 143


def write_scratch_file_and_interrupt(context):
    context.get_scratch_directory().mkdir(parents=True, exist_ok=True)
    (context.get_scratch_directory() / "work").touch()
    raise KeyboardInterrupt


def list_scratch_files(name):
    file_names = []
    run_stub_stage(
        name,
        lambda context: file_names.extend(
            file.name for file in context.get_scratch_directory().glob("*")
        ),
    )
    return file_names


@pytest.mark.slow
def test_scratch_files_are_kept_per_stage_until_the_stage_succeeds():
    with pytest.raises(KeyboardInterrupt):
        run_stub_stage("collect", write_scratch_file_and_interrupt)
    assert list_scratch_files("export") == []
    assert list_scratch_files("collect") == ["work"]
    assert list(SCRATCH_DIRECTORY.iterdir()) == []


@pytest.mark.slow
@parametrize_edits
def test_scratch_files_are_discarded_if_an_input_changes(input_type, edit_input):
    with pytest.raises(KeyboardInterrupt):
        run_stub_stage("collect", write_scratch_file_and_interrupt)
    edit_input(None)
    assert list_scratch_files("collect") == []


def test_scratch_directory_is_not_provided_after_an_input_changes():
    with pytest.raises(TrainingError, match="data of collect"):
        run_stub_stage(
            "collect",
            lambda context: (
                Path("data.txt").write_text("edited"),
                write_scratch_file_and_interrupt(context),
            ),
        )
    assert not SCRATCH_DIRECTORY.exists()


def test_run_stage_rejects_an_undeclared_import_only_in_the_importing_stage():
    Path("pipeline/extra.py").touch()
    get_module_path(STAGES["collect"].module).write_text("import extra")
    with pytest.raises(ConfigError, match=r"pipeline/extra\.py: collect uses .* 'latentnav sync'"):
        run_stub_stage("collect", pytest.fail)
    contexts = []
    run_stub_stage("export", contexts.append)
    assert len(contexts) == 1


def test_invalid_params_and_missing_inputs_are_rejected_before_the_stage_runs():
    Path("data.txt").unlink()
    with pytest.raises(FormatError, match=r"data\.txt: missing"):
        run_stub_stage("collect", pytest.fail)
    Path("params.yaml").write_text("sead: 1")
    with pytest.raises(ConfigError, match="did you mean 'seed'"):
        run_stub_stage("collect", pytest.fail)
