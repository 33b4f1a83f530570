"""A steering script that turns ddsim into a server, which runs one job after another.

A job is pending while `job.json` exists in the working directory, and the server deletes the file when it has finished.
A job with the key `query` is a query on the geometry or, if it has the key `steering`, on the user's steering file.
Any other job simulates `event_count` events with a `seed` in a `detector`, which is a dictionary of geometry and
physics settings. After a simulation without a steering file, Geant4 is configured and no such file can be used.

The server imports DD4hep once. It forks a child for each new detector, which builds the geometry and the physics tables
once, and that child forks again for each job. The events of a job therefore never depend on earlier jobs.
"""

import ctypes
import json
import os
import time
import traceback
from pathlib import Path
from typing import Any, Callable

from . import geant4, geometry, steering_queries, stock_run, user_file

_JOB_PATH = Path("job.json")
_POLL_INTERVAL_S = 0.01


def main(simulation: Any) -> None:
    """Run jobs until the process is killed or a job fails. `simulation` is ddsim's configuration object."""
    import dd4hep  # noqa: F401 - imported before any fork, so that the children inherit it

    session = None
    while True:
        job = _wait_for_job()
        if "steering" in job:
            geant4.prepare_interpreter()
            _run_in_child(steering_queries.run_steering_query, simulation, job)
            _JOB_PATH.unlink()
        elif "query" in job:
            geometry.prepare_query(job)
            _run_in_child(geometry.run_query, simulation, job)
            _JOB_PATH.unlink()
        elif "steering" in job["detector"]:
            geant4.prepare_interpreter()
            _run_in_child(_serve_detector, _load_steered_detector, simulation, job["detector"])
        else:
            if session is None:
                session = geant4.create_session(simulation)
            _run_in_child(_serve_detector, geant4.load_detector, session, job["detector"])


def _load_steered_detector(simulation: Any, detector_settings: dict[str, Any]) -> Callable[[int, int], None]:
    try:
        with user_file.convert_errors():
            return stock_run.load_steered_detector(simulation, detector_settings)
    except user_file.SteeringError as error:
        geant4.exit_with_error(str(error))


def _serve_detector(load_detector: Callable[..., Any], configuration: Any, detector_settings: dict[str, Any]) -> None:
    """Run simulation jobs until the pending job is for another detector, or is a query."""
    simulate_events = load_detector(configuration, detector_settings)
    while True:
        job = _wait_for_job()
        if job.get("detector") != detector_settings:
            return
        _run_in_child(simulate_events, job["seed"], job["event_count"])
        _JOB_PATH.unlink()


def _wait_for_job() -> Any:
    while not _JOB_PATH.exists():
        # If a daemon such as Docker's runs ddsim, no signal arrives when the client exits, but this directory vanishes.
        if not Path("start.py").exists():
            os._exit(0)
        time.sleep(_POLL_INTERVAL_S)
    return json.loads(_JOB_PATH.read_text())


def _run_in_child(function: Callable[..., None], *arguments: Any) -> None:
    """Call `function` in a forked child and wait for it. If the child fails, exit with the status a shell would."""
    child_pid = os.fork()
    if child_pid == 0:
        try:
            function(*arguments)
        except BaseException:  # noqa: BLE001 - the child must never return into ddsim
            traceback.print_exc()
            os._exit(1)
        ctypes.CDLL(None).fflush(None)  # The client searches the log for DD4hep's error messages.
        os._exit(0)
    _, wait_status = os.waitpid(child_pid, 0)
    if os.WIFSIGNALED(wait_status):
        os._exit(128 + os.WTERMSIG(wait_status))
    if wait_status:
        os._exit(os.WEXITSTATUS(wait_status))
