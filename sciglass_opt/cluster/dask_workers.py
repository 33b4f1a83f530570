"""Workers behind a Dask scheduler: the part that local workers, SLURM jobs and an external scheduler share.

A graph is a task with all of its dependencies. A chunk is a task that simulates events. Each graph is awaited by a
coroutine on the Dask client's event loop, which runs in its own thread.
"""

import asyncio
import pickle
import time
import uuid
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, override

from distributed import Client, KilledWorker
from distributed import Future as DaskFuture
from distributed.client import FutureCancelledError

from sciglass_opt.core.console import log_message
from sciglass_opt.core.disk import DiskFullRetryPolicy
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.execution.tasks import Task, TaskResult

from .attempts import DiskFullHandler
from .dispatch import GraphFutures, dispatch_graph
from .isolation.execution import PickledResult
from .isolation.messages import TaskTimeout
from .requests import RequestOptions
from .workers import SchedulerLostError, WorkerGroup
from .workload import Workload

_MIN_REPORT_INTERVAL_S = 60


def start_coroutine[T](client: Client, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `coroutine` on the event loop of `client`, and return a future that any thread can wait for."""
    tornado_loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(coroutine, tornado_loop.asyncio_loop)


class DaskWorkerGroup(WorkerGroup):
    """The workers of the scheduler that a Dask client is connected to."""

    def __init__(
        self, client: Client, workload: Workload, disk_full_handler: DiskFullHandler, slot_count: int = 1
    ) -> None:
        """Use the workers behind `client`, which can run `slot_count` tasks at once, and update `workload`."""
        self.slot_count = slot_count
        self._client = client
        self._workload = workload
        self._disk_full_handler = disk_full_handler
        self._next_report_time = 0.0
        # Campaigns can share a scheduler, and each must receive only the reports on its own tasks.
        self._topic = f"sciglass-opt-{uuid.uuid4().hex}"
        client.subscribe_topic(self._topic, self._log_slow_task)

    @override
    def submit_graph(self, graph: Task, options: RequestOptions, bundle_chunks: bool) -> Future[TaskResult]:
        options = replace(options, topic=self._topic)
        futures = dispatch_graph(self._client, graph, options, bundle_chunks)
        self._workload.add_graph(len(futures.chunks))
        for chunk_future in futures.chunks:
            chunk_future.add_done_callback(self._finish_chunk)
        return start_coroutine(self._client, self._await_graph(graph, options, futures))

    @override
    def check_health(self) -> None:
        if self._client.status != "running":
            raise InfrastructureError("the connection to the Dask scheduler is lost")

    def describe_lost_worker(self, worker_name: str) -> str:  # noqa: ARG002 - for subclasses.
        """Return a sentence on why the worker `worker_name` ended, for an error message."""
        return "It may have run out of memory."

    def _finish_chunk(self, chunk_future: DaskFuture[PickledResult]) -> None:
        # The worker can now free the chunk's hits as soon as the tasks that depend on it have run.
        chunk_future.release()
        self._workload.finished_chunk_count += 1

    async def _await_graph(self, graph: Task, options: RequestOptions, futures: GraphFutures) -> TaskResult:
        """Return the result of the submitted `graph`, and resubmit it for as long as a full disk makes it fail."""
        chunk_count = len(futures.chunks)
        retry_policy = DiskFullRetryPolicy()
        try:
            while True:
                try:
                    result = await self._fetch_result(futures.result)
                    break
                except (InfrastructureError, UserError) as error:
                    if not self._disk_full_handler.should_retry(error, retry_policy):
                        raise
                finally:
                    futures.release_results()
                await asyncio.sleep(self._disk_full_handler.retry_delay_s)
                futures = dispatch_graph(self._client, graph, options, bundle_chunks=False)
        finally:
            self._workload.finished_graph_count += 1
        self._disk_full_handler.record_success()
        self._workload.record_durations(result, chunk_count)
        return result

    async def _fetch_result(self, future: DaskFuture[PickledResult]) -> TaskResult:
        """Return the unpickled result of `future`. Any failure but a `UserError` becomes an `InfrastructureError`."""
        try:
            pickled_result = await future
            if isinstance(pickled_result, TaskTimeout):
                raise UserError(pickled_result.message)
            result: TaskResult = pickle.loads(pickled_result)
        except FutureCancelledError as error:
            message = f"the Dask scheduler is lost, or has cancelled the tasks ({error.reason})"
            raise SchedulerLostError(message) from None
        except KilledWorker as error:
            lost_count = error.allowed_failures + 1
            cause = self.describe_lost_worker(str(error.last_worker.name))
            raise InfrastructureError(f"{lost_count} workers were lost while they ran one task. {cause}") from None
        except InfrastructureError, UserError:
            raise
        except Exception as error:
            raise InfrastructureError(f"{type(error).__name__}: {error}") from error
        return result

    def _log_slow_task(self, event: tuple[float, dict[str, Any]]) -> None:
        """Log a worker's report on a running task, if that has taken twice as long as any finished task."""
        _, report = event
        is_slow = report["elapsed_s"] > 2 * self._workload.max_task_duration_s
        if is_slow and time.monotonic() > self._next_report_time:
            self._next_report_time = time.monotonic() + _MIN_REPORT_INTERVAL_S
            log_message(report["message"])
