"""The template `cherenkov`, whose plugin and steering file give the photon yield of theory and of stock ddsim."""

import math
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from stock_ddsim import assert_hits_agree, build_convert_script, run_stock_ddsim

import sciglass_opt
from sciglass_opt.campaign import init
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

MUON_MASS_GEV = 0.105658
FRANK_TAMM_PER_EV_MM = 36.981  # α / ħc


def load_counter(*overrides):
    if not Path("counter.toml").exists():
        init("cherenkov", "counter.toml")
    return sciglass_opt.load("counter.toml", [f"evaluator.{override}" for override in overrides]).evaluator


def compute_frank_tamm_yield(momentum_gev, refractive_index, radiator_mm):
    """Return the number of a muon's photons between 2 and 4 eV that leave aerogel with a 50 mm attenuation length."""
    beta = momentum_gev / math.hypot(momentum_gev, MUON_MASS_GEV)
    cos_theta = 1 / (beta * refractive_index)
    photons_per_mm = FRANK_TAMM_PER_EV_MM * (4 - 2) * (1 - cos_theta**2)
    attenuation_depth_mm = 50 * cos_theta
    return photons_per_mm * attenuation_depth_mm * -math.expm1(-radiator_mm / attenuation_depth_mm)


def test_init_writes_the_plugin_directory():
    assert Path("new/counter_plugin/counter.cpp") in init("cherenkov", "new/counter.toml")
    assert "DECLARE_DETELEMENT" in Path("new/counter_plugin/counter.cpp").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("momentum_gev", "refractive_index", "radiator_mm"), [(2, 1.05, 20), (0.7, 1.02, 50)])
def test_photon_yield_agrees_with_frank_tamm_formula(momentum_gev, refractive_index, radiator_mm):
    evaluator = load_counter(f"samples.muons.momentum_gev={momentum_gev}", "samples.muons.events=400")
    design = {"refractive_index": refractive_index, "radiator_mm": radiator_mm}
    metrics = execute_graph(build_graph(evaluator, design, 0), Cache(enabled=False)).value
    photon_yield = metrics["photon_yield"]
    expected = compute_frank_tamm_yield(momentum_gev, refractive_index, radiator_mm)
    assert photon_yield.error < 0.02 * expected
    assert photon_yield.value == pytest.approx(expected, abs=3 * photon_yield.error)


@pytest.mark.slow
def test_photon_count_and_ring_radius_agree_with_stock_ddsim(simulate_chunks):
    evaluator = load_counter()
    hits = simulate_chunks(build_graph(evaluator, evaluator.reference_design(), 0)).hits.PhotonHits
    options = ["--steeringFile", str(Path("counter_steering.py").absolute()), "--enableGun", "--gun.particle=mu-"]
    options += ["--gun.momentumMin=2*GeV", "--gun.momentumMax=2*GeV", "--gun.direction=0 0 1"]
    install_directory = evaluator._launcher.get_environment()["DD4hepINSTALL"]
    Path("stock.xml").write_text(Path("counter.xml").read_text().replace("${DD4hepINSTALL}", install_directory))

    expected = run_stock_ddsim(
        "stock.xml",
        len(hits),
        options=options,
        convert_script=build_convert_script("hit->position.Rho()"),
        launcher=evaluator._launcher,
    )["PhotonHits"]

    assert np.mean(ak.num(expected)) > 50
    assert_hits_agree(ak.to_list(np.hypot(hits.x_mm, hits.y_mm)), expected)


@pytest.mark.slow
def test_parameter_of_an_optical_table_has_an_effect():
    load_counter("vary.attenuation_mm={real = [10, 90], unit = 'mm', constant = 'attenuation_length'}").prepare()


@pytest.mark.slow
def test_steering_file_without_optical_physics_is_rejected():
    Path("plain.py").write_text("SIM.part.userParticleHandler = ''")
    with pytest.raises(UserError, match=r"PhotonHits records optical photons.*Set evaluator\.steering_file"):
        load_counter("steering_file=plain.py").prepare()
