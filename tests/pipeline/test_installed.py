from pathlib import Path

import pytest

from latentnav.utils.io import hash_file, list_files

pytestmark = pytest.mark.slow


@pytest.fixture(params=["git_project", "wheel_project"])
def project(request):
    return request.getfixturevalue(request.param)


def hash_each_file(directory):
    return {
        file.relative_to(directory).as_posix(): hash_file(file) for file in list_files(directory)
    }


def test_installation_outside_the_checkout_produces_a_bundle(project):
    package_file = project.run("python", "-c", "import latentnav; print(latentnav.__file__)")
    assert Path(package_file.strip()).is_relative_to(project.environment)
    bundle = project.directory / "models/bundle"
    assert set(hash_each_file(bundle)) >= {"policy.onnx", "manifest.json", "navigator.py"}
    assert sum(file.stat().st_size for file in list_files(bundle)) <= 3_000_000
    assert "clean success" in project.run("latentnav", "evaluate", "--episodes", "1")


def test_bundle_contains_no_absolute_path(project):
    for file in list_files(project.directory / "models/bundle"):
        for path_fragment in (
            str(project.directory.parent),
            "site-packages",
            "/pipeline/latentnav",
        ):
            assert path_fragment.encode() not in file.read_bytes(), file.name


@pytest.mark.parametrize(
    "output", ["datasets/r1.zarr", "datasets/r2.zarr", "models/bundle", "models/localization"]
)
def test_outputs_do_not_depend_on_the_directory_or_the_worker_count(
    wheel_project, git_project, output
):
    assert (wheel_project.worker_count, git_project.worker_count) == (1, 2)
    first, second = (
        hash_each_file(wheel_project.directory / output),
        hash_each_file(git_project.directory / output),
    )
    assert len(first) >= 3
    assert first == second


def test_report_is_complete_and_does_not_depend_on_the_directory(wheel_project, git_project):
    first, second = (
        (project.directory / "reports/report.html").read_text()
        for project in (wheel_project, git_project)
    )
    assert 'id="missing"' not in first
    assert first == second
