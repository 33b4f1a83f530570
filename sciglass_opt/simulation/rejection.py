"""Estimate a calorimeter's pion rejection, with its standard error.

E/p is the energy that the calorimeter measures for a particle, divided by the particle's momentum. A cut on E/p is set
as high as possible while a specified fraction of the electrons, the efficiency, lies at or above it. The pion rejection
is 1 / (the fraction of the pions that survive that cut).

The relative error of the rejection has two parts, which add in quadrature: the counting error of the surviving pions,
and half the change of ln(rejection) when the cut's rank among the electrons moves by one standard error either way
(Woodruff's method, J. Am. Stat. Assoc. 47 (1952) 635).

Where one simulated shower is reused for several events, an array of E/p has one row per shower and one column per use,
and only the rows count as independent.
"""

import math
from collections.abc import Sequence

import numpy as np

from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import compute_quantiles, count_effective_events, estimate_weighted_mean

from .sources.stratification import compute_row_means, error_of_mean


def compute_e_over_p_cuts(electrons: Sequence[FloatArray], efficiency: float) -> FloatArray:
    """Return three E/p cuts: the nominal cut, preceded and followed by the cuts at one standard error of its rank.

    Args:
        electrons: The electrons' E/p, as one array for each stratified chunk of events, in generated order.
        efficiency: The fraction of the electrons that the nominal cut keeps.
    """
    sorted_values = np.sort(np.concatenate(electrons), axis=None)
    electron_count = len(sorted_values)
    # The small offset stops floating-point error from rounding an integer product down.
    rank = min(math.floor((1 - efficiency) * electron_count + 1e-6), electron_count - 1)
    fractions_below_cut = [compute_row_means((chunk <= sorted_values[rank]) * 1.0) for chunk in electrons]
    rank_error = error_of_mean(fractions_below_cut) * electron_count
    return np.interp([rank - rank_error, rank, rank + rank_error], np.arange(electron_count), sorted_values)


def estimate_pion_rejection(electrons: Sequence[FloatArray], pions: FloatArray, efficiency: float) -> Measurement:
    """Return the pion rejection of unweighted events. If no pion survives the cut, half a pion is counted.

    Args:
        electrons: The electrons' E/p, as one array for each stratified chunk of events, in generated order.
        pions: The pions' E/p.
        efficiency: The fraction of the electrons that the cut keeps.
    """
    loose_cut, nominal_cut, tight_cut = compute_e_over_p_cuts(electrons, efficiency)
    pions_by_shower = pions.reshape(len(pions), -1)
    survivor_count = _count_survivors(pions, nominal_cut)

    # Survivors from one shower are correlated, which multiplies the binomial variance by this design effect.
    survivors_per_shower = np.count_nonzero(pions_by_shower >= nominal_cut, axis=1)
    design_effect = max(float(np.sum(survivors_per_shower**2) / survivor_count), 1)
    # Jeffreys' estimate of the fraction keeps the variance above zero when every pion survives.
    survival_fraction = (survivor_count + 0.5) / (pions.size + 1)
    counting_variance = design_effect * (1 - survival_fraction) / survivor_count
    cut_variance = _compute_cut_variance(_count_survivors(pions, loose_cut), _count_survivors(pions, tight_cut))

    rejection = float(pions.size / survivor_count)
    return Measurement(rejection, rejection * math.sqrt(counting_variance + cut_variance))


def estimate_weighted_rejection(
    electrons: FloatArray, electron_weights: FloatArray, pions: FloatArray, pion_weights: FloatArray, efficiency: float
) -> Measurement:
    """Return the pion rejection of independent weighted events.

    Args:
        electrons: E/p of each electron.
        electron_weights: The weight of each electron.
        pions: E/p of each pion.
        pion_weights: The weight of each pion. If no pion survives, half of an effective event is counted.
        efficiency: The fraction of the electrons' weight that the cut keeps.

    Raises:
        UserError: The weights of either sample cannot be normalised.
    """
    inefficiency = 1 - efficiency
    [nominal_cut] = compute_quantiles(electrons, electron_weights, [inefficiency])
    inefficiency_error = estimate_weighted_mean((electrons <= nominal_cut) * 1.0, electron_weights).error
    quantile_levels = [inefficiency - inefficiency_error, inefficiency, inefficiency + inefficiency_error]
    cuts = compute_quantiles(electrons, electron_weights, quantile_levels)

    half_event_fraction = 0.5 / max(count_effective_events(pion_weights), 1)
    survival_estimates = [estimate_weighted_mean((pions >= cut) * 1.0, pion_weights) for cut in cuts]
    loose_fraction, survival_fraction, tight_fraction = (
        estimate.value if estimate.value > 0 else half_event_fraction for estimate in survival_estimates
    )
    # If no pion survives, or every pion does, the variance is that of half an event.
    survival_variance = survival_estimates[1].error ** 2 or 2 * half_event_fraction**2
    counting_variance = survival_variance / survival_fraction**2
    cut_variance = _compute_cut_variance(loose_fraction, tight_fraction)
    return Measurement(1 / survival_fraction, math.sqrt(counting_variance + cut_variance) / survival_fraction)


def _count_survivors(pions: FloatArray, cut: float) -> float:
    return max(float(np.count_nonzero(pions >= cut)), 0.5)


def _compute_cut_variance(loose_survival: float, tight_survival: float) -> float:
    """Return the variance of ln(rejection), from the pion survival one standard error either side of the cut."""
    return (math.log(loose_survival / tight_survival) / 2) ** 2
