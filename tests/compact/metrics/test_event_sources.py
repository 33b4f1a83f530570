"""Formulas of metrics that real Geant4 events give, on the detector of conftest.py."""

import math

import pytest

from sciglass_opt.execution.cache import Cache

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("compact")]
GUN = "momentum_gev = 0.1, theta_deg = [0, 2]"


def test_formula_adds_errors_in_quadrature_only_for_different_guns(load_evaluator):
    evaluator = load_evaluator(
        f"samples.photons={{particle = 'gamma', {GUN}, events = 10}}",
        f"samples.subset={{particle = 'e-', {GUN}, events = 10}}",
        "measure.response={}",
        "measure.photon_response={kind = 'response', sample = 'photons'}",
        "measure.subset_response={kind = 'response', sample = 'subset'}",
        "measure.independent={formula = 'response - photon_response', goal = 'minimize'}",
        "measure.correlated={formula = 'response + layers * subset_response', goal = 'minimize'}",
    )
    metrics = evaluator(evaluator.reference_design(), cache=Cache()).metrics
    electrons, photons, subset = metrics["response"], metrics["photon_response"], metrics["subset_response"]
    assert metrics["independent"].value == pytest.approx(electrons.value - photons.value)
    assert metrics["independent"].error == pytest.approx(math.hypot(electrons.error, photons.error))
    assert metrics["correlated"].error == pytest.approx(electrons.error + 10 * subset.error)
