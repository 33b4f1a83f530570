"""Estimators for an energy scan: the terms of σ/E = a/√E ⊕ b ⊕ c/E, and the deviation from a linear response.

The points of a scan are independent samples. Energies are in GeV, and the terms are fractions, not percentages.
"""

from collections.abc import Sequence

import numpy as np

from sciglass_opt.compact.metrics.resolution import estimate_square_root
from sciglass_opt.evaluation import FloatArray, Measurement

_ENERGY_EXPONENTS = (-1, 0, -2)
"""The powers of E that multiply a², b² and c² in (σ/E)²."""
_REWEIGHTING_COUNT = 3


def fit_resolution_terms(
    energies_gev: FloatArray, resolutions: Sequence[Measurement], event_counts: FloatArray, fit_noise_term: bool
) -> list[Measurement]:
    """Fit (σ/E)² = a²/E + b² + c²/E², which is linear in a², b² and c², by weighted least squares.

    The squares are not constrained to be positive, so that they are unbiased and have Gaussian errors.

    Args:
        energies_gev: The energy of each point.
        resolutions: The σ/E of each point.
        event_counts: The effective number of events of each point.
        fit_noise_term: Whether c is fitted. Otherwise it is zero.

    Returns:
        a and b, and c if it is fitted. `estimate_square_root` defines their values and errors.
    """
    values = np.array([resolution.value for resolution in resolutions])
    errors = np.array([resolution.error for resolution in resolutions])
    # The square of an unbiased estimate is high by its variance.
    squares = np.maximum(values**2 - errors**2, 0)
    square_variances = (2 * values * errors) ** 2
    exponents = _ENERGY_EXPONENTS if fit_noise_term else _ENERGY_EXPONENTS[:2]
    design_matrix = energies_gev[:, np.newaxis] ** np.array(exponents)

    scales = _compute_row_scales(design_matrix, squares, event_counts)
    solution_matrix = np.linalg.pinv(design_matrix * scales[:, np.newaxis]) * scales
    term_squares = solution_matrix @ squares
    term_square_errors = np.sqrt(solution_matrix**2 @ square_variances)
    return list(map(estimate_square_root, term_squares, term_square_errors, strict=True))


def estimate_nonlinearity(responses: Sequence[Measurement]) -> Measurement:
    """Return the largest |R / R̄ − 1| of the positive mean `responses` R, whose unweighted average is R̄.

    The error is that of R / R̄ at the point with the largest deviation.
    """
    values = np.array([response.value for response in responses])
    errors = np.array([response.error for response in responses])
    ratios = values / values.mean()
    worst_index = np.argmax(np.abs(ratios - 1))
    is_worst = np.arange(len(values)) == worst_index
    gradient = (is_worst - ratios[worst_index] / len(values)) / values.mean()
    return Measurement(float(abs(ratios[worst_index] - 1)), float(np.linalg.norm(gradient * errors)))


def _compute_row_scales(design_matrix: FloatArray, squares: FloatArray, event_counts: FloatArray) -> FloatArray:
    """Return the inverse of each point's expected error, up to a common factor.

    The error of (σ/E)² is proportional to its value over √n. The measured value would give more weight to downward
    fluctuations and so bias the fit, so the value comes from a fit with non-negative terms.
    """
    from scipy.optimize import nnls

    if not squares.any():
        return np.sqrt(event_counts)
    scales = np.sqrt(event_counts) / squares.mean()
    for _ in range(_REWEIGHTING_COUNT):
        term_squares, _ = nnls(design_matrix * scales[:, np.newaxis], squares * scales)
        scales = np.sqrt(event_counts) / (design_matrix @ term_squares)
    return np.asarray(scales)
