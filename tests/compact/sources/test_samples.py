"""The `[evaluator.samples]` tables, and the gun that they configure."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sciglass_opt import UserError
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.core.stored_names import serialize_dataclass

GUN_SETTINGS = {"particle": "e-", "momentum_gev": 2, "theta_deg": 0}


@given(st.floats(0.01, 100), st.floats(-3, 3), st.floats(0, 90))
def test_draw_primaries_follows_the_gun_settings(momentum_gev, min_eta, phi_deg):
    sample = SampleSettings(
        particle="PI+", momentum_gev=momentum_gev, eta=[min_eta, min_eta + 1], phi_deg=phi_deg, position_mm=(1, 2, 3)
    )
    [primaries] = sample.create_gun().draw_primaries(50, np.random.default_rng(0)).T
    pt_gev = np.hypot(primaries["px_gev"], primaries["py_gev"])
    eta = np.arcsinh(primaries["pz_gev"] / pt_gev)
    assert np.hypot(pt_gev, primaries["pz_gev"]) == pytest.approx(momentum_gev)
    assert min_eta <= eta.min() < min_eta + 0.1
    assert min_eta + 0.9 < eta.max() <= min_eta + 1
    assert np.degrees(np.arctan2(primaries["py_gev"], primaries["px_gev"])) == pytest.approx(phi_deg, abs=1e-6)
    assert primaries[["pdg", "x_mm", "y_mm", "z_mm"]].tolist() == [(211, 1, 2, 3)] * 50


def test_draw_primaries_follows_the_beam_spot():
    sample = SampleSettings(**GUN_SETTINGS, position_mm=(1, 2, [-10, 50]), position_sigma_mm=(0, 0.5, 0))
    [primaries] = sample.create_gun().draw_primaries(10_000, np.random.default_rng(0)).T
    assert set(primaries["x_mm"]) == {1}
    assert stats.kstest(primaries["y_mm"], stats.norm(2, 0.5).cdf).pvalue > 0.001
    assert stats.kstest(primaries["z_mm"], stats.uniform(-10, 60).cdf).pvalue > 0.001
    assert primaries["mass_gev"] == pytest.approx(0.000511, rel=1e-3)


def test_gun_without_new_keys_keeps_stored_fields():
    sample = SampleSettings(**GUN_SETTINGS, position_mm=(1, [2, 2], 3), position_sigma_mm=(0, 0, 0))
    gun_fields = {
        "momentum_gev": (2, 2),
        "theta_deg": (0, 0),
        "eta": None,
        "phi_deg": (0, 360),
        "position_mm": (1, 2, 3),
    }
    file_fields = {"file": None, "stable_statuses": None, "decayed_statuses": None}
    assert serialize_dataclass(sample.create_gun()) == ("Beam", {"pdg": 11, **gun_fields})
    assert sample.model_dump() == {"events": 500, "particle": 11, **gun_fields, **file_fields}


def test_stored_settings_recreate_the_sample():
    sample = SampleSettings(
        particle="he3", scan_gev=[1, 2], eta=0, position_mm=(0, 0, [-1, 1]), position_sigma_mm=(1, 0, 0)
    )
    assert SampleSettings.model_validate(sample.model_dump(mode="json")) == sample


@pytest.mark.parametrize(
    ("name", "pdg", "mass_gev"),
    [
        ("alpha", 1000020040, 3.727379),
        ("Deuteron", 1000010020, 1.875613),
        ("geantino", 0, 0),
        ("opticalphoton", -22, 0),
    ],
)
def test_create_gun_uses_geant4_particle_table(name, pdg, mass_gev):
    gun = SampleSettings(**GUN_SETTINGS | {"particle": name}).create_gun()
    [[primary]] = gun.draw_primaries(1, np.random.default_rng(0))
    assert primary["pdg"] == pdg
    assert primary["mass_gev"] == pytest.approx(mass_gev, rel=1e-6)


def test_create_guns_of_scan_equal_guns_at_each_momentum():
    scan = SampleSettings(particle="e-", scan_gev=[5, 2], theta_deg=0)
    samples = [SampleSettings(**GUN_SETTINGS | {"momentum_gev": momentum_gev}) for momentum_gev in (5, 2)]
    assert scan.create_guns() == [sample.create_gun() for sample in samples]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"scan_gev": [1, 1]}, "each momentum once"), ({"scan_gev": [1, 2], "events": 600_000}, "lower events")],
)
def test_parse_table_rejects_invalid_scan(settings, message):
    with pytest.raises(UserError, match=message):
        SampleSettings.parse_table({"particle": "e-", "eta": 0, **settings}, "sample")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("particle=elektron", "unknown particle 'elektron'; did you mean 'electron'"),
        ("particle=7777", "no particle has the PDG code 7777"),
        ("particle=C12", "unknown particle 'C12'; specify Geant4's name.* or a PDG code, such as 1000060120"),
        ("particle=0", "no particle has the PDG code 0 in the PDG's tables; set particle = 'geantino'"),
        ("particle=[11, 13]", "particle: should be one particle's name or PDG code"),
        ("position_mm=[0, 0, [30, -30]]", r"position_mm item 3: should be a number or \[low, high\].*\[30, -30\]"),
        ("position_sigma_mm=[0, 0, -1]", "position_sigma_mm item 3: should be greater than or equal to 0"),
        ("position_sigma_mm=3", "position_sigma_mm: should be a list"),
        ("crossing_angle=0.025", r"set SIM\.crossingAngleBoost.*evaluator\.steering_file"),
        ("scan_gev=[1, 2]", "momentum_gev and scan_gev are alternatives"),
        ("eta=1", "one of theta_deg and eta"),
        ("theta_deg=[20, 10]", r"theta_deg: should be a number or \[low, high\], from 0 to 180 \(got \[20, 10\]\)"),
        ("file=a.hepmc", "particle is only for a gun, but the sample has file = 'a.hepmc'"),
        ("stable_statuses=2001", "only for a sample with a file"),
        ("events=2000000", "events: should be less than or equal to 1000000"),
    ],
)
def test_load_rejects_invalid_sample(load_evaluator, override, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(f"samples.electrons.{override}")
