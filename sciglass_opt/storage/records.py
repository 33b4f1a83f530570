"""The record types of a campaign's journal, a file with one record on each line.

A campaign is a search for good designs, and a trial is the evaluation of one design. A run is one execution of the
campaign's driver process, so a campaign that was resumed has several runs. Every record has a `kind`, which identifies
its type in JSON, and a `time` in seconds since the Unix epoch. `stored_as` fixes the JSON name of each field.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import EstimatedDesign, Predictions, Region
from sciglass_opt.verification import Verification

FORMAT_VERSION = 5
"""The journal format that this release writes. Each format only adds record types and fields to the previous one."""
INTERRUPTED_REASON = "the same command resumes it"
"""The `StopRecord.reason` of an interrupted run."""
StopState = Literal["finished", "interrupted", "failed"]


@stored_as(
    "campaign", "kind", "time", "settings", "objectives", "constraints",
    format_version="format", parameter_names="parameters", metric_names="metrics", engine_names="engines",
)  # fmt: skip
@dataclass(frozen=True, kw_only=True)
class Header:
    """The first record. It describes the campaign, so that results can be read where its evaluator is not installed.

    Attributes:
        settings: Every setting that affects the results, and the versions of the simulator, by dotted key.
        engine_names: The name of the simulation engine for each role: `measured` for trials, `verified` for the
            verification, and `estimated` for low-fidelity estimates.
    """

    kind: Literal["campaign"] = "campaign"
    format_version: int = FORMAT_VERSION
    time: float
    settings: dict[str, Any]
    parameter_names: list[str]
    metric_names: list[str]
    objectives: list[Metric]
    constraints: list[Constraint] = field(default_factory=list)
    engine_names: dict[str, str] = field(default_factory=dict)

    @property
    def engine_labels(self) -> dict[str, str]:
        """The `engine_names` under the keys `ROLE_engine`, which are the names of table columns and MLflow tags."""
        return {f"{role}_engine": name for role, name in self.engine_names.items()}


@stored_as(
    "start", "kind", "time", "version", "cache_scope", library_versions="libraries", is_steady_state="steady_state"
)
@dataclass(frozen=True, kw_only=True)
class StartRecord:
    """The start of a run.

    Attributes:
        version: The version of sciglass-opt.
        library_versions: The version of each library that proposes designs, by distribution name.
        is_steady_state: Whether this run's proposals depend on the order in which trials end.
        cache_scope: A token. Runs with the same token share the cached results of the user's code.
    """

    kind: Literal["start"] = "start"
    time: float
    version: str
    library_versions: dict[str, str] = field(default_factory=dict)
    is_steady_state: bool = False
    cache_scope: str = ""


@stored_as("resume", "kind", "time", "settings", "remeasure")
@dataclass(frozen=True, kw_only=True)
class ResumeRecord:
    """The continuation of the campaign by a later release of sciglass-opt.

    Attributes:
        settings: The replacement for `Header.settings`.
        remeasure: Whether that release corrects an error in the stored values. All trials are then pending again.
    """

    kind: Literal["resume"] = "resume"
    time: float
    settings: dict[str, Any]
    remeasure: bool = False


@stored_as("trial", "kind", "time", "trial")
@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """The complete state of one trial. It replaces any earlier record with the same trial number."""

    kind: Literal["trial"] = "trial"
    time: float
    trial: Trial


@stored_as("given", "kind", "time", "trials")
@dataclass(frozen=True, kw_only=True)
class InitialTrialsRecord:
    """The trials from `optimizer.start_from`. They are on one line, so that a crash stores either all or none."""

    kind: Literal["given"] = "given"
    time: float
    trials: list[Trial]


@stored_as("region", "kind", "time", "region", duration_s="seconds")
@dataclass(frozen=True, kw_only=True)
class RegionRecord:
    """The estimated region of valid designs, and the wall time that the estimation took."""

    kind: Literal["region"] = "region"
    time: float
    duration_s: float
    region: Region


@stored_as("screening", "kind", "time", "shortlist", cpu_time_s="seconds")
@dataclass(frozen=True, kw_only=True)
class ScreeningRecord:
    """The result of the search on the low-fidelity engine, which precedes the trials.

    Attributes:
        cpu_time_s: The CPU time of the screening, including the tasks that prepared the engine.
        shortlist: The best designs with their estimates, in rank order.
    """

    kind: Literal["screening"] = "screening"
    time: float
    cpu_time_s: float
    shortlist: list[EstimatedDesign]


@stored_as("beliefs", "kind", "time", "predictions", measured_count="measured")
@dataclass(frozen=True, kw_only=True)
class PosteriorRecord:
    """The posterior of the optimiser's model at the end of a search, from which the finalists are selected.

    Attributes:
        measured_count: The number of measured trials at that time. Any further measurement outdates the record.
        predictions: The predicted metrics of the measured trials, by trial number.
    """

    kind: Literal["beliefs"] = "beliefs"
    time: float
    measured_count: int
    predictions: dict[int, Predictions]


@stored_as("cross_validation", "kind", "time", "predictions", duration_s="seconds")
@dataclass(frozen=True, kw_only=True)
class CrossValidationRecord:
    """The cross-validation of the optimiser's model.

    Attributes:
        duration_s: The wall time of all fits.
        predictions: By trial number, the metrics that a model predicts when it is fitted without that trial.
    """

    kind: Literal["cross_validation"] = "cross_validation"
    time: float
    duration_s: float
    predictions: dict[int, Predictions]


@stored_as("verification", "kind", "time", "verification", worker_time_s="seconds", measured_count="measured")
@dataclass(frozen=True, kw_only=True)
class VerificationRecord:
    """The result of measuring the best designs (the finalists) again on new events.

    Attributes:
        worker_time_s: The summed duration of the verification's tasks.
        measured_count: The number of measured trials at that time. Any further measurement outdates the record.
    """

    kind: Literal["verification"] = "verification"
    time: float
    worker_time_s: float
    measured_count: int
    verification: Verification


@stored_as("stop", "kind", "time", "state", "reason")
@dataclass(frozen=True, kw_only=True)
class StopRecord:
    """The end of a run, with its `reason` as text for the user. A run that is killed has no such record."""

    kind: Literal["stop"] = "stop"
    time: float
    state: StopState
    reason: str


Record = Annotated[
    Header
    | StartRecord
    | ResumeRecord
    | TrialRecord
    | InitialTrialsRecord
    | RegionRecord
    | ScreeningRecord
    | PosteriorRecord
    | CrossValidationRecord
    | VerificationRecord
    | StopRecord,
    Field(discriminator="kind"),
]
