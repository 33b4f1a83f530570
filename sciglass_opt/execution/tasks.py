"""Tasks, which are the unit of work and of caching, and their execution in the current process.

A task is a pure function and the tasks whose results it takes as arguments. A task and all its direct and indirect
dependencies form a task graph. A task that has an `identity` is cached, under a hash of its name, identity and inputs.
"""

import hashlib
import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .cache import Cache
from .cost import Cost


@dataclass(frozen=True, eq=False)
class Task:
    """A picklable call of `function` with the results of `needs` as its positional arguments.

    Attributes:
        name: The kind of work, such as `ddsim`. It is part of the cache key.
        function: A pure function. If it returns a failed check, the tasks that depend on it are skipped.
        needs: The tasks that this task depends on.
        identity: Everything besides `needs` that determines the result, as JSON data that includes a version of the
            code. With None, the result is never cached.
        events: The number of events that the task simulates, which count toward the event budget.
        is_chunk: Whether the task, if it is cacheable, counts in `Cost.computed` and `Cost.cache_hits`.
        runs_user_code: Whether the task calls the user's code, whose dependencies `identity` cannot cover. Its result
            is then cached only within one campaign.
        is_shared: Whether the user has declared that `identity` covers them, so that all campaigns share the result.
        continues_chunk: Whether the task processes the events of the one chunk that it depends on. That chunk then
            occupies a worker until this task has finished.
    """

    name: str
    function: Callable[..., Any]
    needs: tuple[Task, ...] = ()
    identity: Mapping[str, Any] | None = None
    events: int = 0
    is_chunk: bool = True
    runs_user_code: bool = False
    is_shared: bool = False
    continues_chunk: bool = False

    def reduce_graph[T](self, visit: Callable[[Task, list[T]], T]) -> T:
        """Call `visit` once for each task of the graph, dependencies first, and return its value for this task.

        Args:
            visit: Takes a task and the values that it has returned for that task's `needs`.
        """
        values: dict[Task, T] = {}

        def visit_once(task: Task) -> T:
            if task not in values:
                dependency_values = [visit_once(dependency) for dependency in task.needs]
                values[task] = visit(task, dependency_values)
            return values[task]

        return visit_once(self)

    def list_tasks(self) -> list[Task]:
        """Return each task of the graph once, dependencies first."""
        tasks: list[Task] = []
        self.reduce_graph(lambda task, _: tasks.append(task))
        return tasks

    def count_events(self) -> int:
        """Return the number of events that all tasks of the graph simulate."""
        return sum(task.events for task in self.list_tasks())


class CheckResult:
    """The base class of a task's value that states whether a design is valid. Evaluators use its subclass `Verdict`.

    Attributes:
        margin: Zero or more for a valid design. The more negative it is, the further the design is from a valid one.
        reason: Why the design is invalid.
    """

    margin: float
    reason: str

    @property
    def valid(self) -> bool:
        """Whether the design passed the check."""
        return self.margin >= 0


@dataclass(frozen=True)
class TaskResult:
    """The outcome of a task.

    Attributes:
        value: What the task's function returned, or the failed check of one of its dependencies.
        key: The task's cache key, or None if the task is not cacheable.
        task_costs: The cost of each executed task of the graph. The keys are unique IDs, so that a dependency of
            several tasks is counted once.
    """

    value: Any
    key: str | None
    task_costs: dict[str, Cost]

    @property
    def failed_check(self) -> CheckResult | None:
        """The check with which a task of the graph found the design invalid, if one did."""
        if isinstance(self.value, CheckResult) and not self.value.valid:
            return self.value
        return None

    @property
    def cost(self) -> Cost:
        """The total cost of the graph."""
        costs = self.task_costs.values()
        return Cost(
            events=sum(cost.events for cost in costs),
            computed=sum(cost.computed for cost in costs),
            cache_hits=sum(cost.cache_hits for cost in costs),
            worker_seconds=sum(cost.worker_seconds for cost in costs),
        )


TaskRunner = Callable[[Sequence[Task]], Iterator[Any]]
"""A function that executes task graphs and yields their values in order, with only a few in memory at a time."""


def hash_json(data: Any) -> str:
    """Return the SHA-256 digest, in hexadecimal, of `data` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def execute_task(task: Task, cache: Cache, *inputs: TaskResult) -> TaskResult:
    """Return the result of `task`, from `cache` if it is there. `inputs` are the results of the task's `needs`.

    If one of `inputs` is a failed check, the task is skipped and that check becomes its value.
    """
    start_time = time.perf_counter()
    task_costs: dict[str, Cost] = {}
    for result in inputs:
        task_costs |= result.task_costs
    for result in inputs:
        if result.failed_check:
            return TaskResult(result.failed_check, None, task_costs)

    compute_value = partial(task.function, *(result.value for result in inputs))
    key = _compute_cache_key(task, cache.scope, inputs)
    if key is None:
        value, is_hit = compute_value(), False
    else:
        value, is_hit = cache.get_or_compute(key, compute_value)

    is_counted = key is not None and task.is_chunk
    task_costs[uuid.uuid4().hex] = Cost(
        events=task.events,
        computed=int(is_counted and not is_hit),
        cache_hits=int(is_counted and is_hit),
        worker_seconds=time.perf_counter() - start_time,
    )
    return TaskResult(value, key, task_costs)


def _compute_cache_key(task: Task, scope: str, inputs: Sequence[TaskResult]) -> str | None:
    """Return None if `task` is not cacheable. An input is represented by its cache key, or else by its content."""
    is_scoped = task.runs_user_code and not task.is_shared
    if task.identity is None or (is_scoped and not scope):
        return None
    import joblib

    input_digests = [result.key or joblib.hash(result.value) for result in inputs]
    key_parts = [task.name, task.identity, input_digests]
    if is_scoped:
        key_parts.append(scope)
    return hash_json(key_parts)


def execute_graph(task: Task, cache: Cache) -> TaskResult:
    """Execute `task` and its dependencies one at a time in this process, with `cache`, and return its result."""
    return task.reduce_graph(lambda node, inputs: execute_task(node, cache, *inputs))


def run_serially(tasks: Sequence[Task]) -> Iterator[Any]:
    """Yield the value of each of `tasks`. This is the `TaskRunner` that uses this process and the default cache."""
    return (execute_graph(task, Cache()).value for task in tasks)
