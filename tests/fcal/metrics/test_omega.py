import numpy as np
import pytest

import fcal
from fcal.metrics.omega import compute_omega_metrics, select_photon_candidates


@pytest.fixture
def candidates():
    """Two events with a π⁰ and a split-off each, and one event with a single shower.

    In event 8, the split-off has the highest energy and no shower passes the classifier. In event 5, the split-off has
    the highest logit and all showers pass.
    """
    x_cm = np.array([0, 77.7, -20, 0, 77.7, 10, 0])
    showers = fcal.Showers(
        patches=np.zeros((7, 1, 1)),
        label=np.array([1, 1, 0, 1, 1, 0, 1]),
        energy_gev=np.array([1, 1, 3, 1, 1, 0.1, 1]),
        event=np.array([8, 8, 8, 5, 5, 5, 6]),
        position_cm=np.column_stack([x_cm, np.zeros(7), np.full(7, 573)]),
        pions_gev=np.ones((7, 4)),
    )
    return select_photon_candidates(showers, np.array([-1, -2, -3, 1, 2, 3, 1.0]))


def test_each_rule_selects_two_showers_however_many_pass(candidates):
    fractions = {rule: metrics.both_right.value for rule, metrics in compute_omega_metrics(candidates).rules.items()}
    assert fractions == {"classifier": 0.5, "most_energetic": 0.5, "nearest_pi0_mass": 1}


def test_compute_omega_metrics_counts_only_events_with_two_showers(candidates):
    metrics = compute_omega_metrics(candidates)
    assert metrics.events == 2
    assert metrics.false_positive_rate.value == 0.5
    passing_fractions = {name: fraction.value for name, fraction in metrics.passing.items()}
    assert passing_fractions == {"fewer_than_two": 0.5, "two": 0, "more_than_two": 0.5}


def test_compute_masses_gives_the_pi0_mass(candidates):
    pi0_masses_gev, _ = candidates.compute_masses_gev("nearest_pi0_mass")
    assert pi0_masses_gev == pytest.approx([0.135, 0.135], abs=1e-3)
