"""Which designs lie in a campaign's search space."""

import numpy as np
import pytest

import sciglass_opt
from sciglass_opt.campaign.config.reference import create_reference_trial
from sciglass_opt.optimizers import LogDensity, Problem


def build_barrel_space(*overrides):
    return sciglass_opt.load({"evaluator": {"name": "sciglass"}}, overrides).space()


@pytest.mark.parametrize(
    ("override", "expected_violation"),
    [
        ("parameters.flare_deg_2=1", "has flare_deg_2 = 1.045, but that is fixed at 1.0"),
        ("parameters.flare_deg_2=[0, 1]", "has flare_deg_2 = 1.045, outside 0.0 to 1.0"),
        ("constraints.tower_count.max=8159", "breaks tower_count ≤ 8159, with 8160"),
        ("constraints.tower_count.max=8160", ""),
    ],
)
def test_find_violation_describes_why_the_reference_is_excluded(override, expected_violation):
    space = build_barrel_space(override)
    assert space.find_violation(create_reference_trial(space).design) == expected_violation


def test_log_density_agrees_with_the_check_in_a_wide_constrained_space():
    space = build_barrel_space(
        "parameters.length_cm=[35, 46]",
        "parameters.half_height_cm=[1.5, 2.5]",
        "parameters.flare_deg=[0, 1.2]",
        "parameters.towers_forward_1=4",
        "constraints.glass_mass_kg.max=25000",
    )
    points = np.random.default_rng(0).random((3000, len(space.parameters)))
    problem = Problem(space.parameters, [], space.check, seed=0, fixed=space.fixed)
    check_results = space.check([problem.design(point) for point in points])
    # Both outcomes must be frequent for the comparison to be meaningful.
    assert sum(result.valid for result in check_results) > 30
    assert sum("breaks glass_mass_kg ≤ 25000" in result.reason for result in check_results) > 30

    expected = [result.z_span_cm if result.valid else -np.inf for result in check_results]
    assert LogDensity(space.parameters, space.fixed, space.compute_log_density)(points) == pytest.approx(expected)


def test_run_proposes_only_designs_in_the_space_and_keeps_violations_off_the_front(campaign_file):
    overrides = ["parameters.kind=b", "parameters.depth=[0, 0.2]", "constraints.price.min=4"]
    status = sciglass_opt.run(campaign_file, "a", [*overrides, "constraints.left.min=0.3", "budget.trials=25"])
    table = sciglass_opt.trials("a")
    reference = table.iloc[0]
    assert (reference.kind, reference.depth, reference.price, reference.state) == ("=a", 0, 0, "measured")

    searched = table[1:].query("state == 'measured'")
    assert set(searched.kind) == {"b"}
    assert searched.depth.between(0, 0.2).all()
    assert searched.price.min() == 4
    assert table.reason.str.startswith("breaks price ≥ 4").any()
    assert searched.left.min() < 0.3
    assert min(entry.metrics["left"].value for entry in status.pareto) >= 0.3
