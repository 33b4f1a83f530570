"""Composite metrics, which are functions of other measured metrics, and the propagation of those metrics' errors.

An input x with the error σ contributes the term t = σ · ∂f/∂x to the error of f, whose variance is Σ_ij r_ij t_i t_j.
The correlation r of two inputs is taken from their values for each event if those are known, and is 0 if their events
are independent. Any other r has the value, +1 or −1, that gives the largest error, so the result is an upper bound.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from sciglass_opt.core.errors import UserError

from .measurements import Measurement, Metric, SampleSummary
from .parameters import FloatArray
from .replicates import combine_replicates
from .statistics import estimate_mean

type EventSources = frozenset[str] | None
"""Labels of the independent sets of events that a metric is measured on, or None if they are unknown."""


@dataclass(frozen=True)
class _ErrorTerm:
    """The signed contribution `shift` of one input, or of several whose correlation is already included."""

    shift: float
    sample: SampleSummary | None
    sources: EventSources = None

    def is_independent_of(self, other: _ErrorTerm) -> bool:
        return self.sources is not None and other.sources is not None and self.sources.isdisjoint(other.sources)


@dataclass(frozen=True)
class CompositeMetric:
    """A metric of one design that is computed from other measured metrics.

    Attributes:
        metric: The declaration of the metric.
        compute_value: Takes the inputs' values by name, and returns the metric's value, or NaN if it is undefined.
        sources_by_input: The events of each input, by the input's name.
    """

    metric: Metric
    compute_value: Callable[[Mapping[str, float]], float]
    sources_by_input: Mapping[str, EventSources]

    def propagate_errors(
        self, measurements: Mapping[str, Measurement], event_values: Mapping[str, FloatArray]
    ) -> Measurement:
        """Return the metric with its error.

        Args:
            measurements: The inputs, by name.
            event_values: For those inputs that are a mean over events, the value of each event. Arrays of equal length
                must list the same events in the same order, or else independent events.

        Raises:
            UserError: The metric is undefined for the values in `measurements`.
        """
        value, slopes = self._linearize_function(measurements)
        terms = []
        summands_by_length = defaultdict(list)
        for name, slope in slopes.items():
            if name in event_values:
                summands_by_length[len(event_values[name])].append(slope * event_values[name])
            else:
                measurement = measurements[name]
                terms.append(_ErrorTerm(slope * measurement.error, measurement.sample, self.sources_by_input[name]))
        for summands in summands_by_length.values():
            mean = estimate_mean(np.sum(summands, axis=0))
            terms.append(_ErrorTerm(mean.error, mean.sample))

        correlated_pairs = [
            (first, second)
            for first, second in product(terms, repeat=2)
            if first is second or not first.is_independent_of(second)
        ]
        error = math.sqrt(sum(abs(first.shift * second.shift) for first, second in correlated_pairs))
        return Measurement(value, error).with_sample(_summarize_terms(terms, error))

    def average_replicates(
        self, means: Mapping[str, Measurement], replicates: Sequence[Mapping[str, Measurement]], event_count: int
    ) -> Measurement:
        """Return the function of the inputs' means over several seeds, which differs from the mean of the function.

        The error comes from the replicates of the linearised function, so their scatter includes any correlation.

        Args:
            means: The mean of each input over `replicates`.
            replicates: The inputs and this metric, for each seed.
            event_count: The number of simulated events of one replicate, or 0 if the evaluator declares none.

        Raises:
            UserError: The metric is undefined for the values in `means`.
        """
        name = self.metric.name
        value, slopes = self._linearize_function(means)
        linearized_replicates = []
        for replicate in replicates:
            deviation = sum(slope * (replicate[key].value - means[key].value) for key, slope in slopes.items())
            measurement = Measurement(value + deviation, replicate[name].error).with_sample(replicate[name].sample)
            linearized_replicates.append({name: measurement})
        return combine_replicates(event_count, *linearized_replicates)[name]

    def _linearize_function(self, measurements: Mapping[str, Measurement]) -> tuple[float, dict[str, float]]:
        """Return the metric's value, and its slope in each input."""
        values = {name: float(measurements[name].value) for name in self.sources_by_input}
        value = self.compute_value(values)
        if not math.isfinite(value) or (self.metric.log and value <= 0):
            inputs = " and ".join(f"{name} = {input_value:.6g}" for name, input_value in values.items())
            requirement = "above 0, for its logarithm" if self.metric.log else "finite"
            raise UserError(f"the formula of {self.metric.name} gives {value} for {inputs}; it must be {requirement}")
        return value, {name: self._compute_slope(values, name, measurements[name].error) for name in values}

    def _compute_slope(self, values: Mapping[str, float], name: str, error: float) -> float:
        """Return the root mean square of the slopes over one `error` above and below the value of the input `name`.

        For a smooth function that is the derivative. Unlike a central difference, it is not 0 where the function has a
        minimum, as `abs(x - 1)` has. A side on which the function is undefined is omitted.
        """
        if not error:
            return 0.0
        value = self.compute_value(values)
        slopes = [
            (self.compute_value({**values, name: values[name] + step}) - value) / step for step in (error, -error)
        ]
        finite_slopes = [slope for slope in slopes if math.isfinite(slope)]
        if not finite_slopes:
            raise UserError(
                f"the formula of {self.metric.name} is undefined one error above and below {name} = "
                f"{Measurement(values[name], error)}, so its error is unknown; use more events"
            )
        return math.copysign(math.hypot(*finite_slopes) / math.sqrt(len(finite_slopes)), sum(finite_slopes))


def combine_composite_replicates(
    composites: Sequence[CompositeMetric], event_count: int, *replicates: dict[str, Measurement]
) -> dict[str, Measurement]:
    """Return `combine_replicates(event_count, *replicates)`, with `composites` computed from their inputs' means."""
    means = combine_replicates(event_count, *replicates)
    for composite in composites:
        means[composite.metric.name] = composite.average_replicates(means, replicates, event_count)
    return means


def _summarize_terms(terms: Sequence[_ErrorTerm], error: float) -> SampleSummary | None:
    """Return the size of the smallest sample of `terms` and the skewness of their sum, if each term has a summary."""
    samples = [term.sample for term in terms if term.sample]
    if len(samples) < len(terms):
        return None
    weights = [term.shift / (error or 1) for term in terms]
    return SampleSummary(
        count=min(sample.count for sample in samples),
        degrees_of_freedom=min(sample.degrees_of_freedom for sample in samples),
        skewness=sum(weight**3 * sample.skewness for weight, sample in zip(weights, samples, strict=True)),
    )
