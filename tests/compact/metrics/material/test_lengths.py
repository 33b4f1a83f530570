"""`radiation_lengths` and `interaction_lengths` against path lengths that follow by hand for `parts.xml`."""

import math

import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.material.lengths import trace_rays
from sciglass_opt.evaluation.evaluator import build_graph
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

pytestmark = pytest.mark.xdist_group("compact")
# The radiation lengths of the Particle Data Group, and Geant4's nuclear interaction length.
LEAD_X0_CM, IRON_X0_CM, ALUMINUM_X0_CM = 0.5612, 1.757, 8.897
LEAD_LAMBDA_CM = 18.25
BLOCK_X0 = 6 / IRON_X0_CM + 4 / LEAD_X0_CM
AXES = np.array([[0, 0, 1.0], [0, 0, -1], [1, 0, 0], [0, -1, 0]])
DESIGN = {"plate_mm": 10.0}
GUN = {"particle": "geantino", "momentum_gev": 1, "theta_deg": 0, "events": 3}


@pytest.mark.parametrize(
    ("detectors", "materials", "expected"),
    [
        ([], [], [1 / LEAD_X0_CM + BLOCK_X0, BLOCK_X0, 4 / IRON_X0_CM, 10 / ALUMINUM_X0_CM + 10 / LEAD_X0_CM]),
        (["Block", "Core"], [], [BLOCK_X0, 0, 0, 10 / LEAD_X0_CM]),
        pytest.param(["Arm", "Tank"], ["Lead"], [5 / LEAD_X0_CM, 0, 0, 10 / LEAD_X0_CM], marks=pytest.mark.slow),
    ],
)
def test_trace_rays_sums_selected_volumes(part_files, select_parts, detectors, materials, expected):
    lengths = trace_rays(select_parts(detectors, materials), part_files, np.zeros_like(AXES), AXES)
    assert lengths[:, 0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
def test_trace_rays_gives_slant_depth_from_random_starts(part_files, select_parts):
    rng = np.random.default_rng(0)
    starts_mm = rng.uniform([-50, -50, 0], [50, 50, 105], (500, 3))  # Some start inside the plate, from 95 to 105 mm.
    directions = rng.uniform([-1, -1, 1], [1, 1, 2], (500, 3))
    depths_cm = np.minimum(105 - starts_mm[:, 2], 10) / 10 * np.linalg.norm(directions, axis=1) / directions[:, 2]
    lengths = trace_rays(select_parts(["Plate"]), part_files, starts_mm, directions)
    assert lengths == pytest.approx(np.outer(depths_cm, [1 / LEAD_X0_CM, 1 / LEAD_LAMBDA_CM]), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start_mm", "message"),
    [
        ([0, 0, 5000], r"outside the world volume, at \[0.0, 0.0, 5000.0\] mm"),
        ([0, 0, 0], "shape is a TGeoTessellated"),
    ],
)
def test_trace_rays_rejects_unsupported_ray(part_files, select_parts, start_mm, message):
    with pytest.raises(UserError, match=message):
        trace_rays(select_parts([]), part_files, np.array([start_mm], dtype=float), np.array([[0, 1.0, 0]]))


@pytest.mark.slow
def test_lengths_are_means_over_sample_without_simulation(build_evaluator, tmp_path):
    # The search uses the events 1, 3 and 5: a muon and a neutrino, a muon at 60 degrees, and only a neutrino.
    events = ["2\n1 13 0 0 0 0 1 0.1\n1 14 0 0 1 0 1 0\n", "1\n1 13 0 0 1.7320508 0 1 0.1\n", "1\n1 14 0 0 0 0 1 0\n"]
    (tmp_path / "a.hepevt").write_text("".join(2 * event for event in events))
    samples = {
        "cone": GUN | {"theta_deg": [0, 60], "events": 2000},
        "axis": GUN,
        "file": {"file": str(tmp_path / "a.hepevt"), "events": 3},
    }
    measure = {name: {"kind": "radiation_lengths", "sample": name, "detectors": "Plate"} for name in samples}
    measure["interaction_lengths"] = {"sample": "axis", "detectors": "Plate"}
    graph = build_graph(build_evaluator(measure, samples=samples), DESIGN, 0)

    metrics = execute_graph(graph, Cache(dir=tmp_path)).value

    # The first two moments of 1 / cos θ for θ uniform from 0 to 60 degrees.
    mean, mean_square = math.asinh(math.sqrt(3)) / (math.pi / 3), math.sqrt(3) / (math.pi / 3)
    expected_error = math.sqrt((mean_square - mean**2) / 2000) / LEAD_X0_CM
    assert graph.count_events() == 0
    assert metrics["cone"].value == pytest.approx(mean / LEAD_X0_CM, abs=4 * expected_error)
    assert metrics["cone"].error == pytest.approx(expected_error, rel=0.1)
    assert metrics["axis"].error == 0
    assert metrics["file"].value == pytest.approx(1.5 / LEAD_X0_CM, rel=1e-3)
    assert metrics["interaction_lengths"].value == pytest.approx(1 / LEAD_LAMBDA_CM, rel=1e-3)


@pytest.mark.slow
def test_design_is_invalid_if_no_ray_reaches_detector(build_evaluator):
    evaluator = build_evaluator({"radiation_lengths": {"detectors": "Tank"}}, samples={"axis": GUN})
    result = execute_graph(build_graph(evaluator, DESIGN, 0), Cache(enabled=False))
    assert "no particle of axis points at Tank" in result.failed_check.reason


def test_evaluator_requires_sample_for_lengths(build_evaluator):
    with pytest.raises(ValueError, match=r"measure\.radiation_lengths: the metric needs a sample"):
        build_evaluator({"radiation_lengths": {}})
