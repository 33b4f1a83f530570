"""The fit of a `Calibration` to single particles of known energy, for a detector with a semi-digital HCAL.

Every estimator of a hadron's energy is linear in its weights, so each fit is a bounded linear least-squares problem.
The linear estimator's four weights, the ECAL factor and α₁ to α₃, are fitted first. They are the prior of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear

from pfa.arrays import BoolArray, FloatArray, IntArray
from sciglass_opt.core.errors import UserError

from .calibration import (
    DENSITY_BIN_COUNT,
    DENSITY_CLASS_COUNT,
    Calibration,
    Quadratic,
    assign_density_classes,
    compute_hit_amplitudes,
    compute_linear_terms,
    compute_quadratic_terms,
)

MIN_SHOWER_COUNT = 20
_ENERGY_BIN_COUNT = 5
_STOCHASTIC_TERM = 0.6
# The widths of the priors, relative to the linear estimator's weights.
_DENSITY_PRIOR_WIDTH = 0.25
_QUADRATIC_PRIOR_WIDTH = 2.0
_MAX_HIT_COUNT_QUANTILE = 0.98
_BERNSTEIN_TO_POWERS = np.array([[1, 0, 0], [-2, 2, 0], [1, -2, 1]])
"""Its columns are the coefficients of 1, x and x² in (1 − x)², 2x(1 − x) and x²."""


@dataclass(frozen=True)
class CalibrationShower:
    """The hits of one particle.

    Attributes:
        is_photon: True for a photon, and False for a hadron.
        energy_gev: The true energy that the calibration should reproduce.
        in_hcal: Whether each hit is in the HCAL.
        signal: Each hit's signal.
        density: The number of other hits in the 3 × 3 × 3 cells around each hit.
    """

    is_photon: bool
    energy_gev: float
    in_hcal: BoolArray
    signal: FloatArray
    density: IntArray


def fit_calibration(showers: Sequence[CalibrationShower], has_ecal: bool) -> Calibration:
    """Return the calibration of all three estimators from `showers`, which must include photons if `has_ecal`.

    Raises:
        UserError: There are fewer than `MIN_SHOWER_COUNT` hadrons, or required photons.
    """
    hadrons = [shower for shower in showers if not shower.is_photon]
    photons = [shower for shower in showers if shower.is_photon]
    _check_shower_count("hadrons", hadrons)
    if has_ecal:
        _check_shower_count("photons", photons)
    energy_gev = np.array([hadron.energy_gev for hadron in hadrons])
    linear_terms = _stack_linear_terms(hadrons)
    # A weak prior: its width is the weight with which one term alone would give the total energy.
    prior_width = energy_gev.sum() / np.maximum(linear_terms.sum(axis=0), 1)
    linear_weights = _fit_weights(linear_terms, energy_gev, np.zeros(4), prior_width, lower_bound=1e-6)
    alphas_gev = linear_weights[1:]
    ecal_photon = _fit_photon_factor(photons, alphas_gev) if has_ecal else 1.0
    return Calibration(
        ecal_photon=ecal_photon,
        ecal_hadron=linear_weights[0],
        alphas_gev=alphas_gev.tolist(),
        quadratic=_fit_quadratic(linear_terms, energy_gev, linear_weights),
        density=_fit_density_weights(hadrons, energy_gev, linear_weights, ecal_photon).tolist(),
    )


def _check_shower_count(noun: str, showers: Sequence[CalibrationShower]) -> None:
    if len(showers) < MIN_SHOWER_COUNT:
        raise UserError(f"a calibration needs at least {MIN_SHOWER_COUNT} {noun} with hits, and has {len(showers)}")


def _stack_linear_terms(showers: Sequence[CalibrationShower]) -> FloatArray:
    """Return a row for each shower, with its total ECAL signal and its number of HCAL hits at each threshold."""
    rows = []
    for shower in showers:
        hit_cluster = np.zeros(len(shower.signal), np.int64)
        rows.append(compute_linear_terms(shower.in_hcal, shower.signal, hit_cluster, cluster_count=1))
    return np.vstack(rows)


def _fit_photon_factor(photons: Sequence[CalibrationShower], alphas_gev: FloatArray) -> float:
    """Return the factor on the ECAL signal that reproduces the photons' energy, less their leakage into the HCAL."""
    terms = _stack_linear_terms(photons)
    energy_gev = np.array([photon.energy_gev for photon in photons])
    ecal_gev = energy_gev - terms[:, 1:] @ alphas_gev
    weights = energy_gev**-0.5
    return float(weights @ ecal_gev / (weights @ terms[:, 0]))


