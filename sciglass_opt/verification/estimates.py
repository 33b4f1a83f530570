"""One-sided confidence bounds on a design's loss in one metric, and on the difference between two designs' losses.

A loss is a metric's value, transformed so that smaller is better: its logarithm if `Metric.log` is set, and negated if
the goal is to maximise it. The risk of a bound is the probability that the true value lies beyond it.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtrit

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.replicates import get_sample_summary

from .results import Finalist

_ROUNDING_TOLERANCE = 1e-12
# With no success in n events, a proportion lies below 4.8 / n at the default risk. That is 2.4 errors of 2 / n.
_EMPTY_COUNT_ERROR = 2.0
# A sample that gives a false gain has missed the long tail, and so shows only a fraction of the true skewness. With
# this factor, the bounds keep their risk for samples of 32 lognormal values.
_SKEWNESS_SAFETY_FACTOR = 4.0
_MAX_FLOAT = sys.float_info.max


@dataclass(frozen=True)
class Estimate:
    """An estimated value, with the properties of its sampling distribution.

    Attributes:
        value: The estimate.
        error: Its standard error.
        degrees_of_freedom: Those of `error`. They are infinite if the error is known exactly.
        skewness: The skewness of the sampling distribution, which is positive if its upper tail is the longer one.
    """

    value: float
    error: float
    degrees_of_freedom: float = math.inf
    skewness: float = 0.0

    def __neg__(self) -> Estimate:
        return replace(self, value=-self.value, skewness=-self.skewness)

    def __sub__(self, other: Estimate) -> Estimate:
        """Return the difference of independent estimates, with Welch and Satterthwaite's degrees of freedom."""
        # The limits keep the difference of two huge penalties finite.
        value = min(max(self.value - other.value, -_MAX_FLOAT), _MAX_FLOAT)
        if math.isclose(self.value, other.value, rel_tol=_ROUNDING_TOLERANCE):
            value = 0.0
        error = min(math.hypot(self.error, other.error), _MAX_FLOAT)
        if not error:
            return Estimate(value, 0.0)
        weighted_terms = [(term, term.error / error) for term in (self, -other)]
        inverse_degrees = sum(weight**4 / term.degrees_of_freedom for term, weight in weighted_terms)
        skewness = sum(weight**3 * term.skewness for term, weight in weighted_terms)
        degrees_of_freedom = 1 / inverse_degrees if inverse_degrees else math.inf
        return Estimate(value, error, degrees_of_freedom, skewness)

    def compute_upper_bound(self, risk: float) -> float:
        """Return the bound that the true value exceeds with a probability of at most `risk`.

        It is Student's t bound, widened by the Cornish-Fisher term of a studentised mean if the skewness is positive.
        """
        quantile = float(stdtrit(self.degrees_of_freedom, 1 - risk))
        skewness = _SKEWNESS_SAFETY_FACTOR * max(self.skewness, 0.0)
        cornish_fisher_term = skewness * (2 * quantile**2 + 1) / 6
        return self.value + self.error * (quantile + cornish_fisher_term)

    def compute_lower_bound(self, risk: float) -> float:
        """Return the bound that the true value lies below with a probability of at most `risk`."""
        return -(-self).compute_upper_bound(risk)


def estimate_losses(metric: Metric, designs: Sequence[Finalist]) -> dict[int, Estimate]:
    """Return the loss in `metric` of each of the measured `designs`, by trial number.

    Discrete noise can leave one design with no scatter. That design gets the largest error of the others.
    """
    losses = {design.trial: _estimate_loss(metric, design) for design in designs}
    noisy_losses = [loss for loss in losses.values() if loss.error]
    if not noisy_losses:
        return losses
    noisiest_loss = max(noisy_losses, key=lambda loss: loss.error)
    for trial_number, loss in losses.items():
        if not loss.error:
            losses[trial_number] = replace(noisiest_loss, value=loss.value)
    return losses


def _estimate_loss(metric: Metric, design: Finalist) -> Estimate:
    measurement = design.metrics[metric.name]
    sample = get_sample_summary(measurement, design.events if measurement.error else 0)
    is_extreme_proportion = not measurement.error and measurement.value in (0, 1)
    if is_extreme_proportion and sample and sample.count > 1:
        measurement = Measurement(measurement.value, _EMPTY_COUNT_ERROR / sample.count)
    loss = metric.to_loss_measurement(measurement)
    if sample is None:
        return Estimate(loss.value, loss.error)
    skewness = -sample.skewness if metric.goal == "maximize" else sample.skewness
    # An evaluator that cannot replicate has only its quoted error, with no degree of freedom from scatter.
    return Estimate(loss.value, loss.error, sample.degrees_of_freedom or math.inf, skewness)
