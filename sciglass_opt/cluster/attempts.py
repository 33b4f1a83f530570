"""One attempt at a pickled task, and the rules for repeating failed attempts. All kinds of workers share them."""

import pickle
from collections.abc import Callable

import cloudpickle

from sciglass_opt.core.console import log_message
from sciglass_opt.core.disk import DiskFullRetryPolicy
from sciglass_opt.core.errors import InfrastructureError, SourceChangedError, UserError
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.execution.tasks import execute_task

MAX_ATTEMPT_COUNT = 3
"""The number of attempts at a task that raises an exception or crashes."""


class TaskAttempt:
    """One execution of a task in this process."""

    def __init__(self, payload: bytes, pickled_inputs: list[bytes]) -> None:
        """Take a `TaskRequest.payload`, and the pickled results of its dependencies. `run_task` empties that list."""
        self._payload = payload
        self._pickled_inputs = pickled_inputs
        self._runs_user_code = False

    def run_task(self, on_start: Callable[[], None] = lambda: None) -> bytes:
        """Unpickle the task, call `on_start`, run the task, and return its pickled `TaskResult`.

        Any exception of the task propagates. Pass it to `convert_error`.
        """
        task, cache = pickle.loads(self._payload)
        inputs = []
        # Inputs can be large, so each pickle is freed as soon as it is loaded.
        while self._pickled_inputs:
            inputs.append(pickle.loads(self._pickled_inputs.pop(0)))
        self._runs_user_code = task.runs_user_code
        on_start()
        pickled_result: bytes = cloudpickle.dumps(execute_task(task, cache, *inputs))
        return pickled_result

    def convert_error(self, error: BaseException) -> UserError | InfrastructureError:
        """Classify an `error` of `run_task`, and remove the credentials of this process's environment from its text."""
        for error_type in (SourceChangedError, UserError, InfrastructureError):
            if isinstance(error, error_type):
                return error_type(redact_secrets(str(error)))
        message = redact_secrets(f"{type(error).__name__}: {error}".removesuffix(": "))
        if self._runs_user_code and not isinstance(error, OSError | MemoryError):
            return UserError(f"your code raised {message}")
        return InfrastructureError(message)


class DiskFullHandler:
    """Decides whether a failed graph is resubmitted because a disk is full, and logs each full disk once.

    Attributes:
        retry_delay_s: The time to wait before resubmitting a graph.
    """

    def __init__(self, retry_delay_s: float) -> None:
        self.retry_delay_s = retry_delay_s
        self._has_logged = False

    def should_retry(self, error: Exception, policy: DiskFullRetryPolicy) -> bool:
        """Return whether to resubmit the graph that failed with `error`. `policy` holds that graph's time limit."""
        if not policy.should_retry(error):
            return False
        if not self._has_logged:
            first_line = str(error).splitlines()[0]
            log_message(f"A disk is full; waiting up to an hour for free space. {first_line}")
        self._has_logged = True
        return True

    def record_success(self) -> None:
        """Record that a graph has succeeded, so that the next full disk is logged again."""
        self._has_logged = False
