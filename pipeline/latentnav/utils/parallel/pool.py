"""A parallel `map` over local worker processes or a Dask cluster."""

import multiprocessing
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from multiprocessing.process import BaseProcess

from latentnav.utils.exceptions import ConfigError, DependencyError, TrainingError

# Excludes inproc://, for which Dask opens a socket to a public address to find the local IP.
ADDRESS_PATTERN = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})")


def get_worker_count() -> int:
    """Return `LATENTNAV_WORKERS`, or the usable CPU count. Results do not depend on it."""
    setting = os.environ.get("LATENTNAV_WORKERS")
    if not setting:
        return os.process_cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise ConfigError(f"LATENTNAV_WORKERS is '{setting}'; set it to a positive integer")
    return int(setting)


def get_scheduler_address() -> str | None:
    """Return `LATENTNAV_SCHEDULER`, or None if it is unset. Results do not depend on it."""
    if not (address := os.environ.get("LATENTNAV_SCHEDULER", "").strip()):
        return None
    if not (
        (address_match := ADDRESS_PATTERN.fullmatch(address))
        and 0 < int(address_match["port"]) < 2**16
    ):
        raise ConfigError(
            f"LATENTNAV_SCHEDULER is '{address}'; set it to an address such as tcp://127.0.0.1:8786"
        )
    if not find_spec("distributed"):
        raise DependencyError("LATENTNAV_SCHEDULER needs Dask; run pip install 'latentnav[dask]'")
    return address


def exit_with_parent() -> None:
    """Make the calling child process exit when its parent does, even after SIGKILL."""

    def wait_for_parent(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(
        target=wait_for_parent, args=[multiprocessing.parent_process()], daemon=True
    ).start()


def map_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterator[Result]:
    """Yield `function(job)` for each of `jobs`, in order, from worker processes.

    The workers may be on other machines. A job may therefore read only the files and directories
    for which it or `function` holds a `Path`, and must not write files.
    """
    if address := get_scheduler_address():
        from latentnav.utils.parallel.dask_client import map_on_cluster

        yield from map_on_cluster(address, function, jobs)
        return
    worker_count = min(get_worker_count(), len(jobs))
    if worker_count <= 1:
        yield from map(function, jobs)
        return
    # Forking a process that has started OpenMP or Zarr's threads can deadlock.
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), exit_with_parent)
    try:
        yield from pool.map(function, jobs)
    except BrokenProcessPool:
        raise TrainingError("a worker died; if memory ran out, lower LATENTNAV_WORKERS") from None
    finally:
        pool.shutdown(cancel_futures=True)
