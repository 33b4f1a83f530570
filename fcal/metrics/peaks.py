"""The fit of a Gaussian peak on a linear background to a distribution of invariant masses."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import kl_div

from sciglass_opt.evaluation import FloatArray, Measurement

_MIN_ENTRY_COUNT = 50
_BIN_COUNT = 60
_UNIT_BIN_CENTERS = (np.arange(_BIN_COUNT) + 0.5) / _BIN_COUNT
"""The fit works in a variable that runs from 0 to 1 across the mass window."""
# The parameters are the peak's height, mean and σ, and the background at the window's lower and upper edge.
_LOWER_BOUNDS = [0, 0, 0.5 / _BIN_COUNT, 0, 0]
_UPPER_BOUNDS = [np.inf, 1, 0.5, np.inf, np.inf]
_PEAK_PARAMETER_COUNT = 3


@dataclass(frozen=True)
class Peak:
    """The mean `mass_mev` and the standard deviation `width_mev` of a fitted Gaussian."""

    mass_mev: Measurement
    width_mev: Measurement


def fit_peak(masses_gev: FloatArray, window_gev: tuple[float, float]) -> Peak | None:
    """Fit the histogram of `masses_gev` within `window_gev` by its Poisson likelihood.

    Returns:
        The peak. None if the window has fewer than 50 entries, or if the peak is undetermined or at a bound of the fit.
    """
    counts, edges_gev = np.histogram(masses_gev, _BIN_COUNT, window_gev)
    if counts.sum() < _MIN_ENTRY_COUNT:
        return None
    smoothed_counts = np.convolve(counts, np.ones(7), "same")
    initial_parameters = [counts.max(), _UNIT_BIN_CENTERS[smoothed_counts.argmax()], 0.1, 1, 1]
    fit = least_squares(_compute_residuals, initial_parameters, bounds=(_LOWER_BOUNDS, _UPPER_BOUNDS), args=(counts,))

    is_free = fit.active_mask == 0
    jacobian = np.asarray(fit.jac)[:, is_free]
    if not is_free[:_PEAK_PARAMETER_COUNT].all() or np.linalg.matrix_rank(jacobian) < jacobian.shape[1]:
        return None
    errors = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    _, mean, sigma = fit.x[:_PEAK_PARAMETER_COUNT]
    _, mean_error, sigma_error = errors[:_PEAK_PARAMETER_COUNT]
    window_start_mev = 1000 * edges_gev[0]
    window_width_mev = 1000 * (edges_gev[-1] - edges_gev[0])
    return Peak(
        mass_mev=Measurement(float(window_start_mev + window_width_mev * mean), float(window_width_mev * mean_error)),
        width_mev=Measurement(float(window_width_mev * sigma), float(window_width_mev * sigma_error)),
    )


def _compute_residuals(parameters: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the deviance residuals, whose sum of squares is −2 ln(Poisson likelihood) up to a constant."""
    height, mean, sigma, lower_background, upper_background = parameters
    x = _UNIT_BIN_CENTERS
    peak = height * np.exp(-0.5 * ((x - mean) / sigma) ** 2)
    expected_counts = peak + lower_background * (1 - x) + upper_background * x + 1e-9
    deviances = np.maximum(2 * kl_div(counts, expected_counts), 0)
    return np.asarray(np.sign(expected_counts - counts) * np.sqrt(deviances))
