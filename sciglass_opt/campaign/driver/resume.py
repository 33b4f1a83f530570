"""The start of a run: confirming that the campaign's stored results still hold, and creating the first journal records.

A run is one execution of a campaign. Results of the user's own code are confirmed by repeating some measured trials.
The cache shares such results only within one cache scope, a random token that a run inherits only after confirmation.
"""

import time
import uuid
from importlib.metadata import version
from pathlib import Path

from sciglass_opt.campaign.config.compatibility import (
    create_mismatch_error,
    describe_outdated_values,
    has_bytecode_digests,
    has_editable_table,
    has_new_revision,
    has_outdated_values,
    list_edited_tables,
)
from sciglass_opt.campaign.config.settings import Campaign
from sciglass_opt.cluster import TaskExecutor
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import SourceChangedError, UserError
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, Trial
from sciglass_opt.storage.history import History, reset_trial
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.records import Header, InitialTrialsRecord, Record, ResumeRecord, StartRecord

from .reproduction import describe_change, find_changed_result

_OPTIMIZER_LIBRARIES = ("numpy", "scipy", "pymoo", "emcee", "ax-platform", "botorch", "torch", "numpyro", "numba")


def choose_cache_scope(history: History, header: Header) -> str:
    """Return the previous run's cache scope if `create_start_records` will confirm its results, or else a new scope.

    A campaign with reconstruction stages also keeps its scope after an edit to them, and after an interruption before
    its first result. The outputs that it then reuses are confirmed by `confirm_first_trial`.

    Args:
        history: The journal's contents before this run.
        header: The header that a new campaign with the current settings would have.
    """
    previous_scope = history.start_record.cache_scope if history.start_record else ""
    has_stages_to_resume = has_editable_table(header) and history.effective_stop.state != "failed"
    is_confirmed = _list_own_trials(history) or list_edited_tables(history.header, header) or has_stages_to_resume
    if previous_scope and is_confirmed and not has_new_revision(history.header, header):
        return previous_scope
    return uuid.uuid4().hex


def create_start_records(
    *,
    campaign: Campaign,
    campaign_directory: Path,
    header: Header,
    history: History,
    initial_trials: list[Trial],
    executor: TaskExecutor,
    cache_scope: str,
    is_search: bool,
) -> list[Record]:
    """Confirm the stored results, and return the records that start a run, in their order.

    Args:
        campaign: The current settings.
        campaign_directory: The directory to name in messages.
        header: The header that a new campaign with these settings would have.
        history: The journal's contents before this run.
        initial_trials: The trials of `optimizer.start_from`.
        executor: Runs the trials that are repeated.
        cache_scope: The result of `choose_cache_scope`.
        is_search: Whether the run searches. If false, it only verifies the best designs.

    Raises:
        UserError: The user's code no longer gives the stored results, or those are outdated and `is_search` is false.
    """
    remeasure = has_outdated_values(history.header, header)
    if not remeasure:
        change = _find_change_or_failure(campaign, campaign.seed, _list_own_trials(history), executor)
        if change:
            raise create_mismatch_error(campaign_directory, [describe_change(change)])
    else:
        cause = describe_outdated_values(history.header, header)
        if not is_search:
            raise UserError(f"{cause}; use `run` to measure the trials in {campaign_directory} again")
        log_message(f"In {campaign_directory}, all trials are measured again, since {cause}")
    initial_trials = [] if history.trials else _confirm_copied_trials(campaign, initial_trials, executor)

    now = time.time()
    start_record = StartRecord(
        time=now,
        version=version("sciglass-opt"),
        library_versions={name: version(name) for name in _OPTIMIZER_LIBRARIES},
        is_steady_state=is_search and campaign.optimizer.is_steady_state,
        cache_scope=cache_scope,
    )
    records: list[Record] = [start_record]
    if remeasure or has_bytecode_digests(history.header, header):
        records.append(ResumeRecord(time=now, settings=header.settings, remeasure=remeasure))
    if initial_trials:
        records.append(InitialTrialsRecord(time=now, trials=initial_trials))
    return records


def confirm_first_trial(campaign: Campaign, history: History, executor: TaskExecutor) -> None:
    """Repeat the first trial of `history` on `executor`, to detect a change of the user's code during the search.

    Raises:
        SourceChangedError: The evaluator of `campaign` no longer gives the stored result.
    """
    try:
        change = find_changed_result(campaign, campaign.seed, _list_own_trials(history)[:1], executor)
    except UserError:
        return  # Code that has started to fail gives no wrong value, and the verification reports the failure.
    if change:
        raise SourceChangedError(f"during this run, {describe_change(change)}. Specify a new --dir")


def _find_change_or_failure(campaign: Campaign, seed: int, trials: list[Trial], executor: TaskExecutor) -> str:
    try:
        return find_changed_result(campaign, seed, trials, executor)
    except UserError as error:
        return f"a trial that was measured now fails ({error})"


def _list_own_trials(history: History) -> list[Trial]:
    """Return the measured trials that were not copied from another campaign."""
    return [trial for trial in history.list_measured_trials() if trial.origin != ORIGIN_COPIED]


def _confirm_copied_trials(campaign: Campaign, trials: list[Trial], executor: TaskExecutor) -> list[Trial]:
    """Return `trials`, with the copied ones reset to pending if the user's code no longer gives their results."""
    source_directory = campaign.optimizer.start_from
    if source_directory is None or not any(trial.origin == ORIGIN_COPIED for trial in trials):
        return trials
    source_history = read_history(source_directory)
    source_seed = source_history.header.settings["seed"]
    change = _find_change_or_failure(campaign, source_seed, _list_own_trials(source_history), executor)
    if not change:
        return trials
    log_message(f"The designs from {source_directory} will be measured again, since {change}")
    return [reset_trial(trial) if trial.origin == ORIGIN_COPIED else trial for trial in trials]
