"""Running a command so that neither it nor any of its descendants outlives the caller.

A supervisor process sits between the two, because a caller that gets SIGKILL cannot clean up.
All stay in the caller's process group, so Ctrl-C and Ctrl-Z reach them as usual.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
POLL_SECONDS = 0.05
KILL_TIMEOUT_SECONDS = 5  # between SIGTERM and SIGKILL


def run_supervised(command: Sequence[str], directory: Path, environment: Mapping[str, str]) -> int:
    """Run `command` in `directory`, and return its exit status.

    Raises:
        SystemExit: With 128 plus the signal's number, if one of `STOP_SIGNALS` arrived. The
            command and its descendants have ended by then.
    """
    arguments = (command, directory, environment, os.getpid())
    supervisor = multiprocessing.get_context("spawn").Process(target=_supervise, args=arguments)
    with _record_stop_signals() as received_signals:
        supervisor.start()
        while supervisor.is_alive() and not received_signals:
            supervisor.join(POLL_SECONDS)
        supervisor.terminate()
        supervisor.join()
    if received_signals:
        print(f"Stopped by {signal.Signals(received_signals[0]).name}.", file=sys.stderr)
        sys.exit(128 + received_signals[0])
    return supervisor.exitcode or 0


def _supervise(
    command: Sequence[str], directory: Path, environment: Mapping[str, str], parent_pid: int
) -> None:
    with _record_stop_signals() as received_signals:
        process = subprocess.Popen(command, cwd=directory, env=environment)
        while not received_signals and os.getppid() == parent_pid:
            with suppress(subprocess.TimeoutExpired):
                sys.exit(process.wait(POLL_SECONDS))
        _stop_process_tree(psutil.Process(process.pid))
        sys.exit(1)


@contextmanager
def _record_stop_signals() -> Iterator[list[int]]:
    """Yield a list to which each stop signal is appended, in place of its default action."""
    received_signals: list[int] = []
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda signal_number, _: received_signals.append(signal_number)
        )
        for signal_number in STOP_SIGNALS
        if not (is_nohup and signal_number == signal.SIGHUP)
    }
    try:
        yield received_signals
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _stop_process_tree(root: psutil.Process) -> None:
    processes = list(_suspend_process_tree(root))
    _send_signal(processes, signal.SIGTERM)
    _send_signal(processes, signal.SIGCONT)
    deadline = time.monotonic() + KILL_TIMEOUT_SECONDS
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    _send_signal(processes, signal.SIGKILL)


def _suspend_process_tree(process: psutil.Process) -> Iterator[psutil.Process]:
    """Suspend each process before listing its children, so that it cannot start an unlisted one."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()
        yield process
        for child in process.children():
            yield from _suspend_process_tree(child)


def _send_signal(processes: Sequence[psutil.Process], signal_number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


def _is_running(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
