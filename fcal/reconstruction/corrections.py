"""Corrections that convert a cluster's summed energy, centroid and mean time to those of a photon shower."""

import numpy as np
from numpy.polynomial import polynomial

from fcal.geometry import BACK_Z_CM, FACE_Z_CM, LIGHT_SPEED_IN_GLASS_CM_PER_NS, compute_shower_depth_cm
from sciglass_opt.evaluation import FloatArray

ENERGY_SCALE_COEFFICIENTS = (0.11233, -0.06045, 0.00832, 0.00202, -0.00048)
"""ln(E / sum) as a polynomial in ln(sum / GeV), lowest order first. `benchmarks/fcal_calibration.py` fits it."""
_FITTED_RANGE_GEV = (0.05, 8.0)
_FIT_BIN_EDGES_GEV = np.geomspace(0.12, 7, 16)


def correct_energy_gev(sum_gev: FloatArray) -> FloatArray:
    """Return the photon energies of clusters whose hits sum to `sum_gev`."""
    log_sum = np.log(np.clip(sum_gev, *_FITTED_RANGE_GEV))
    return np.asarray(sum_gev * np.exp(polynomial.polyval(log_sum, ENERGY_SCALE_COEFFICIENTS)))


def fit_energy_scale(sum_gev: FloatArray, thrown_gev: FloatArray) -> FloatArray:
    """Return the `ENERGY_SCALE_COEFFICIENTS` that map the median `sum_gev` of photons to their true `thrown_gev`."""
    order = np.argsort(thrown_gev)
    bins = np.array_split(order, np.searchsorted(thrown_gev[order], _FIT_BIN_EDGES_GEV))
    median_responses = np.array([np.median(sum_gev[rows] / thrown_gev[rows]) for rows in bins])
    median_sums_gev = median_responses * [np.median(thrown_gev[rows]) for rows in bins]
    # The weights are the inverse errors of the medians, for a relative variance proportional to 1 + 1 GeV / E.
    weights = np.sqrt(median_sums_gev * [len(rows) for rows in bins] / (1 + median_sums_gev))
    degree = len(ENERGY_SCALE_COEFFICIENTS) - 1
    return np.asarray(polynomial.polyfit(np.log(median_sums_gev), -np.log(median_responses), degree, w=weights))


def correct_position_cm(centroid_cm: FloatArray, energy_gev: FloatArray) -> FloatArray:
    """Return the x and y of `centroid_cm` with the z of the shower maximum, for photons of `energy_gev`."""
    cos_theta = FACE_Z_CM / np.hypot(FACE_Z_CM, np.linalg.norm(centroid_cm, axis=1))
    return np.column_stack([centroid_cm, FACE_Z_CM + compute_shower_depth_cm(energy_gev) * cos_theta])


def correct_time_ns(block_time_ns: FloatArray, z_cm: FloatArray) -> FloatArray:
    """Return the times of showers at `z_cm` whose light reaches the blocks' back face at `block_time_ns`."""
    return block_time_ns - (BACK_Z_CM - z_cm) / LIGHT_SPEED_IN_GLASS_CM_PER_NS
