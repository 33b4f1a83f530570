"""Writing a campaign's HTML report from its journal: on request, periodically during a run, and at the end of a run.

A run is one execution of the campaign. The report of a running campaign is called a snapshot. `sciglass_opt.reports`
renders the page, and `ResultFiles` writes it together with the files of the best design.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sciglass_opt import reports
from sciglass_opt.campaign.config.compatibility import apply_stored_defaults
from sciglass_opt.campaign.config.loader import load
from sciglass_opt.campaign.config.settings import ReportSettings
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError
from sciglass_opt.core.processes import BackgroundProcess
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.evaluation import Evaluator
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.history import History
from sciglass_opt.storage.journal_reader import read_history
from sciglass_opt.storage.journal_writer import has_driver

from .result_files import REPORT_FILE_NAME, SNAPSHOT_SIGNATURE, ResultFiles

_MIN_INTERVAL_S_PER_TRIAL = 0.03
"""The rendering time grows with the number of trials, so the interval between snapshots of a long campaign does too."""
_REMOVE_SNAPSHOT_SCRIPT = f'grep -qs "{SNAPSHOT_SIGNATURE}" "$0" && rm -f "$0"'
logger = logging.getLogger(__name__)


def report(folder: Path | str) -> Path:
    """Write `report.html` for the campaign in the directory `folder`, which may be running, and return its path.

    Raises:
        UserError: The directory has no campaign, or its journal is corrupt.
    """
    campaign_directory = Path(folder)
    return _write_report(campaign_directory, _restore_evaluator(campaign_directory))


def try_write_report(campaign_directory: Path, evaluator: Evaluator) -> Path | None:
    """Write the report in `campaign_directory` with the drawings of `evaluator`. Return its path, or log the error."""
    try:
        return _write_report(campaign_directory, evaluator)
    except Exception as error:  # noqa: BLE001 - the journal has every result
        logger.warning("The report could not be written: %s: %s", type(error).__name__, error)
        return None


class LiveReport:
    """Writes snapshots during a run. Each is rendered in a separate process, whose failure does not stop the run."""

    def __init__(self, campaign_directory: Path, evaluator: Evaluator, settings: ReportSettings) -> None:
        self._directory = campaign_directory
        self._evaluator = evaluator
        self._settings = settings
        self._next_refresh_time = time.monotonic() + settings.interval_s
        self._process: BackgroundProcess | None = None

    def refresh_if_due(self, trial: Trial) -> None:
        """Start a new snapshot if `trial` is measured, the interval has passed, and the previous snapshot is done."""
        now = time.monotonic()
        if not self._settings.enabled or trial.state != "measured" or now <= self._next_refresh_time:
            return
        self._next_refresh_time = now + max(self._settings.interval_s, _MIN_INTERVAL_S_PER_TRIAL * trial.number)
        is_rendering = self._process is not None and self._process.wait(0) is None
        if not is_rendering:
            self.kill_process()
            with suppress(OSError):  # A login node may have reached its limit of processes.
                self._process = BackgroundProcess(try_write_report, self._directory, self._evaluator)

    def kill_process(self) -> None:
        """Stop the latest snapshot's process if it is still running, and release its pipe."""
        if self._process:
            self._process.kill()


@contextmanager
def open_live_report(campaign_directory: Path, evaluator: Evaluator, settings: ReportSettings) -> Iterator[LiveReport]:
    """Yield a `LiveReport` for `campaign_directory`, `evaluator` and `settings`.

    Any snapshot is removed when the block ends, even by SIGKILL of this process. That includes a snapshot which the
    user has requested while `settings.enabled` is false.
    """
    cleanup_command = ["sh", "-c", _REMOVE_SNAPSHOT_SCRIPT, str(campaign_directory.resolve() / REPORT_FILE_NAME)]
    live_report = LiveReport(campaign_directory, evaluator, settings)
    with open_scratch_directory(cleanup_command=cleanup_command):
        try:
            yield live_report
        finally:
            live_report.kill_process()


