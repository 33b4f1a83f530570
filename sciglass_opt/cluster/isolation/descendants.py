"""Reaping and terminating the processes that this process has started, directly or through other processes."""

import os
import signal
import time
from contextlib import suppress

import psutil

_SIGTERM_TIMEOUT_S = 3
_SIGKILL_TIMEOUT_S = 3
_POLL_INTERVAL_S = 0.01


def reap_children() -> bool:
    """Reap the children of this process that have exited, and return whether any other child is still running."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def terminate_descendants() -> None:
    """Send SIGTERM to all descendants, send SIGKILL to those that remain after 3 s, and wait for their end.

    Between the two signals, scratch directories and multiprocessing's resource tracker remove their files.
    """
    if reap_children():
        _signal_descendants(signal.SIGTERM)
    kill_time = time.monotonic() + _SIGTERM_TIMEOUT_S
    # A process of another user, or one that is blocked in the kernel, survives SIGKILL too.
    deadline = kill_time + _SIGKILL_TIMEOUT_S
    while reap_children() and time.monotonic() < deadline:
        if time.monotonic() > kill_time:
            _signal_descendants(signal.SIGKILL)
        time.sleep(_POLL_INTERVAL_S)


def _signal_descendants(signal_number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.send_signal(signal_number)
