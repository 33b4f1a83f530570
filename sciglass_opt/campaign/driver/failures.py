"""The policy for failed trials: which ones a resumed campaign retries, and how many in a row stop a run.

A trial is the evaluation of one design, and a run is one execution of the campaign. A trial's `failure_cause` is
`design` if the user's code raised, returned NaN or timed out, `infrastructure` if a worker or the simulator failed, and
`unknown` if it was not stored. A streak is a sequence of failed trials with no measured or pending trial between them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.evaluation.trials import Trial

MAX_CONSECUTIVE_FAILURES = 25
MAX_INITIAL_INFRASTRUCTURE_FAILURES = 5
"""The limit on a streak of infrastructure failures while only the reference design is measured."""
MAX_CONSECUTIVE_FAILED_RETRIES = 5
# Where designs fail r times as often as they succeed, a streak of 10 r has a probability of about exp(−10).
_EXTRA_FAILURES_PER_ODDS = 10


def create_failure_error(trial: Trial, context: str) -> Exception:
    """Return the error that stops a campaign, with `context` before the reason of the failed `trial`."""
    error_type = UserError if trial.failure_cause == "design" else InfrastructureError
    return error_type(f"{context}: {trial.reason}")


def clear_systematic_failures(trials: Sequence[Trial]) -> list[Trial]:
    """Return `trials`, with an unknown cause for the failures of a final streak that is long enough to stop a run.

    If code fails on every design, as when its data is unreachable, the designs are not the cause, and are retried.
    """
    last_number = _get_last_measured_number(trials)
    streak_numbers = {trial.number for trial in trials if trial.state == "failed" and trial.number > last_number}
    if len(streak_numbers) < _compute_failure_limit(trials):
        return list(trials)
    return [replace(trial, failure_cause="unknown") if trial.number in streak_numbers else trial for trial in trials]


def needs_retry(trial: Trial) -> bool:
    """Return whether `trial` failed in an earlier run, and a resumed campaign runs it again."""
    return trial.state == "failed" and (trial.failure_cause != "design" or trial.origin == "reference")


class FailureMonitor:
    """Stops a run whose code or infrastructure fails on every design.

    Streaks are counted in the order in which trials start. Failures tend to end sooner than measurements, so on many
    workers the order in which trials end has long streaks even if few designs fail.
    """

    def __init__(self, earlier_trials: Sequence[Trial]) -> None:
        """Start with the `earlier_trials` of all previous runs."""
        self._earlier_trials = earlier_trials
        self._retry_numbers = {trial.number for trial in earlier_trials if needs_retry(trial)}
        self._failed_retry_count = 0
        # The trials of this run by number, without the retries, in the order in which they started.
        self._trials: dict[int, Trial] = {}

    def should_skip_retry(self, trial: Trial) -> bool:
        """Return whether `trial` is a retry that is left for a later run, because the previous ones failed again."""
        return trial.number in self._retry_numbers and self._failed_retry_count >= MAX_CONSECUTIVE_FAILED_RETRIES

    def add_trial(self, trial: Trial) -> None:
        """Record that `trial` has started or ended on the workers.

        Raises:
            UserError: The user's code failed on the reference design, or on too many consecutive trials.
            InfrastructureError: The infrastructure failed on the reference design, or on too many consecutive trials.
        """
        if trial.state == "failed" and trial.origin == "reference":
            raise create_failure_error(trial, "the reference design could not be measured")
        if trial.number not in self._retry_numbers:
            self._trials[trial.number] = trial
            if trial.state == "failed":
                self._check_streak(trial)
        elif trial.state == "failed":
            self._failed_retry_count += 1
        elif trial.state != "pending":
            self._failed_retry_count = 0

    def _check_streak(self, failed_trial: Trial) -> None:
        """Raise an error if the streak that contains `failed_trial` has reached its limit."""
        streak = self._find_streak(failed_trial)
        if len(streak) < MAX_INITIAL_INFRASTRUCTURE_FAILURES:
            return
        earlier_trials_by_number = {trial.number: trial for trial in self._earlier_trials}
        all_trials = list((earlier_trials_by_number | self._trials).values())
        has_results = any(trial.state == "measured" and trial.origin != "reference" for trial in all_trials)
        if not has_results and all(trial.failure_cause == "infrastructure" for trial in streak):
            limit = MAX_INITIAL_INFRASTRUCTURE_FAILURES
        else:
            limit = _compute_failure_limit(all_trials)
        if len(streak) >= limit:
            raise create_failure_error(failed_trial, f"{limit} trials failed in a row. The last")

    def _find_streak(self, failed_trial: Trial) -> list[Trial]:
        streak: list[Trial] = []
        for trial in reversed(self._trials.values()):
            if trial.state == "failed":
                streak.append(trial)
            elif trial.state != "invalid":
                if failed_trial in streak:
                    break
                streak = []
        return streak


def _get_last_measured_number(trials: Iterable[Trial]) -> int:
    return max((trial.number for trial in trials if trial.state == "measured"), default=-1)


def _compute_failure_limit(trials: Sequence[Trial]) -> int:
    """Return the length of a streak that stops a run. It grows with the failure rate up to the last measured trial."""
    last_number = _get_last_measured_number(trials)
    failed_count = sum(trial.state == "failed" and trial.number < last_number for trial in trials)
    measured_count = sum(trial.state == "measured" for trial in trials)
    return MAX_CONSECUTIVE_FAILURES + _EXTRA_FAILURES_PER_ODDS * failed_count // max(measured_count, 1)
