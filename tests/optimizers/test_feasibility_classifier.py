"""The classifier on its own, and searches on functions that fail in a part of the space."""

from dataclasses import replace

import pytest

from sciglass_opt.evaluation import Measurement, Metric, Real
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers.feasibility_classifier import add_feasibility_classifier

NSGA2_SETTINGS = {"name": "nsga2", "population": 10}


@pytest.fixture(scope="module")
def problem(create_problem):
    return create_problem([Real("x", 0, 1), Real("y", 0, 1)], [Metric("loss", "minimize")])


def measure_loss(design):
    return {"loss": Measurement((design["x"] - 0.9) ** 2 + (design["y"] - 0.3) ** 2, 0)}


def measure_or_fail(design):
    """Fail around the optimum. The best design that does not fail has a loss of 0.04."""
    return {} if design["x"] > 0.7 else measure_loss(design)


def create_measured_trial(number, x, y, origin="sobol"):
    design = {"x": x, "y": y}
    return Trial(number, design, origin, state="measured", metrics=measure_loss(design))


def list_losses(trials):
    return [trial.metrics["loss"].value for trial in trials if trial.state == "measured"]


def test_classifier_rejects_small_failing_region_among_measured_designs(problem):
    trials = [create_measured_trial(number, number % 10 / 9, number // 10 / 9) for number in range(100)]
    trials[44] = replace(trials[44], state="failed", failure_cause="design", metrics={})
    near_result, far_result = add_feasibility_classifier(problem, trials).check(
        [{"x": 0.45, "y": 0.45}, {"x": 0.9, "y": 0.9}]
    )
    assert not near_result.valid
    assert far_result.valid


def test_classifier_ignores_isolated_infrastructure_failure(problem):
    failed_trial = Trial(1, {"x": 0.9, "y": 0.9}, "sobol", state="failed", failure_cause="infrastructure")
    classified_problem = add_feasibility_classifier(problem, [create_measured_trial(0, 0.1, 0.1), failed_trial])
    [check_result] = classified_problem.check([failed_trial.design])
    assert check_result.valid


@pytest.mark.parametrize(
    ("name", "failure_cause"),
    [
        ("auto", "design"),
        pytest.param("auto", "infrastructure", marks=pytest.mark.slow),
        pytest.param("gp", "design", marks=pytest.mark.slow),
        pytest.param("map-saas", "design", marks=pytest.mark.slow),
        pytest.param("saasbo", "design", marks=pytest.mark.slow),
    ],
)
def test_model_avoids_failing_region_that_contains_optimum(problem, run_search, name, failure_cause):
    trials = run_search({"name": name, "nuts_samples": 16}, 28, problem, measure_or_fail, failure_cause=failure_cause)
    losses = list_losses(trials[10:])
    assert len(losses) >= 6
    assert min(losses) < 0.07


def test_model_converges_on_boundary_of_designs_that_workers_reject(create_problem, restore_optimizer):
    """The depth is maximised, and a worker rejects any above 12, which the check does not know."""
    parameters = [Real("layer_count", 1, 5), Real("thickness", 1, 5), Real("unused", 0, 1)]
    problem = create_problem(parameters, [Metric("depth", "maximize")], seed=0)
    optimizer = restore_optimizer({"initial_trials": 8}, problem)
    trials = []
    for number in range(24):
        trial = Trial(number, **vars(optimizer.ask()), state="invalid")
        depth = trial.design["layer_count"] * trial.design["thickness"]
        if depth <= 12:
            trial = replace(trial, state="measured", metrics={"depth": Measurement(depth, 0)})
        trials.append(trial)
        optimizer.tell(trial)
    depths = [trial.metrics["depth"].value for trial in trials[8:] if trial.state == "measured"]
    assert len(depths) >= 5
    assert max(depths) > 11.5
    assert len({problem.get_design_key(trial.design) for trial in trials}) == 24


def test_model_expands_from_reference_if_all_initial_designs_fail(problem, run_search):
    def measure_near_reference(design):
        is_near = max(abs(design["x"] - 0.2), abs(design["y"] - 0.8)) < 0.03
        return measure_loss(design) if is_near else {}

    reference_trial = create_measured_trial(0, 0.2, 0.8, origin="reference")
    trials = run_search({"name": "auto"}, 20, problem, measure_near_reference, earlier_trials=[reference_trial])
    assert {trial.state for trial in trials[1:11]} == {"failed"}
    assert len(list_losses(trials[11:])) >= 3


@pytest.mark.parametrize("mode", ["generational", "steady-state"])
def test_nsga2_discards_offspring_that_are_predicted_to_fail(problem, run_search, mode):
    trials = run_search(NSGA2_SETTINGS | {"mode": mode}, 200, problem, measure_or_fail)
    assert sum(trial.state == "failed" for trial in trials[10:]) <= 12
    assert min(list_losses(trials)) < 0.045


def test_nsga2_with_failures_resumes_with_same_trials(problem, run_search):
    trials = run_search(NSGA2_SETTINGS, 80, problem, measure_or_fail)
    assert run_search(NSGA2_SETTINGS, 80, problem, measure_or_fail, trials[:45], concurrency=5) == trials
