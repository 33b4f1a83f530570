"""The computing cost of a task graph."""

from dataclasses import dataclass

from sciglass_opt.core.stored_names import stored_as


@stored_as("Cost", "events", "computed", "cache_hits", "worker_seconds")
@dataclass(frozen=True)
class Cost:
    """The work that one task, or all tasks of one measurement, took.

    Attributes:
        events: The number of simulated events that the result is based on, including those from the cache.
        computed: The number of chunks (cacheable batches of events) that were computed.
        cache_hits: The number of chunks that were read from the cache.
        worker_seconds: The wall time of the tasks, summed over all workers.
    """

    events: int = 0
    computed: int = 0
    cache_hits: int = 0
    worker_seconds: float = 0.0
