"""Trials, as the journal, the optimisers and MLflow all see them, and their columns in a table.

A trial is one evaluation of one design within a campaign. A replicate is a later trial that measures the same design
with more events. Once it is measured, it supersedes the trial that it extends.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.execution.cost import Cost

from .measurements import Measurement
from .parameters import ParameterValue

TrialState = Literal["pending", "measured", "invalid", "failed"]
FailureCause = Literal["unknown", "design", "infrastructure"]
ORIGIN_USER = "given"
"""The origin of a design that the user supplied for the campaign to measure."""
ORIGIN_COPIED = "copied"
"""The origin of a trial that was copied, with its result, from another campaign."""
TRIAL_COLUMNS = (
    "trial", "state", "origin", "generation", "pareto", "margin", "reason", "events", "cache_hits", "worker_seconds",
    "extends", "repeats", "winner",
)  # fmt: skip
"""The columns of a table of trials, besides those of the metrics and the parameters."""


@stored_as(
    "Trial", "number", "design", "origin", "generation", "state", "margin", "reason", "metrics", "cost", "predicted",
    "optimizer_seconds", "estimated", "extends", "repeats", "failure_cause", start_time="started", end_time="finished",
)  # fmt: skip
@dataclass(frozen=True)
class Trial:
    """One evaluation of one design.

    Attributes:
        number: The trial's index in its campaign.
        design: The value of each parameter.
        origin: `reference`, `ORIGIN_USER`, `ORIGIN_COPIED`, or the method that proposed the design.
        generation: The optimiser's generation or batch that the design belongs to.
        state: `invalid` means that the design failed a check, and `failed` that its evaluation raised an error.
        margin: The margin of the design's validity check, which is negative for an invalid design.
        reason: Why the design is invalid, or the error of a failed trial.
        metrics: The measurements by metric name.
        cost: The work of this trial. For a replicate, it counts only the added events.
        start_time: Seconds since the Unix epoch, or 0 for a user's design that has not been started.
        end_time: Seconds since the Unix epoch, or None while the trial is pending.
        predicted: The metrics that the optimiser's model predicted when it proposed the design.
        optimizer_seconds: The time that the optimiser took to propose the design.
        estimated: The metrics from the low-fidelity engine.
        extends: For a replicate, the number of the trial that it adds events to.
        repeats: The metrics are based on this many times the events of an ordinary trial.
        failure_cause: Why a trial failed. `design` means that the user's code raised an error, returned NaN or timed
            out, so no later run retries the trial.
    """

    number: int
    design: dict[str, ParameterValue]
    origin: str
    generation: int = 0
    state: TrialState = "pending"
    margin: float = 0.0
    reason: str = ""
    metrics: dict[str, Measurement] = field(default_factory=dict)
    cost: Cost = field(default_factory=Cost)
    start_time: float = 0.0
    end_time: float | None = None
    predicted: dict[str, Measurement] = field(default_factory=dict)
    optimizer_seconds: float = 0.0
    estimated: dict[str, Measurement] = field(default_factory=dict)
    extends: int | None = None
    repeats: int = 1
    failure_cause: FailureCause = "unknown"

    @property
    def counts_toward_budget(self) -> bool:
        """Whether this campaign measured the trial itself."""
        return self.state == "measured" and self.origin != ORIGIN_COPIED

    @property
    def label(self) -> str:
        """What messages call the trial: `reference`, or `trial N`."""
        return "reference" if self.origin == "reference" else f"trial {self.number}"

    def format_metrics(self) -> str:
        """Return the metrics in one line, as `name value ± error, …`."""
        return ", ".join(f"{name} {measurement}" for name, measurement in self.metrics.items())


def drop_superseded_trials(trials: Iterable[Trial]) -> list[Trial]:
    """Return the measured `trials` that no measured replicate supersedes, in their original order."""
    all_trials = list(trials)
    measured_trials = [trial for trial in all_trials if trial.state == "measured"]
    superseded_numbers = {trial.extends for trial in measured_trials}
    # Follow each chain of replicates backwards, also through those that are pending again or have failed.
    for trial in sorted(all_trials, key=lambda trial: trial.number, reverse=True):
        if trial.number in superseded_numbers:
            superseded_numbers.add(trial.extends)
    return [trial for trial in measured_trials if trial.number not in superseded_numbers]


def list_metric_columns(names: Iterable[str]) -> list[str]:
    """Return the columns `NAME` and `NAME_error` for each of the metric `names`, as tables and MLflow have them."""
    return [column for name in names for column in (name, f"{name}_error")]


def flatten_metrics(metrics: Mapping[str, Measurement], prefix: str = "") -> dict[str, float]:
    """Return the values and errors of `metrics` by column, with `prefix` before the name of each column."""
    columns = {}
    for name, measurement in metrics.items():
        value_column, error_column = list_metric_columns([prefix + name])
        columns[value_column] = measurement.value
        columns[error_column] = measurement.error
    return columns