def _fit_quadratic(linear_terms: FloatArray, energy_gev: FloatArray, linear_weights: FloatArray) -> Quadratic:
    """Fit each α in the Bernstein basis of x = N / N_max, where positive coefficients guarantee a positive α."""
    hcal_hit_counts = linear_terms[:, 1:].sum(axis=1)
    max_hit_count = max(int(np.quantile(hcal_hit_counts, _MAX_HIT_COUNT_QUANTILE)), 1)
    alpha_basis = _BERNSTEIN_TO_POWERS / float(max_hit_count) ** np.arange(3)[:, None]
    basis = block_diag(np.ones(1), alpha_basis, alpha_basis, alpha_basis)
    terms = compute_quadratic_terms(linear_terms, max_hit_count) @ basis
    prior = np.repeat(linear_weights, [1, 3, 3, 3])
    scales = np.repeat([linear_weights[0], linear_weights[1:].mean()], [1, 9])
    coefficients = basis @ _fit_weights(terms, energy_gev, prior, _QUADRATIC_PRIOR_WIDTH * scales, scales / 10)
    alphas_gev = coefficients[1:].reshape(3, 3).tolist()
    return Quadratic(ecal_hadron=coefficients[0], alphas_gev=alphas_gev, most_hits=max_hit_count)


def _fit_density_weights(
    hadrons: Sequence[CalibrationShower], energy_gev: FloatArray, linear_weights: FloatArray, ecal_photon: float
) -> FloatArray:
    terms = np.empty((len(hadrons), DENSITY_CLASS_COUNT))
    for index, hadron in enumerate(hadrons):
        classes = assign_density_classes(hadron.in_hcal, hadron.signal, hadron.density, ecal_photon)
        amplitudes = compute_hit_amplitudes(hadron.in_hcal, hadron.signal)
        terms[index] = np.bincount(classes, amplitudes, DENSITY_CLASS_COUNT)
    # The ECAL's three signal levels all start from its one linear weight.
    prior = np.repeat(linear_weights[[0, 0, 0, 1, 2, 3]], DENSITY_BIN_COUNT)
    scales = np.repeat([linear_weights[0], linear_weights[1:].mean()], DENSITY_CLASS_COUNT // 2)
    return _fit_weights(terms, energy_gev, prior, _DENSITY_PRIOR_WIDTH * scales, scales / 10)


def _fit_weights(
    terms: FloatArray,
    energy_gev: FloatArray,
    prior: FloatArray,
    prior_width: FloatArray,
    lower_bound: FloatArray | float,
) -> FloatArray:
    """Return the weights for which `terms @ weights` best matches `energy_gev`, with σ ∝ √E and a Gaussian prior.

    Plain least squares biases the response low, so one more equation for each energy bin pulls its mean response to 1.
    """
    sigma_gev = _STOCHASTIC_TERM * np.sqrt(energy_gev)
    # The solver's unknowns are the weights in units of `prior_width`.
    shower_rows = terms * prior_width / sigma_gev[:, None]
    shower_targets = energy_gev / sigma_gev
    energy_bins = np.array_split(np.argsort(energy_gev), _ENERGY_BIN_COUNT)
    bin_rows = [shower_rows[showers].mean(axis=0) * np.sqrt(len(showers)) for showers in energy_bins]
    bin_targets = [shower_targets[showers].mean() * np.sqrt(len(showers)) for showers in energy_bins]
    matrix = np.vstack([shower_rows, bin_rows, np.eye(len(prior))])
    targets = np.concatenate([shower_targets, bin_targets, prior / prior_width])
    solution = lsq_linear(matrix, targets, bounds=(lower_bound / prior_width, np.inf), method="bvls")
    return np.asarray(solution.x * prior_width)
