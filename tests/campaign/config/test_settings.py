"""The objectives of a campaign, and the optimiser that they allow."""

import pytest

from sciglass_opt import UserError, load

BARREL = {"evaluator": {"name": "sciglass"}}
FIVE_OBJECTIVES = {
    "evaluator": {
        "name": "function",
        "function": lambda x: dict.fromkeys("abcde", x),
        "vary": {"x": {"real": [0, 1]}},
        "measure": dict.fromkeys("abcde", "minimize"),
    }
}


@pytest.mark.parametrize(
    ("overrides", "expected_names"),
    [
        ([], {"e_over_p", "pion_rejection"}),
        (['objectives=["e_over_p", "glass_mass_kg", "tower_count"]'], {"e_over_p", "glass_mass_kg", "tower_count"}),
    ],
)
def test_get_objective_metrics_includes_exact_metrics_only_on_request(overrides, expected_names):
    assert {metric.name for metric in load(BARREL, overrides).get_objective_metrics()} == expected_names


def test_default_optimizer_is_nsga2_only_above_four_objectives():
    assert load(FIVE_OBJECTIVES, ['objectives=["a", "b", "c", "d"]']).optimizer.name == "auto"
    assert load(FIVE_OBJECTIVES).optimizer.name == "nsga2"


def test_bayesian_optimizer_rejects_five_objectives():
    with pytest.raises(UserError, match="objectives: gp takes at most 4 objectives, not 5"):
        load(FIVE_OBJECTIVES, ["optimizer.name=gp"])
