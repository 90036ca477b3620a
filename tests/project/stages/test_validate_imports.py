"""Tests of imports under real DVC, with stubs for the collection and training stages."""

import re
import shutil
from pathlib import Path

import pytest
from dvc.exceptions import ReproductionError
from dvc.repo import Repo
from dvc.utils.serialize import load_yaml

from helpers.dataset_files import make_arc_episode
from latentnav.cli.main import _import_stage_function
from latentnav.data.store import write_store
from latentnav.project import scaffold
from latentnav.project.config.params_file import ParamsEditor, load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY
from latentnav.project.stages.context import Round, StageContext

pytestmark = pytest.mark.slow

TRAINING_STAGES = {"world_model", "policy"}
IMPORTED_STORE_PATH = Path("datasets/imported/lab.zarr")


def set_imported_stores(*stores):
    editor = ParamsEditor(Path("params.yaml"))
    editor.apply_assignment(f"imported=[{', '.join(stores)}]")
    Path("params.yaml").write_text(editor.get_text())


@pytest.fixture
def run_repro(tmp_path, monkeypatch):
    """Return a function that runs `dvc repro` and returns the names of the stubs that ran."""
    scaffold.create_project(tmp_path, preset=None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    executed_stages = set()

    def run_stub_stage(stage, **_):
        base_name, _, item = stage.name.partition("@")
        if base_name.endswith("_imported"):
            _import_stage_function(base_name)(
                StageContext(load_params(Path("params.yaml")), Round("r1"), None, {}, item)
            )
            return
        executed_stages.add(stage.name)
        for path in (Path(out.fs_path) for out in stage.outs):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("stub")

    def run_repro():
        executed_stages.clear()
        with Repo() as repo:
            repo.reproduce(["policy"])
        return executed_stages

    monkeypatch.setattr("dvc.stage.run.cmd_run", run_stub_stage)
    return run_repro


def test_adding_changing_or_removing_an_import_reruns_training_but_not_collection(run_repro):
    assert run_repro() == TRAINING_STAGES | {"collect"}
    write_store(IMPORTED_STORE_PATH, [make_arc_episode(3)], {})
    set_imported_stores("lab")
    assert run_repro() == TRAINING_STAGES
    write_store(IMPORTED_STORE_PATH, [make_arc_episode(4)], {})
    assert run_repro() == TRAINING_STAGES
    set_imported_stores()
    shutil.rmtree(IMPORTED_STORE_PATH)
    assert run_repro() <= TRAINING_STAGES  # the run cache may hold the first results
    assert [path.name for path in Path("reports/imported").iterdir()] == ["names.txt"]


def test_missing_or_damaged_import_fails_before_training(run_repro):
    def get_repro_error():
        with pytest.raises(ReproductionError) as error:
            run_repro()
        assert not Path("models").exists()
        return str(error.value.__cause__)

    set_imported_stores("lab")
    assert "lab.zarr: missing" in get_repro_error()
    write_store(IMPORTED_STORE_PATH, [make_arc_episode(3)], {})
    shutil.rmtree(IMPORTED_STORE_PATH / "frames/mask/c")
    assert re.search(r"lab\.zarr: frames/mask does not match .* data import", get_repro_error())
    write_store(IMPORTED_STORE_PATH, [make_arc_episode(3, speed=12)], {})
    assert re.search(r"lab\.zarr: episode 0, frame 1: pose jumps by 3 m", get_repro_error())


def test_later_rounds_depend_on_the_import_records():
    stages = load_yaml(TEMPLATE_DIRECTORY / "dvc.yaml")["stages"]
    for stage in ("world_model_again", "policy_again"):
        assert "reports/imported" in stages[stage]["do"]["deps"]
