"""Estimators of the width and the tails of a calorimeter's response distribution, with standard errors.

An event's response is its measured energy as a fraction of its true energy. Events have weights, which may be negative.
RMS90 is the smallest RMS of any interval that contains 90% of the total weight, and mean90 is that interval's mean.
"""

import math
from collections.abc import Callable

import numpy as np

from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import (
    compute_cumulative_fractions,
    compute_quantiles,
    count_effective_events,
    estimate_weighted_mean,
    normalize_weights,
)

from .settings import ResolutionEstimator

CORE_FRACTION = 0.9
TAIL_THRESHOLD_SIGMAS = 3
_GAUSSIAN_RMS90 = 0.7893
"""RMS90 / σ of a Gaussian."""
_GAUSSIAN_MAD = 0.6745
"""The median absolute deviation / σ of a Gaussian."""
_GAUSSIAN_CORE_SUM = 2 * (CORE_FRACTION + (1 - CORE_FRACTION) * math.log(1 - CORE_FRACTION))
"""The integral of r² / σ² over the central 90% of a two-dimensional Gaussian."""
# Fitted to simulated Gaussian samples of n events. RMS90 is low by the factor 1 − _BIAS_EVENT_COUNT / n, and its
# relative variance is _GAUSSIAN_VARIANCE / (n − 1).
_BIAS_EVENT_COUNT = 0.6
_GAUSSIAN_VARIANCE = 0.63
_PRIOR_EVENT_COUNT = 20
"""The weight, in events, of the Gaussian variance against the bootstrap's, which is unreliable for few events."""
_RESAMPLE_COUNT = 200
_INTERVAL_STARTS = np.linspace(0, 1 - CORE_FRACTION, 101)
"""The cumulative weight fractions at which the candidate intervals of RMS90 start."""


def estimate_resolution(
    responses: FloatArray, weights: FloatArray, estimator: ResolutionEstimator
) -> Measurement | None:
    """Return the relative width of `responses` with `weights` by `estimator`, or None if mean90 is zero for `rms90`."""
    if estimator == "rms90":
        return estimate_rms90_resolution(responses, weights)
    return estimate_std_resolution(responses, weights)


def estimate_rms90_resolution(responses: FloatArray, weights: FloatArray) -> Measurement | None:
    """Return RMS90 / mean90, scaled so that a Gaussian gives σ / mean, with its bootstrap error.

    Args:
        responses: The non-negative response of each event.
        weights: The weight of each event.

    Returns:
        The resolution, or None if mean90 is zero.

    Raises:
        UserError: `normalize_weights` rejects `weights`.
    """
    responses, weights = _sort_events(responses, weights)
    ratio = _compute_rms90_ratio(responses, weights)
    if math.isnan(ratio):
        return None
    event_count = max(count_effective_events(weights), 2)
    bootstrap_variance = _compute_bootstrap_variance(_compute_rms90_ratio, responses, weights)
    gaussian_variance = ratio**2 * _GAUSSIAN_VARIANCE / (event_count - 1)
    variance = np.average([bootstrap_variance, gaussian_variance], weights=[event_count, _PRIOR_EVENT_COUNT])
    gaussian_scale = _GAUSSIAN_RMS90 * (1 - _BIAS_EVENT_COUNT / event_count)
    return Measurement(ratio / gaussian_scale, math.sqrt(variance) / gaussian_scale)


def estimate_std_resolution(responses: FloatArray, weights: FloatArray) -> Measurement:
    """Return the standard deviation of `responses` divided by their mean, both computed with `weights`.

    The error is that of the mean of the estimator's influence function (the delta method).

    Raises:
        UserError: `normalize_weights` rejects `weights`.
    """
    residuals = responses / estimate_weighted_mean(responses, weights).value - 1
    event_count = max(count_effective_events(weights), 2)
    variance = estimate_weighted_mean(residuals**2, weights).value * event_count / (event_count - 1)
    width = math.sqrt(max(variance, 0))
    influences = residuals**2 / (2 * width or 1) - width * residuals
    return Measurement(width, estimate_weighted_mean(influences, weights).error)


def estimate_radial_resolution(distances: FloatArray, weights: FloatArray) -> Measurement | None:
    """Return the RMS of the smallest 90% of `distances`, scaled so that a two-dimensional Gaussian gives its σ.

    The error is that of a trimmed mean, whose influence function is the winsorised value.

    Args:
        distances: The length of each event's two-dimensional residual, which may be infinite.
        weights: The weight of each event.

    Returns:
        The resolution along one axis, or None if 10% of `weights` or more have an infinite distance.

    Raises:
        UserError: `normalize_weights` rejects `weights`.
    """
    [max_square] = compute_quantiles(distances**2, normalize_weights(weights), [CORE_FRACTION])
    if math.isinf(max_square):
        return None
    winsorized_mean = estimate_weighted_mean(np.minimum(distances**2, max_square), weights)
    core_sum = winsorized_mean.value - (1 - CORE_FRACTION) * max_square
    return estimate_square_root(core_sum / _GAUSSIAN_CORE_SUM, winsorized_mean.error / _GAUSSIAN_CORE_SUM)


