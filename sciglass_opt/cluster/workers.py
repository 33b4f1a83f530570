"""The interface between `TaskExecutor` and the workers that run its task graphs.

A task graph is a `Task` with all of its dependencies. A slot is the capacity to run one task at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent.futures import FIRST_EXCEPTION, Future, wait

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.execution.tasks import Task, TaskResult

from .requests import RequestOptions


class SchedulerLostError(InfrastructureError):
    """Raised when the Dask scheduler cancels a future. All pending graphs are lost, whatever their designs."""


class WorkerGroup(ABC):
    """The workers of one run. They record each graph's start and end in the executor's `Workload`.

    Attributes:
        slot_count: The number of tasks that can run at once, as of the last `check_health`. It is at least 1.
    """

    slot_count: int = 1

    @abstractmethod
    def submit_graph(self, graph: Task, options: RequestOptions, bundle_chunks: bool) -> Future[TaskResult]:
        """Queue `graph` behind all earlier graphs.

        Args:
            graph: The final task, which refers to all others through its dependencies.
            options: The cache, the timeout and the label of the graph's tasks.
            bundle_chunks: Whether chunks (tasks that simulate events) with equal dependencies run on one worker.

        Returns:
            The future of the graph's result. If a task fails on its last attempt, the future holds a `UserError` or
            an `InfrastructureError`.
        """

    def wait_for_graphs(self, futures: Collection[Future[TaskResult]], timeout_s: float) -> None:
        """Let the graphs of `futures` make progress, until all are done, one has failed, or `timeout_s` has passed."""
        wait(futures, timeout_s, FIRST_EXCEPTION)

    def check_health(self) -> None:  # noqa: B027 - workers that cannot be lost need no check.
        """Update `slot_count`, and raise `InfrastructureError` or `UserError` if no further task can run."""

    def count_connected_slots(self) -> int:
        """Return `slot_count`, or 0 while no worker is connected."""
        return self.slot_count
