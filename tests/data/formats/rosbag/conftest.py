import pytest


@pytest.fixture
def bag(tmp_path):
    return tmp_path / "run.bag"
