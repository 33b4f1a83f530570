from types import SimpleNamespace

import numpy as np
import pytest

from pfa.metrics.resolution import (
    compute_rms90,
    compute_total_energy_gev,
    estimate_confusion_percent,
    estimate_ratio_to_perfect,
    estimate_resolution_percent,
    is_barrel_event,
)
from sciglass_opt import UserError

GAUSSIAN_RMS90_PER_SIGMA = 0.7893


@pytest.mark.parametrize("outlier", [50.0, -50.0])
def test_compute_rms90_ignores_an_outlier_in_either_tail(outlier):
    assert compute_rms90(np.array([1, 1, 1, 2, 2, 2, 3, 3, 3, outlier])) == pytest.approx((np.sqrt(2 / 3), 2))


def test_estimate_resolution_percent_matches_the_value_and_scatter_of_gaussian_samples():
    samples_gev = np.random.default_rng(0).normal(100, 3, (400, 400))
    measurements = [estimate_resolution_percent(sample_gev) for sample_gev in samples_gev[:10]]
    mean_value = np.mean([measurement.value for measurement in measurements])
    assert mean_value == pytest.approx(np.sqrt(2) * GAUSSIAN_RMS90_PER_SIGMA * 3, rel=0.02)
    true_error = np.std([100 * np.sqrt(2) * rms / mean for rms, mean in map(compute_rms90, samples_gev)])
    assert np.mean([measurement.error for measurement in measurements]) == pytest.approx(true_error, rel=0.15)


def test_estimate_resolution_percent_is_independent_of_the_event_order():
    totals_gev = np.random.default_rng(0).normal(100, 3, 50)
    assert estimate_resolution_percent(totals_gev[::-1]) == estimate_resolution_percent(totals_gev)


def test_estimate_resolution_percent_rejects_too_few_events():
    with pytest.raises(UserError, match=r"at least 10 events .*\(got 9\)"):
        estimate_resolution_percent(np.arange(1.0, 10))


def test_confusion_and_ratio_recover_an_added_gaussian_error():
    rng = np.random.default_rng(0)
    perfect_gev = rng.normal(100, 3, 3000)
    totals_gev = perfect_gev + rng.normal(0, 4, 3000)
    expected_percent = np.sqrt(2) * GAUSSIAN_RMS90_PER_SIGMA * 4
    assert estimate_confusion_percent(totals_gev, perfect_gev).value == pytest.approx(expected_percent, rel=0.06)
    assert estimate_ratio_to_perfect(totals_gev, perfect_gev).value == pytest.approx(5 / 3, rel=0.05)


def test_compute_total_energy_gev_adds_the_neutrinos():
    particles, truth = SimpleNamespace(energy_gev=np.array([40.0, 45])), SimpleNamespace(neutrino_gev=6.2)
    assert compute_total_energy_gev(particles, truth) == pytest.approx(91.2)


@pytest.mark.parametrize(("cos_theta", "expected"), [(-0.71, False), (-0.69, True), (0.71, False)])
def test_is_barrel_event_excludes_forward_quarks(cos_theta, expected):
    assert is_barrel_event(SimpleNamespace(cos_theta=cos_theta)) == expected
