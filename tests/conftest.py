import os

from hypothesis import HealthCheck, settings

# Set before any test imports onnxruntime or starts DVC; subprocesses inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ.pop("LATENTNAV_SCHEDULER", None)  # Tests start their own Dask scheduler.

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Schedule the end-to-end pipeline tests first, because they take the longest."""
    items.sort(key=lambda item: item.path.name not in ("test_installed.py", "test_reruns.py"))
