import numpy as np
import pytest

from sciglass_opt.simulation.sources.guns import Gun, TransverseGun, draw_log_uniform, format_gun_events


def generate_particles(gun, event_count):
    """Return the columns of the particle lines of a gun's HEPEvt text, which must have one particle per event."""
    lines = gun.generate_hepevt(event_count, np.random.default_rng(0)).splitlines()
    assert lines[::2] == ["1"] * event_count
    return np.loadtxt(lines[1::2]).T


def test_gun_generates_final_state_particles_of_its_species_and_momentum():
    status, pdg, _, _, px_gev, py_gev, pz_gev, mass_gev = generate_particles(Gun(-211, 1.5, -1.7, 1.3), 50)
    assert set(status) == {1}
    assert set(pdg) == {-211}
    assert mass_gev == pytest.approx(0.13957, abs=1e-5)
    assert np.sqrt(px_gev**2 + py_gev**2 + pz_gev**2) == pytest.approx(1.5)


def test_gun_is_uniform_in_eta_and_phi():
    px_gev, py_gev, pz_gev = generate_particles(Gun(-211, 1.5, -1.7, 1.3), 600)[4:7]
    eta_counts, _ = np.histogram(np.arcsinh(pz_gev / np.hypot(px_gev, py_gev)), bins=3, range=(-1.7, 1.3))
    phi_counts, _ = np.histogram(np.arctan2(py_gev, px_gev), bins=4, range=(-np.pi, np.pi))
    assert eta_counts == pytest.approx(200, abs=6)
    assert phi_counts == pytest.approx(150, abs=12)


def test_transverse_gun_has_constant_pt_and_reports_each_total_momentum():
    gun = TransverseGun(11, 0.5, -1.7, 1.3)
    px_gev, py_gev, pz_gev = generate_particles(gun, 50)[4:7]
    momentum_gev, _, _ = gun.draw_kinematics(50, np.random.default_rng(0))
    assert np.hypot(px_gev, py_gev) == pytest.approx(0.5)
    assert np.sqrt(px_gev**2 + py_gev**2 + pz_gev**2) == pytest.approx(momentum_gev)


def test_draw_log_uniform_fills_each_decade_equally():
    values = draw_log_uniform((0.1, 100), 30_000, np.random.default_rng(0))
    decade_counts, _ = np.histogram(values, [0.1, 1, 10, 100])
    assert decade_counts == pytest.approx(10_000, rel=0.03)


ELECTRON_LINE = "1 11 0 0 1.000000000 2.000000000 3.000000000 0.000510999\n"
PHOTON_LINE = "1 22 0 0 4.000000000 5.000000000 6.000000000 0.000000000\n"


@pytest.mark.parametrize(
    ("momenta_shape", "expected_text"),
    [((2, 3), f"1\n{ELECTRON_LINE}1\n{PHOTON_LINE}"), ((1, 2, 3), f"2\n{ELECTRON_LINE}{PHOTON_LINE}")],
    ids=["two events", "two particles"],
)
def test_format_gun_events_groups_particles_by_the_shape_of_the_momenta(momenta_shape, expected_text):
    assert format_gun_events([11, 22], np.arange(1.0, 7.0).reshape(momenta_shape)) == expected_text
