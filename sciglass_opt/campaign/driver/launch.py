"""Starting, resuming, extending or verifying a campaign.

A campaign is a search for the best designs of an evaluator, followed by a verification of the best ones (the finalists)
on new events. Its state is the journal in its directory. A run is one call of `run` or `verify`: it locks the
directory, continues from the journal, and appends to it.
"""

import shlex
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sciglass_opt.campaign.config.compatibility import apply_stored_defaults, build_header, check_resumable
from sciglass_opt.campaign.config.loader import CampaignSource, load
from sciglass_opt.campaign.config.reference import create_reference_trial
from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.campaign.results.mlflow_sync import start_mlflow_sync
from sciglass_opt.campaign.results.report import LiveReport, open_live_report, try_write_report
from sciglass_opt.campaign.results.result_files import ResultFiles, check_new_directory
from sciglass_opt.campaign.results.status import CampaignStatus, summarize_history
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import Problem, Region
from sciglass_opt.simulation import end_warm
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.journal_writer import Journal, open_journal
from sciglass_opt.storage.records import INTERRUPTED_REASON, RegionRecord, StopRecord, StopState

from .deadline import Deadline, DeadlineExceededError
from .initial_trials import load_initial_trials
from .job_context import create_job_context
from .loop import SearchLoop
from .progress import open_progress_display
from .recorder import TrialRecorder
from .resume import choose_cache_scope, confirm_first_trial, create_start_records
from .screening import add_low_fidelity_context
from .verification import has_verifiable_trial, verify_campaign


def run(campaign: CampaignSource, folder: Path | str, overrides: Sequence[str] = ()) -> CampaignStatus:
    """Search until the campaign's budget is reached, and then verify its finalists.

    A campaign that `folder` already holds is resumed. Local workers are new Python processes that import the calling
    script, which therefore needs the usual `if __name__ == "__main__":` guard.

    Args:
        campaign: The path of a TOML file, a mapping with the same structure, or a `Campaign`.
        folder: The campaign's directory, which holds all results. It is created if it does not exist.
        overrides: `KEY=VALUE` changes to the campaign's settings, such as `budget.trials=50`.

    Returns:
        The state of the campaign after this run.

    Raises:
        UserError: A setting is invalid or differs from the stored campaign's, another run has locked `folder`, or the
            user's code fails on the reference design or on many designs in a row.
        InfrastructureError: The workers or the simulator fail repeatedly. A later call resumes the campaign.
    """
    return _launch_run(load(campaign, overrides), Path(folder), is_search=True)


def verify(campaign: CampaignSource, folder: Path | str, overrides: Sequence[str] = ()) -> CampaignStatus:
    """Verify the finalists among the designs that are measured so far, with no search and no time limit.

    Args:
        campaign: The path of a TOML file, a mapping with the same structure, or a `Campaign`.
        folder: The directory of the stored campaign.
        overrides: `KEY=VALUE` changes to the campaign's settings, such as `verification.finalists=5`.

    Returns:
        The state of the campaign after the verification.

    Raises:
        UserError: There is nothing to verify, a setting is invalid or differs from the stored campaign's, or another
            run has locked `folder`.
        InfrastructureError: The workers or the simulator fail repeatedly.
    """
    campaign = load(campaign, overrides)
    if not campaign.verification.finalists:
        raise UserError("verification.finalists is 0, so there is nothing to verify")
    if not has_verifiable_trial(read_history(Path(folder))):
        raise UserError(f"the campaign in {folder} has measured no design to verify")
    return _launch_run(campaign, Path(folder), is_search=False)


