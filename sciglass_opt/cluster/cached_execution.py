"""Execution of a task graph in this process when its expensive tasks are cached, which avoids starting workers."""

import math
import time
from dataclasses import replace
from typing import NoReturn

from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, TaskResult, execute_task


class _WorkersRequiredError(Exception):
    """Ends the traversal of a graph that cannot be completed in this process."""


def execute_from_cache(graph: Task, cache: Cache, timeout_s: float = math.inf) -> TaskResult | None:
    """Run `graph` in this process, provided that no task has to simulate events or to call the user's code.

    Args:
        graph: The final task, which refers to all others through its dependencies.
        cache: Must hold the result of each task that simulates events or calls the user's code.
        timeout_s: After this time, no task but the final one is started.

    Returns:
        The graph's result, or None if a required result is not cached or `timeout_s` has passed.
    """
    deadline = time.monotonic() + timeout_s

    def execute_or_abort(task: Task, inputs: list[TaskResult]) -> TaskResult:
        if task is not graph and time.monotonic() > deadline:
            raise _WorkersRequiredError
        # Only a worker can enforce a timeout on the user's code.
        if task.events or task.runs_user_code:
            task = replace(task, function=_raise_on_cache_miss)
        return execute_task(task, cache, *inputs)

    try:
        return graph.reduce_graph(execute_or_abort)
    except _WorkersRequiredError:
        return None


def _raise_on_cache_miss(*_inputs: object) -> NoReturn:
    raise _WorkersRequiredError
