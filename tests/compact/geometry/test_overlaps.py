"""Comparing a design's overlaps with those of the reference design."""

import pytest

from sciglass_opt.compact.geometry.overlaps import describe_reference_overlaps, select_new_overlaps
from sciglass_opt.simulation.geometry import Overlap

TOLERANCE_CM = 0.01
DEEP_OVERLAP, SHALLOW_OVERLAP = Overlap("coil_7 overlapping end_1", 3), Overlap("coil_8 overlapping end_1", 1)
REFERENCE_OVERLAPS = [DEEP_OVERLAP, SHALLOW_OVERLAP]


@pytest.mark.parametrize(
    "overlaps",
    [[Overlap("coil_9 overlapping end_2", 3.005), Overlap("coil_10 overlapping end_2", 0.4)], [SHALLOW_OVERLAP]],
    ids=["renumbered", "removed"],
)
def test_select_new_overlaps_accepts_overlaps_of_the_reference(overlaps):
    assert select_new_overlaps(overlaps, REFERENCE_OVERLAPS, TOLERANCE_CM) == []


@pytest.mark.parametrize(
    ("old_overlaps", "new_overlap"),
    [
        pytest.param(REFERENCE_OVERLAPS, Overlap("ecal overlapping end_1", 0.02), id="other-volumes"),
        pytest.param(REFERENCE_OVERLAPS, Overlap("coil_9 overlapping end_1", 0.5), id="same-volumes"),
        pytest.param([DEEP_OVERLAP], Overlap("coil_8 overlapping end_1", 1.02), id="deeper"),
    ],
)
def test_select_new_overlaps_returns_additional_or_deeper_overlap(old_overlaps, new_overlap):
    assert select_new_overlaps([*old_overlaps, new_overlap], REFERENCE_OVERLAPS, TOLERANCE_CM) == [new_overlap]


def test_describe_reference_overlaps_counts_those_that_it_omits():
    summary, *listed_lines, last_line = describe_reference_overlaps(TOLERANCE_CM, 1, REFERENCE_OVERLAPS).splitlines()
    assert summary.startswith("The reference design has 2 overlaps above 0.1 mm.")
    assert listed_lines == [f"  {DEEP_OVERLAP}"]
    assert last_line.startswith("  and 1 more")
