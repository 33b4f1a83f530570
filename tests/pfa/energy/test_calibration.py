import numpy as np
import pytest

from pfa import Calibration
from pfa.energy.calibration import load_shipped_calibration

# One ECAL hit, and four HCAL hits.
HITS = {
    "in_hcal": np.array([False, True, True, True, True]),
    "signal": np.array([0.5, 1, 1, 2, 3]),
    "density": np.zeros(5, int),
}


def test_linear_estimator_sums_the_alphas_of_the_thresholds(compute_hadron_gev):
    calibration = Calibration(ecal_hadron=2, alphas_gev=(0.0367, 0.0745, 0.363))
    assert compute_hadron_gev(calibration, "linear", **HITS) == pytest.approx(2 * 0.5 + 2 * 0.0367 + 0.0745 + 0.363)


def test_density_estimator_falls_back_to_linear_for_an_analog_hcal(compute_hadron_gev):
    assert compute_hadron_gev(Calibration(hcal_hadron=2), "density", **HITS) == pytest.approx(0.5 + 2 * 7)


def test_quadratic_estimator_increases_and_is_linear_beyond_its_fitted_range(compute_hadron_gev):
    calibration = load_shipped_calibration("ild")
    energies_gev = []
    for repeat_count in (1, 10, 40, 100, 1000):
        signal = np.repeat([1.0, 2, 3], repeat_count * np.array([14, 4, 2]))
        in_hcal, density = np.ones(len(signal), bool), np.zeros(len(signal), int)
        energies_gev.append(compute_hadron_gev(calibration, "quadratic", in_hcal, signal, density))
    assert np.diff([0, *energies_gev]).min() > 0
    assert energies_gev[-1] == pytest.approx(10 * energies_gev[-2])


def test_shipped_quadratic_alphas_are_positive_in_the_fitted_range():
    quadratic = load_shipped_calibration("ild").quadratic
    hit_counts = np.arange(quadratic.most_hits + 1)
    assert np.polynomial.polynomial.polyval(hit_counts, np.transpose(quadratic.alphas_gev)).min() > 0
