"""A real Dask cluster on loopback, whose workers have a copy of the source, and jobs for it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from latentnav.utils.parallel.payload import PACKAGE_DIRECTORY

TESTS_DIRECTORY = Path(__file__).parents[1]
LOOPBACK_ONLY = TESTS_DIRECTORY / "helpers/loopback_only"
LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, directory):
        self.directory, self.workers = directory, []
        self.source = shutil.copytree(PACKAGE_DIRECTORY, directory / "pipeline/latentnav")
        scheduler_file = directory / "scheduler.json"
        self.scheduler = self._start_process(
            "scheduler", "--port", "0", "--scheduler-file", scheduler_file
        )
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(scheduler_file.read_text())["address"]

    def scale_workers(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) > count:
            _kill_process(self.workers.pop())
        while len(self.workers) < count:
            options = (self.address, "--nthreads", "1", "--no-nanny")
            self.workers.append(
                self._start_process("worker", *options, path=[self.source.parent, TESTS_DIRECTORY])
            )

    def close(self):
        self.scale_workers(0)
        _kill_process(self.scheduler)

    def _start_process(self, role, *options, path=()):
        environment = {
            "PYTHONPATH": os.pathsep.join(map(str, [LOOPBACK_ONLY, *path])),
            "TMPDIR": str(self.directory),
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        command = [sys.executable, "-m", "dask", role, *options, *LOOPBACK_OPTIONS]
        return subprocess.Popen(command, cwd=self.directory, env=os.environ | environment)


def _kill_process(process):
    process.kill()
    process.wait()


def start_agent_and_kill_worker(start_agent, workers, marker, episode_specs):
    """Start an agent, but kill the first worker that receives the episode with seed 3."""
    if episode_specs[0].seed == 3 and not Path(marker).exists():
        Path(marker).touch()
        assert os.getppid() in workers
        os.kill(os.getppid(), signal.SIGKILL)
    return start_agent(episode_specs)


def create_marker_file(name):
    Path(name).touch()
    print("A job may print.")
    return name


def read_path_and_content(path):
    return str(path), path.read_text()
