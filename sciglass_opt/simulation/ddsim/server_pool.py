"""Reuse ddsim processes from one job to the next, because ddsim, DD4hep's simulation program, starts slowly.

A server is a ddsim process that runs `steering/serve.py` in its own scratch directory. A job is either the simulation
of a chunk of events (it has the key `detector`) or a geometry query (it has the key `query`). The client submits a job
by creating `job.json`, and the server deletes that file when it has finished. Idle servers wait in a per-process pool.
"""

import atexit
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sciglass_opt.core.scratch import ScratchDirectory, announce_timeout

from .detector_errors import check_simulation_log
from .launcher import JOB_FILE_NAME, Launcher

OUTPUT_FILE_NAME = "hits.root"
"""The file in a server's scratch directory to which a simulation job writes its events."""
VERTEX_FILE_NAME = "vertices.txt"
"""The file that a simulation job also writes if its steering file moves the primary particles."""
_POLL_INTERVAL_S = 0.01
type InputFiles = Mapping[str, str | bytes]
"""The contents of files, by their paths in a scratch directory."""


class _Server:
    """A running ddsim server and its scratch directory."""

    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher
        self.accepts_steering_file = True
        with ExitStack() as resources:
            self.scratch, command = resources.enter_context(launcher.stage_script("serve"))
            self._process = self.scratch.start_process(command)
            self._resources = resources.pop_all()

    @property
    def is_usable(self) -> bool:
        return self._process.poll() is None and self.scratch.path.exists()

    def stop_process(self) -> None:
        """Kill the process, and delete its scratch directory."""
        self._resources.close()

    def run_job(self, input_files: InputFiles, job: Mapping[str, Any]) -> None:
        """Submit `job` with its `input_files`, and wait until the server has finished it."""
        timeout_s = self.launcher.settings.timeout_s
        announce_timeout(timeout_s)
        deadline = time.monotonic() + timeout_s
        self._submit_job(input_files, job)

        job_path = self.scratch.path / JOB_FILE_NAME
        exit_code = None
        while job_path.exists():
            exit_code = self._process.poll()
            if exit_code is not None:
                break
            if time.monotonic() > deadline:
                raise self.scratch.create_timeout_error("ddsim", timeout_s)
            time.sleep(_POLL_INTERVAL_S)

        if "detector" in job:
            check_simulation_log(self.scratch.log_path)
        if exit_code is not None:
            raise self.scratch.create_exit_error("ddsim", exit_code)

    def _submit_job(self, input_files: InputFiles, job: Mapping[str, Any]) -> None:
        directory = self.scratch.path
        for file_name in (OUTPUT_FILE_NAME, VERTEX_FILE_NAME):
            (directory / file_name).unlink(missing_ok=True)
        write_input_files(directory, input_files)
        if "detector" in job and not _has_steering_file(job):
            self.accepts_steering_file = False
        # The rename is atomic, so the server never reads an incomplete job.
        temporary_path = directory / f"{JOB_FILE_NAME}.tmp"
        temporary_path.write_text(json.dumps(job), encoding="utf-8")
        temporary_path.rename(directory / JOB_FILE_NAME)


_idle_servers: dict[_Server, threading.Timer] = {}
"""Each idle server, with the timer that stops it at its idle timeout."""
_pool_lock = threading.Lock()
os.register_at_fork(after_in_child=_idle_servers.clear)


@contextmanager
def run_server_job(launcher: Launcher, input_files: InputFiles, job: Mapping[str, Any]) -> Iterator[ScratchDirectory]:
    """Run a job on an idle or a new server, and yield the scratch directory that contains its output.

    The server returns to the pool when the `with` block ends. After any exception it is stopped instead.

    Args:
        launcher: The ddsim installation to run.
        input_files: The files to write to the scratch directory first.
        job: The content of `job.json`.

    Raises:
        UserError: The log of a simulation job reports an invalid detector.
        InfrastructureError: ddsim exits or exceeds its timeout.
    """
    server = _acquire_server(launcher, _has_steering_file(job))
    try:
        server.run_job(input_files, job)
        yield server.scratch
    except BaseException:
        server.stop_process()
        raise
    _release_server(server)


@atexit.register
def end_warm() -> None:
    """Stop the idle ddsim processes of this process now, instead of at their idle timeout."""
    for server in list(_idle_servers):
        _stop_if_idle(server)


def write_input_files(directory: Path, input_files: InputFiles) -> None:
    """Write `input_files` below `directory`. Texts are encoded as UTF-8."""
    for name, content in input_files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def _has_steering_file(job: Mapping[str, Any]) -> bool:
    return "steering" in job.get("detector", job)


def _acquire_server(launcher: Launcher, has_steering_file: bool) -> _Server:
    """Return an idle server of `launcher` that can run a job with or without a steering file, or else a new one.

    Idle servers that do not match are stopped, so that a worker never has more ddsim processes than threads.
    """
    for server in list(_idle_servers):
        if not _remove_from_pool(server):
            continue
        is_compatible = server.accepts_steering_file or not has_steering_file
        if server.launcher == launcher and is_compatible and server.is_usable:
            return server
        server.stop_process()
    return _Server(launcher)


def _release_server(server: _Server) -> None:
    # Geant4 prints its physics tables for each detector, so the log would otherwise grow without limit.
    os.truncate(server.scratch.log_path, 0)
    idle_timer = threading.Timer(server.launcher.settings.idle_timeout_s, _stop_if_idle, [server])
    idle_timer.daemon = True
    with _pool_lock:
        _idle_servers[server] = idle_timer
        idle_timer.start()


def _remove_from_pool(server: _Server) -> bool:
    """Take exclusive ownership of an idle `server`. Return False if another thread has already taken it."""
    with _pool_lock:
        idle_timer = _idle_servers.pop(server, None)
    if idle_timer is None:
        return False
    idle_timer.cancel()
    return True


def _stop_if_idle(server: _Server) -> None:
    if _remove_from_pool(server):
        server.stop_process()
