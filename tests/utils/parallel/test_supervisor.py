import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from latentnav.utils.parallel.supervisor import run_supervised

# Like DVC, the outer shell ignores SIGINT and would go on to the next stage.
PIPELINE = "trap '' INT; sh -c 'sleep 60 & echo started; wait'; touch next_stage"
CALLER = (
    "import os, sys; from latentnav.utils.parallel.supervisor import run_supervised; "
    "run_supervised(['sh', '-c', sys.argv[1]], '.', dict(os.environ))"
)


def list_running(processes):
    alive = psutil.wait_procs(processes, timeout=0)[1]
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def start_caller(tmp_path):
    """Yield a function that supervises PIPELINE, and returns the caller and its descendants."""
    started_processes = []

    def start_process(hangup_handler=signal.SIG_DFL):
        caller = subprocess.Popen(
            [sys.executable, "-c", CALLER, PIPELINE],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup_handler),
        )
        with caller.stdout:
            assert caller.stdout.readline() == b"started\n"
        descendants = psutil.Process(caller.pid).children(recursive=True)
        started_processes.extend([psutil.Process(caller.pid), *descendants])
        return caller, descendants

    yield start_process
    for process in list_running(started_processes):
        process.kill()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGKILL"])
def test_signal_to_the_caller_stops_every_descendant(start_caller, tmp_path, name):
    number = getattr(signal, name)
    caller, descendants = start_caller()
    assert len(descendants) >= 4
    caller.send_signal(number)
    assert caller.wait(20) == (-number if name == "SIGKILL" else 128 + number)
    deadline = time.monotonic() + 20
    while list_running(descendants) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert list_running(descendants) == []
    assert not (tmp_path / "next_stage").exists()


def test_run_under_nohup_survives_sighup(start_caller):
    caller, descendants = start_caller(signal.SIG_IGN)
    caller.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        caller.wait(0.3)
    assert set(list_running(descendants)) == set(descendants)


@pytest.mark.parametrize("status", [0, 3])
def test_exit_status_is_returned_and_signal_handlers_are_restored(tmp_path, status):
    handler = signal.getsignal(signal.SIGINT)
    environment = {**os.environ, "STATUS": str(status)}
    assert run_supervised(["sh", "-c", "exit $STATUS"], tmp_path, environment) == status
    assert signal.getsignal(signal.SIGINT) == handler
