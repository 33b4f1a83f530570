"""Counts of unfinished work and estimates of its duration, from which the executor sizes its queue.

A graph is a task with all of its dependencies, such as one trial. A chunk is a task of a graph that simulates events.
"""

import math
from dataclasses import dataclass

from sciglass_opt.execution.tasks import TaskResult

_SMOOTHING_WEIGHT = 0.1
"""The weight of the newest graph in the moving average of the chunk duration."""


@dataclass
class Workload:
    """The statistics of one executor. Each attribute is written by one thread only, so none needs a lock.

    Attributes:
        submitted_graph_count: The number of graphs that were submitted.
        finished_graph_count: The number of graphs that have succeeded or failed.
        submitted_chunk_count: The number of chunks that were submitted. A bundle of chunks counts as one.
        finished_chunk_count: The number of chunks that have succeeded, failed or were cancelled.
        chunk_duration_s: The moving average of a chunk's duration, or 0 while it is unknown.
        event_duration_s: The worker time per event of the latest graph, or infinity while it is unknown.
        max_task_duration_s: The duration of the slowest task of any successful graph.
    """

    submitted_graph_count: int = 0
    finished_graph_count: int = 0
    submitted_chunk_count: int = 0
    finished_chunk_count: int = 0
    chunk_duration_s: float = 0.0
    event_duration_s: float = math.inf
    max_task_duration_s: float = 0.0

    @property
    def demanded_slot_count(self) -> int:
        """The number of tasks that the unfinished graphs could run at once."""
        unfinished_chunk_count = self.submitted_chunk_count - self.finished_chunk_count
        unfinished_graph_count = self.submitted_graph_count - self.finished_graph_count
        return max(unfinished_chunk_count, unfinished_graph_count)

    @property
    def chunks_per_graph(self) -> int:
        """The mean number of chunks in a graph, rounded down, and at least 1."""
        return max(self.submitted_chunk_count // max(self.submitted_graph_count, 1), 1)

    def add_graph(self, chunk_count: int) -> None:
        """Count a submitted graph that has `chunk_count` chunks."""
        self.submitted_graph_count += 1
        self.submitted_chunk_count += chunk_count

    def record_durations(self, result: TaskResult, chunk_count: int) -> None:
        """Update the duration estimates from the `result` of a graph that had `chunk_count` chunks."""
        task_durations_s = [task_cost.worker_seconds for task_cost in result.task_costs.values()]
        self.max_task_duration_s = max([self.max_task_duration_s, *task_durations_s])
        cost = result.cost
        # Cache hits and invalid designs are faster than the work that the queue must be sized for.
        if cost.cache_hits or result.failed_check:
            return
        latest_duration_s = cost.worker_seconds / max(chunk_count, 1)
        previous_duration_s = self.chunk_duration_s or latest_duration_s
        self.chunk_duration_s = (1 - _SMOOTHING_WEIGHT) * previous_duration_s + _SMOOTHING_WEIGHT * latest_duration_s
        self.event_duration_s = cost.worker_seconds / max(cost.events, 1)
