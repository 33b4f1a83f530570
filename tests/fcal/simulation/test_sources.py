import numpy as np
import pytest

import fcal
from fcal.geometry import compute_theta_deg
from fcal.kinematics import boost_to_rest_frame, compute_mass_gev
from fcal.simulation.omega import draw_final_states
from sciglass_opt import UserError

PROTON_MASS_GEV = 0.938272


def draw_primaries(source, event_count):
    """Return the PDG code, px, py and pz of each particle, with the shape (events, particles, 4)."""
    lines = [line.split() for line in source.generate_hepevt(event_count, np.random.default_rng(1)).splitlines()]
    particles = [[tokens[1], *tokens[4:7]] for tokens in lines if len(tokens) > 1]
    return np.array(particles, float).reshape(event_count, -1, 4)


@pytest.fixture(scope="module")
def final_states():
    return draw_final_states(100_000, np.random.default_rng(0))


def test_gun_covers_the_documented_species_and_ranges():
    primaries = draw_primaries(fcal.Gun(), 4000)[:, 0]
    pdg_codes, momenta_gev = primaries[:, 0], primaries[:, 1:]
    assert dict(zip(*np.unique(pdg_codes, return_counts=True), strict=True)) == {-211: 1000, 22: 2000, 211: 1000}
    assert np.quantile(np.linalg.norm(momenta_gev, axis=1), [0, 0.5, 1]) == pytest.approx([0.1, 2.05, 4], abs=0.08)
    assert np.quantile(compute_theta_deg(momenta_gev), [0, 0.5, 1]) == pytest.approx([1, 6, 11], abs=0.2)


def test_gun_rejects_a_nan_momentum():
    with pytest.raises(UserError, match=r"ascending range within 0\.01 to 12 GeV, not 2 to nan"):
        fcal.Gun((2, float("nan")))


def test_omega_final_states_sum_to_a_beam_photon_and_a_proton_at_rest(final_states):
    px_gev, py_gev, pz_gev, energy_gev = final_states.sum(axis=1).T
    np.testing.assert_allclose([px_gev, py_gev], 0, atol=1e-9)
    np.testing.assert_allclose(energy_gev - pz_gev, PROTON_MASS_GEV, atol=1e-5)
    assert (pz_gev.min(), pz_gev.max()) == pytest.approx((7.5, 9.5), abs=0.01)


def test_omega_final_states_have_the_pi0_mass_and_the_omega_line_shape(final_states):
    np.testing.assert_allclose(compute_mass_gev(final_states[:, 3:].sum(axis=1)), 0.134977, atol=1e-5)
    omega_mass_gev = compute_mass_gev(final_states[:, 1:].sum(axis=1))
    assert np.quantile(omega_mass_gev, [0.25, 0.5, 0.75]) == pytest.approx([0.779, 0.783, 0.787], abs=6e-4)


def test_omega_final_states_have_a_t_slope_of_5_per_gev2(final_states):
    minus_t_gev2 = 2 * PROTON_MASS_GEV * (final_states[:, 0, 3] - PROTON_MASS_GEV)
    assert minus_t_gev2.mean() == pytest.approx(1 / 5, rel=0.04)


def test_omega_decay_plane_follows_sin_squared_theta(final_states):
    omega_p4 = final_states[:, 1:].sum(axis=1)
    proton, pi_plus, pi_minus = (boost_to_rest_frame(final_states[:, index], omega_p4)[:, :3] for index in range(3))
    normal = np.cross(pi_plus, pi_minus)
    cos_theta = (normal * proton).sum(axis=1) / np.linalg.norm(normal, axis=1) / np.linalg.norm(proton, axis=1)
    assert np.mean(cos_theta**2) == pytest.approx(1 / 5, abs=0.01)


def test_omega_event_has_a_pion_and_a_photon_aimed_at_the_wall():
    theta_deg = compute_theta_deg(draw_primaries(fcal.Omega(), 200)[..., 1:])
    is_forward = (theta_deg > 1) & (theta_deg < 11)
    assert is_forward[:, 1:3].any(axis=1).all()
    assert is_forward[:, 3:].any(axis=1).all()
