"""Copying a campaign's journal to an MLflow store, without ever delaying or stopping the campaign.

The driver is the process that runs the campaign and appends to its journal. A synchronizer polls that journal from
another process. MLflow is only a view: whatever a synchronizer fails to log, the next one logs from the journal.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import Timeout

from sciglass_opt import tracking
from sciglass_opt.core.backoff import Backoff
from sciglass_opt.core.console import log_message
from sciglass_opt.core.files import read_mtime_ns, write_bytes_atomically
from sciglass_opt.core.processes import BackgroundProcess
from sciglass_opt.core.redaction import redact_secrets
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import JOURNAL_FILE_NAME, JournalReader
from sciglass_opt.storage.journal_writer import has_driver
from sciglass_opt.storage.records import InitialTrialsRecord, Record, ResumeRecord, TrialRecord
from sciglass_opt.tracking import (
    CampaignMetadata,
    LocalStore,
    RemoteStore,
    TrackingSettings,
    VerificationSummary,
    is_on_local_file_system,
)

from .result_files import REPORT_FILE_NAME, has_snapshot

_POLL_INTERVAL_S = 0.5
_FIRST_RETRY_DELAY_S = 2
_MAX_RETRY_DELAY_S = 60
_MAX_ERROR_LENGTH = 300
# At the end of a run, the driver waits silently for the synchronizer. After a finished run, it then waits longer.
_SILENT_EXIT_TIMEOUT_S = 15
_EXIT_TIMEOUT_S = 120
_EXIT_TIMEOUT_S_PER_TRIAL = 0.2
# After SIGKILL of the driver, the synchronizer has this long to log the last trials and to close the MLflow runs.
_GRACE_PERIOD_S = 5


@contextmanager
def start_mlflow_sync(campaign_directory: Path, history: History, settings: TrackingSettings) -> Iterator[None]:
    """Run a synchronizer in a child process. At the end of the block, wait for it to log the remaining records.

    Args:
        campaign_directory: The directory of the journal. The driver must release its lock before the block ends.
        history: The journal's state, which the driver keeps updating. It determines the timeout at the end.
        settings: Whether to track, and on which server. Without a server, the store is an SQLite file in the directory.
            That is unsafe on a network file system, where nothing is started.
    """
    if not (settings.enabled and (settings.uri or is_on_local_file_system(campaign_directory))):
        yield
        return
    absolute_directory = campaign_directory.resolve()
    store = RemoteStore(settings.uri) if settings.uri else LocalStore(absolute_directory)
    process = BackgroundProcess(_run_synchronizer, absolute_directory, store, grace_period_s=_GRACE_PERIOD_S)
    with ExitStack() as stack:
        stack.callback(process.kill)
        stack.callback(_wait_for_synchronizer, process, history, is_remote=bool(settings.uri))
        yield


class MlflowSynchronizer:
    """Logs the journal of one campaign to one MLflow store.

    Attributes:
        stop_event: Set it from another thread to make the `sync_*` methods return.
        page_written_event: Set once a local store names the campaign's page in the UI, or the first attempt has ended.
        caught_up_event: Set once the journal's initial contents are logged, or the first attempt has ended.
        has_error: Whether the latest attempt to log has failed.
    """

    def __init__(self, campaign_directory: Path, store: LocalStore | RemoteStore) -> None:
        self._directory = campaign_directory
        self._store = store
        self.stop_event = threading.Event()
        self.page_written_event = threading.Event()
        self.caught_up_event = threading.Event()
        self.has_error = False
        # The result of `_read_file_signature` at the end of the last complete synchronization.
        self._synced_signature: object = None

    def sync_until_stopped(self) -> None:
        """Call `sync_current_run` whenever the journal or the report changes, until `stop_event` is set."""
        while not self.stop_event.is_set():
            if self._read_file_signature() != self._synced_signature:
                self.sync_current_run()
            self.stop_event.wait(_MAX_RETRY_DELAY_S if self.has_error else _POLL_INTERVAL_S)

    def sync_current_run(self) -> None:
        """Log the journal, and return when no driver runs and all records are logged.

        An error is not raised, but sets `has_error`. While a driver runs, it is retried with exponential backoff.
        """
        backoff = Backoff(_FIRST_RETRY_DELAY_S, _MAX_RETRY_DELAY_S)
        while not self.stop_event.is_set():
            was_running = has_driver(self._directory)
            try:
                if self._follow_journal():
                    return
                continue
            except Timeout:
                # Another synchronizer has locked the store, but it may exit before the journal ends.
                self.stop_event.wait(_POLL_INTERVAL_S)
                continue
            except Exception as error:  # noqa: BLE001 - the journal has every result
                if not self.has_error:
                    cause = redact_secrets(str(error))[:_MAX_ERROR_LENGTH]
                    log_message(f"MLflow cannot be kept up to date for now: {cause}")
                self.has_error = True
            finally:
                self.page_written_event.set()
                self.caught_up_event.set()
            if not was_running:
                return
            self._wait_while_driver_runs(backoff.record_failure())

    def _wait_while_driver_runs(self, timeout_s: float) -> None:
        end_time = time.monotonic() + timeout_s
        while time.monotonic() < end_time and has_driver(self._directory) and not self.stop_event.is_set():
            self.stop_event.wait(_POLL_INTERVAL_S)

    def _follow_journal(self) -> bool:
        """Log the journal from its start, and poll it until no driver runs or `stop_event` is set. Then return True.

        Return False at a new `ResumeRecord`, which changes the campaign's metadata and so requires another call.
        """
        with self._store.open_client() as client:
            # The lock is tested before each read, so that the read includes the last record of a driver that has ended.
            is_running, signature = has_driver(self._directory), self._read_file_signature()
            reader = JournalReader(self._directory)
            results_since = _find_last_remeasurement_time(reader.read_new_records())
            history = reader.history
            assert history is not None
            writer = tracking.RunWriter(client, self._store, self._build_metadata(history, results_since))
            if isinstance(self._store, LocalStore):
                write_bytes_atomically(self._store.page_path, writer.page_fragment.encode())
            self.page_written_event.set()

            changed_trials = list(history.trials.values())
            while True:
                writer.set_verification(_summarize_verification(history))
                for trial in changed_trials:
                    if self.stop_event.is_set():
                        return True
                    writer.log_trial(trial)
                # The driver writes the final report after the `StopRecord`, so only its lock shows that it has ended.
                if not is_running:
                    break
                writer.flush()
                self.has_error = False
                self.caught_up_event.set()
                if self.stop_event.wait(_POLL_INTERVAL_S):
                    return True
                is_running, signature = has_driver(self._directory), self._read_file_signature()
                new_records = list(reader.read_new_records())
                if any(isinstance(record, ResumeRecord) for record in new_records):
                    return False
                changed_trials = _list_changed_trials(new_records)

            stop = history.effective_stop
            writer.close(stop.state, stop.time, has_snapshot(self._directory))
            self.has_error = False
            self._synced_signature = signature
            return True

    def _read_file_signature(self) -> object:
        """Return a value that changes whenever the journal or the report does."""
        journal_size = (self._directory / JOURNAL_FILE_NAME).stat().st_size
        return journal_size, read_mtime_ns(self._directory / REPORT_FILE_NAME)

    def _build_metadata(self, history: History, results_since: float) -> CampaignMetadata:
        header = history.header
        return CampaignMetadata(
            name=self._directory.name,
            settings=header.settings,
            objectives=header.objectives,
            constraints=header.constraints,
            creation_time=header.time,
            report_path=self._directory / REPORT_FILE_NAME,
            engine_tags=header.engine_labels,
            trial_numbers=set(history.trials),
            measured_count=len(history.list_measured_trials()),
            results_since=results_since,
        )


def _run_synchronizer(campaign_directory: Path, store: LocalStore | RemoteStore) -> None:
    """Run in the child process, which exits with status 1 if the store is not up to date."""
    synchronizer = MlflowSynchronizer(campaign_directory, store)
    synchronizer.sync_current_run()
    sys.exit(synchronizer.has_error)


def _wait_for_synchronizer(process: BackgroundProcess, history: History, is_remote: bool) -> None:
    exit_code = process.wait(_SILENT_EXIT_TIMEOUT_S)
    if exit_code is None and history.effective_stop.state == "finished":
        log_message("Waiting for MLflow to catch up. The journal has every result, so Ctrl-C loses nothing")
        exit_code = process.wait(_EXIT_TIMEOUT_S + _EXIT_TIMEOUT_S_PER_TRIAL * len(history.trials))
    if exit_code != 0:
        commands = "`run`" if is_remote else "`run` or `ui`"
        log_message(f"MLflow is behind. The journal has every result, and the next {commands} catches up.")


def _find_last_remeasurement_time(records: Iterable[Record]) -> float:
    """Consume `records`, and return the time at which all results were last discarded, or 0 if they never were."""
    times = [record.time for record in records if isinstance(record, ResumeRecord) and record.remeasure]
    return max(times, default=0.0)


def _list_changed_trials(records: Sequence[Record]) -> list[Trial]:
    """Return the latest state of each trial that occurs in `records`, in the order of the trials' latest records."""
    trials_by_number: dict[int, Trial] = {}
    for record in records:
        if isinstance(record, InitialTrialsRecord):
            trials_by_number |= {trial.number: trial for trial in record.trials}
        elif isinstance(record, TrialRecord):
            trials_by_number.pop(record.trial.number, None)
            trials_by_number[record.trial.number] = record.trial
    return list(trials_by_number.values())


def _summarize_verification(history: History) -> VerificationSummary:
    verification = history.verification
    if verification is None:
        return VerificationSummary()
    metrics_by_trial = {finalist.trial: finalist.metrics for finalist in verification.designs}
    # A verification of release 0.7.0 has no outcome.
    outcome = verification.outcome or ("winner" if verification.winner else "no_winner")
    return VerificationSummary(outcome, verification.conclusion, verification.fresh_events, metrics_by_trial)
