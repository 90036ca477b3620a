"""The committed dvc.yaml is current, and gives each stage exactly the source that it uses."""

from importlib import import_module
from pathlib import Path

import grimp
import pytest

from latentnav.data.manifest import IMPORT_RECORDS_DIRECTORY
from latentnav.data.store import IMPORTED_STORES_DIRECTORY
from latentnav.evaluation.visualization import trajectories
from latentnav.localization.policy_io import LOCALIZATION_MODELS_DIRECTORY
from latentnav.project.bundle.builder import read_runtime_files
from latentnav.project.config.schema import Params
from latentnav.project.dvc_file import generate_dvc_yaml
from latentnav.project.dvc_pipeline import read_stages, select_with_upstream
from latentnav.project.import_graph import ImportGraph
from latentnav.project.paths import PACKAGE_DIRECTORY, TEMPLATE_DIRECTORY
from latentnav.project.stage_table import STAGES
from latentnav.project.stages import context
from latentnav.rl.export import onnx_passes


@pytest.fixture(scope="module")
def source_files():
    graph = ImportGraph(TEMPLATE_DIRECTORY)
    return {
        name: {
            TEMPLATE_DIRECTORY / path
            for path in graph.find_files(stage.module, stage.copied_packages)
        }
        for name, stage in STAGES.items()
    }


def get_module_file(module):
    path = PACKAGE_DIRECTORY.parent.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def list_dependent_stages(source_files, file):
    return [name for name, files in source_files.items() if Path(file) in files]


def test_dvc_yaml_is_current():
    is_current = (TEMPLATE_DIRECTORY / "dvc.yaml").read_text() == generate_dvc_yaml(
        TEMPLATE_DIRECTORY
    )
    assert is_current, "run 'latentnav sync'"


def test_python_dependencies_match_grimp(source_files):
    graph = grimp.build_graph("latentnav", exclude_type_checking_imports=True, cache_dir=None)
    for module in graph.modules - {"latentnav"}:
        graph.add_import(importer=module, imported=module.rpartition(".")[0])
    for name, stage in STAGES.items():
        roots = {stage.module}.union(*map(graph.find_descendants, stage.copied_packages))
        expected = set(map(get_module_file, roots.union(*map(graph.find_upstream_modules, roots))))
        assert {file for file in source_files[name] if file.suffix == ".py"} == expected, name


def test_every_stage_module_defines_run():
    assert all(callable(import_module(stage.module).run) for stage in STAGES.values())


def test_stages_depend_on_the_classes_of_their_settings(source_files):
    """A stage receives these objects in `context.params`, so it can use them without an import."""
    for name, stage in STAGES.items():
        for key in set(stage.params) & set(Params.model_fields):
            module = Params.model_fields[key].annotation.__module__
            if module not in ("builtins", Params.__module__):
                assert get_module_file(module) in source_files[name], (name, key)


def test_only_export_depends_on_the_onnx_passes(source_files):
    assert list_dependent_stages(source_files, onnx_passes.__file__) == ["export"]


def test_only_plotting_stages_depend_on_the_plotting_code(source_files):
    assert list_dependent_stages(source_files, trajectories.__file__) == ["evaluate", "report"]


def test_simulating_stages_depend_on_the_robot_model(source_files):
    (model,) = PACKAGE_DIRECTORY.rglob("biped.xml")
    expected = ["collect", "collect_again", "evaluate", "baselines"]
    assert list_dependent_stages(source_files, model) == expected


def test_report_depends_on_every_template(source_files):
    templates = {*PACKAGE_DIRECTORY.rglob("*.html"), *PACKAGE_DIRECTORY.rglob("*.css")}
    assert templates
    assert templates <= source_files["report"]


def test_export_depends_on_every_bundled_file(source_files):
    declared = {file.name for file in source_files["export"]}
    assert {Path(name).name for name in read_runtime_files()} <= declared


def test_declared_paths_match_the_paths_of_the_lower_layers():
    assert context.IMPORTED_STORES_DIRECTORY == IMPORTED_STORES_DIRECTORY
    assert context.IMPORT_RECORDS_DIRECTORY == IMPORT_RECORDS_DIRECTORY
    assert context.LOCALIZATION_MODELS_DIRECTORY == LOCALIZATION_MODELS_DIRECTORY


def test_report_runs_last_and_baselines_depend_on_no_training():
    stages = read_stages(TEMPLATE_DIRECTORY)
    assert select_with_upstream(stages, ["report"]) == list(stages)
    assert stages["baselines"].upstream == []
    sections = {key.split(".")[0] for key in stages["baselines"].parameters}
    assert sections == {"robot", "camera", "evaluate", "baselines"}
