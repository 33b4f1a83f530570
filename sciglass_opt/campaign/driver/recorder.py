"""Writing the result of each trial to the campaign's journal as soon as it arrives.

The search loop can be blocked for minutes while the optimiser fits a model. Results are therefore recorded on a
separate thread, and the loop collects them afterwards.
"""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Self

from sciglass_opt.cluster import SchedulerLostError
from sciglass_opt.core.errors import InfrastructureError, SourceChangedError, UserError
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.execution.tasks import TaskResult
from sciglass_opt.storage.journal_writer import Journal
from sciglass_opt.storage.records import TrialRecord


class TrialRecorder:
    """A context manager that owns the recording thread. A trial that ends after the `with` block stays pending."""

    def __init__(self, journal: Journal, listeners: Sequence[Callable[[Trial], None]]) -> None:
        """Record in `journal`, and then pass each trial to all `listeners`, which are never called concurrently."""
        self.journal = journal
        self._listeners = listeners
        self._listener_lock = threading.Lock()
        self._thread_pool = ThreadPoolExecutor(max_workers=1, thread_name_prefix="recorder")
        self._recorded_futures: queue.SimpleQueue[Future[Trial]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if error_type:
            # The thread may be waiting for free disk space, which would block the shutdown.
            self.journal.stop_event.set()
        self._thread_pool.shutdown()

    def record_trial(self, trial: Trial) -> None:
        """Append the current state of `trial` to the journal on the calling thread, and notify the listeners."""
        # A lost record of a pending or invalid trial can be recomputed without simulation, so it is not synced.
        self.journal.append(TrialRecord(time=time.time(), trial=trial), sync=trial.state in ("measured", "failed"))
        with self._listener_lock:
            for listener in self._listeners:
                listener(trial)

    def record_when_done(self, trial: Trial, result_future: Future[TaskResult]) -> None:
        """Record the pending `trial` as measured, invalid or failed as soon as `result_future` is done.

        If it is done already, as with `cluster.kind = "in-process"`, the trial is recorded before this call returns.
        The optimiser then learns each result before its next proposal, so the search does not depend on timing.
        """
        if result_future.done():
            recorded_future = self._thread_pool.submit(self._record_result, trial, result_future)
            wait([recorded_future])
            self._recorded_futures.put(recorded_future)
        else:
            result_future.add_done_callback(partial(self._record_in_background, trial))

    def collect_ended_trials(self, timeout_s: float) -> Iterator[Trial]:
        """Yield the trials that the thread has recorded since the last call. Wait up to `timeout_s` for the first.

        Raises:
            SchedulerLostError, SourceChangedError: A trial ended in that error, and stays pending.
            OSError, InfrastructureError: The journal could not be written.
        """
        with suppress(queue.Empty):
            yield self._recorded_futures.get(timeout=timeout_s).result()
            while True:
                yield self._recorded_futures.get_nowait().result()

    def _record_in_background(self, trial: Trial, result_future: Future[TaskResult]) -> None:
        with suppress(RuntimeError):  # The thread pool has been shut down.
            recorded_future = self._thread_pool.submit(self._record_result, trial, result_future)
            recorded_future.add_done_callback(self._recorded_futures.put)

    def _record_result(self, trial: Trial, result_future: Future[TaskResult]) -> Trial:
        ended_trial = replace(_apply_result(trial, result_future), end_time=time.time())
        self.record_trial(ended_trial)
        return ended_trial


def _apply_result(trial: Trial, result_future: Future[TaskResult]) -> Trial:
    """Return the pending `trial` in the state that follows from the result or the error in `result_future`."""
    try:
        result = result_future.result()
        if result.failed_check and trial.origin == "reference":
            raise UserError(result.failed_check.reason)
    except SchedulerLostError, SourceChangedError:
        # These errors are independent of the design, so the trial stays pending.
        raise
    except UserError as error:
        return replace(trial, state="failed", reason=redact_secrets(str(error)), failure_cause="design")
    except InfrastructureError as error:
        return replace(trial, state="failed", reason=redact_secrets(str(error)), failure_cause="infrastructure")

    # A trial that adds events to an earlier one is charged only for the added events.
    cost = replace(result.cost, events=trial.cost.events)
    failed_check = result.failed_check
    if failed_check:
        return replace(trial, cost=cost, state="invalid", margin=failed_check.margin, reason=failed_check.reason)
    return replace(trial, cost=cost, state="measured", metrics=result.value)
