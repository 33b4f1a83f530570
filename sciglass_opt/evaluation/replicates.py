"""Averaging replicates, which are measurements of one design with different seeds.

The error of the average has two possible sources. The quoted error is propagated from the replicates' own errors. The
scatter error is the standard error of their values. The average also gets a `SampleSummary` for significance tests.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .measurements import Measurement, SampleSummary

MIN_SAMPLE_COUNT = 32
"""The minimum number of independent values for a significance test to rely on their standard error and skewness."""
_SCATTER_TEST_LEVEL = 0.01
# A standard deviation's error has 1/7 degree of freedom per Gaussian event, and a bootstrap of 32 resamples has 31.
_DEGREES_OF_FREEDOM_PER_EVENT = 1 / 7
_MAX_DEGREES_OF_FREEDOM = 31


def summarize_sample(values: ArrayLike) -> SampleSummary:
    """Return the summary of the mean of independent `values`.

    For a weighted mean, `values` are the events' influences, `weight * (value - mean)`.
    """
    deviations = np.asarray(values, dtype=float)
    # The squares of values near the largest float would overflow.
    deviations = deviations / (np.abs(deviations).max() or 1)
    deviations -= deviations.mean()
    norm = float(np.linalg.norm(deviations))
    skewness = float(np.sum((deviations / norm) ** 3)) if norm else 0.0
    return SampleSummary(len(deviations), len(deviations) - 1, skewness)


def get_sample_summary(measurement: Measurement, event_count: int) -> SampleSummary | None:
    """Return the summary that `measurement` carries, or else a conservative one for `event_count` events.

    The result is None if it carries none and `event_count` is 0.
    """
    if measurement.sample or not event_count:
        return measurement.sample
    degrees_of_freedom = min(max(event_count * _DEGREES_OF_FREEDOM_PER_EVENT, 1), _MAX_DEGREES_OF_FREEDOM)
    return SampleSummary(event_count, degrees_of_freedom)


def combine_replicates(event_count: int, *replicates: dict[str, Measurement]) -> dict[str, Measurement]:
    """Return the mean of each metric over `replicates`, which are results of different seeds.

    Args:
        event_count: The number of simulated events of one replicate, or 0 if the evaluator declares none.
        replicates: The metrics of each seed.
    """
    means = {}
    for name in replicates[0]:
        means[name] = _compute_mean([metrics[name] for metrics in replicates], event_count)
    return means


def _compute_mean(replicates: Sequence[Measurement], event_count: int) -> Measurement:
    """Use the quoted error if each replicate is based on a large sample, and otherwise at least the scatter error."""
    seed_count = len(replicates)
    summaries = [get_sample_summary(replicate, event_count if replicate.error else 0) for replicate in replicates]
    samples = [summary for summary in summaries if summary]
    # Identical results show that the seed has no effect, so averaging must not reduce the error.
    if seed_count > 1 and len(set(replicates)) == 1:
        sample = samples[0] if samples else SampleSummary(1, math.inf)
        return replicates[0].with_sample(replace(sample, seed_count=seed_count, is_constant=True))

    values = [replicate.value for replicate in replicates]
    mean = statistics.mean(values)
    quoted_error = math.hypot(*(replicate.error / seed_count for replicate in replicates))
    scatter_error = statistics.stdev(value / math.sqrt(seed_count) for value in values) if seed_count > 1 else 0.0
    scatter_sample = replace(summarize_sample(values), seed_count=seed_count)
    has_large_samples = len(samples) == seed_count and (
        event_count > 0 or min(sample.count for sample in samples) >= MIN_SAMPLE_COUNT
    )
    if not has_large_samples:
        return Measurement(mean, max(quoted_error, scatter_error)).with_sample(scatter_sample)

    total_count = sum(sample.count for sample in samples)
    if _is_overdispersed(scatter_error, quoted_error, seed_count):
        return Measurement(mean, scatter_error).with_sample(replace(scatter_sample, count=total_count))
    # The third cumulants of independent estimates add, as their variances do.
    weights = [replicate.error / seed_count / (quoted_error or 1) for replicate in replicates]
    skewness = sum(sample.skewness * weight**3 for sample, weight in zip(samples, weights, strict=True))
    degrees_of_freedom = sum(sample.degrees_of_freedom for sample in samples)
    pooled_sample = SampleSummary(total_count, degrees_of_freedom, skewness, seed_count)
    return Measurement(mean, quoted_error).with_sample(pooled_sample)


def _is_overdispersed(scatter_error: float, quoted_error: float, seed_count: int) -> bool:
    """Return whether a chi-squared test finds more scatter between the seeds than the quoted errors allow."""
    from scipy.special import chdtri

    if scatter_error <= quoted_error:
        return False
    max_variance_ratio = float(chdtri(seed_count - 1, _SCATTER_TEST_LEVEL)) / (seed_count - 1)
    return scatter_error > quoted_error * math.sqrt(max_variance_ratio)
