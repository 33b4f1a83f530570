"""The driver's handle on its workers: it submits task graphs, and tells when the workers need more of them.

A graph is a `Task` with all of its dependencies, such as one trial. A chunk is a task that simulates events. A slot is
the capacity to run one task at a time. The driver is the process that proposes designs and records their results.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext

from rich.progress import MofNCompleteColumn

from sciglass_opt.core.console import create_progress_bar, disable_progress_animation
from sciglass_opt.core.errors import SourceChangedError, UserError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, TaskResult

from .attempts import DiskFullHandler
from .requests import RequestOptions
from .settings import ClusterSettings, SlurmJobContext
from .workers import WorkerGroup
from .workload import Workload

_POLL_INTERVAL_S = 0.1
_MAX_QUEUE_DEPTH = 32
"""The largest number of tasks that are queued for each slot, besides the running one."""
_MIN_BATCHED_CHUNK_DURATION_S = 0.5
"""With shorter chunks the workers would idle even if the optimiser proposed several designs at once."""
_MAX_BUNDLE_DURATION_S = 120


class TaskExecutor:
    """Runs task graphs on the workers that `ClusterSettings.kind` selects. They start when the first graph arrives.

    Attributes:
        unsubmitted_count: The number of graphs that the caller would submit if there were capacity. The caller sets it,
            and the number of SLURM jobs follows it.
        workload: The counts and durations of the graphs so far.
    """

    def __init__(
        self,
        settings: ClusterSettings,
        cache: Cache,
        resources: ExitStack,
        job_context: SlurmJobContext | None = None,
        *,
        disk_retry_delay_s: float = 5,
    ) -> None:
        """Create an executor without starting its workers.

        Args:
            settings: The `[cluster]` table.
            cache: The cache in which tasks look up and store their results.
            resources: Closing this stack stops the workers and their tasks.
            job_context: The name and the log directory of SLURM jobs. Required if `settings.kind` is "slurm".
            disk_retry_delay_s: The time between two attempts at a graph that fails because a disk is full.
        """
        self.unsubmitted_count = 0
        self.workload = Workload()
        self._settings = settings
        self._cache = cache
        self._resources = resources
        self._job_context = job_context
        self._disk_full_handler = DiskFullHandler(disk_retry_delay_s)
        self._workers: WorkerGroup | None = None
        if settings.kind == "in-process":
            # An animated progress bar would overwrite the prompt of a debugger that a task has opened.
            resources.enter_context(disable_progress_animation())

    def submit_graph(self, graph: Task, remaining_count: int = 0, label: str = "") -> Future[TaskResult]:
        """Queue `graph` behind all earlier graphs. With `cluster.kind = "in-process"`, run it before returning.

        Args:
            graph: The final task, which refers to all others through its dependencies.
            remaining_count: The number of similar graphs that will follow. If they can occupy all slots, and the slots
                are busy, the chunks of a short graph run on one worker, which then builds its physics tables once.
            label: The graph's name in the message about a slow task, such as "trial 3".

        Returns:
            The future of the result. If a task fails on its last attempt, it holds a `UserError` or an
            `InfrastructureError`.

        Raises:
            InfrastructureError, UserError: The workers cannot be started, or are lost.
        """
        future = self._queue_graph(graph, remaining_count, label)
        self._get_workers().wait_for_graphs([future], timeout_s=0)
        return future

    def execute_graphs(
        self, graphs: Sequence[Task], label: str, while_waiting: Callable[[], None] = lambda: None
    ) -> list[TaskResult]:
        """Run `graphs` under a progress bar, and return their results in order.

        Args:
            graphs: The final task of each graph.
            label: The text of the progress bar.
            while_waiting: Called repeatedly while a graph is unfinished. It may raise an exception to end the wait.

        Raises:
            UserError, InfrastructureError: As soon as a graph fails, or the workers are lost.
        """
        futures = self._run_graphs(graphs, label, while_waiting, tolerate_user_errors=False)
        return [future.result() for future in futures]

    def try_execute_graphs(
        self, graphs: Sequence[Task], label: str, while_waiting: Callable[[], None] = lambda: None
    ) -> list[TaskResult | UserError]:
        """Run `graphs` under a progress bar, and return the result or the `UserError` of each, in order.

        `label` and `while_waiting` are as for `execute_graphs`.

        Raises:
            SourceChangedError, InfrastructureError: As soon as a graph fails with one, or the workers are lost.
        """
        outcomes: list[TaskResult | UserError] = []
        for future in self._run_graphs(graphs, label, while_waiting, tolerate_user_errors=True):
            error = future.exception()
            outcomes.append(error if isinstance(error, UserError) else future.result())
        return outcomes

    def has_capacity(self, ask_duration_s: float) -> bool:
        """Return whether the queue holds less than one extra task per slot, or less than `2 * ask_duration_s` of work.

        `ask_duration_s` is the time that the optimiser may take to propose a design, while nothing is submitted.
        """
        if self._workers is None:
            return True
        queue_depth = 1.0
        if self.workload.chunk_duration_s:
            required_depth = 2 * ask_duration_s / self.workload.chunk_duration_s
            queue_depth = min(max(required_depth, 1), _MAX_QUEUE_DEPTH)
        return self.workload.demanded_slot_count < self._workers.slot_count * (1 + queue_depth)

    def get_free_capacity(self) -> int:
        """Return the number of further graphs that would give each slot a running and a queued task, or at least 1."""
        if self._workers is None or self.workload.chunk_duration_s < _MIN_BATCHED_CHUNK_DURATION_S:
            return 1
        missing_task_count = 2 * self._workers.slot_count - self.workload.demanded_slot_count
        return max(missing_task_count // self.workload.chunks_per_graph, 1)

    def has_idle_slot(self) -> bool:
        """Return whether a connected worker has no task."""
        if self._workers is None:
            return False
        return self.workload.demanded_slot_count < self._workers.count_connected_slots()

    def check_workers(self) -> None:
        """Raise `InfrastructureError` or `UserError` if the workers have started, and can run no further task."""
        if self._workers is not None:
            self._workers.check_health()

    def _get_workers(self) -> WorkerGroup:
        """Return the workers, and start them on the first call."""
        if self._workers is None:
            self._workers = self._resources.enter_context(self._open_workers())
        return self._workers

    def _open_workers(self) -> AbstractContextManager[WorkerGroup]:
        # Each kind is imported only if it is used, since importing `distributed` is slow.
        settings, workload, disk_full_handler = self._settings, self.workload, self._disk_full_handler
        match settings.kind:
            case "in-process":
                from .in_process import InProcessWorker

                return nullcontext(InProcessWorker(workload, disk_full_handler))
            case "local":
                from .local import open_local_workers

                return open_local_workers(settings.slot_count, workload, disk_full_handler)
            case "scheduler":
                from .external import open_external_workers

                return open_external_workers(settings, workload, disk_full_handler)
            case "slurm":
                from .slurm.backend import open_slurm_workers

                assert self._job_context is not None
                return open_slurm_workers(settings, self._job_context, self._get_demand, workload, disk_full_handler)

    def _get_demand(self) -> int:
        """Return the number of slots that the submitted and the unsubmitted graphs could occupy."""
        return self.workload.demanded_slot_count + self.unsubmitted_count * self.workload.chunks_per_graph

    def _queue_graph(self, graph: Task, remaining_count: int = 0, label: str = "") -> Future[TaskResult]:
        workers = self._get_workers()
        workers.check_health()
        is_saturated = min(remaining_count, self.workload.demanded_slot_count) >= workers.slot_count
        bundle_chunks = is_saturated and self.workload.event_duration_s * graph.count_events() < _MAX_BUNDLE_DURATION_S
        options = RequestOptions(self._cache, self._settings.task_timeout_s, label)
        return workers.submit_graph(graph, options, bundle_chunks)

    def _run_graphs(
        self, graphs: Sequence[Task], label: str, while_waiting: Callable[[], None], *, tolerate_user_errors: bool
    ) -> list[Future[TaskResult]]:
        """Submit `graphs`, and return their futures when all are done. Raise the first error that is not tolerated."""
        earlier_chunk_count = self.workload.submitted_chunk_count
        futures = [self._queue_graph(graph) for graph in graphs]
        total_count = (self.workload.submitted_chunk_count - earlier_chunk_count) or len(graphs)
        with create_progress_bar(MofNCompleteColumn()) as progress:
            bar = progress.add_task(label, total=total_count)
            pending_futures = futures
            while pending_futures:
                self._get_workers().wait_for_graphs(pending_futures, _POLL_INTERVAL_S)
                self.check_workers()
                pending_futures = _drop_finished_futures(pending_futures, tolerate_user_errors)
                if pending_futures:
                    progress.update(bar, completed=max(self.workload.finished_chunk_count - earlier_chunk_count, 0))
                    while_waiting()
            progress.update(bar, completed=total_count)
        return futures


def _drop_finished_futures(
    futures: Sequence[Future[TaskResult]], tolerate_user_errors: bool
) -> list[Future[TaskResult]]:
    """Return the `futures` that are not done, or raise the first error among the others that is not tolerated."""
    pending_futures = []
    for future in futures:
        if not future.done():
            pending_futures.append(future)
            continue
        error = future.exception()
        is_design_failure = isinstance(error, UserError) and not isinstance(error, SourceChangedError)
        if error is not None and not (tolerate_user_errors and is_design_failure):
            raise error
    return pending_futures
