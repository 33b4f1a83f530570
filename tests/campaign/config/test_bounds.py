"""Applying `[parameters]` and `[constraints]` to the parameters of the SciGlass barrel."""

import re

import pytest

from sciglass_opt import UserError, load
from sciglass_opt.evaluation import Integer, Real


def build_barrel_space(*overrides):
    return load({"evaluator": {"name": "sciglass"}}, overrides).space()


def test_group_key_sets_bounds_and_a_parameter_key_takes_precedence():
    space = build_barrel_space(
        "parameters.flare_deg=[0.2, 3]", "parameters.FLARE_DEG_2=1", "parameters.towers_forward_1=[8, 20]"
    )
    assert Real("flare_deg_1", 0.2, 3) in space.parameters
    assert Integer("towers_forward_1", 8, 20) in space.parameters
    assert space.fixed == {"flare_deg_2": 1}
    assert len(space.parameters) == 18


def test_searching_one_optional_parameter_fixes_the_others_at_their_defaults():
    space = build_barrel_space("parameters.length_cm_7=[40, 50]")
    assert Real("length_cm_7", 40, 50) in space.parameters
    assert (space.fixed["length_cm_1"], space.fixed["half_width_cm"]) == (40, 1.925)
    assert (len(space.parameters), len(space.parameter_names)) == (20, 28)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("parameters.flare=1", "unknown parameter 'flare'; did you mean 'flare_deg'"),
        ("parameters.flare_deg_1=[2, 1]", "parameters.flare_deg_1: should be a number or [low, high], not [2, 1]"),
        ("parameters.flare_deg_1=true", "should be a number or [low, high], not True"),
        ("parameters.flare_deg_1=[0, inf]", "should be a number or [low, high], not [0, inf]"),
        ("parameters.flare_deg_1={min = 1}", "should be a number or [low, high], not {'min': 1}"),
        ("parameters.towers_forward=[0, 2.5]", "parameters.towers_forward_1: takes only integers, not [0, 2.5]"),
        ("parameters={flare_deg = 1, towers_forward = 5, towers_backward = 5}", "there is nothing to search"),
        ("constraints.glass_mass.max=1", "did you mean 'glass_mass_kg'"),
        ("constraints.e_over_p=0.8", "constraints.e_over_p: should be a table"),
        ("constraints.e_over_p={}", "constraints.e_over_p: at least one of min and max is required"),
        ("constraints.e_over_p={min = 1, max = 0}", "min (1.0) must not exceed max (0.0)"),
        ("constraints.pion_rejection.min=0", "constraints.pion_rejection.min: should be greater than 0"),
    ],
)
def test_build_search_space_rejects_invalid_entry(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        build_barrel_space(override)


def test_build_search_space_rejects_bounds_that_the_evaluator_cannot_check():
    with pytest.raises(UserError, match=r"the evaluator does not accept these bounds.*less than or equal to 45"):
        build_barrel_space("parameters.flare_deg=[0, 60]")
