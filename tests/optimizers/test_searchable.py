"""Equalities and very small valid regions, which are either searched or rejected."""

from dataclasses import replace

import pytest

import sciglass_opt
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement
from sciglass_opt.optimizers import check_searchable

REAL_PARAMETERS = {name: {"real": [0, 1]} for name in "abcd"}
REFERENCE_DESIGN = {"a": 0.5, "b": 0.25, "c": 0.25, "d": 0.5}
SMALL_BALL = "(a - 0.5)^2 + (b - 0.25)^2 + (c - 0.25)^2 + (d - 0.5)^2 < 0.01^2"


def load_problem(require=(), vary=REAL_PARAMETERS, start_designs=(), constraints=None):
    """Return the problem of a campaign whose function evaluator has these `require` and `vary` settings."""
    measure = {"loss": "minimize", "total": {"goal": "minimize", "formula": "a + b + c"}}
    evaluator = {"name": "function", "function": "f.py:f", "vary": vary, "measure": measure, "require": require}
    campaign = sciglass_opt.load({"evaluator": evaluator, "objectives": ["loss"], "constraints": constraints or {}})
    return replace(campaign.build_problem(None), start_designs=start_designs)


@pytest.mark.parametrize(
    "options",
    [
        {"require": ["a + b + c == 1"], "start_designs": [REFERENCE_DESIGN]},
        {"require": ["a + b + c <= 1", "a + b + c >= 1"], "start_designs": [REFERENCE_DESIGN]},
        {"constraints": {"total": {"min": 1, "max": 1}}, "start_designs": [REFERENCE_DESIGN]},
        pytest.param({"require": ["a + b + c == 1"]}, marks=pytest.mark.slow),
        pytest.param({"require": ["abs(a + b + c - 1) < 1e-9"]}, marks=pytest.mark.slow),
        pytest.param(
            {"require": ["a * b == 0"], "start_designs": [REFERENCE_DESIGN | {"a": 0.0}]}, marks=pytest.mark.slow
        ),
    ],
    ids=str,
)
def test_check_searchable_rejects_equality_on_reals_with_remedy(options):
    with pytest.raises(UserError, match=r"breaks .*leave one of its reals out of the search"):
        check_searchable(load_problem(**options), [])


def test_check_searchable_rejects_equality_on_measured_metric_with_remedy():
    with pytest.raises(UserError, match=r"constraints\.loss: min and max are both 2.*Set min below max"):
        check_searchable(load_problem(constraints={"loss": {"min": 2, "max": 2}}), [])


@pytest.mark.slow
def test_check_searchable_names_contradictory_condition():
    with pytest.raises(UserError, match=r"finds no valid design.*breaks a [<>] 0\.[46]"):
        check_searchable(load_problem(["a < 0.4", "a > 0.6"]), [])


@pytest.mark.slow
def test_equality_on_small_integers_is_searched(run_search):
    def measure_loss(design):
        return {"loss": Measurement((design["a"] - 4) ** 2 + (design["b"] - 6) ** 2 + (design["c"] - 10) ** 2, 0)}

    problem = load_problem(["a + b + c == 20"], {name: {"integer": [0, 20]} for name in "abc"})
    check_searchable(problem, [])
    trials = run_search({"name": "auto"}, 19, problem, measure_loss)
    assert {trial.state for trial in trials} == {"measured"}
    assert min(trial.metrics["loss"].value for trial in trials) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("start_designs", [[REFERENCE_DESIGN], []], ids=["from-reference", "from-margins"])
@pytest.mark.parametrize("name", ["auto", "sobol", "nsga2"])
def test_region_too_small_for_uniform_sampling_is_searched(run_search, name, start_designs):
    problem = load_problem([SMALL_BALL], start_designs=start_designs)
    check_searchable(problem, [])
    trials = run_search({"name": name}, 20, problem, lambda design: {"loss": Measurement(design["a"], 0)})
    assert [trial.state for trial in trials] == ["measured"] * 20
    assert min(trial.design["a"] for trial in trials) < 0.497
