"""The search loop: ask the optimiser for a design, check it, send it to the workers, and tell the optimiser the result.

A trial is the evaluation of one design. It is pending while it runs, and ends as measured, invalid or failed. The
reference trial measures the evaluator's existing design, with which all others are compared. The loop uses two terms:

- The backlog holds the trials that start before the optimiser is asked again, such as those that were still pending
  when the previous run of the campaign stopped.
- A blocker is the reason why no trial can start at the moment. The search ends when there is a blocker and no trial is
  running, and the blocker is then the reason that the user sees.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, ORIGIN_USER, Trial
from sciglass_opt.execution.tasks import Task
from sciglass_opt.optimizers import Problem, check_searchable, create_optimizer
from sciglass_opt.storage.records import PosteriorRecord

from .cross_validation import CrossValidator
from .deadline import Deadline
from .failures import FailureMonitor, clear_systematic_failures, create_failure_error, needs_retry
from .recorder import TrialRecorder
from .stragglers import StragglerDetector
from .trial_graph import build_trial_graph

MAX_CONSECUTIVE_INVALID_DESIGNS = 50_000
"""The limit on designs in a row that fail the check in the driver's process."""
MAX_CONSECUTIVE_WORKER_REJECTIONS = 200
"""The limit on designs in a row that pass that check, but that a task on a worker reports as invalid."""
_POLL_INTERVAL_S = 0.1
_MIN_SLOW_ASK_DURATION_S = 0.05
_SLOW_ASK_SAMPLE_COUNT = 8

_TRIAL_BUDGET_REACHED = "budget.trials is reached"
_EVENT_BUDGET_REACHED = "another design would exceed budget.events"
_TIME_BUDGET_REACHED = "budget.wall_hours is reached"
_AWAITING_FIRST_TRIAL = "the first trial runs alone"
_NO_PROPOSAL = "the optimiser finds no valid design that is not tried yet"


