import pytest

from latentnav.localization.tasks import make_task
from latentnav.project.config.params_file import load_params
from latentnav.project.paths import TEMPLATE_DIRECTORY


@pytest.fixture(scope="session")
def localization_config():
    return load_params(TEMPLATE_DIRECTORY / "params.yaml").localization


@pytest.fixture(scope="session")
def create_task(localization_config):
    return lambda name, **overrides: make_task(name, localization_config).override_config(
        **overrides
    )
