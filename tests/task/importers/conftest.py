import pytest

from latentnav.task.importers.gazebo.resources import FUEL_CACHE_VARIABLES, SEARCH_PATH_VARIABLES


@pytest.fixture(autouse=True)
def _isolate_model_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (*SEARCH_PATH_VARIABLES, *FUEL_CACHE_VARIABLES, "AMENT_PREFIX_PATH"):
        monkeypatch.delenv(name, raising=False)
