"""Calling a function in a low-priority child process, where it does not compete for the parent's interpreter lock."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

_NICENESS = 10
# The child reads two pickles from its standard input: the parent's `sys.path`, and then the call.
_CHILD_SCRIPT = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as module; module._run_child()"
)


class BackgroundProcess:
    """A child process that calls `function(*arguments)`. Its return value and standard output are discarded.

    Unlike a process of `multiprocessing`, it does not import the user's script again, and it exits if the parent is
    killed. `function` then has `grace_period_s` seconds to return.
    """

    def __init__(self, function: Callable[..., object], *arguments: Any, grace_period_s: float = 0.0) -> None:
        command = [sys.executable, "-P", "-c", _CHILD_SCRIPT]
        # A separate process group does not receive the terminal's Ctrl-C.
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
        assert self._process.stdin is not None
        self._pipe = self._process.stdin
        with suppress(BrokenPipeError):
            self._pipe.write(pickle.dumps(sys.path) + cloudpickle.dumps((function, arguments, grace_period_s)))
            self._pipe.flush()

    def wait(self, timeout_s: float) -> int | None:
        """Wait up to `timeout_s` seconds, and return the exit code, or None if the process is still running."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)
        return self._process.returncode

    def kill(self) -> None:
        """Kill the process if it is still running, and release its pipe."""
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._pipe.close()


def _run_child() -> None:
    os.nice(_NICENESS)
    function, arguments, grace_period_s = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_after_parent, args=(grace_period_s,), daemon=True).start()
    function(*arguments)


def _exit_after_parent(grace_period_s: float) -> None:
    # The parent writes nothing more, so this read returns only when its death closes the pipe.
    os.read(sys.stdin.fileno(), 1)
    time.sleep(grace_period_s)
    os._exit(1)
