"""Searches on functions whose values or errors are near the limits of a float, which the targets must scale."""

import math
import sys
from dataclasses import replace

import pytest

from sciglass_opt.evaluation import Measurement, Metric, Real
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.pareto import compute_hypervolume, find_pareto_front, infer_reference_point
from sciglass_opt.evaluation.trials import Trial

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MAX_FLOAT = sys.float_info.max
PARAMETERS = [Real("x", 0, 1)]
Y, Z = Metric("y", "minimize"), Metric("z", "minimize")
# Each returns y and its error, and has its minimum at x = 0.2.
FUNCTIONS = {
    "penalty": lambda x: (1e300 if x > 0.7 else (x - 0.2) ** 2, 0),
    "mostly-penalty": lambda x: (MAX_FLOAT if x > 0.4 else (x - 0.2) ** 2, 0),
    "graded-penalty": lambda x: (1e300 * x, 1e299) if x > 0.5 else ((x - 0.2) ** 2, 0),
    "huge-error": lambda x: ((x - 0.2) ** 2, MAX_FLOAT if x > 0.7 else 0),
    "huge-negative": lambda x: (1e300 * ((x - 0.2) ** 2 - 1), 0),
    "tiny": lambda x: (1e-300 * (x - 0.2) ** 2, 0),
}


def assert_finite(predictions):
    for metrics in predictions:
        for measurement in metrics.values():
            assert math.isfinite(measurement.value)
            assert math.isfinite(measurement.error)


@pytest.mark.parametrize("name", ["auto", pytest.param("gp", marks=pytest.mark.slow)])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS.keys())
def test_model_finds_minimum_beside_extreme_values(create_problem, run_search, restore_optimizer, name, function):
    problem = create_problem(PARAMETERS, [Y])
    trials = run_search({"name": name}, 14, problem, lambda design: {"y": Measurement(*function(design["x"]))})
    posteriors = restore_optimizer({"name": "auto"}, problem, trials).predict_observed_trials()
    best_number = min(posteriors, key=lambda number: posteriors[number]["y"].value)
    assert trials[best_number].design["x"] == pytest.approx(0.2, abs=0.02)
    assert_finite(posteriors.values())
    assert_finite(trial.predicted for trial in trials)


@pytest.mark.parametrize(("limit_name", "sign"), [("max", 1), ("min", -1)])
def test_model_finds_constraint_whose_metric_has_penalties(create_problem, run_search, limit_name, sign):
    def measure_with_penalty(design):
        x = design["x"]
        return {"y": Measurement(-x, 0), "z": Measurement(sign * (1e300 if x > 0.7 else x), 0)}

    problem = create_problem(PARAMETERS, [Y], constraints=[Constraint(Z, limit_name, sign * 0.4)])
    trials = run_search({"name": "auto"}, 13, problem, measure_with_penalty)
    [best_trial] = find_pareto_front(trials, [Y], problem.constraints)
    assert best_trial.design["x"] == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [{"name": "auto"}, {"name": "nsga2", "population": 4}, pytest.param({"name": "gp"}, marks=pytest.mark.slow)],
    ids=["auto", "nsga2", "gp"],
)
@pytest.mark.parametrize("reference_value", [None, MAX_FLOAT])
def test_two_objectives_of_both_extreme_signs_give_finite_results(
    create_problem, run_search, settings, reference_value
):
    def measure_extremes(design):
        offset = design["x"] - 0.5
        value = math.copysign(MAX_FLOAT, offset) if abs(offset) > 0.4 else 1e300 * offset
        return {"y": Measurement(value, 0), "z": Measurement(-value, abs(value))}

    problem = create_problem(PARAMETERS, [replace(metric, corner=reference_value) for metric in (Y, Z)])
    trials = run_search(settings, 13, problem, measure_extremes)
    objectives = infer_reference_point(problem.objectives, trials[0])
    assert len(find_pareto_front(trials, objectives)) == len({trial.design["x"] for trial in trials})
    assert 1e300 < compute_hypervolume(trials, objectives) < math.inf
    assert_finite(trial.predicted for trial in trials)


@pytest.mark.parametrize("log", [False, True])
def test_infer_reference_point_is_finite_for_huge_first_result(log):
    trial = Trial(0, {"x": 0}, "reference", state="measured", metrics={"y": Measurement(MAX_FLOAT, 0)})
    [objective] = infer_reference_point([replace(Y, log=log)], trial)
    assert 1e300 < objective.corner < math.inf
