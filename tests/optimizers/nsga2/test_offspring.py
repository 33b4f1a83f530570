"""Selection and mating, through both of the NSGA-II optimisers."""

from dataclasses import replace

import numpy as np
import pytest

from sciglass_opt.evaluation import Integer, Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.pareto import compute_hypervolume, find_pareto_front
from sciglass_opt.evaluation.trials import Trial

PARAMETERS = [Real(f"x{index}", 0, 1) for index in range(8)]
LEFT, RIGHT = Metric("left", "minimize", 2.0), Metric("right", "minimize", 2.0)
GENERATIONAL_SETTINGS = {"name": "nsga2", "population": 8}
STEADY_STATE_SETTINGS = GENERATIONAL_SETTINGS | {"mode": "steady-state"}


@pytest.fixture(params=[GENERATIONAL_SETTINGS, STEADY_STATE_SETTINGS], ids=["generational", "steady-state"])
def settings(request):
    return request.param


def measure_objectives(design):
    """Return two objectives that x0 trades against each other, and that all other parameters increase."""
    x0, *other_values = design.values()
    offset = sum(other_values) / 2
    return {"left": Measurement(x0 + offset, 0), "right": Measurement(1 - x0 + offset, 0)}


def list_left_values(trials):
    return [trial.metrics["left"].value for trial in trials if trial.state == "measured"]


def test_nsga2_reaches_larger_hypervolume_than_sobol(create_problem, run_search, settings):
    problem = create_problem(PARAMETERS, [LEFT, RIGHT])

    def compute_final_hypervolume(search_settings):
        trials = run_search(search_settings, 300, problem, measure_objectives, concurrency=4)
        return compute_hypervolume(find_pareto_front(trials, problem.objectives), problem.objectives)

    assert compute_final_hypervolume(settings) > 1.3 * compute_final_hypervolume({"name": "sobol"})


@pytest.mark.parametrize(
    ("constraints", "min_median", "max_median"),
    [([], 0, 0.6), ([Constraint(LEFT, "min", 1.0)], 0.95, 1.1)],
    ids=["unconstrained", "constrained"],
)
def test_nsga2_converges_on_constraint_of_metric(
    create_problem, run_search, settings, constraints, min_median, max_median
):
    trials = run_search(settings, 400, create_problem(PARAMETERS, [LEFT], constraints=constraints), measure_objectives)
    assert min_median < np.median(list_left_values(trials[-50:])) < max_median


def test_nsga2_optimizes_within_region_that_uniform_sampling_misses(create_problem, run_search, settings):
    def check_small_cube(designs):
        return [Verdict(0.04 - max(abs(value - 0.7) for value in design.values())) for design in designs]

    problem = create_problem(PARAMETERS[:6], [LEFT], check_small_cube, seed=2)
    # The minimum is 2.31, and the centre of the region gives 2.45.
    assert min(list_left_values(run_search(settings, 200, problem, measure_objectives))) < 2.39


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("margin", [-np.inf, np.nan, np.float32(-1), np.int64(-1)], ids=repr)
def test_non_finite_and_numpy_margins_rank_behind_measured_designs(create_problem, run_search, settings, margin):
    def check_x0(designs):
        return [Verdict(margin if design["x0"] < 0.5 else 0) for design in designs]

    problem = create_problem(PARAMETERS[:2], [LEFT], check_x0)
    trials = run_search(settings | {"initial_trials": 2}, 100, problem, measure_objectives)
    assert 0.5 <= min(list_left_values(trials)) < 0.6


def test_nsga2_ends_in_space_smaller_than_population(create_problem, run_search, settings):
    trials = run_search(settings, 99, create_problem([Integer("x0", 0, 4)], [LEFT]), measure_objectives)
    assert sorted(trial.design["x0"] for trial in trials) == [0, 1, 2, 3, 4]


def test_late_result_of_overdue_trial_joins_population(create_problem, restore_optimizer):
    optimizer = restore_optimizer(GENERATIONAL_SETTINGS, create_problem(PARAMETERS, [LEFT]))
    overdue_trial = Trial(0, **vars(optimizer.ask()), state="failed")
    optimizer.tell(overdue_trial)
    late_values = set()
    for number in range(1, 48):
        trial = Trial(number, **vars(optimizer.ask()), state="measured", metrics={"left": Measurement(1.0, 0)})
        optimizer.tell(trial)
        if number == 10:
            optimizer.tell(replace(overdue_trial, state="measured", metrics={"left": Measurement(0.0, 0)}))
        if number >= 16:
            late_values.update(trial.design.items())
    # Crossover copies about half of a parent's values unchanged.
    assert late_values & set(overdue_trial.design.items())


def test_search_continues_from_its_population_when_mode_changes(create_problem, run_search):
    problem = create_problem(PARAMETERS, [LEFT])
    trials, medians = [], []
    for settings, trial_count in [
        (GENERATIONAL_SETTINGS, 100),
        (STEADY_STATE_SETTINGS, 203),
        (GENERATIONAL_SETTINGS, 300),
    ]:
        trials = run_search(settings, trial_count, problem, measure_objectives, earlier_trials=trials)
        medians.append(np.median(list_left_values(trials[-20:])))
    assert len({problem.get_design_key(trial.design) for trial in trials}) == 300
    assert medians == sorted(medians, reverse=True)
