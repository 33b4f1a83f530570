"""e/π and e/h, on synthetic showers whose electromagnetic fraction fluctuates."""

import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.event_values import EventValues

EVENT_COUNT = 300


def draw_samples(rng, draw_weights=lambda *_: None, momenta_gev=(10,), e0_gev=1.0, m=0.82, pion_scale=1.0):
    """Return the electrons and the pions of a calorimeter with e/h = 1.5."""
    energies_gev = np.resize(np.array(momenta_gev, dtype=float), EVENT_COUNT)
    mean_fractions = 1 - (energies_gev / e0_gev) ** (m - 1)
    em_fractions = rng.beta(20 * mean_fractions, 20 * (1 - mean_fractions))
    pion_responses = pion_scale * (em_fractions + (1 - em_fractions) / 1.5)
    return [
        EventValues([np.column_stack([0.03 * responses, energies_gev])], draw_weights(rng, EVENT_COUNT))
        for responses in (rng.normal(1, 0.03, EVENT_COUNT), pion_responses)
    ]


@pytest.mark.parametrize(
    ("kind", "momenta_gev", "expected"),
    [("e_over_pi", [10], 1.2824), ("e_over_h", [10], 1.5), ("e_over_h", [5, 300], 1.5)],
)
def test_measure_samples_is_calibrated(create_metric, assert_calibrated, draw_weights, kind, momenta_gev, expected):
    metric = create_metric(kind, goal="minimize")
    assert_calibrated(lambda rng: metric.measure_samples(*draw_samples(rng, draw_weights, momenta_gev)), expected)


def test_measure_samples_uses_parameters_of_power_law(create_metric):
    samples = draw_samples(np.random.default_rng(0), e0_gev=2, m=0.87)
    e_over_h = create_metric("e_over_h", goal="minimize", groom_e0_gev=2, groom_m=0.87).measure_samples(*samples)
    assert e_over_h.value == pytest.approx(1.5, abs=3 * e_over_h.error)


@pytest.mark.parametrize(("pion_scale", "reason"), [(0, "no event leaves energy in Hits"), (0.3, "the pions may leak")])
def test_measure_samples_is_invalid_if_pions_leave_too_little_energy(create_metric, pion_scale, reason):
    samples = draw_samples(np.random.default_rng(0), pion_scale=pion_scale)
    assert reason in create_metric("e_over_h", goal="minimize").measure_samples(*samples).reason


@pytest.mark.parametrize(
    ("electrons", "pions", "message"),
    [
        ({"particle": "mu-"}, {"particle": "pi-"}, "the sample e has particle = 13; set sample to electrons"),
        ({}, {"particle": "proton"}, r"the sample pions has particle = 2212; use pi\+ or pi-"),
        ({}, {"particle": "pi+", "momentum_gev": 20}, r"have the momenta \[10.0\] and \[20.0\] GeV"),
        ({}, {"particle": "pi+", "scan_gev": [2, 10]}, "the pions have 2 GeV, but .* at least 5 GeV"),
    ],
)
def test_from_settings_rejects_unsuitable_guns(create_metric, electrons, pions, message):
    with pytest.raises(UserError, match=message):
        create_metric("e_over_h", {"e": electrons, "pions": pions}, goal="minimize")
