import numpy as np
import pytest

from pfa.energy.fitting import CalibrationShower, fit_calibration
from sciglass_opt import UserError


def generate_hadrons(count, rng):
    """Return showers in the HCAL in which a hit with a high density has 1.5 times the energy of another."""
    showers = []
    for _ in range(count):
        hit_count = int(np.exp(rng.uniform(3, 7)))
        dense_fraction = rng.uniform(0, 0.8)
        signal = rng.choice([1.0, 2, 3], hit_count, p=rng.dirichlet([8, 3, 2]))
        is_dense = rng.random(hit_count) < dense_fraction
        energy_gev = float(0.04 * signal @ (1 + 0.5 * is_dense))
        showers.append(CalibrationShower(False, energy_gev, np.ones(hit_count, bool), signal, 25 * is_dense))
    return showers


def test_fit_calibration_is_unbiased_and_recovers_the_dependence_on_density(compute_hadron_gev):
    rng = np.random.default_rng(0)
    calibration = fit_calibration(generate_hadrons(1500, rng), has_ecal=False)
    test_showers = generate_hadrons(200, rng)
    responses = {}
    for estimator in ("linear", "quadratic", "density"):
        responses[estimator] = [
            compute_hadron_gev(calibration, estimator, shower.in_hcal, shower.signal, shower.density)
            / shower.energy_gev
            for shower in test_showers
        ]
        assert np.mean(responses[estimator]) == pytest.approx(1, abs=0.03), estimator
    assert np.std(responses["density"]) < np.std(responses["linear"]) / 3


@pytest.mark.parametrize(
    ("hadron_count", "has_ecal", "message"),
    [(5, False, "20 hadrons with hits, and has 5"), (20, True, "20 photons with hits, and has 0")],
)
def test_fit_calibration_rejects_too_few_showers(hadron_count, has_ecal, message):
    with pytest.raises(UserError, match=message):
        fit_calibration(generate_hadrons(hadron_count, np.random.default_rng(0)), has_ecal)
