import os
import subprocess
import sys

import psutil
import pytest

from latentnav.utils.exceptions import ConfigError, DependencyError, TrainingError
from latentnav.utils.parallel.pool import get_scheduler_address, get_worker_count, map_jobs


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5"])
def test_get_worker_count_rejects_invalid_value(monkeypatch, setting):
    monkeypatch.setenv("LATENTNAV_WORKERS", setting)
    with pytest.raises(ConfigError, match=f"LATENTNAV_WORKERS is '{setting}'"):
        get_worker_count()


def test_map_jobs_reports_dead_worker(monkeypatch):
    monkeypatch.setenv("LATENTNAV_WORKERS", "2")
    with pytest.raises(TrainingError, match="a worker died"):
        list(map_jobs(os._exit, [1, 1]))


def test_workers_exit_when_caller_is_killed(monkeypatch):
    monkeypatch.setenv("LATENTNAV_WORKERS", "2")
    script = (
        f"import sys, time; sys.path = {sys.path}\n"
        "from latentnav.utils.parallel.pool import map_jobs\n"
        "for _ in map_jobs(time.sleep, [0, 60]): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        children = psutil.Process(caller.pid).children()
        caller.kill()
        try:
            caller.communicate(timeout=20)  # the pipe stays open while any child lives
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise
    assert len(children) >= 2


@pytest.mark.parametrize("setting", ["8786", "127.0.0.1", "127.0.0.1:99999", "inproc://a/1/1"])
def test_get_scheduler_address_rejects_invalid_value(monkeypatch, setting):
    monkeypatch.setenv("LATENTNAV_SCHEDULER", setting)
    with pytest.raises(ConfigError, match=f"LATENTNAV_SCHEDULER is '{setting}'"):
        get_scheduler_address()


def test_dask_is_required_only_with_scheduler(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert list(map_jobs(abs, [-1])) == [1]
    monkeypatch.setenv("LATENTNAV_SCHEDULER", "tcp://127.0.0.1:8786")
    with pytest.raises(DependencyError, match=r"latentnav\[dask\]"):
        get_scheduler_address()
