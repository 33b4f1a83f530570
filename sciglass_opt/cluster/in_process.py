"""The worker of `cluster.kind = "in-process"`: the calling thread, with no Dask scheduler and no child process.

A debugger, a profiler and Ctrl-C therefore reach the tasks. Tasks are pickled, deduplicated and retried as they are
for Dask workers, and fail with the same errors. There is no timeout, and a task that crashes ends this process.
"""

import pickle
import time
import traceback
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import override

from sciglass_opt.core.disk import DiskFullRetryPolicy
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.execution.tasks import Task, TaskResult

from .attempts import MAX_ATTEMPT_COUNT, DiskFullHandler, TaskAttempt
from .process_state import protect_process_state
from .requests import RequestOptions, TaskRequest, compute_task_key
from .workers import WorkerGroup
from .workload import Workload


@dataclass(frozen=True)
class _Call:
    request: TaskRequest
    input_keys: list[str]
    is_chunk: bool
    """Whether the task simulates events for another task, and so counts in the `Workload`."""


type _Calls = dict[str, _Call]
"""The tasks of one graph by their keys. Each follows its dependencies, so the last one gives the graph's result."""


class InProcessWorker(WorkerGroup):
    """A single slot, which runs one queued graph in each call of `wait_for_graphs`.

    It records no durations in the `Workload`. The executor then asks for one graph at a time, whatever the timing.
    """

    def __init__(self, workload: Workload, disk_full_handler: DiskFullHandler) -> None:
        self._workload = workload
        self._disk_full_handler = disk_full_handler
        self._queue: dict[Future[TaskResult], _Calls] = {}
        # By task key, for as long as a queued graph contains the task.
        self._pickled_results: dict[str, bytes] = {}

    @override
    def submit_graph(self, graph: Task, options: RequestOptions, bundle_chunks: bool) -> Future[TaskResult]:
        calls: _Calls = {}

        def add_call(task: Task, input_keys: list[str]) -> str:
            request = options.build_request(task)
            key = compute_task_key(task.name, request, input_keys)
            calls[key] = _Call(request, input_keys, is_chunk=task.events > 0 and task is not graph)
            return key

        graph.reduce_graph(add_call)
        future: Future[TaskResult] = Future()
        self._queue[future] = calls
        self._workload.add_graph(_count_chunks(calls))
        return future

    @override
    def wait_for_graphs(self, futures: Collection[Future[TaskResult]], timeout_s: float) -> None:
        """Run the oldest queued graph of `futures` to its end, regardless of `timeout_s`."""
        for future in list(self._queue):
            # There is one caller, so it has abandoned any graph that it no longer waits for.
            if future not in futures:
                future.cancel()
                self._remove_graph(future)
                continue
            try:
                future.set_result(self._execute_graph(self._queue[future]))
            except (InfrastructureError, UserError) as error:
                future.set_exception(error)
            finally:
                self._remove_graph(future)
            return

    def _remove_graph(self, future: Future[TaskResult]) -> None:
        """Count the graph of `future` as finished, and free the results that no queued graph needs."""
        calls = self._queue.pop(future)
        self._workload.finished_chunk_count += _count_chunks(calls)
        self._workload.finished_graph_count += 1
        for key in calls:
            if not any(key in queued_calls for queued_calls in self._queue.values()):
                self._pickled_results.pop(key, None)

    def _execute_graph(self, calls: _Calls) -> TaskResult:
        """Run the tasks that have no result yet. While a disk is full, wait and resume at the task that failed."""
        retry_policy = DiskFullRetryPolicy()
        for key, call in calls.items():
            while key not in self._pickled_results:
                try:
                    self._pickled_results[key] = self._execute_call(call)
                except (InfrastructureError, UserError) as error:
                    if not self._disk_full_handler.should_retry(error, retry_policy):
                        raise
                    time.sleep(self._disk_full_handler.retry_delay_s)
        self._disk_full_handler.record_success()
        final_key = next(reversed(calls))
        result: TaskResult = pickle.loads(self._pickled_results[final_key])
        return result

    def _execute_call(self, call: _Call) -> bytes:
        """Return the task's pickled result, or raise the error of the last of `MAX_ATTEMPT_COUNT` attempts."""
        remaining_attempt_count = MAX_ATTEMPT_COUNT
        while True:
            remaining_attempt_count -= 1
            attempt = TaskAttempt(call.request.payload, [self._pickled_results[key] for key in call.input_keys])
            try:
                with protect_process_state():
                    return attempt.run_task()
            except (Exception, SystemExit) as error:
                if _is_debugger_exit(error):
                    raise KeyboardInterrupt from None
                if not remaining_attempt_count:
                    raise attempt.convert_error(error) from error


def _count_chunks(calls: _Calls) -> int:
    return sum(call.is_chunk for call in calls.values())


def _is_debugger_exit(error: BaseException | None) -> bool:
    """Return whether `error`, or one of its causes, was raised by the `quit` command of pdb."""
    while error is not None:
        module_names = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
        if module_names & {"pdb", "bdb"}:
            return True
        error = error.__cause__
    return False
