"""The reference design of the `tracker` template in real Geant4, against Gluckstern's formulas.

The tracks are perpendicular to the field, and cross five layers at equal distances.
"""

import math

import pytest

import sciglass_opt
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

pytestmark = pytest.mark.slow
GAP_COUNT = 4
LENGTH_M = 0.4
GEV_PER_M = 0.299792458 * 2
SILICON_X0_MM, AIR_X0_MM = 93.70, 303_900


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracker")
    [path, *_] = sciglass_opt.init("tracker", directory / "campaign.toml")
    overrides = ["measure.resolution_1_gev.hit_resolution_um=0", "measure.resolution_50_gev.hit_resolution_um=50"]
    for name in ("slow_muons", "fast_muons"):
        overrides += [f"samples.{name}.eta=0", f"samples.{name}.events=2000"]
    evaluator = sciglass_opt.load(path, [f"evaluator.{override}" for override in overrides]).evaluator
    graph = build_graph(evaluator, evaluator.reference_design(), 2)
    return execute_graph(graph, Cache(dir=directory / "cache")).value


def test_resolution_matches_gluckstern_formula_if_hit_errors_dominate(metrics):
    factor = 720 * GAP_COUNT**3 / ((GAP_COUNT - 1) * (GAP_COUNT + 1) * (GAP_COUNT + 2) * (GAP_COUNT + 3))
    expected = 50e-6 * 50 / (GEV_PER_M * LENGTH_M**2) * math.sqrt(factor)
    resolution = metrics["resolution_50_gev"]
    assert resolution.value == pytest.approx(expected, abs=3 * resolution.error)
    assert resolution.error < 0.025 * expected


def test_resolution_matches_gluckstern_formula_if_scattering_dominates(metrics):
    """The curvature is the summed deflection of three gaps over their length. Highland's formula gives its error."""
    thickness = (GAP_COUNT - 1) * (0.3 / SILICON_X0_MM + 100 / AIR_X0_MM)
    beta = 1 / math.hypot(1, 0.10566)
    angle_gev = 0.0136 / beta * math.sqrt(thickness) * (1 + 0.038 * math.log(thickness))
    expected = angle_gev / (GEV_PER_M * LENGTH_M) * GAP_COUNT / (GAP_COUNT - 1)
    resolution = metrics["resolution_1_gev"]
    assert resolution.value == pytest.approx(expected, abs=3 * resolution.error)
    assert resolution.error < 0.025 * expected


def test_every_muon_crosses_all_layers(metrics):
    assert metrics["tracking_efficiency"].value > 0.995
