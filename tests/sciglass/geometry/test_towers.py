"""The towers of the reference design, against the corners that DD4hep builds from ePIC's own geometry."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from sciglass_opt.evaluation.evaluator import compute_exact_measurements
from sciglass_opt.sciglass import REFERENCE, Barrel, BarrelDesign, SciGlass
from sciglass_opt.sciglass.geometry.validity import stack_design

TOWERS_PER_ROW = 68
# The file has eight lines for each tower of two rows: row index, tower ID, corner index, and x, y, z in cm.
EPIC_CORNERS_PATH = Path(__file__).parents[2] / "data/sciglass_reference_corners.csv"
EPIC_TOWERS = np.loadtxt(EPIC_CORNERS_PATH, delimiter=",", skiprows=1).reshape(2 * TOWERS_PER_ROW, 8, 6)

# This runs in the DD4hep runtime, and writes the row index, ID and world corners of each tower of sector 0.
DUMP_CORNERS_SCRIPT = """
import array, json, dd4hep, ROOT
description = dd4hep.Detector.getInstance()
description.fromXML("barrel.xml")
iterator = ROOT.TGeoIterator(description.detector("EcalBarrel").placement().volume().ptr())
towers = []
while node := iterator.Next():
    if node.GetName().startswith("tower") and iterator.GetNode(1).GetName() == "sector=0":
        local_points = array.array("d", [0] * 24)
        node.GetVolume().GetShape().SetPoints(local_points)
        corners = []
        for start in range(0, 24, 3):
            world_point = array.array("d", [0] * 3)
            iterator.GetCurrentMatrix().LocalToMaster(local_points[start : start + 3], world_point)
            corners.append(list(world_point))
        volume_ids = [ROOT.dd4hep.PlacedVolume(iterator.GetNode(level)).volIDs()[0].second for level in (2, 3)]
        towers.append([*volume_ids, corners])
json.dump(towers, open("corners.json", "w"))
"""


def assert_corners_match_epic(corners_by_tower):
    """`corners_by_tower` maps (row index, tower ID) to eight corners in cm, in any order."""
    for epic_lines in EPIC_TOWERS:
        row_index, tower_id = epic_lines[0, :2].astype(int)
        corners_cm = np.array(corners_by_tower[row_index, tower_id])
        distances_cm = np.linalg.norm(epic_lines[:, None, 3:] - corners_cm, axis=-1)
        assert distances_cm.min(axis=1).max() < 1e-4


def compute_world_corners(towers, row_index, side_index, tower_index):
    """Return the eight corners of one tower of sector 0, with shape (8, 3)."""
    edge_index = (slice(None), 0, side_index, tower_index)
    u_cm, z_cm = (coordinates[edge_index] for coordinates in towers.compute_tower_corners())
    half_widths_cm = towers.half_widths_cm[edge_index]
    row_rotation = np.exp(1j * np.radians((row_index - 2) * 2.811))
    xy_cm = np.concatenate([u_cm + 1j * half_widths_cm, u_cm - 1j * half_widths_cm]) * row_rotation
    z_sign = -1 if side_index else 1
    return np.transpose([xy_cm.real, xy_cm.imag, z_sign * np.tile(z_cm, 2)])


def test_stack_design_matches_the_corners_of_epic():
    towers = stack_design(Barrel(), REFERENCE)
    forward_count, backward_count = towers.tower_count[0]
    corners_by_tower = {}
    for row_index in range(Barrel().rows):
        for tower_index in range(forward_count):
            corners_by_tower[row_index, tower_index] = compute_world_corners(towers, row_index, 0, tower_index)
        for tower_index in range(backward_count):
            corners_by_tower[row_index, -1 - tower_index] = compute_world_corners(towers, row_index, 1, tower_index)
    assert_corners_match_epic(corners_by_tower)


def test_compute_z_span_matches_epic():
    assert stack_design(Barrel(), REFERENCE).compute_z_span_cm() == pytest.approx(428.0, abs=0.01)


def test_exact_metrics_match_the_towers_of_epic():
    row_volume_cm3 = sum(ConvexHull(epic_lines[:, 3:]).volume for epic_lines in EPIC_TOWERS) / 2
    metrics = compute_exact_measurements(SciGlass(), REFERENCE)
    assert metrics["glass_mass_kg"].value == pytest.approx(120 * row_volume_cm3 * 4.22e-3, rel=1e-4)
    assert metrics["tower_count"].value == 120 * TOWERS_PER_ROW


def test_tower_sizes_in_a_design_are_equivalent_to_those_in_the_barrel():
    sizes = {"half_height_cm": 1.9, "half_width_cm": 1.8, "length_cm": [38] * 7}
    resized_design = BarrelDesign(**dict(REFERENCE) | sizes).flat()
    default_evaluator, resized_evaluator = SciGlass(), SciGlass(barrel=sizes)
    assert default_evaluator.files(resized_design) != default_evaluator.files(REFERENCE)
    assert default_evaluator.files(resized_design) == resized_evaluator.files(REFERENCE)
    expected_metrics = compute_exact_measurements(resized_evaluator, REFERENCE)
    assert compute_exact_measurements(default_evaluator, resized_design) == expected_metrics
    assert default_evaluator.check([REFERENCE, resized_design])[1] == resized_evaluator.check([REFERENCE])[0]


def test_compact_xml_built_by_dd4hep_matches_the_corners_of_epic(cli_process):
    Path("barrel.xml").write_text(SciGlass().compact_xml(REFERENCE))
    cli_process("exec", "--", "python", "-c", DUMP_CORNERS_SCRIPT)
    towers = json.loads(Path("corners.json").read_text())
    assert len(towers) == 5 * TOWERS_PER_ROW
    assert_corners_match_epic({(row_index, tower_id): corners for row_index, tower_id, corners in towers})
