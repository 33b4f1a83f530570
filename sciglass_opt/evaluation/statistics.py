"""Estimators of common statistics of simulated events, with standard errors that come from the events themselves.

The second part of the module is for weighted events, whose weights may be negative.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.core.errors import UserError

from .measurements import Measurement, SampleSummary
from .parameters import FloatArray
from .replicates import summarize_sample


def estimate_mean(values: NDArray[Any]) -> Measurement:
    """Return the mean of independent `values` with its standard error, which is 0 for a single value."""
    standard_deviation = float(values.std(dtype=float, ddof=1)) if len(values) > 1 else 0.0
    mean = Measurement(float(values.mean(dtype=float)), standard_deviation / math.sqrt(len(values)))
    return mean.with_sample(summarize_sample(values))


def estimate_standard_deviation(values: NDArray[Any]) -> Measurement:
    """Return the standard deviation of independent `values`, with an error that assumes no particular distribution."""
    variance = estimate_mean((values - values.mean(dtype=float)) ** 2)
    sigma = math.sqrt(variance.value)
    return Measurement(sigma, variance.error / (2 * sigma) if sigma else 0)


def estimate_fraction(flags: NDArray[Any]) -> Measurement:
    """Return the fraction k / n of `flags` that are true.

    Its binomial error is evaluated at (k + 1) / (n + 2), so that it is not zero when k is 0 or n.
    """
    smoothed_fraction = (flags.sum() + 1) / (len(flags) + 2)
    error = math.sqrt(smoothed_fraction * (1 - smoothed_fraction) / len(flags))
    return Measurement(float(flags.mean()), error)


def estimate_ratio(numerator: Measurement, denominator: Measurement) -> Measurement:
    """Return `numerator` over a positive `denominator`, with their independent errors propagated to first order."""
    ratio = numerator.value / denominator.value
    return Measurement(ratio, math.hypot(numerator.error, ratio * denominator.error) / denominator.value)


def estimate_auc(signal: NDArray[Any], background: NDArray[Any]) -> Measurement:
    """Return the area under the ROC curve: the probability that a score in `signal` exceeds one in `background`.

    The error is that of DeLong et al., Biometrics 44 (1988) 837, but at least 0.5 over the number of scores.
    """
    signal_rank = _estimate_mean_rank(signal, background)
    background_rank = _estimate_mean_rank(background, signal)
    min_error = 0.5 / (len(signal) + len(background))
    return Measurement(signal_rank.value, max(math.hypot(signal_rank.error, background_rank.error), min_error))


def _estimate_mean_rank(scores: NDArray[Any], other_scores: NDArray[Any]) -> Measurement:
    """Return the mean over `scores` of the fraction of `other_scores` that are lower. A tie counts as a half."""
    scores, other_scores = np.sort(scores), np.sort(other_scores)
    lower_counts = np.searchsorted(other_scores, scores)
    lower_or_equal_counts = np.searchsorted(other_scores, scores, "right")
    return estimate_mean((lower_counts + lower_or_equal_counts) / (2 * len(other_scores)))


def estimate_with_bootstrap(statistic: Callable[..., float], *samples: Any, resample_count: int) -> Measurement:
    """Return `statistic(*samples)`, with its standard deviation over `resample_count` resamples as the error."""
    values = compute_bootstrap_values(statistic, *samples, resample_count=resample_count)
    return Measurement(float(statistic(*samples)), float(np.std(values, ddof=1)))


def compute_bootstrap_values(statistic: Callable[..., float], *samples: Any, resample_count: int) -> list[float]:
    """Return the value of `statistic` on each bootstrap resample.

    Args:
        statistic: Takes one array for each of `samples`.
        samples: Independent numpy or awkward arrays, with one row per event.
        resample_count: The number of resamples.
    """
    return [statistic(*resamples) for resamples in draw_resamples(samples, resample_count)]


def draw_resamples(samples: Sequence[Any], count: int) -> Iterator[list[Any]]:
    """Yield `count` times a list with the rows of each of `samples` drawn with replacement.

    The seed is fixed, so that equal samples get equal errors. `scipy.stats.bootstrap` draws in another order, and so
    would not reproduce the errors in stored campaigns.
    """
    rng = np.random.default_rng(0)
    for _ in range(count):
        yield [sample[rng.integers(len(sample), size=len(sample))] for sample in samples]


def is_uniform(weights: FloatArray) -> bool:
    """Return whether all `weights` are equal, so that they change no estimate."""
    return bool(np.all(weights == weights[:1]))


def normalize_weights(weights: FloatArray) -> FloatArray:
    """Return `weights` divided by their sum.

    Raises:
        UserError: Fewer than 2 weights are nonzero, or their sum is not positive.
    """
    nonzero_count = np.count_nonzero(weights)
    if nonzero_count < 2 or weights.sum() <= 0:
        raise UserError(
            "an estimate needs at least 2 events of nonzero weight and a positive sum of weights, "
            f"but there are {nonzero_count} with the sum {weights.sum():g}; use more events"
        )
    return np.asarray(weights / weights.sum())


def count_effective_events(weights: FloatArray) -> float:
    """Return (Σw)² / Σw², the number of unweighted events that have the statistical power of `weights`."""
    return float(weights.sum() ** 2 / np.sum(weights**2))


def estimate_weighted_mean(values: FloatArray, weights: FloatArray) -> Measurement:
    """Return Σwx / Σw of independent `values` with its standard error. For equal `weights`, it is `estimate_mean`.

    Each squared residual is divided by its expectation in units of the variance. Without that correction, the error
    tends to zero when one event has most of the weight.

    Raises:
        UserError: `normalize_weights` rejects `weights`.
    """
    fractions = normalize_weights(weights)
    if is_uniform(weights):
        return estimate_mean(values)
    mean = float(fractions @ values)
    residual_variances = (1 - fractions) ** 2 + (np.sum(fractions**2) - fractions**2)
    influences = fractions * (values - mean)
    terms = influences**2 / np.maximum(residual_variances, np.finfo(float).tiny)
    event_count = max(round(count_effective_events(weights)), 2)
    skewness = summarize_sample(influences).skewness
    return Measurement(mean, math.sqrt(terms.sum())).with_sample(SampleSummary(event_count, event_count - 1, skewness))


def compute_cumulative_fractions(weights: FloatArray) -> FloatArray:
    """Return the empirical distribution function for the `weights` of sorted values.

    Negative weights can make the cumulative sum decrease. The result is then the mean of its upper and lower
    monotonic envelopes, limited to [0, 1].
    """
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    envelope_sum = np.maximum.accumulate(cumulative) + np.minimum.accumulate(cumulative[::-1])[::-1]
    return np.asarray(np.clip(envelope_sum / 2, 0, 1))


def compute_quantiles(values: FloatArray, weights: FloatArray, probabilities: Sequence[float]) -> FloatArray:
    """Return for each of `probabilities` the lowest of `values` at which the cumulative `weights` exceed it."""
    order = np.argsort(values, kind="stable")
    cumulative = compute_cumulative_fractions(weights[order])
    # The offset keeps rounding from deciding when a probability equals a cumulative fraction.
    indices = np.searchsorted(cumulative, np.add(probabilities, 1e-12), side="right")
    return values[order[np.minimum(indices, len(values) - 1)]]
