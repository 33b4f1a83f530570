"""`Workers`, which runs a list of task graphs outside a campaign, such as the chunks of events of one data file."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from rich.progress import MofNCompleteColumn

from sciglass_opt.core.console import create_progress_bar
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task

from .cached_execution import execute_from_cache
from .executor import TaskExecutor
from .settings import ClusterSettings

_POLL_INTERVAL_S = 0.5
_SUBMITTED_GRAPHS_PER_WORKER = 3
"""It limits the number of results that are in memory at once."""


@dataclass(frozen=True)
class Workers:
    """A task runner that uses local worker processes, and starts them only when they are needed.

    Tasks run in the calling process until one has to simulate events or to call the user's code, or until the remaining
    ones are expected to take longer than `max_serial_duration_s`.

    Attributes:
        count: The number of worker processes. Default: one for each core.
        cache: The cache in which the tasks look up and store their results.
        max_serial_duration_s: The expected duration above which workers start. Their start-up takes about 10 s.
    """

    count: int | None = None
    cache: Cache = field(default_factory=Cache)
    max_serial_duration_s: float = field(default=20.0, kw_only=True)

    def __call__(self, tasks: Sequence[Task]) -> Iterator[Any]:
        """Run each of `tasks` with its dependencies, and yield their values in order.

        Raises:
            UserError: `count` is invalid, or a task has failed because of its input.
            InfrastructureError: A task has failed from any other cause, or the workers are lost.
        """
        worker_count = ClusterSettings.parse_table({"workers": self.count}, "workers").slot_count
        remaining_graphs = deque(tasks)
        with create_progress_bar(MofNCompleteColumn()) as progress:
            bar = progress.add_task("Chunks", total=len(tasks))
            serial_values = self._run_serially(remaining_graphs, worker_count)
            worker_values = self._run_on_workers(remaining_graphs, worker_count)
            for value in chain(serial_values, worker_values):
                progress.advance(bar)
                yield value

    def _run_serially(self, remaining_graphs: deque[Task], worker_count: int) -> Iterator[Any]:
        """Remove graphs from `remaining_graphs` and yield their values, until workers are needed or would be faster."""
        is_first_graph = True
        while remaining_graphs:
            start_time = time.monotonic()
            result = execute_from_cache(remaining_graphs[0], self.cache)
            if result is None:
                return
            remaining_graphs.popleft()
            expected_duration_s = (time.monotonic() - start_time) * len(remaining_graphs)
            yield result.value
            is_parallelizable = worker_count > 1 and len(remaining_graphs) > 1
            # The first graph's duration includes imports and compilation, so it does not predict the others.
            if is_parallelizable and not is_first_graph and expected_duration_s > self.max_serial_duration_s:
                return
            is_first_graph = False

    def _run_on_workers(self, graphs: deque[Task], worker_count: int) -> Iterator[Any]:
        """Yield the values of `graphs` from at most `worker_count` workers."""
        if not graphs:
            return
        chunks = {task for graph in graphs for task in graph.list_tasks() if task.events}
        useful_worker_count = max(len(chunks), len(graphs))
        settings = ClusterSettings(workers=min(worker_count, useful_worker_count))
        with ExitStack() as resources:
            executor = TaskExecutor(settings, self.cache, resources)
            # Each graph is submitted only when its future is taken from this iterator.
            submissions = map(executor.submit_graph, graphs)
            futures = deque(islice(submissions, _SUBMITTED_GRAPHS_PER_WORKER * worker_count))
            while futures:
                while not wait([futures[0]], _POLL_INTERVAL_S).done:
                    executor.check_workers()
                futures.extend(islice(submissions, 1))
                yield futures.popleft().result().value