def _write_report(campaign_directory: Path, evaluator: Evaluator | None) -> Path:
    """Write the best design's files and the report.

    Rendering is slow, so it does not hold the lock. It is repeated if a run has outdated the page in the meantime.
    """
    result_files = ResultFiles(campaign_directory, evaluator)
    while True:
        with result_files.lock:
            history = read_history(campaign_directory)
            state = _get_state(campaign_directory, history)
            design_file_names = result_files.update_design_files(history)
        state_label = f"running at {datetime.now(UTC):%Y-%m-%d %H:%M} UTC" if state == "running" else state
        report_data = _collect_report_data(campaign_directory, history, evaluator, state_label, design_file_names)
        page = reports.render_html(report_data)
        with result_files.lock:
            latest_history = read_history(campaign_directory)
            is_same_state = _get_state(campaign_directory, latest_history) == state
            if is_same_state and _get_result_version(latest_history) == _get_result_version(history):
                result_files.write_report(history, page.encode())
                return campaign_directory / REPORT_FILE_NAME


def _get_result_version(history: History) -> object:
    """Return a value that changes with each run, each change of settings and each change of the verification."""
    return history.start_record, repr(history.header), len(history.verification_records), history.verification is None


def _get_state(campaign_directory: Path, history: History) -> str:
    is_running = history.stop_record is None and has_driver(campaign_directory)
    return "running" if is_running else history.effective_stop.state


def _restore_evaluator(campaign_directory: Path) -> Evaluator | None:
    """Return the evaluator that the journal describes, or None if it is not installed or reads the user's files.

    Those files may have changed since the campaign ran.
    """
    tables: dict[str, Any] = {}
    for dotted_key, value in read_history(campaign_directory).header.settings.items():
        if dotted_key.startswith("evaluator."):
            *parent_keys, key = dotted_key.split(".")
            table = tables
            for parent_key in parent_keys:
                table = table.setdefault(parent_key, {})
            table[key] = value
    try:
        evaluator = apply_stored_defaults(load(tables), campaign_directory).evaluator
    except UserError as error:
        log_message(f"The report lacks the evaluator's drawings and files, since it cannot be created here ({error})")
        return None
    return None if evaluator.from_users_files else evaluator


def _collect_report_data(
    campaign_directory: Path,
    history: History,
    evaluator: Evaluator | None,
    state_label: str,
    design_file_names: list[str],
) -> reports.ReportData:
    header, start_record = history.header, history.start_record
    settings = dict(header.settings)
    if history.has_steady_state_run:
        settings["optimizer.mode"] = "steady-state"
    return reports.ReportData(
        campaign_name=campaign_directory.resolve().name,
        state=state_label,
        settings=settings,
        versions={"sciglass-opt": start_record.version, **start_record.library_versions} if start_record else {},
        objectives=history.objectives,
        constraints=header.constraints,
        trials=history.list_trials(),
        engine_names=header.engine_names,
        region=history.region_record.region if history.region_record else None,
        log_p_label=(evaluator or Evaluator).log_p_label,
        cross_validation=history.cross_validation_record.predictions if history.cross_validation_record else {},
        verification=history.verification,
        wall_seconds=history.wall_time_s,
        seconds_by_activity=_sum_seconds_by_activity(history),
        finalist_file_names=design_file_names,
        draw_design=evaluator.draw if evaluator else lambda _design: None,
    )


def _sum_seconds_by_activity(history: History) -> dict[str, float]:
    trials = history.list_trials()
    return {
        "Feasible region": history.region_record.duration_s if history.region_record else 0.0,
        "Screening": history.screening_record.cpu_time_s if history.screening_record else 0.0,
        "Optimiser": sum(trial.optimizer_seconds for trial in trials),
        "Cross-validation": history.cross_validation_record.duration_s if history.cross_validation_record else 0.0,
        "Measuring trials": sum(trial.cost.worker_seconds for trial in trials),
        "Verification": sum(record.worker_time_s for record in history.verification_records),
    }
