import numpy as np
import pytest

from sciglass_opt.sciglass.replay.library import merge_spots


def compute_mean_depth_and_radius_cm(spots):
    energy_gev, depth_cm, phi_offset_cm, eta_offset_cm = spots.T
    return np.average([depth_cm, np.hypot(phi_offset_cm, eta_offset_cm)], axis=1, weights=energy_gev)


def test_merge_spots_preserves_the_energy_of_each_event_and_the_shower_profile():
    rng = np.random.default_rng(0)
    event_index = np.repeat([0, 1, 3], 20_000)
    spot_count = len(event_index)
    energy_gev = rng.exponential(5e-5, spot_count)
    spots = np.column_stack([energy_gev, rng.gamma(4, 3, spot_count), rng.normal(0, 3, (spot_count, 2))])

    merged_event_index, merged_spots = merge_spots(event_index, spots, np.ones(spot_count), rng)
    # Of each 1 GeV shower, 20% lies in the core, in spots of 0.02 GeV, and the remainder in spots of 0.003 GeV.
    assert len(merged_spots) == pytest.approx(3 * (0.2 / 0.02 + 0.8 / 0.003), rel=0.05)
    assert np.bincount(merged_event_index, merged_spots[:, 0]) == pytest.approx(np.bincount(event_index, energy_gev))
    expected_profile_cm = compute_mean_depth_and_radius_cm(spots)
    assert compute_mean_depth_and_radius_cm(merged_spots) == pytest.approx(expected_profile_cm, rel=0.02)
