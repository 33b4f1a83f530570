"""Detecting stragglers: running trials that are overdue, and that the search should stop waiting for.

A trial is the evaluation of one design. It is overdue in either of two cases:

- Idle timeout: a worker has had no task for too long, because the next proposal depends on the running trials.
- Overtaking: a trial that started later ended too long ago. This applies only in steady-state mode, in which the
  optimiser proposes designs as results arrive. In generational mode, it waits for a complete generation.

Both timeouts are a multiple of the median duration of a trial, with a lower limit.
"""

import math
import statistics
from collections import deque
from collections.abc import Iterable

from sciglass_opt.evaluation.trials import ORIGIN_COPIED, Trial
from sciglass_opt.optimizers import OptimizerSettings

FIRST_TRIAL_IDLE_TIMEOUT_S = 30.0
STEADY_STATE_MIN_IDLE_TIMEOUT_S = 2.0
GENERATIONAL_MIN_IDLE_TIMEOUT_S = 30.0
"""Longer than in steady state, since a generation that stops waiting makes the search depend on timing."""
_TIMEOUT_IN_MEDIAN_DURATIONS = 3
_MAX_DURATION_SAMPLE_COUNT = 100


class StragglerDetector:
    """Compares waiting times with the median duration of a trial. Every `now` is in seconds on a monotonic clock."""

    def __init__(self, settings: OptimizerSettings, earlier_trials: Iterable[Trial] = ()) -> None:
        """Take the mode from `settings`, and the first durations from the `earlier_trials` of previous runs."""
        self._settings = settings
        self._durations_s: deque[float] = deque(maxlen=_MAX_DURATION_SAMPLE_COUNT)
        self._has_ended_trial = False
        self._idle_since: float | None = None
        # By trial number, when a trial that was started later first ended. From then on it is not merely queued.
        self._overtaken_since: dict[int, float] = {}
        for trial in earlier_trials:
            if trial.state == "measured" and trial.origin != ORIGIN_COPIED:
                self.add_trial(trial, running_trials=(), now=0.0)

    def add_trial(self, trial: Trial, running_trials: Iterable[Trial], now: float) -> None:
        """Record that `trial` has ended at the time `now`, before all of `running_trials`."""
        self._overtaken_since.pop(trial.number, None)
        for running_trial in running_trials:
            if running_trial.start_time < trial.start_time:
                self._overtaken_since.setdefault(running_trial.number, now)
        self._has_ended_trial = True
        self._idle_since = None
        # Failures and cache hits end sooner than a computed trial does, so they would bias the median.
        if trial.state == "measured" and trial.end_time and trial.cost.cache_hits <= trial.cost.computed:
            # Both are upper limits: wall time includes the queue, and worker time adds up tasks that ran in parallel.
            wall_time_s = trial.end_time - trial.start_time
            self._durations_s.append(min(wall_time_s, trial.cost.worker_seconds))

    def find_overtaken_trials(self, now: float) -> list[int]:
        """Return the numbers of the trials that are overdue at the time `now` because a later one overtook them."""
        if not (self._settings.is_steady_state and self._durations_s and self._overtaken_since):
            return []
        timeout_s = self._compute_timeout_s()
        return [number for number, since in self._overtaken_since.items() if now - since >= timeout_s]

    def has_idled_too_long(self, now: float, is_idle: bool, awaits_first_trial: bool) -> bool:
        """Return whether the idle timeout has expired, so that all running trials are overdue. If so, restart it.

        Args:
            now: The current time.
            is_idle: Whether a worker has no task, and would get one if the running trials had ended.
            awaits_first_trial: Whether the wait is for `Evaluator.first_trial_alone`, and not for the optimiser.
        """
        if not is_idle:
            self._idle_since = None
            return False
        if self._idle_since is None:
            self._idle_since = now
        timeout_s = FIRST_TRIAL_IDLE_TIMEOUT_S if awaits_first_trial else self._compute_timeout_s()
        if now - self._idle_since < timeout_s:
            return False
        self._idle_since = None
        return True

    def _compute_timeout_s(self) -> float:
        if self._settings.is_strictly_generational or not self._has_ended_trial:
            return math.inf
        is_steady_state = self._settings.is_steady_state
        if not self._durations_s:
            return FIRST_TRIAL_IDLE_TIMEOUT_S if is_steady_state else math.inf
        min_timeout_s = STEADY_STATE_MIN_IDLE_TIMEOUT_S if is_steady_state else GENERATIONAL_MIN_IDLE_TIMEOUT_S
        return max(_TIMEOUT_IN_MEDIAN_DURATIONS * statistics.median(self._durations_s), min_timeout_s)
