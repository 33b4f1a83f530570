"""Binned statistics of showers: energy bins, and the separation power of two histograms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import estimate_with_bootstrap

from .showers import Float32Array, IntArray

RESAMPLE_COUNT = 100
"""The number of bootstrap resamples behind an error of the FCAL's metrics."""
_HISTOGRAM_BIN_COUNT = 50


def group_by_energy(energy_gev: Float32Array, edges_gev: Sequence[float], min_count: int = 2) -> dict[str, IntArray]:
    """Return the indices of `energy_gev` in each bin between `edges_gev`, by a name such as "0.5-1 GeV".

    A bin includes its lower edge. Bins with fewer than `min_count` entries are omitted.
    """
    bins = {}
    for low_gev, high_gev in pairwise(edges_gev):
        indices = np.flatnonzero((energy_gev >= low_gev) & (energy_gev < high_gev))
        if len(indices) >= min_count:
            bins[f"{low_gev:g}-{high_gev:g} GeV"] = indices
    return bins


def estimate_separation_power(reference_values: NDArray[Any], other_values: NDArray[Any]) -> Measurement:
    """Return ½ Σ (p − q)² / (p + q) for the normalised histograms p and q of two samples, with its bootstrap error.

    It is 0 for equal histograms and 1 for disjoint ones. 48 bins span the central 99.8% of `reference_values`, and two
    more hold the underflow and the overflow. `other_values` has the same bins.
    """
    low, high = np.quantile(reference_values, [0.001, 0.999])
    edges = np.linspace(low, high, _HISTOGRAM_BIN_COUNT - 1)
    bin_indices = np.digitize(reference_values, edges), np.digitize(other_values, edges)
    return estimate_with_bootstrap(_compute_separation_power, *bin_indices, resample_count=RESAMPLE_COUNT)


def _compute_separation_power(reference_bin_indices: IntArray, other_bin_indices: IntArray) -> float:
    p = np.bincount(reference_bin_indices, minlength=_HISTOGRAM_BIN_COUNT) / len(reference_bin_indices)
    q = np.bincount(other_bin_indices, minlength=_HISTOGRAM_BIN_COUNT) / len(other_bin_indices)
    return float(((p - q) ** 2 / np.maximum(p + q, 1e-30)).sum() / 2)
