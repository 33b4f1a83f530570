"""A temporary directory and the subprocesses that run in it, which are removed even if this process is killed.

A shell script in a separate process group does the cleanup. It blocks on its standard input, which the kernel closes
when this process exits for any reason, including SIGKILL.
"""

import signal
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .disk import NO_SPACE_MESSAGE, is_disk_full
from .errors import InfrastructureError, ProcessKilledError
from .files import read_log_tail

# $0 is the directory and "$@" the caller's cleanup command. The removal is retried in case a file was being created.
# The last line kills the script's process group, which the subprocesses have joined.
_CLEANUP_SCRIPT = """
trap '' HUP INT TERM PIPE
mkdir -m 700 "$0" || exit
echo ready
read _
"$@"
rm -rf "$0" || rm -rf "$0"
kill -s KILL 0
"""
_SHELL_SIGNAL_OFFSET = 128
"""A shell whose child was killed by a signal exits with this plus the signal's number."""

timeout_listeners: list[Callable[[float], None]] = []
"""The functions that `announce_timeout` calls. A process that executes tasks adds one that extends its deadline."""


def announce_timeout(timeout_s: float) -> None:
    """Declare a wait of up to `timeout_s` seconds for a subprocess, which `cluster.task_timeout_s` must not end."""
    for listener in timeout_listeners:
        listener(timeout_s)


@dataclass(frozen=True)
class ScratchDirectory:
    """A temporary directory at `path` in which subprocesses run. `open_scratch_directory` creates it."""

    path: Path
    _process_group_id: int
    _processes: list[subprocess.Popen[bytes]]

    @property
    def log_path(self) -> Path:
        """The file that holds the standard output and standard error of the latest subprocess."""
        return self.path / "log"

    def start_process(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start `command` in this directory, with `environment` or else that of this process, and return at once.

        Raises:
            InfrastructureError: The executable cannot be started.
        """
        self.log_path.write_bytes(b"")
        with self.log_path.open("ab") as log_file:
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.path,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=log_file,
                    process_group=self._process_group_id,
                )
            except OSError as error:
                raise InfrastructureError(f"cannot start {command[0]}: {error.strerror}") from None
        self._processes.append(process)
        return process

    def run_command(self, name: str, command: Sequence[str], timeout_s: float) -> None:
        """Run `command` in this directory and wait for it. Error messages call it `name`.

        Raises:
            InfrastructureError: It did not exit with status 0 within `timeout_s` seconds.
        """
        announce_timeout(timeout_s)
        try:
            exit_code = self.start_process(command).wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise self.create_timeout_error(name, timeout_s) from None
        if exit_code != 0:
            raise self.create_exit_error(name, exit_code)

    def create_timeout_error(self, name: str, timeout_s: float) -> InfrastructureError:
        """Return the error for the subprocess `name` that did not finish within `timeout_s` seconds."""
        return self.create_error(f"{name} exceeded its timeout of {timeout_s:g} s")

    def create_exit_error(self, name: str, exit_code: int) -> InfrastructureError:
        """Return the error for the subprocess `name` that ended with `exit_code`, which may stand for a signal."""
        signal_number = -exit_code if exit_code < 0 else exit_code - _SHELL_SIGNAL_OFFSET
        if 0 < signal_number < signal.NSIG:
            return ProcessKilledError(*self.create_error(f"{name} was killed by signal {signal_number}").args)
        return self.create_error(f"{name} exited with status {exit_code}")

    def create_error(self, message: str) -> InfrastructureError:
        """Return an error with `message`, followed by the end of the latest subprocess's output."""
        # On a full disk, the subprocess cannot write that cause to the log.
        if is_disk_full(self.path):
            message += f" ({NO_SPACE_MESSAGE}: {self.path.parent})"
        log_tail = read_log_tail(self.log_path)
        if log_tail:
            message += f". Its output ends:\n{log_tail}"
        return InfrastructureError(message)


@contextmanager
def open_scratch_directory(
    parent: Path | None = None, cleanup_command: Sequence[str] = ()
) -> Iterator[ScratchDirectory]:
    """Yield a new private directory. When the block or this process ends, remove it and kill its subprocesses.

    Args:
        parent: The directory to create it in. Default: the system's temporary directory.
        cleanup_command: A command to run before the removal, such as one that cancels batch jobs.

    Raises:
        InfrastructureError: The directory cannot be created.
    """
    parent = parent or Path(tempfile.gettempdir())
    path = parent / f"sciglass-opt-{uuid.uuid4().hex}"
    processes: list[subprocess.Popen[bytes]] = []
    try:
        with subprocess.Popen(
            ["sh", "-c", _CLEANUP_SCRIPT, str(path), *cleanup_command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as cleanup_process:
            assert cleanup_process.stdout is not None
            first_line = cleanup_process.stdout.readline().strip()
            if first_line != "ready":
                raise InfrastructureError(f"cannot create a scratch directory: {first_line}")
            yield ScratchDirectory(path, cleanup_process.pid, processes)
    finally:
        for process in processes:
            process.kill()
            process.wait()
