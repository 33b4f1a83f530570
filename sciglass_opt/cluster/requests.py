"""Conversion of tasks to requests, the pickled form in which every kind of worker receives them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cloudpickle

from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task

from .settings import DEFAULT_TASK_TIMEOUT_S


@dataclass(frozen=True)
class TaskRequest:
    """One task without its dependencies, whose results the worker passes as inputs.

    Attributes:
        token: A hash that is equal for equal tasks, even if their pickles differ.
        description: The task's name in progress messages, such as `task "function" of trial 3`.
        name: The task's name in error messages.
        payload: The pickled pair of the `Task` and the `Cache`.
        runs_user_code: Whether the task calls the user's code, so that a crash is a `UserError`.
        timeout_s: The run time after which the task is killed.
        is_timeout_strict: Whether `timeout_s` also applies while the task waits for a program with its own timeout.
        topic: The Dask event topic on which the worker reports that the task is still running.
    """

    token: str
    description: str
    name: str
    payload: bytes = field(repr=False)
    runs_user_code: bool
    timeout_s: float
    is_timeout_strict: bool
    topic: str

    def __dask_tokenize__(self) -> str:
        return self.token


@dataclass(frozen=True)
class RequestOptions:
    """The values that the requests for all tasks of one graph share.

    Attributes:
        cache: The cache in which the tasks look up and store their results.
        timeout_s: The value of `cluster.task_timeout_s`.
        graph_label: The graph's name in progress messages, such as "trial 3". It may be empty.
        topic: The Dask event topic for reports on running tasks.
    """

    cache: Cache
    timeout_s: float
    graph_label: str
    topic: str = ""

    def build_request(self, task: Task) -> TaskRequest:
        """Pickle `task`, without its dependencies, and return its request."""
        from dask.tokenize import tokenize

        task_and_cache = (replace(task, needs=()), self.cache)
        label_suffix = f" of {self.graph_label}" if self.graph_label else ""
        return TaskRequest(
            token=tokenize(task_and_cache, self.timeout_s),
            description=f'task "{task.name}"{label_suffix}',
            name=task.name,
            payload=cloudpickle.dumps(task_and_cache),
            runs_user_code=task.runs_user_code,
            timeout_s=self.timeout_s,
            is_timeout_strict=task.runs_user_code and self.timeout_s != DEFAULT_TASK_TIMEOUT_S,
            topic=self.topic,
        )


def compute_task_key(name: str, argument: object, input_keys: Sequence[str]) -> str:
    """Return a key that starts with `name`, and is equal for tasks with an equal `argument` and equal `input_keys`.

    Workers run tasks with equal keys once, so a chunk of events that several designs share is simulated once.
    """
    from dask.tokenize import tokenize

    return f"{name}-{tokenize(argument, input_keys)}"
