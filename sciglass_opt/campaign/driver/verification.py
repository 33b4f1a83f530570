"""Running a campaign's verification on its workers, and storing the result in its journal.

The best of many noisy trials is biased towards good values. Verification therefore measures the best designs (the
finalists) and the reference design again with new seeds. The statistical tests are in `sciglass_opt.verification`.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Curve
from sciglass_opt.evaluation.trials import Trial, drop_superseded_trials
from sciglass_opt.execution.tasks import Task, TaskResult
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_writer import Journal
from sciglass_opt.storage.records import VerificationRecord
from sciglass_opt.verification import Finalist, FinalistSampler, Verification, select_finalists, verify_finalists

from .deadline import Deadline


def verify_campaign(campaign: Campaign, journal: Journal, executor: TaskExecutor, deadline: Deadline) -> None:
    """Verify the finalists of `campaign` on `executor`, and append the result to `journal`.

    Nothing is done if `verification.finalists` is 0, if only the reference design is measured, or if the journal has a
    current verification with the same settings.

    Raises:
        DeadlineExceededError: `deadline` passed before the verification ended. Nothing is appended.
    """
    history = journal.history
    settings = campaign.verification.resolve_seed(campaign.seed)
    is_verified = history.verification is not None and history.verification.settings == settings.model_dump()
    if settings.finalists and has_verifiable_trial(history) and not is_verified:
        journal.append(_Verifier(campaign, history, executor, deadline).run_verification())


def has_verifiable_trial(history: History) -> bool:
    """Return whether `history` has a measured trial besides that of the reference design."""
    return any(trial.origin != "reference" for trial in history.list_measured_trials())


def select_finalist_trials(history: History, count: int) -> list[Trial]:
    """Return the `count` best trials of `history`, or as many as there are.

    If the optimiser's model has stored its posterior, the trials are ranked by that, since it has less noise than their
    measurements. Their metrics are then those of the posterior.
    """
    trials = drop_superseded_trials(history.list_measured_trials())
    predictions = history.posterior_predictions
    if predictions:
        trials = [
            replace(trial, metrics=trial.metrics | predictions[trial.number])
            for trial in trials
            if trial.number in predictions
        ]
    reference = history.reference_trial
    if reference:
        # A replicate of the reference design has another origin, and supersedes the reference's trial.
        trials = [replace(trial, origin="reference") if trial.design == reference.design else trial for trial in trials]
    return select_finalists(trials, history.header.objectives, history.header.constraints, count)


class _Verifier:
    """Holds the state of one verification: the worker time so far, and the statistics of each design."""

    def __init__(self, campaign: Campaign, history: History, executor: TaskExecutor, deadline: Deadline) -> None:
        self._campaign = campaign
        self._history = history
        self._executor = executor
        self._deadline = deadline
        # Verification uses the full physics, even if the search uses faster approximations.
        self._evaluator = campaign.evaluator.in_full()
        self._settings = campaign.verification.resolve_seed(campaign.seed)
        self._sampler = FinalistSampler(self._evaluator, self._settings.get_seeds(campaign.seed), self._execute_graphs)
        # By trial number, the multiple of a trial's events with which the design was last measured.
        self._event_factors: dict[int, int] = {}
        self._worker_time_s = 0.0

    def run_verification(self) -> VerificationRecord:
        self._deadline.check_not_expired()
        history = self._history
        trials = select_finalist_trials(history, self._settings.finalists)
        if history.reference_trial:
            reference, *finalists = self._create_finalists([history.reference_trial, *trials])
        else:
            reference, finalists = None, self._create_finalists(trials)
        measured_count = len(history.list_measured_trials())
        verification = verify_finalists(
            reference,
            finalists,
            self._campaign.get_objective_metrics(),
            self._campaign.space().constraints,
            self._settings,
            self._measure_designs,
            candidate_count=measured_count,
            declares_seed=self._evaluator.declares_seed(),
            can_replicate=self._evaluator.can_replicate(),
        )
        earlier_count = len(history.verification_records)
        if verification.winner and verification.fresh_events and earlier_count:
            note = f"This is the campaign's verification {earlier_count + 1}, and the 5% risk applies to each."
            verification = replace(verification, conclusion=f"{verification.conclusion} {note}")
        verification = replace(verification, curves=self._run_studies(verification))
        return VerificationRecord(
            time=time.time(),
            worker_time_s=self._worker_time_s,
            measured_count=measured_count,
            verification=verification,
        )

    def _create_finalists(self, trials: Sequence[Trial]) -> list[Finalist]:
        """Return a `Finalist` for each trial. One that fails the evaluator's `deep_check` is rejected."""
        check_results = self._evaluator.deep_check([trial.design for trial in trials])
        finalists = []
        for trial, check_result in zip(trials, check_results, strict=True):
            rejection = "" if check_result.valid else f"fails the check: {check_result.reason}"
            finalists.append(Finalist(trial.number, trial.label, trial.design, rejected=rejection))
        return finalists

    def _measure_designs(self, finalists: Sequence[Finalist], event_factor: int) -> list[Finalist]:
        labels = ", ".join(finalist.label for finalist in finalists)
        log_message(f"Verifying {labels} with {event_factor} times the events")
        self._event_factors |= {finalist.trial: event_factor for finalist in finalists}
        return self._sampler.measure_designs(finalists, event_factor)

    def _run_studies(self, verification: Verification) -> dict[int, list[Curve]]:
        """Return the report's curves for the reference and the best finalist, by trial number.

        A study is a task that computes such curves. One that fails is logged, and changes no result.
        """
        candidates = (verification.reference, verification.best_finalist)
        finalists = [finalist for finalist in candidates if finalist and finalist.metrics]
        event_factor = min((self._event_factors[finalist.trial] for finalist in finalists), default=1)
        seed = self._sampler.seeds[0]
        studies: list[tuple[Finalist, Task]] = []
        for finalist in finalists:
            studies += [(finalist, task) for task in self._evaluator.studies(finalist.design, seed, event_factor)]
        results = self._execute_graphs([task for _, task in studies], "Studies")

        curves: dict[int, list[Curve]] = {finalist.trial: [] for finalist in finalists}
        for (finalist, task), result in zip(studies, results, strict=True):
            if isinstance(result, UserError):
                log_message(f"The study {task.name} failed for {finalist.label}: {result}")
            elif result.failed_check:
                log_message(f"The study {task.name} failed for {finalist.label}: {result.failed_check.reason}")
            else:
                curves[finalist.trial] += result.value
        return curves

    def _execute_graphs(self, graphs: Sequence[Task], label: str = "Verification") -> list[TaskResult | UserError]:
        if not graphs:
            return []
        results = self._executor.try_execute_graphs(graphs, label, self._deadline.check_not_expired)
        self._worker_time_s += sum(result.cost.worker_seconds for result in results if isinstance(result, TaskResult))
        return results
