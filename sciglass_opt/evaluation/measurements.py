"""The results of evaluating a design: the outcome of its validity check, and its metrics with standard errors.

Cache entries contain pickles of `Measurement` and `Verdict`, so these classes must keep their module and names.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.execution.cost import Cost
from sciglass_opt.execution.tasks import CheckResult, TaskResult

_MAX_FIXED_POINT_VALUE = 1e15
_MAX_EXPONENT = 308


@stored_as("SampleSummary", "count", "degrees_of_freedom", "skewness", "seed_count", "is_constant")
@dataclass(frozen=True)
class SampleSummary:
    """The sample that a standard error was estimated from, as far as a significance test needs to know it.

    Attributes:
        count: The number of independent values.
        degrees_of_freedom: The degrees of freedom of the standard error.
        skewness: The skewness of the estimate. For a mean, it is that of the values over the square root of `count`.
        seed_count: The number of seeds whose results were averaged, or 0 if the estimate is no such average.
        is_constant: Whether two or more seeds all gave the same result.
    """

    count: int
    degrees_of_freedom: float
    skewness: float = 0.0
    seed_count: int = 0
    is_constant: bool = False


@stored_as("Measurement", "value", "error")
@dataclass(frozen=True)
class Measurement:
    """A `value` and its standard `error`, in the same unit."""

    value: float
    error: float

    @property
    def sample(self) -> SampleSummary | None:
        """The summary that `with_sample` attached. It is not a field: it is pickled, but not compared or exported."""
        return vars(self).get("_sample")

    def with_sample(self, sample: SampleSummary | None) -> Measurement:
        """Return an equal measurement whose `sample` property is `sample`."""
        measurement = Measurement(self.value, self.error)
        if sample:
            vars(measurement)["_sample"] = sample
        return measurement

    def __str__(self) -> str:
        """Return `value ± error`, rounded to two significant digits of the error."""
        if self.error == 0:
            return f"{self.value:.6g}"
        if max(abs(self.value), self.error, 1 / self.error) >= _MAX_FIXED_POINT_VALUE:
            return f"{self.value:.6g} ± {self.error:.2g}"
        decimal_count = max(1 - math.floor(math.log10(self.error)), 0)
        return f"{self.value:.{decimal_count}f} ± {self.error:.{decimal_count}f}"


@stored_as("Metric", "name", "goal", "corner", "log", "label", "exact")
@dataclass(frozen=True)
class Metric:
    """The declaration of a quantity that an evaluator measures.

    Optimisers work on its loss, of which smaller is always better: the value, or its base-10 logarithm if `log` is
    true, negated if the goal is to maximise.

    Attributes:
        name: The key of the metric in results.
        goal: The direction in which the metric improves.
        corner: The worst value of interest, which is this metric's coordinate of the hypervolume's reference point.
            With None, it is inferred from the results.
        log: Whether optimisers and the hypervolume use the logarithm of the value, which must then be positive.
        label: The axis label in the report. Default: the name.
        exact: Whether `Evaluator.exact_metrics` computes the metric, with no simulation and no error.
    """

    name: str
    goal: Literal["maximize", "minimize"]
    corner: float | None = None
    log: bool = False
    label: str = ""
    exact: bool = False

    def to_loss(self, value: float) -> float:
        """Return the loss of a `value` of this metric."""
        scaled_value = math.log10(value) if self.log else value
        return -scaled_value if self.goal == "maximize" else scaled_value

    def to_loss_measurement(self, measurement: Measurement) -> Measurement:
        """Return the loss of `measurement`, with its error propagated to first order."""
        error = measurement.error / (measurement.value * math.log(10)) if self.log else measurement.error
        return Measurement(self.to_loss(measurement.value), error)

    def from_loss(self, loss: Measurement) -> Measurement:
        """Return the measurement of this metric that has `loss`. This is the inverse of `to_loss_measurement`."""
        scaled_value = -loss.value if self.goal == "maximize" else loss.value
        if not self.log:
            # Adding 0.0 turns -0.0 into 0.0.
            return Measurement(scaled_value + 0.0, loss.error)
        value = 10 ** min(scaled_value, _MAX_EXPONENT)
        return Measurement(value, loss.error * value * math.log(10))


@stored_as("Verdict", "margin", "reason")
@dataclass(frozen=True)
class Verdict(CheckResult):
    """The result of checking whether a design is valid, for example whether its parts fit together.

    Attributes:
        margin: Zero or more for a valid design. The more negative it is, the further the design is from a valid one,
            which lets the optimiser move towards valid designs.
        reason: Why the design is invalid.
    """

    margin: float
    reason: str = ""

    def __post_init__(self) -> None:
        """Convert the fields to types that JSON can hold, or raise `UserError` if `margin` is not a number."""
        try:
            margin = float(self.margin)
        except TypeError, ValueError, OverflowError:
            raise UserError(f"the margin of a Verdict must be a number, not {self.margin!r}") from None
        reason = str(self.reason).encode(errors="replace").decode()
        vars(self).update(margin=margin, reason=reason)


@dataclass(frozen=True)
class EvaluationResult:
    """The outcome of evaluating one design. An infrastructure error is raised, and is never a result.

    Attributes:
        verdict: Whether the design is valid, and if not, why.
        metrics: The measurements by metric name. An invalid design has none.
        cost: The work that the evaluation took.
    """

    verdict: Verdict
    metrics: dict[str, Measurement] = field(default_factory=dict)
    cost: Cost = field(default_factory=Cost)

    @classmethod
    def from_task_result(cls, task_result: TaskResult, verdict: Verdict) -> Self:
        """Return the outcome for a design that passed its check with `verdict`, and whose graph gave `task_result`.

        A task may still have found the design invalid. That task's check result then replaces `verdict`.
        """
        if isinstance(task_result.failed_check, Verdict):
            return cls(task_result.failed_check, {}, task_result.cost)
        return cls(verdict, task_result.value, task_result.cost)
