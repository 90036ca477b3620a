import pytest
from click.testing import CliRunner

from latentnav.cli.main import main
from latentnav.project import scaffold


def invoke_cli(arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LATENTNAV_WORKERS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "dvc-cache"))


@pytest.fixture
def run_cli():
    """Return a function that runs a command, asserts success and returns standard output."""

    def run_command(*arguments):
        result = invoke_cli(arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_command


@pytest.fixture
def run_failing_cli():
    """Return a function that runs a command, and returns its error of one or two lines."""

    def run_command(*arguments, expected_stdout=""):
        result = invoke_cli(arguments)
        assert result.exit_code != 0
        assert expected_stdout in result.stdout if expected_stdout else not result.stdout
        assert 1 <= len(result.stderr.splitlines()) <= 2, result.stderr
        return result.stderr

    return run_command


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Create a project, and make it the current directory."""
    scaffold.create_project(tmp_path / "robot", preset=None)
    monkeypatch.chdir(tmp_path / "robot")
    return tmp_path / "robot"
