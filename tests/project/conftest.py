import shutil

import pytest

from latentnav.project.paths import TEMPLATE_DIRECTORY


@pytest.fixture
def params_file(tmp_path):
    """A copy of the project's params.yaml."""
    return shutil.copyfile(TEMPLATE_DIRECTORY / "params.yaml", tmp_path / "params.yaml")
