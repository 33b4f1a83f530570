"""The order of a choice's options must not matter to a model or to a genetic operator."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pymoo.core.population import Population
from pymoo.core.problem import Problem as PymooProblem

from sciglass_opt.evaluation import Choice, Measurement, Metric, Real
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import EstimatedDesign, LogDensity, OptimizerSettings, estimate_region
from sciglass_opt.optimizers.bayesian.ax_optimizer import AxOptimizer
from sciglass_opt.optimizers.choices import encode_designs, mutate_choices
from sciglass_opt.optimizers.feasibility_classifier import add_feasibility_classifier
from sciglass_opt.optimizers.nsga2.operators import MixedCrossover, MixedMutation

OFFSETS = {"a": 0.0, "b": 2.0, "c": 0.5, "d": 1.5, "e": 1.0}
ORDERS = ["abcde", "caebd"]
RNG = np.random.default_rng(0)
# No trial has the option c, so a model that interpolates between neighbouring options depends on their order.
TRIALS = [
    Trial(number, {"x": x, "kind": kind}, "sobol", state="measured", metrics={"y": Measurement(OFFSETS[kind] + x, 0.1)})
    for number, (x, kind) in enumerate(zip(RNG.random(12).tolist(), "abde" * 3, strict=True))
]
TEST_DESIGNS = [{"x": 0.5, "kind": kind} for kind in OFFSETS]
PYMOO_PROBLEM = PymooProblem(n_var=2, xl=0.0, xu=1.0)


@pytest.fixture(scope="module")
def problems(create_problem):
    """One problem for each of `ORDERS`."""
    return [
        create_problem([Real("x", 0, 1), Choice("kind", tuple(order))], [Metric("y", "minimize")]) for order in ORDERS
    ]


def predict_with_default_model(problem):
    from sciglass_opt.optimizers.multifidelity.model import MultiFidelityModel

    model = MultiFidelityModel(problem, TRIALS, (), seed=0)
    return model.predict_metrics([EstimatedDesign(design, {}) for design in TEST_DESIGNS])


def predict_with_ax(problem):
    return AxOptimizer(problem, OptimizerSettings(name="gp"))._fit_model(TRIALS).predict_metrics(TEST_DESIGNS)


@pytest.mark.parametrize(
    "predict_metrics", [predict_with_default_model, pytest.param(predict_with_ax, marks=pytest.mark.slow)]
)
def test_gaussian_process_predicts_the_same_for_any_order_of_options(problems, predict_metrics):
    first, second = map(predict_metrics, problems)
    assert first == second
    for design, prediction in zip(TEST_DESIGNS, first, strict=True):
        if design["kind"] != "c":
            assert prediction["y"].value == pytest.approx(OFFSETS[design["kind"]] + 0.5, abs=0.3)


def test_feasibility_classifier_rejects_the_same_option_for_any_order(problems):
    trials = [replace(trial, state="invalid") if trial.design["kind"] == "b" else trial for trial in TRIALS]
    first, second = (
        [result.valid for result in add_feasibility_classifier(problem, trials).check(TEST_DESIGNS)]
        for problem in problems
    )
    assert first == second
    assert first[:2] == [True, False]


def count_options(problem, points):
    return Counter(problem.design(point)["kind"] for point in points.tolist())


def create_population(problem, kinds):
    return Population.new(X=np.array([problem.to_search_point({"x": 0.5, "kind": kind}) for kind in kinds]))


def test_crossover_gives_only_the_options_of_the_parents(problems):
    problem = problems[0]
    pairs = [create_population(problem, "ae")] * 500
    offspring = MixedCrossover(problem).do(PYMOO_PROBLEM, pairs, random_state=np.random.default_rng(0))
    assert count_options(problem, offspring.get("X")) == {"a": 500, "e": 500}


def test_mutation_gives_each_other_option_equally_often(problems):
    problem = problems[0]
    parents = create_population(problem, "a" * 2000)
    offspring = MixedMutation(problem).do(PYMOO_PROBLEM, parents, random_state=np.random.default_rng(0))
    counts = count_options(problem, offspring.get("X"))
    # An individual mutates with the probability 0.9, and each of its two coordinates then with 0.5.
    assert [counts[kind] for kind in "bcde"] == pytest.approx([225] * 4, abs=45)


def test_encoding_and_mutation_treat_options_equally_in_a_feasible_region(problems):
    problem = problems[0]
    density = LogDensity(problem.parameters, {}, lambda designs: np.zeros(len(designs["x"])))
    problem = replace(problem, region=estimate_region(density, seed=0, max_steps=100, box_sigmas=3))
    features = encode_designs(problem, TEST_DESIGNS, in_search_cube=True)
    assert np.linalg.norm(features[1:] - features[0], axis=1) == pytest.approx([1] * 4)
    parents = create_population(problem, "a" * 400).get("X")
    counts = count_options(problem, mutate_choices(problem, parents, parents, 1, np.random.default_rng(0)))
    assert [counts[kind] for kind in "abcde"] == pytest.approx([0, 100, 100, 100, 100], abs=30)
