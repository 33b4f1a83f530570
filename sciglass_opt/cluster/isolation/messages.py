"""The messages about a task that pass from the child process that runs it to the Dask worker, and on to the driver.

Results stay pickled in transit, so the Dask worker never imports the modules that they refer to.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskStarted:
    """The task is unpickled and running, or has begun to wait for an external program.

    Attributes:
        program_timeout_s: The timeout of that program, or 0 in the task's first message.
    """

    program_timeout_s: float = 0.0


@dataclass(frozen=True)
class TaskFinished:
    """The task has returned or raised an exception.

    Attributes:
        outcome: The pickled `TaskResult`, or a `UserError` or an `InfrastructureError`.
        traceback_text: The traceback of the exception, or an empty string.
        has_children: Whether the process that ran the task still has running child processes.
    """

    outcome: bytes | Exception
    traceback_text: str
    has_children: bool


@dataclass(frozen=True)
class TaskTimeout:
    """The result of a task that timed out, and of its dependents. It is no exception, since Dask would retry one.

    Attributes:
        message: The text of the `UserError` that the driver raises for it.
    """

    message: str
