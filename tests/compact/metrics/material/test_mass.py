"""`mass_kg` against masses that are computed by hand for `data/material/parts.xml`."""

import math

import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.material.mass import measure_mass
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

pytestmark = pytest.mark.xdist_group("compact")
LEAD_KG_CM3, IRON_KG_CM3, ALUMINUM_KG_CM3 = 11.35e-3, 7.874e-3, 2.699e-3
PLATE_KG = 100 * 100 * 1 * LEAD_KG_CM3
BLOCK_KG = (1000 - 16) * IRON_KG_CM3 + 16 * LEAD_KG_CM3
BORED_KG = (1000 - math.pi * 3**2 * 10) * IRON_KG_CM3
MESH_KG = 6**3 / 6 * IRON_KG_CM3
TANK_KG = 7000 * ALUMINUM_KG_CM3 + 1000 * LEAD_KG_CM3


@pytest.mark.parametrize(
    ("detectors", "materials", "expected_kg"),
    [
        (["Arm", "Block", "Mirror", "Mesh"], [], PLATE_KG + 2 * BLOCK_KG + MESH_KG),
        pytest.param(["Mirror"], [], BLOCK_KG, marks=pytest.mark.slow),
        pytest.param(["Tank"], [], TANK_KG, marks=pytest.mark.slow),
        pytest.param(["Block", "Core"], ["Iron"], (1000 - 16) * IRON_KG_CM3, marks=pytest.mark.slow),
        pytest.param([], ["Lead"], PLATE_KG + (2 * 16 + 1000) * LEAD_KG_CM3, marks=pytest.mark.slow),
    ],
)
def test_measure_mass_is_exact_without_boolean_solids(part_files, select_parts, detectors, materials, expected_kg):
    mass = measure_mass(select_parts(detectors, materials), 0, part_files)
    assert mass.value == pytest.approx(expected_kg, rel=1e-9)
    assert mass.error == 0


@pytest.mark.slow
def test_measure_mass_error_of_boolean_solid_matches_scatter(part_files, select_parts):
    masses = [measure_mass(select_parts(["Bored"]), seed, part_files) for seed in range(16)]
    pulls = np.array([(mass.value - BORED_KG) / mass.error for mass in masses])
    assert abs(pulls.mean()) < 3 / math.sqrt(len(pulls))
    assert 0.5 < pulls.std(ddof=1) < 1.5
    assert masses[0].error == pytest.approx(5e-4 * BORED_KG, rel=0.2)


@pytest.mark.slow
def test_mass_kg_needs_no_sample_and_omits_world(build_evaluator):
    graph = build_graph(build_evaluator({"mass_kg": {}}), {"plate_mm": 20.0}, 0)
    mass = execute_graph(graph, Cache(enabled=False)).value["mass_kg"]
    assert graph.count_events() == 0
    assert mass.value == pytest.approx(2 * PLATE_KG + 2 * BLOCK_KG + BORED_KG + MESH_KG + TANK_KG, abs=4 * mass.error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"detectors": "Plat"}, "evaluator.measure.mass_kg: detectors: unknown detector 'Plat'; did you mean 'Plate'"),
        ({"materials": "lead"}, "evaluator.measure.mass_kg: materials: unknown material 'lead'; did you mean 'Lead'"),
    ],
)
def test_prepare_rejects_unknown_name(build_evaluator, settings, message):
    with pytest.raises(UserError, match=message):
        build_evaluator({"mass_kg": settings}).prepare()