def _launch_run(campaign: Campaign, directory: Path, is_search: bool) -> CampaignStatus:
    if ".." in directory.parts:
        # `missing/../DIR` holds no journal until the missing directory is created, and then it is DIR.
        directory = directory.resolve()
    # All input is validated before the directory is created.
    check_new_directory(directory)
    campaign = apply_stored_defaults(campaign, directory)
    campaign.optimizer.check_unused_keys()
    reference = create_reference_trial(campaign.space())
    if campaign.cache.enabled:
        campaign.cache.open_store()
    header = build_header(campaign, campaign.evaluator.prepare())
    initial_trials = load_initial_trials(campaign, directory, header, reference)

    # The MLflow process ends only after the journal's lock is released, so its stack is the outermost context.
    with (
        ExitStack() as mlflow_stack,
        open_journal(directory, header, partial(check_resumable, campaign, header, directory)) as journal,
        ExitStack() as worker_stack,
    ):
        history = journal.history
        journal.append_context = partial(ResultFiles(directory, campaign.evaluator).guard_append, history)
        cache = campaign.cache.with_scope(choose_cache_scope(history, header))
        worker_stack.callback(end_warm)
        job_context = create_job_context(directory, history.header.time)
        executor = TaskExecutor(campaign.cluster, cache, worker_stack, job_context)
        start_records = create_start_records(
            campaign=campaign,
            campaign_directory=directory,
            header=header,
            history=history,
            initial_trials=initial_trials,
            executor=executor,
            cache_scope=cache.scope,
            is_search=is_search,
        )
        for record in start_records:
            journal.append(record)
        log_message(f"Campaign in {directory}; watch it with: sciglass-opt ui {shlex.quote(str(directory))}")
        mlflow_stack.enter_context(start_mlflow_sync(directory, history, campaign.tracking))

        deadline = Deadline(campaign.budget.wall_hours if is_search else None, history.wall_time_s)
        current_run = _Run(campaign, journal, executor, reference, deadline)
        try:
            # The workers stop at the end of this block, before the journal's last record and the final report.
            with worker_stack, open_live_report(directory, campaign.evaluator, campaign.report) as live_report:
                stop_reason = current_run.search_designs(live_report) if is_search else "its finalists are verified"
                current_run.verify_finalists()
        except KeyboardInterrupt:
            _try_record_stop(journal, "interrupted", INTERRUPTED_REASON)
            raise
        except Exception as error:
            _try_record_stop(journal, "failed", redact_secrets(str(error)))
            raise
        journal.append(StopRecord(time=time.time(), state="finished", reason=stop_reason))
        if campaign.report.enabled:
            report_path = try_write_report(directory, campaign.evaluator)
            if report_path:
                log_message(f"Report: {report_path}")
    return summarize_history(history, is_running=False)


def _try_record_stop(journal: Journal, state: StopState, reason: str) -> None:
    """Append a `StopRecord` if possible. A write error is suppressed, so that the caller raises the original error."""
    journal.stop_event.set()
    with suppress(OSError, InfrastructureError):
        journal.append(StopRecord(time=time.time(), state=state, reason=reason))


@dataclass(frozen=True)
class _Run:
    """The two phases of a run, search and verification, with the objects that both use."""

    campaign: Campaign
    journal: Journal
    executor: TaskExecutor
    reference: Trial | None
    deadline: Deadline

    def search_designs(self, live_report: LiveReport) -> str:
        """Run the search, and return a description of the limit that ended it."""
        history = self.journal.history
        earlier_measured_count = len(history.list_measured_trials())
        if not earlier_measured_count:
            self._log_evaluator_remarks()
        problem = self._prepare_problem()
        with (
            open_progress_display(history, self.campaign.budget.trials) as display_trial,
            TrialRecorder(self.journal, [display_trial, live_report.refresh_if_due]) as recorder,
        ):
            loop = SearchLoop(self.campaign, problem, recorder, self.executor, self.reference, self.deadline)
            stop_reason = loop.run_search()
        has_new_results = len(history.list_measured_trials()) > earlier_measured_count
        if has_new_results and not self.deadline.is_expired:
            confirm_first_trial(self.campaign, history, self.executor)
        return stop_reason

    def verify_finalists(self) -> None:
        try:
            verify_campaign(self.campaign, self.journal, self.executor, self.deadline)
        except DeadlineExceededError:
            log_message("budget.wall_hours left no time for verification. Use `verify` instead of `run` to do it.")

    def _log_evaluator_remarks(self) -> None:
        """Run the tasks that give the evaluator's messages for a new campaign, and print those."""
        remark_tasks = self.campaign.evaluator.remarks()
        if remark_tasks:
            for result in self.executor.execute_graphs(remark_tasks, "Preparing"):
                log_message(result.value)

    def _prepare_problem(self) -> Problem:
        """Return the optimiser's problem, after the feasible region is estimated and designs are screened."""
        campaign = self.campaign
        problem = campaign.build_problem(self._get_or_estimate_region())
        violation = campaign.space().find_violation(self.reference.design) if self.reference else ""
        if violation:
            log_message(
                f"The reference {violation}. It is measured for comparison, but the optimiser is not told of it."
            )
        reference_count = 1 if self.reference else 0
        if campaign.budget.trials > reference_count:
            # If the deadline ends the screening, the search loop still measures the reference design.
            with suppress(DeadlineExceededError):
                problem = add_low_fidelity_context(problem, campaign, self.journal, self.executor, self.deadline)
        return problem

    def _get_or_estimate_region(self) -> Region | None:
        """Return the feasible region if the campaign searches in it. The journal stores it for later runs."""
        history = self.journal.history
        if self.campaign.optimizer.coordinates == "pca" and history.region_record is None:
            # Imported here, since most campaigns do not need the MCMC libraries.
            from .region import region

            start_time = time.time()
            estimate = region(self.campaign)
            self.journal.append(RegionRecord(time=time.time(), duration_s=time.time() - start_time, region=estimate))
            log_message(estimate.summary())
        return history.region_record.region if history.region_record else None
