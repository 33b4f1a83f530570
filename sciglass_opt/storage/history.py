"""The state of a campaign, accumulated from the records of its journal.

A trial is the evaluation of one design. A run is one execution of the campaign's driver process, so a campaign that was
resumed has several runs. The reference design is trial 0, with which all other designs are compared.
"""

from dataclasses import dataclass, field, replace

from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.pareto import find_pareto_front, infer_reference_point
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, ORIGIN_USER, Trial
from sciglass_opt.optimizers import Predictions
from sciglass_opt.verification import Verification

from .records import (
    INTERRUPTED_REASON,
    CrossValidationRecord,
    Header,
    InitialTrialsRecord,
    PosteriorRecord,
    Record,
    RegionRecord,
    ResumeRecord,
    ScreeningRecord,
    StartRecord,
    StopRecord,
    TrialRecord,
    VerificationRecord,
)


def reset_trial(trial: Trial) -> Trial:
    """Return `trial` as pending and without results. One copied from another campaign becomes a design to measure."""
    if trial.origin == ORIGIN_COPIED:
        trial = replace(trial, origin=ORIGIN_USER, repeats=1)
    return Trial(
        trial.number, trial.design, trial.origin, trial.generation, extends=trial.extends, repeats=trial.repeats
    )


@dataclass
class History:
    """The state of a campaign after the records that were passed to `add_record`.

    Attributes:
        header: The first record, with the settings of the latest `ResumeRecord` if there is one.
        trials: The latest state of each trial by trial number, in the order of their latest records.
        start_record: The start of the latest run.
        stop_record: The end of the latest run. None while it is running, and if it was killed.
        search_start_record: The start of the latest run that recorded a trial.
        has_steady_state_run: Whether the proposals of any run depended on the order in which trials ended.
        verification_records: All verifications, including outdated ones, from the oldest to the newest.
        wall_time_s: The summed duration of all runs.
        last_record_time: The time of the latest record, in seconds since the Unix epoch.
    """

    header: Header
    trials: dict[int, Trial] = field(default_factory=dict)
    start_record: StartRecord | None = None
    stop_record: StopRecord | None = None
    search_start_record: StartRecord | None = None
    has_steady_state_run: bool = False
    region_record: RegionRecord | None = None
    screening_record: ScreeningRecord | None = None
    posterior_record: PosteriorRecord | None = None
    cross_validation_record: CrossValidationRecord | None = None
    verification_records: list[VerificationRecord] = field(default_factory=list)
    wall_time_s: float = 0.0
    last_record_time: float = 0.0

    def add_record(self, record: Record) -> None:
        """Update the state with `record`, the next line of the journal."""
        if not isinstance(record, StartRecord):
            self.wall_time_s += max(record.time - self.last_record_time, 0.0)
        self.last_record_time = record.time
        match record:
            case StartRecord():
                self.start_record = record
                self.stop_record = None
                self.has_steady_state_run |= record.is_steady_state
            case TrialRecord(trial=trial):
                # Removing the earlier entry moves the trial to the end of the dictionary.
                self.trials.pop(trial.number, None)
                self.trials[trial.number] = trial
                self.search_start_record = self.start_record
            case ResumeRecord():
                self.header = replace(self.header, settings=record.settings)
                if record.remeasure:
                    self._discard_results()
            case InitialTrialsRecord():
                self.trials |= {trial.number: trial for trial in record.trials}
            case RegionRecord():
                self.region_record = record
            case ScreeningRecord():
                self.screening_record = record
            case PosteriorRecord():
                self.posterior_record = record
            case CrossValidationRecord():
                self.cross_validation_record = record
            case VerificationRecord():
                self.verification_records.append(record)
            case StopRecord():
                self.stop_record = record

    def list_trials(self) -> list[Trial]:
        """Return all trials, sorted by number."""
        return [self.trials[number] for number in sorted(self.trials)]

    def list_measured_trials(self) -> list[Trial]:
        """Return the trials that have metrics, sorted by number."""
        return [trial for trial in self.list_trials() if trial.state == "measured"]

    def compute_pareto_front(self) -> list[Trial]:
        """Return the measured trials that satisfy the constraints and that no other such trial dominates."""
        return find_pareto_front(self.list_measured_trials(), self.header.objectives, self.header.constraints)

    @property
    def effective_stop(self) -> StopRecord:
        """The end of the latest run, assuming that it has ended. A run without a `StopRecord` was interrupted."""
        return self.stop_record or StopRecord(
            time=self.last_record_time, state="interrupted", reason=INTERRUPTED_REASON
        )

    @property
    def objectives(self) -> list[Metric]:
        """The objectives. Once a trial is measured, each has its coordinate of the hypervolume's reference point."""
        for trial in self.trials.values():
            if trial.state == "measured":
                return infer_reference_point(self.header.objectives, trial)
        return self.header.objectives

    @property
    def reference_trial(self) -> Trial | None:
        """The trial of the reference design. None if the campaign has no reference design or has not measured it."""
        first_trial = self.trials.get(0)
        if first_trial and first_trial.origin == "reference" and first_trial.state == "measured":
            return first_trial
        return None

    @property
    def posterior_predictions(self) -> dict[int, Predictions]:
        """The predictions of the `PosteriorRecord` by trial number. Empty if there is none or it is outdated."""
        if self.posterior_record and self._is_current(self.posterior_record):
            return self.posterior_record.predictions
        return {}

    @property
    def verification(self) -> Verification | None:
        """The latest verification. None if there is none, or if a trial was measured after it."""
        if self.verification_records and self._is_current(self.verification_records[-1]):
            return self.verification_records[-1].verification
        return None

    def _is_current(self, record: PosteriorRecord | VerificationRecord) -> bool:
        """Return whether no trial was measured after `record` was written."""
        return record.measured_count == len(self.list_measured_trials())

    def _discard_results(self) -> None:
        """Reset all trials to pending, and drop the records that were derived from their metrics."""
        self.trials = {number: reset_trial(trial) for number, trial in self.trials.items()}
        self.screening_record = None
        self.posterior_record = None
        self.cross_validation_record = None
        self.verification_records = []
