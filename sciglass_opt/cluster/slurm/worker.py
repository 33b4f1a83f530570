"""The Dask worker inside a SLURM job, which retires before the job's walltime (its time limit) is reached."""

import os
import time
from collections import defaultdict
from typing import Any, override

from dask.typing import Key
from dask.utils import key_split
from distributed.core import Status
from distributed.worker_state_machine import ExecuteFailureEvent, ExecuteSuccessEvent, StateMachineEvent
from tornado.ioloop import PeriodicCallback

from sciglass_opt.cluster.tls import TlsWorker
from sciglass_opt.core.backoff import Backoff
from sciglass_opt.core.errors import UserError

DEADLINE_VARIABLE = "SCIGLASS_OPT_DEADLINE"
"""The environment variable with the Unix time by which the worker must have exited. The job script sets it."""
_DURATION_SAFETY_FACTOR = 2
_INITIAL_BACKOFF_S = 5
_MAX_BACKOFF_S = 60
_RETIREMENT_CHECK_INTERVAL_MS = 500


class SlurmWorker(TlsWorker):
    """A worker that accepts no further task once twice its slowest task would not fit before the deadline.

    Dask's own `lifetime` option would discard the running task instead.

    After a failed task, the worker accepts no task for 5 to 60 s. A faulty node fails each task at once, and would
    otherwise use up all attempts at that task. A `UserError` causes no backoff if a task of the same name has
    succeeded on this worker, since the design is then its cause.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        self._job_deadline = float(os.environ[DEADLINE_VARIABLE])
        if time.time() > self._job_deadline:
            raise RuntimeError("worker start-up exceeded cluster.walltime; raise cluster.walltime")
        self._max_task_duration_s = 0.0
        self._backoff_until = 0.0
        self._backoffs_by_task_name: dict[str, Backoff] = defaultdict(
            lambda: Backoff(_INITIAL_BACKOFF_S, _MAX_BACKOFF_S)
        )
        self._successful_task_names: set[str] = set()
        super().__init__(*args, **options)
        self.periodic_callbacks["retire"] = PeriodicCallback(self._retire_if_due, _RETIREMENT_CHECK_INTERVAL_MS)

    @override
    async def execute(self, key: Key, *, stimulus_id: str) -> StateMachineEvent:
        start_time = time.time()
        outcome: StateMachineEvent = await super().execute(key, stimulus_id=stimulus_id)
        task_name = key_split(key)
        backoff = self._backoffs_by_task_name[task_name]
        if isinstance(outcome, ExecuteSuccessEvent):
            self._max_task_duration_s = max(self._max_task_duration_s, time.time() - start_time)
            self._successful_task_names.add(task_name)
            backoff.reset_failures()
        elif isinstance(outcome, ExecuteFailureEvent) and not self._is_design_failure(task_name, outcome):
            self._backoff_until = time.time() + backoff.record_failure()
        # The status must change before the scheduler learns the outcome and sends the next task.
        self._update_status()
        return outcome

    def _is_design_failure(self, task_name: str, failure: ExecuteFailureEvent) -> bool:
        is_user_error = failure.exception_text.startswith(f"{UserError.__name__}(")
        return is_user_error and task_name in self._successful_task_names

    def _is_deadline_near(self) -> bool:
        return time.time() + _DURATION_SAFETY_FACTOR * self._max_task_duration_s > self._job_deadline

    def _update_status(self) -> None:
        """Set Dask's status to `paused`, in which the scheduler sends no task, or back to `running`."""
        is_unavailable = self._is_deadline_near() or time.time() < self._backoff_until
        target_status = Status.paused if is_unavailable else Status.running
        if self.status in (Status.running, Status.paused) and self.status != target_status:
            self.status = target_status

    async def _retire_if_due(self) -> None:
        self._update_status()
        if not self._is_deadline_near():
            return
        if not self.state.executing:
            await self.close_gracefully(reason="the job's walltime is near")
        elif time.time() > self._job_deadline:
            # An abrupt close counts against the task's limit of lost workers. No job may be long enough for the task.
            await self.close(executor_wait=False, reason="a task exceeded the job's walltime; raise cluster.walltime")
