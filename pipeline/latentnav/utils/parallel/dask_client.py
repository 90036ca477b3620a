"""The client side of running jobs on a Dask cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from latentnav.utils.exceptions import DependencyError
from latentnav.utils.parallel.payload import MAX_PAYLOAD_BYTES, pack_jobs

MAX_PENDING_JOBS_PER_THREAD = 4  # submitted jobs whose results have not been consumed
RETRY_COUNT = 2  # for a job whose process died; the scheduler counts dead workers separately
POLL_SECONDS = 1

Reply = tuple[bool, bytes]  # whether the job succeeded, and its pickled result or error


def map_on_cluster(
    address: str, function: Callable[[Any], Any], jobs: Sequence[Any]
) -> Iterator[Any]:
    """Yield `function(job)` for each of `jobs`, in order, from the scheduler at `address`.

    Raises:
        DependencyError: If the cluster is unreachable, has no workers or cannot run the jobs.
    """
    payload, packed_jobs = pack_jobs(function, jobs)
    with closing(_iter_replies(address, pickle.dumps(payload), packed_jobs)) as replies:
        for succeeded, content in replies:
            if not succeeded:
                raise pickle.loads(content)
            yield pickle.loads(content)


def _iter_replies(address: str, payload: bytes, jobs: list[bytes]) -> Generator[Reply]:
    with _connect_to_scheduler(address) as client:
        try:
            yield from _run_jobs_in_order(client, payload, jobs)
        except TimeoutError:
            timeout = _get_connect_timeout()
            cause = f"no workers for {timeout:g} s; start some with 'dask worker {address}'"
        except ImportError:
            cause = "a worker cannot import latentnav; put a copy of pipeline/ on its PYTHONPATH"
        except KilledWorker, ChildProcessError:
            cause = "one job died repeatedly; if memory ran out, give workers fewer threads"
        except CancelledError, ClosedClientError, OSError:
            cause = "the scheduler was lost, or cancelled the jobs; check it, and run this again"
        else:
            return
    raise DependencyError(f"{address}: {cause}")


def _connect_to_scheduler(address: str) -> Client:
    try:
        # Results come through the scheduler, so that no other address is contacted.
        return Client(address, set_as_default=False, direct_to_workers=False)
    except (OSError, RuntimeError, TypeError) as error:  # the last two for TLS with no certificate
        raise DependencyError(
            f"{address}: cannot connect to a Dask scheduler ({error}); start one, or unset "
            "LATENTNAV_SCHEDULER to work on this machine"
        ) from None


def _run_jobs_in_order(client: Client, payload: bytes, jobs: list[bytes]) -> Iterator[Reply]:
    def run_remote_job(payload: bytes, job: bytes) -> Reply:
        """Run one job. Dask pickles this function by value, so the scheduler needs no latentnav."""
        from latentnav.utils.parallel.dask_worker import run_job

        return run_job(payload, job)

    # The scheduler can compute a task again if its worker dies. Scattered data would be lost.
    with dask.config.set(
        {"distributed.admin.large-graph-warning-threshold": 2 * MAX_PAYLOAD_BYTES}
    ):
        payload_future = client.submit(bytes, payload, pure=False)
    executor = client.get_executor(pure=False, retries=RETRY_COUNT)
    queued_jobs, futures = deque(jobs), deque[Future[Reply]]()
    while queued_jobs or futures:
        if futures and futures[0].done():
            yield futures.popleft().result()
            continue
        max_pending_count = MAX_PENDING_JOBS_PER_THREAD * _wait_for_threads(client)
        while queued_jobs and len(futures) < max_pending_count:
            futures.append(executor.submit(run_remote_job, payload_future, queued_jobs.popleft()))
        if futures:
            wait([futures[0]], POLL_SECONDS)


def _wait_for_threads(client: Client) -> int:
    """Return the cluster's current thread count. If it is 0, first wait for a worker.

    Dask itself has no timeout for a cluster without workers.
    """
    if not (thread_count := sum(client.nthreads().values())):
        client.wait_for_workers(1, timeout=_get_connect_timeout())
    return thread_count


def _get_connect_timeout() -> float:
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
