"""The supervisor: a process between a Dask worker and the task process, which runs that worker's tasks.

The worker calls `main` in a new interpreter. When the task process or the worker exits, the supervisor terminates all
processes that the tasks have started. It runs no task itself, so a task that crashes or hangs does not affect it.
"""

import ctypes
import os
import signal
import threading
from contextlib import suppress
from typing import NoReturn

import psutil

from .descendants import terminate_descendants

# Options of prctl(2), from <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def main(request_fd: int, control_fd: int) -> None:
    """Fork the task process, and supervise it.

    Args:
        request_fd: The socket on which the task process receives tasks and sends replies.
        control_fd: The socket whose end of file kills the task process. It receives the traceback of a crash, and then
            a line with the exit code of the task process, which is negative for a signal.
    """
    for descriptor in (request_fd, control_fd):
        os.set_inheritable(descriptor, False)
    libc = ctypes.CDLL(None)
    # A subreaper inherits its orphaned descendants, so neither setsid() nor a double fork hides a process from it.
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    task_pid = os.fork()
    if task_pid:
        os.close(request_fd)
        _supervise_process(task_pid, control_fd)

    # Only the task process gets here.
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    # A task that signals its own process group must not reach the supervisor.
    os.setpgid(0, 0)
    # Imported after the fork, so that the supervisor stays small.
    from .task_server import serve_tasks

    serve_tasks(request_fd, control_fd)


def _supervise_process(task_pid: int, control_fd: int) -> NoReturn:
    """Wait for the task process to end, terminate its descendants, report its exit code, and exit."""
    # SLURM sends SIGTERM to every process of a job.
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_kill_at_end_of_file, args=(psutil.Process(task_pid), control_fd), daemon=True).start()
    _, wait_status = os.waitpid(task_pid, 0)
    terminate_descendants()
    exit_code = os.waitstatus_to_exitcode(wait_status)
    with suppress(OSError):
        os.write(control_fd, f"\n{exit_code}".encode())
    os._exit(0)


def _kill_at_end_of_file(process: psutil.Process, control_fd: int) -> None:
    """Kill `process` once the Dask worker has closed its end of `control_fd`, or has died."""
    with suppress(OSError):
        os.read(control_fd, 1)
    with suppress(psutil.Error):
        process.kill()
