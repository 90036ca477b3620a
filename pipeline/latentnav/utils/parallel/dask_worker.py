"""The worker side of running jobs on a Dask cluster, with one child process per payload.

A worker outlives rounds and projects, and its threads use one interpreter. Without a child
process, a cached robot or an imported gait would become stale, and concurrent jobs would draw
from torch's one global random generator.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

from latentnav.utils.exceptions import UserError
from latentnav.utils.parallel.payload import JobPayload, load_packed_object

_thread_state = threading.local()  # each of the worker's threads keeps the child that it last used


class _ChildProcess(NamedTuple):
    payload_hash: bytes
    process: subprocess.Popen[bytes]

    def send_message(self, message: bytes) -> None:
        _write_message(message, cast(IO[bytes], self.process.stdin))

    def receive_reply(self) -> tuple[bool, bytes]:
        return pickle.load(cast(IO[bytes], self.process.stdout))


def run_job(payload: bytes, job: bytes) -> tuple[bool, bytes]:
    """Run `job`, and return whether it succeeded, and its pickled result or exception.

    Args:
        payload: The pickled `JobPayload`.
        job: One of the packed jobs from `pack_jobs`.

    Raises:
        ChildProcessError: If the child process died.
    """
    payload_hash, child = hashlib.sha256(payload).digest(), getattr(_thread_state, "child", None)
    succeeded = False
    try:
        if not child or child.payload_hash != payload_hash:
            _stop_child_process()
            child = _thread_state.child = _ChildProcess(payload_hash, _start_child_process())
            child.send_message(payload)
        child.send_message(job)
        succeeded, content = child.receive_reply()
    except BrokenPipeError, EOFError, pickle.UnpicklingError:
        raise ChildProcessError from None  # Dask retries the job
    finally:
        # After a failure, the child may hold an unread reply or outdated source code.
        if not succeeded:
            _stop_child_process()
    return succeeded, content


def _start_child_process() -> subprocess.Popen[bytes]:
    python_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": python_path},
    )


def _stop_child_process() -> None:
    if child := vars(_thread_state).pop("child", None):
        child.process.communicate()  # it exits at end of input, as when the worker is killed


def _write_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve_jobs(requests: IO[bytes], replies: IO[bytes], directory: Path) -> None:
    payload: JobPayload = pickle.loads(pickle.load(requests))
    function = None
    while True:
        job = pickle.load(requests)
        try:
            payload.validate_environment()  # for every job, because imports may be lazy
            function = function or payload.unpack_function(directory)
            reply = True, pickle.dumps(function(load_packed_object(job, directory)))
        except UserError as error:
            reply = False, pickle.dumps(type(error)(str(error).replace(str(directory), "")))
        except Exception:
            reply = False, pickle.dumps(RuntimeError(f"on a worker:\n{traceback.format_exc()}"))
        _write_message(reply, replies)


def _run_child_process() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a job prints goes to the worker's log
    with (
        suppress(EOFError, BrokenPipeError, KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="latentnav-") as directory,
        replies,
    ):
        os.chdir(directory)
        _serve_jobs(sys.stdin.buffer, replies, Path(directory).resolve())


if __name__ == "__main__":
    _run_child_process()
