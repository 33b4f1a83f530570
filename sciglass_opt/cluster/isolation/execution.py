"""The functions that a Dask worker calls for a task. They run the task in a task process, and enforce its timeout.

A task process is a child process that runs one task at a time. The worker keeps its idle task processes for later
tasks, so that those need not import their modules or start ddsim again.
"""

import threading
import time
from collections.abc import Sequence
from datetime import timedelta

from dask.typing import Key
from distributed import Worker, get_worker
from distributed.core import Status

from sciglass_opt.cluster.requests import TaskRequest
from sciglass_opt.core.errors import InfrastructureError

from .messages import TaskFinished, TaskStarted, TaskTimeout
from .task_process import TaskProcess

_POLL_INTERVAL_S = 0.1
_STARTUP_TIMEOUT_S = 900
"""The time limit for the imports of a new task process, which are slow on a busy network file system."""
_FIRST_REPORT_DELAY_S = 30
_REPORT_BACKOFF_FACTOR = 4

_idle_processes: list[TaskProcess] = []
_idle_processes_lock = threading.Lock()

type PickledResult = bytes | TaskTimeout
"""The value of a Dask task: a pickled `TaskResult`, or the timeout of the task or of one of its dependencies."""


def run_task(request: TaskRequest, *inputs: PickledResult) -> PickledResult:
    """Run the task of `request` on `inputs`, the results of its dependencies.

    Returns:
        The pickled `TaskResult`, or a `TaskTimeout` if the task or one of its dependencies timed out.

    Raises:
        UserError: The user's code raised an exception or crashed.
        InfrastructureError: The task failed from any other cause, or was cancelled.
    """
    pickled_inputs = []
    for task_input in inputs:
        if isinstance(task_input, TaskTimeout):
            return task_input
        pickled_inputs.append(task_input)
    process = _acquire_process(request.runs_user_code)
    try:
        process.send_request(request, pickled_inputs)
        reply = _wait_for_reply(process, request, get_worker())
    except BaseException:
        process.kill()
        raise
    if isinstance(reply, TaskTimeout):
        process.kill()
        return reply
    if request.runs_user_code and reply.has_children:
        # Killing only the children would leave modules, such as joblib, with handles on dead processes.
        process.close()
    else:
        process.has_children = reply.has_children
        with _idle_processes_lock:
            _idle_processes.append(process)
    if isinstance(reply.outcome, Exception):
        raise reply.outcome from RuntimeError(f"In the task process:\n{reply.traceback_text}")
    return reply.outcome


def run_bundle(requests: Sequence[TaskRequest], *inputs: PickledResult) -> list[PickledResult]:
    """Call `run_task` on `inputs` for each of `requests`, so that each has its own timeout. One timeout fails all."""
    results: list[PickledResult] = []
    for request in requests:
        result = run_task(request, *inputs)
        if isinstance(result, TaskTimeout):
            return [result] * len(requests)
        results.append(result)
    return results


def get_bundle_result(index: int, results: list[PickledResult]) -> PickledResult:
    """Return the result of one task, at `index` in the `results` of `run_bundle`."""
    return results[index]


def _acquire_process(runs_user_code: bool) -> TaskProcess:
    """Return an idle task process, or a new one.

    The user's code gets a process without children, so that killing that process never kills an idle ddsim server.
    Any other task prefers a process with children, whose ddsim server it can reuse.
    """
    with _idle_processes_lock:
        for process in sorted(_idle_processes, key=lambda process: not process.has_children):
            if runs_user_code and process.has_children:
                continue
            _idle_processes.remove(process)
            if process.is_running():
                return process
            process.kill()
    return TaskProcess()


def _wait_for_reply(process: TaskProcess, request: TaskRequest, worker: Worker) -> TaskFinished | TaskTimeout:
    """Wait for the end of the task, and report to the driver at growing intervals that it is still running.

    The timeout starts when the task is unpickled. Unless it is strict, a program with its own timeout extends it.
    """
    key = worker.get_current_task()
    start_time: float | None = None
    deadline = time.monotonic() + _STARTUP_TIMEOUT_S
    next_report_s = min(_FIRST_REPORT_DELAY_S, request.timeout_s / 2)
    while True:
        message = process.receive_message(request, _POLL_INTERVAL_S)
        now = time.monotonic()
        if isinstance(message, TaskFinished):
            return message
        if isinstance(message, TaskStarted):
            if start_time is None:
                start_time, deadline = now, now + request.timeout_s
            elif not request.is_timeout_strict:
                deadline = max(deadline, now + message.program_timeout_s + request.timeout_s)
        # The scheduler counts the thread of a cancelled task as free, and would queue the next task behind it.
        if _is_task_cancelled(worker, key):
            raise InfrastructureError(f'task "{request.name}" was cancelled')
        if start_time is None:
            if now > deadline:
                raise InfrastructureError(f"a task process did not start within {_STARTUP_TIMEOUT_S} s")
        elif now > deadline:
            return TaskTimeout(
                f'task "{request.name}" timed out after {request.timeout_s:g} s; '
                "raise cluster.task_timeout_s if it needs more time"
            )
        elif now > start_time + next_report_s:
            _report_running_task(worker, request, now - start_time, deadline - now)
            next_report_s = _REPORT_BACKOFF_FACTOR * (now - start_time)


def _is_task_cancelled(worker: Worker, key: Key) -> bool:
    task_state = worker.state.tasks.get(key)
    return task_state is None or task_state.state == "cancelled" or worker.status in (Status.closing, Status.closed)


def _report_running_task(worker: Worker, request: TaskRequest, elapsed_s: float, remaining_s: float) -> None:
    elapsed = timedelta(seconds=round(elapsed_s))
    remaining = timedelta(seconds=round(remaining_s))
    message = (
        f"Waiting for {request.description}, which has run for {elapsed}. "
        f"It times out in {remaining} (cluster.task_timeout_s = {request.timeout_s:g})"
    )
    worker.log_event(request.topic, {"message": message, "elapsed_s": elapsed_s})