class SearchLoop:
    """The search of one run of a campaign.

    The optimiser runs on the calling thread, where one `ask` can take minutes. The loop therefore submits enough trials
    in advance to keep the workers busy for as long as the slowest recent `ask` took.
    """

    def __init__(
        self,
        campaign: Campaign,
        problem: Problem,
        recorder: TrialRecorder,
        executor: TaskExecutor,
        reference: Trial | None,
        deadline: Deadline,
    ) -> None:
        """Create the optimiser, and restore its state by telling it all trials of earlier runs.

        Args:
            campaign: The campaign's settings.
            problem: What the optimiser searches.
            recorder: Writes trials to the journal, which also holds the trials of earlier runs.
            executor: Runs trials on the workers.
            reference: The pending reference trial, or None if the evaluator has no reference design.
            deadline: The time at which the search stops, unless the reference trial is still running.

        Raises:
            UserError: The search space has no valid design that an optimiser could propose.
        """
        self._campaign = campaign
        self._recorder = recorder
        self._executor = executor
        self._deadline = deadline
        self._space = campaign.space()
        self._history = history = recorder.journal.history
        # In the order of their latest records, so that the trial which failed first is retried first.
        earlier_trials = clear_systematic_failures(list(history.trials.values()))

        start_designs = [
            trial.design for trial in history.list_trials() if trial.origin in (ORIGIN_USER, ORIGIN_COPIED)
        ]
        self._should_tell_reference = False
        if reference and not self._space.find_violation(reference.design):
            start_designs.insert(0, reference.design)
            self._should_tell_reference = campaign.optimizer.start_from_reference
        problem = replace(problem, start_designs=start_designs, can_replicate=campaign.evaluator.can_replicate())
        self._optimizer = create_optimizer(problem, campaign.optimizer)
        self._slow_ask_durations_s = deque([self._optimizer.first_ask_duration_s], maxlen=_SLOW_ASK_SAMPLE_COUNT)

        self._backlog = _build_backlog(earlier_trials, reference)
        self._next_trial_number = max(history.trials, default=-1 if reference is None else 0) + 1
        self._running_trials: dict[int, Trial] = {}
        self._overdue_numbers: set[int] = set()
        self._consecutive_invalid_count = 0
        self._worker_rejection_reasons: list[str] = []
        self._awaits_reference = reference is not None and history.reference_trial is None
        self._awaits_first_result = campaign.evaluator.first_trial_alone and not history.list_measured_trials()
        self._cross_validator = CrossValidator(self._optimizer, recorder.journal)
        self._failure_monitor = FailureMonitor(earlier_trials)
        self._straggler_detector = StragglerDetector(campaign.optimizer, earlier_trials)

        # A trial uses the budget from its submission on, and returns its part if it ends without metrics.
        budgeted_trials = [trial for trial in earlier_trials if trial.counts_toward_budget]
        self._remaining_trial_count = campaign.budget.trials - len(budgeted_trials)
        self._used_event_count = sum(trial.cost.events for trial in budgeted_trials)

        pending_count = sum(trial.state == "pending" for trial in self._backlog)
        if pending_count < self._remaining_trial_count:
            check_searchable(problem, earlier_trials)
        for trial in sorted(earlier_trials, key=lambda trial: trial.number):
            self._tell_optimizer(trial)

    def run_search(self) -> str:
        """Search until a limit is reached, store the optimiser's posterior, and return a description of that limit.

        Raises:
            UserError: The user's code fails on the reference or on too many trials in a row, or no design was measured.
            InfrastructureError: The workers fail in the same manner, or are lost.
        """
        stop_reason = self._run_until_blocked()
        if not self._history.posterior_predictions:
            predictions = self._optimizer.predict_observed_trials()
            if predictions:
                measured_count = len(self._history.list_measured_trials())
                self._recorder.journal.append(
                    PosteriorRecord(time=time.time(), measured_count=measured_count, predictions=predictions)
                )
        return stop_reason

    def _run_until_blocked(self) -> str:
        blocker = ""
        timeout_s = 0.0
        while True:
            self._executor.check_workers()
            # Any trial that ends or becomes overdue may remove the blocker, so the next start is attempted again.
            for trial in self._recorder.collect_ended_trials(timeout_s):
                self._process_ended_trial(trial)
                blocker = ""
            if self._deadline.is_expired and not self._awaits_reference:
                return _TIME_BUDGET_REACHED
            if self._release_stragglers(blocker):
                blocker = ""
            timeout_s = 0.0

            if not blocker and self._executor.has_capacity(max(self._slow_ask_durations_s)):
                self._executor.unsubmitted_count = 0
                blocker = self._start_next_trial()
                continue
            # No trial can start now. The SLURM autoscaler adds jobs for the trials that wait only for capacity.
            self._executor.unsubmitted_count = 0 if blocker else self._remaining_trial_count
            if self._cross_validator.run_next_fold():
                continue
            if blocker and not self._running_trials:
                self._check_has_result(blocker)
                return blocker
            timeout_s = _POLL_INTERVAL_S

    def _start_next_trial(self) -> str:
        """Submit the next trial, or record it as invalid, and return "". If it cannot start, return the blocker."""
        while self._backlog and self._failure_monitor.should_skip_retry(self._backlog[0]):
            self._backlog.popleft()
        blocker = self._find_blocker()
        if blocker:
            return blocker
        if not self._backlog:
            proposed_trial = self._ask_optimizer()
            if proposed_trial is None:
                return _NO_PROPOSAL
            self._backlog.append(proposed_trial)

        # A retried trial still holds the details of its failure.
        trial = replace(self._backlog[0], state="pending", reason="", failure_cause="unknown", end_time=None)
        # The reference design is measured for comparison even if it violates a constraint.
        check_designs = self._campaign.evaluator.check if trial.origin == "reference" else self._space.check
        [check_result] = check_designs([trial.design])
        trial = replace(trial, margin=check_result.margin, start_time=time.time())
        if check_result.valid:
            blocker = self._submit_trial(trial)
            if blocker:
                return blocker
            self._consecutive_invalid_count = 0
        else:
            self._record_trial(replace(trial, state="invalid", reason=check_result.reason, end_time=trial.start_time))
            self._consecutive_invalid_count += 1
        self._backlog.popleft()
        return ""

    def _find_blocker(self) -> str:
        """Return a blocker that applies whatever the next design is, or "" if there is none."""
        if self._remaining_trial_count <= 0 and not self._backlog:
            return _TRIAL_BUDGET_REACHED
        if self._consecutive_invalid_count >= MAX_CONSECUTIVE_INVALID_DESIGNS:
            return f"the last {MAX_CONSECUTIVE_INVALID_DESIGNS} designs were all invalid"
        reasons = self._worker_rejection_reasons
        if len(reasons) >= MAX_CONSECUTIVE_WORKER_REJECTIONS:
            return f"the workers rejected the last {len(reasons)} designs as invalid. The last: {reasons[-1]}"
        if self._awaits_first_result and self._running_trials:
            return _AWAITING_FIRST_TRIAL
        return ""

    def _ask_optimizer(self) -> Trial | None:
        """Return a new trial with the optimiser's next design, or None if it has none at the moment."""
        start_time = time.perf_counter()
        proposal = self._optimizer.ask(self._executor.get_free_capacity())
        if proposal is None:
            return None
        duration_s = time.perf_counter() - start_time
        if duration_s > _MIN_SLOW_ASK_DURATION_S:
            self._slow_ask_durations_s.append(duration_s)
        # Every field of a proposal is a field of `Trial`.
        trial = Trial(self._next_trial_number, **vars(proposal), optimizer_seconds=duration_s)
        self._next_trial_number += 1
        return trial

    def _submit_trial(self, trial: Trial) -> str:
        """Send the valid `trial` to the workers and return "", or return the budget that it would exceed."""
        is_reference = trial.origin == "reference"
        if self._remaining_trial_count <= 0 and not is_reference:
            return _TRIAL_BUDGET_REACHED
        graph = self._build_graph(trial, trial.repeats)
        event_count = graph.count_events()
        if trial.extends is not None:
            # The trial adds events to an earlier trial of the same design, whose events come from the cache.
            event_count -= self._build_graph(trial, trial.repeats - 1).count_events()
        event_budget = self._campaign.budget.events
        if event_budget and self._used_event_count + event_count > event_budget and not is_reference:
            return _EVENT_BUDGET_REACHED

        trial = replace(trial, cost=replace(trial.cost, events=event_count))
        self._remaining_trial_count -= 1
        self._used_event_count += event_count
        self._record_trial(trial)
        result_future = self._executor.submit_graph(graph, self._remaining_trial_count, label=trial.label)
        self._recorder.record_when_done(trial, result_future)
        self._running_trials[trial.number] = trial
        self._failure_monitor.add_trial(trial)
        return ""

    def _build_graph(self, trial: Trial, repeat_count: int) -> Task:
        return build_trial_graph(self._campaign.evaluator, trial.design, self._campaign.seed, repeat_count)

    def _process_ended_trial(self, trial: Trial) -> None:
        del self._running_trials[trial.number]
        self._tell_optimizer(trial)
        self._straggler_detector.add_trial(trial, self._running_trials.values(), time.monotonic())
        self._failure_monitor.add_trial(trial)
        if trial.state == "measured":
            self._awaits_first_result = False
            self._worker_rejection_reasons.clear()
            if trial.origin == "reference":
                self._awaits_reference = False
        else:
            self._remaining_trial_count += 1
            self._used_event_count -= trial.cost.events
            if trial.state == "invalid":
                self._worker_rejection_reasons.append(trial.reason)

    def _release_stragglers(self, blocker: str) -> bool:
        """Stop waiting for overdue trials, and return whether that may have removed `blocker`.

        The optimiser is told that they have failed. They keep running, and it is told again when their results arrive.
        """
        now = time.monotonic()
        is_idle = blocker in (_AWAITING_FIRST_TRIAL, _NO_PROPOSAL) and self._executor.has_idle_slot()
        is_stalled = self._straggler_detector.has_idled_too_long(now, is_idle, blocker == _AWAITING_FIRST_TRIAL)
        if is_stalled and self._awaits_first_result:
            self._awaits_first_result = False
            return True
        overdue_numbers = self._running_trials if is_stalled else self._straggler_detector.find_overtaken_trials(now)
        newly_overdue_numbers = set(overdue_numbers) - self._overdue_numbers
        self._overdue_numbers |= newly_overdue_numbers
        for number in sorted(newly_overdue_numbers):
            trial = self._running_trials[number]
            self._tell_optimizer(replace(trial, state="failed", failure_cause="design"))
            if not self._campaign.optimizer.is_steady_state:
                log_message(
                    f"{trial.label} is overdue. The optimiser continues without it, so later trials depend on timing"
                )
        return bool(newly_overdue_numbers)

    def _check_has_result(self, blocker: str) -> None:
        """Raise an error if `blocker` ends the search before its budget, with no result besides the reference."""
        if blocker in (_TRIAL_BUDGET_REACHED, _EVENT_BUDGET_REACHED):
            return
        trials = [trial for trial in self._history.trials.values() if trial.origin != "reference"]
        if any(trial.state == "measured" for trial in trials):
            return
        failed_trials = [trial for trial in trials if trial.state == "failed"]
        if failed_trials:
            raise create_failure_error(failed_trials[-1], "the search has measured no design. The last failure")
        raise UserError(
            f"the search has measured no design: {blocker}. Relax the conditions on a design, or set the bounds in "
            "[parameters] to the valid designs"
        )

    def _record_trial(self, trial: Trial) -> None:
        self._recorder.record_trial(trial)
        self._tell_optimizer(trial)

    def _tell_optimizer(self, trial: Trial) -> None:
        if trial.origin != "reference" or self._should_tell_reference:
            self._optimizer.tell(trial)


def _build_backlog(earlier_trials: Sequence[Trial], reference: Trial | None) -> deque[Trial]:
    """Return the trials that start before any new one: the reference, the pending ones, then the retries.

    Designs from `optimizer.start_from` are the last of the pending ones. When a release requires all trials to be
    measured again, the copied trials become such designs, and must not displace the campaign's own from the budget.
    """
    pending_trials = [trial for trial in earlier_trials if trial.state == "pending"]
    pending_trials.sort(key=lambda trial: (trial.origin == ORIGIN_USER, trial.number))
    backlog = [*pending_trials, *filter(needs_retry, earlier_trials)]
    if reference is not None and all(trial.number != reference.number for trial in earlier_trials):
        backlog.append(reference)
    return deque(sorted(backlog, key=lambda trial: trial.origin != "reference"))
