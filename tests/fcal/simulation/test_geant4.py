import numpy as np
import pytest

import fcal
from fcal.geometry import LIGHT_SPEED_CM_PER_NS
from sciglass_opt import Workers


def test_simulate_gun_gives_photons_their_energy_and_pions_their_tracks():
    shower_count, event_count = fcal.simulate(fcal.Gun((1, 2)), 100, 3, "gun.h5", patch_size=7)
    showers = fcal.open_showers("gun.h5").read()
    assert showers.patches.shape == (shower_count, 7, 7)
    assert event_count >= 90

    photons = showers.fiducial_photons()
    delay_ns = photons.time_ns - np.linalg.norm(photons.position_cm, axis=1) / LIGHT_SPEED_CM_PER_NS
    assert np.median(photons.energy_gev / photons.thrown_gev) == pytest.approx(1, abs=0.04)
    assert np.median(delay_ns) == pytest.approx(0, abs=0.2)
    assert not photons.track.any()

    matched = showers.select_rows(showers.label == fcal.Label.TRACK_MATCHED)
    assert len(matched) == pytest.approx(50, abs=10)
    track_distance_cm = np.linalg.norm(matched.track[:, :2] - matched.position_cm[:, :2], axis=1)
    assert np.median(track_distance_cm) < 3.2  # Random matches within 10 cm would give 7 cm.


@pytest.mark.slow
def test_simulate_omega_is_independent_of_the_worker_count_and_gives_both_peaks(cli):
    cli("fcal", "simulate", "omega", "--events", 600, "--seed", 2, "--output", "two.h5", "--workers", 2, "--no-cache")
    fcal.simulate(fcal.Omega(), 600, 2, "one.h5", runner=Workers(1))
    showers = fcal.open_showers("one.h5").read()
    np.testing.assert_equal(fcal.open_showers("two.h5").read().get_columns(), showers.get_columns())
    _, neutral_counts = np.unique(showers.select_neutral().event, return_counts=True)
    assert neutral_counts.min() == 2
    metrics = fcal.score_omega("one.h5").rules["classifier"]
    assert metrics.pi0.mass_mev.value == pytest.approx(135, rel=0.02)
    assert metrics.omega.mass_mev.value == pytest.approx(783, rel=0.01)
