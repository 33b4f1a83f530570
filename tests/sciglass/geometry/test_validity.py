"""The validity check, against stored results for ePIC's own geometry and against ROOT's TGeo on the compact XML."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.sciglass import REFERENCE, SciGlass
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.geometry import find_overlaps

EVALUATOR = SciGlass()
RANDOM_DESIGNS = st.fixed_dictionaries(
    {
        "flare_deg": st.lists(st.floats(0, 2), min_size=7, max_size=7),
        "towers_forward": st.lists(st.integers(0, 9), min_size=5, max_size=5),
        "towers_backward": st.lists(st.integers(0, 9), min_size=7, max_size=7),
    }
)
uses_ddsim = pytest.mark.xdist_group("ddsim")


def modify_reference(**changes):
    return REFERENCE.model_dump(exclude_none=True) | changes


def test_check_matches_epic_in_validity_and_z_span(epic_check_results):
    results = EVALUATOR.check([record["design"] for record in epic_check_results])
    assert [result.valid for result in results] == [record["valid"] for record in epic_check_results]
    expected_spans_cm = [record["z_span_cm"] for record in epic_check_results]
    assert [result.z_span_cm for result in results] == pytest.approx(expected_spans_cm, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"towers_forward": [0] * 5}, "the forward side has no towers"),
        ({"towers_backward": [15] * 7}, "the backward towers tilt to 171.0°, past 90°"),
        ({"flare_deg": [0] * 7, "towers_backward": [20] * 7}, "has 140 towers; the readout holds 127"),
        ({"towers_forward": [10, 6, 5, 5, 5]}, "forward tower 31 (family 5) has a frame"),
        ({"length_cm": [47, 40, 45.5, 45.5, 45.5, 45.5, 45.5]}, "inside the outer support"),
        ({"towers_forward": [15, 0, 0, 0, 0]}, "into the frame between rows"),
    ],
)
def test_check_names_the_violated_constraint(changes, expected_reason):
    [result] = EVALUATOR.check([modify_reference(**changes)])
    assert not result.valid
    assert expected_reason in result.reason


def test_check_margin_decreases_with_each_excess_tower():
    designs = [modify_reference(towers_forward=[10, 6, 5, 5, last_count]) for last_count in (3, 5, 9, 15, 30, 60)]
    margins_cm = [result.margin for result in EVALUATOR.check(designs)]
    assert (np.diff(margins_cm) < 0).all()


@given(st.lists(RANDOM_DESIGNS, min_size=1, max_size=5))
def test_check_result_is_finite_and_independent_of_the_batch(designs):
    for design, result in zip(designs, EVALUATOR.check(designs), strict=True):
        assert EVALUATOR.check([design]) == [result]
        assert np.isfinite(result.margin)
        assert result.valid == (result.reason == "")


@given(RANDOM_DESIGNS, st.floats(0, 2))
def test_check_ignores_the_flare_of_a_family_without_towers(design, flare_deg):
    design["towers_forward"][2] = design["towers_backward"][2] = 0
    other_design = design | {"flare_deg": [*design["flare_deg"][:2], flare_deg, *design["flare_deg"][3:]]}
    assert EVALUATOR.check([design]) == EVALUATOR.check([other_design])


def find_marginal_violations(count_per_constraint):
    """Return the random variations of the reference design that violate each constraint by the smallest depth."""
    rng = np.random.default_rng(0)
    candidates = [
        {
            "flare_deg": (REFERENCE.flare_deg + rng.normal(0, 0.08, 7)).tolist(),
            "towers_forward": (REFERENCE.towers_forward + rng.integers(-1, 2, 5)).tolist(),
            "towers_backward": (REFERENCE.towers_backward + rng.integers(-1, 2, 7)).tolist(),
            "length_cm": (EVALUATOR.barrel.length_cm + rng.normal(1, 2.5, 7)).tolist(),
        }
        for _ in range(8000)
    ]
    results = EVALUATOR.check(candidates)
    ranked_indices = sorted(range(len(candidates)), key=lambda index: -results[index].margin)
    designs = []
    for constraint in ("between rows", "outer support", "end plane", "cone"):
        violating_designs = [candidates[index] for index in ranked_indices if constraint in results[index].reason]
        assert len(violating_designs) >= count_per_constraint
        designs += violating_designs[:count_per_constraint]
    return designs


@uses_ddsim
@pytest.mark.parametrize(
    ("stride", "count_per_constraint"), [(25, 1), pytest.param(1, 10, marks=pytest.mark.slow)], ids=["subset", "all"]
)
def test_check_agrees_with_tgeo_on_the_compact_xml(epic_check_results, stride, count_per_constraint):
    designs = [record["design"] for record in epic_check_results[::stride]]
    designs += find_marginal_violations(count_per_constraint)
    is_valid = [result.valid for result in EVALUATOR.check(designs)]
    assert set(is_valid) == {False, True}
    assert [overlaps == [] for overlaps in EVALUATOR.overlaps(designs)] == is_valid


@uses_ddsim
def test_compact_xml_has_no_overlap_if_towers_penetrate_frames_within_the_tolerance(epic_check_results):
    candidates = [record["design"] for record in epic_check_results]
    results = EVALUATOR.check(candidates)
    designs = [design for design, result in zip(candidates, results, strict=True) if 0 <= result.margin < 0.002]
    compact_files = [EVALUATOR.compact_xml(design) for design in designs[:5]]
    assert find_overlaps(Ddsim().launcher(), compact_files, tolerance_cm=1e-5) == [[]] * 5


@uses_ddsim
def test_deep_check_rejects_a_design_with_tgeo_overlaps():
    designs = [REFERENCE.flat() | {"half_width_cm": half_width_cm} for half_width_cm in (1.8, 2.0)]
    narrow_result, wide_result = EVALUATOR.deep_check(designs)
    assert narrow_result.valid
    assert not wide_result.valid
    assert wide_result.reason.startswith("TGeo:")


@uses_ddsim
def test_reference_design_is_valid_in_a_barrel_with_other_dimensions():
    barrel = {"sectors": 12, "rows": 10, "frames": {"rim_side_cm": 3}, "envelope": {"z_max_cm": 400}}
    evaluator = SciGlass(barrel=barrel)
    assert evaluator.check([REFERENCE])[0].valid
    assert evaluator.overlaps([REFERENCE]) == [[]]
