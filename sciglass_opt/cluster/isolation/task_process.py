"""A Dask worker's handle on a task process, in which a task can hang or crash without harming the worker.

The worker starts a supervisor process, which forks the task process and terminates its descendants when it ends. Tasks
and replies pass through a pipe. A control socket carries the supervisor's report of a crash, and closing that socket
kills the task process.
"""

import re
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from sciglass_opt.cluster.requests import TaskRequest
from sciglass_opt.core.errors import InfrastructureError, UserError

from .messages import TaskFinished, TaskStarted

# Its arguments are the two file descriptors, and then the entries of the worker's sys.path.
_BOOTSTRAP_CODE = (
    "import sys; descriptors = map(int, sys.argv[1:3]); sys.path[:] = sys.argv[3:]; del sys.argv[1:]; "
    f"from {__package__}.supervisor import main; main(*descriptors)"
)
_EXIT_TIMEOUT_S = 3
_EXIT_REPORT_TIMEOUT_S = 30
_CRASH_SIGNALS = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP}
_TRACEBACK_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_MAX_FRAME_COUNT = 3


class TaskProcess:
    """A process that runs tasks one at a time. Creating the object starts the process.

    Attributes:
        has_children: Whether the last task left child processes running, such as an idle ddsim server.
    """

    def __init__(self) -> None:
        self.has_children = False
        self._connection, child_connection = Pipe()
        self._control, child_control = socket.socketpair()
        with child_connection, child_control:
            descriptors = [child_connection.fileno(), child_control.fileno()]
            command = [sys.executable, "-P", "-c", _BOOTSTRAP_CODE, *map(str, [*descriptors, *sys.path])]
            # Ctrl-C does not reach another process group.
            self._supervisor = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0
            )

    def is_running(self) -> bool:
        """Return whether this idle process is running. The pipe of an idle process is readable only at end of file."""
        return not self._connection.poll()

    def send_request(self, request: TaskRequest, inputs: Sequence[bytes]) -> None:
        """Start the task of `request` on the pickled `inputs`. If the process is dead, `receive_message` raises."""
        with suppress(ConnectionError):
            self._connection.send((request.payload, len(inputs)))
            for pickled_input in inputs:
                self._connection.send_bytes(pickled_input)

    def receive_message(self, request: TaskRequest, timeout_s: float) -> TaskStarted | TaskFinished | None:
        """Return the next message about `request`, or None if there is none within `timeout_s`.

        Raises:
            UserError: The user's code crashed the process, or made it exit.
            InfrastructureError: The process died from any other cause.
        """
        try:
            return self._connection.recv() if self._connection.poll(timeout_s) else None
        except EOFError, OSError:
            raise self._create_exit_error(request) from None

    def close(self) -> None:
        """Let the process run its exit handlers, with which joblib and multiprocessing clean up, then `kill` it."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(_EXIT_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        """Kill the process and all of its descendants, and wait for their end."""
        self._control.close()
        self._connection.close()
        self._supervisor.wait()

    def _read_exit_report(self) -> tuple[int, str]:
        """Return the exit code of the dead process, which is negative for a signal, and the traceback of its crash."""
        report = b""
        self._control.settimeout(_EXIT_REPORT_TIMEOUT_S)
        with suppress(OSError):
            while data := self._control.recv(2**16):
                report += data
        traceback_text, _, last_line = report.decode(errors="replace").rpartition("\n")
        # Without a report the supervisor is dead, and the kernel has killed its child.
        exit_code = int(last_line) if re.fullmatch(r"-?\d+", last_line) else -signal.SIGKILL
        return exit_code, traceback_text

    def _create_exit_error(self, request: TaskRequest) -> Exception:
        """Return the error that describes how the process died while it ran the task of `request`."""
        exit_code, traceback_text = self._read_exit_report()
        subject = f'task "{request.name}"'
        error_type = UserError if request.runs_user_code else InfrastructureError
        if exit_code >= 0:
            return error_type(f"{subject} ended its process with exit status {exit_code}, as os._exit() or exit() does")
        signal_number = -exit_code
        cause = f"signal {signal_number} ({signal.strsignal(signal_number)})"
        if signal_number in _CRASH_SIGNALS:
            return error_type(f"{subject} crashed with {cause}{_format_frames(traceback_text)}")
        hint = ". It may have run out of memory" if signal_number == signal.SIGKILL else ""
        return InfrastructureError(f"{subject} was killed by {cause}{hint}")


def _format_frames(traceback_text: str) -> str:
    """Return the innermost frames of faulthandler's traceback as the end of a sentence."""
    frames = _TRACEBACK_FRAME.findall(traceback_text)[:_MAX_FRAME_COUNT]
    locations = [f" in {function} at line {line} of {Path(path).name}" for path, line, function in frames]
    return ", called".join(locations)