def estimate_square_root(square: float, square_error: float) -> Measurement:
    """Return the root of a quantity that cannot be negative, from its estimate `square` with `square_error`.

    A negative `square` counts as zero. The error is half the distance between the roots of `square` − `square_error`
    and `square` + `square_error`. Far from zero this is the first-order error, `square_error` / (2 √`square`). Near
    zero, where that diverges, it is between 0.5 and 0.71 times √`square_error`, as is the scatter of the root.
    """
    square = max(square, 0)
    lower_root = math.sqrt(max(square - square_error, 0))
    upper_root = math.sqrt(square + square_error)
    return Measurement(math.sqrt(square), (upper_root - lower_root) / 2)


def estimate_tail_fraction(responses: FloatArray, weights: FloatArray) -> Measurement:
    """Return the fraction of `weights` whose `responses` are zero, or more than 3σ from the median.

    σ comes from the median absolute deviation, because a tail above 10% would widen RMS90 and so hide itself.
    The error is the bootstrap's, and at least that of one event.

    Raises:
        UserError: `normalize_weights` rejects `weights`.
    """
    responses, weights = _sort_events(responses, weights)
    bootstrap_error = math.sqrt(_compute_bootstrap_variance(_compute_tail_fraction, responses, weights))
    one_event_error = 1 / count_effective_events(weights)
    return Measurement(_compute_tail_fraction(responses, weights), max(bootstrap_error, one_event_error))


def _sort_events(responses: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `responses` in ascending order, and their normalised `weights` in the same order."""
    order = np.argsort(responses, kind="stable")
    return responses[order], normalize_weights(weights)[order]


def _compute_rms90_ratio(sorted_responses: FloatArray, weights: FloatArray) -> float:
    """Return RMS90 / mean90, or NaN if mean90 is zero. An event on the interval's edge counts in part."""
    # Event i covers the cumulative weight fractions from edges[i] to edges[i + 1].
    edges = np.append(0, compute_cumulative_fractions(weights))
    # Moments about the median avoid cancellation when the distribution is narrow.
    median = sorted_responses[np.searchsorted(edges, 0.5) - 1]
    deviations = sorted_responses - median
    mean_deviations = _average_over_intervals(deviations, edges)
    variances = _average_over_intervals(deviations**2, edges) - mean_deviations**2
    narrowest_index = np.argmin(variances)
    mean90 = float(median + mean_deviations[narrowest_index])
    if mean90 <= 1e-12 * sorted_responses[-1]:
        return math.nan
    return math.sqrt(max(variances[narrowest_index], 0)) / mean90


def _average_over_intervals(values: FloatArray, edges: FloatArray) -> FloatArray:
    """Return the weighted mean of `values` in each candidate interval. `edges` are cumulative weight fractions."""
    integrals = np.append(0, np.cumsum(np.diff(edges) * values))
    start_integrals, end_integrals = np.interp([_INTERVAL_STARTS, _INTERVAL_STARTS + CORE_FRACTION], edges, integrals)
    return np.asarray((end_integrals - start_integrals) / CORE_FRACTION)


def _compute_tail_fraction(responses: FloatArray, weights: FloatArray) -> float:
    [median] = compute_quantiles(responses, weights, [0.5])
    deviations = np.abs(responses - median)
    [median_deviation] = compute_quantiles(deviations, weights, [0.5])
    is_tail = (deviations > TAIL_THRESHOLD_SIGMAS * median_deviation / _GAUSSIAN_MAD) | (responses == 0)
    return float(np.clip(weights[is_tail].sum() / weights.sum(), 0, 1))


def _compute_bootstrap_variance(
    statistic: Callable[[FloatArray, FloatArray], float], responses: FloatArray, weights: FloatArray
) -> float:
    """Return the variance of `statistic` over bootstrap resamples.

    A resample multiplies each weight by the number of times that its event is drawn, so `responses` stay sorted.
    """
    rng = np.random.default_rng(0)
    event_count = len(responses)
    values = [statistic(responses, weights)]
    for _ in range(_RESAMPLE_COUNT):
        drawn_indices = rng.integers(event_count, size=event_count)
        resampled_weights = weights * np.bincount(drawn_indices, minlength=event_count)
        if resampled_weights.sum() > 0:
            values.append(statistic(responses, resampled_weights))
    return float(np.nanvar(values))
