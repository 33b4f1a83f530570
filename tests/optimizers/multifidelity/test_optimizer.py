"""The default optimiser after a screening, on a quadratic loss in six dimensions, and its replicates."""

from dataclasses import replace

import numpy as np
import pytest

from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import EstimatedDesign, LogDensity, LowFidelityContext, Problem, screen_designs

PARAMETERS = [Real(f"x{index}", 0, 1) for index in range(6)]
LOSS = Metric("loss", "minimize", 5.0)
SETTINGS = {"name": "auto", "mode": "generational", "concurrent_batches": 1}
MIN_VALID_X5 = 0.2
DENSITY = LogDensity(PARAMETERS, {}, lambda columns: np.where(columns["x5"] >= MIN_VALID_X5, 0.0, -np.inf))
LOW_FIDELITY_OFFSET = 3


def check_designs(designs):
    return [Verdict(design["x5"] - MIN_VALID_X5) for design in designs]


PROBLEM = Problem(PARAMETERS, [LOSS], check_designs, seed=1)


def compute_loss(design, optimal_x0=0.7):
    """Return the squared distance from the optimum, which has all other parameters at 0.7."""
    x0, *other_values = design.values()
    return (x0 - optimal_x0) ** 2 + sum((value - 0.7) ** 2 for value in other_values)


def measure_loss(design):
    return {"loss": Measurement(compute_loss(design), 0.0)}


def find_min_loss(trials):
    return min(compute_loss(trial.design) for trial in trials)


def add_screening(problem, estimate_design, screened_count=600):
    """Return `problem` with a low-fidelity engine that calls `estimate_design`, and with its shortlist."""

    def estimate_designs(designs, _high_statistics):
        assert all(check_result.valid for check_result in check_designs(designs))
        return [estimate_design(design) for design in designs]

    low_fidelity = LowFidelityContext(estimate_designs, DENSITY)
    shortlist = screen_designs(problem, low_fidelity, screened_count, lambda _count: None)
    return replace(problem, low_fidelity=replace(low_fidelity, shortlist=shortlist))


@pytest.fixture(scope="module")
def screened_problem():
    """A problem whose low-fidelity engine is exact but for an offset."""
    return add_screening(PROBLEM, lambda design: {"loss": Measurement(compute_loss(design) + LOW_FIDELITY_OFFSET, 0.0)})


@pytest.fixture(scope="module")
def screened_trials(screened_problem, run_search):
    return run_search(SETTINGS, 8, screened_problem, measure_loss)


def test_search_starts_with_four_designs_of_shortlist(screened_trials):
    assert [trial.origin for trial in screened_trials] == ["screening"] * 4 + ["auto"] * 4


def test_low_fidelity_engine_improves_best_loss(screened_trials, run_search):
    assert find_min_loss(screened_trials) < 0.2 * find_min_loss(run_search(SETTINGS, 8, PROBLEM, measure_loss))


def test_model_corrects_offset_of_estimates(screened_trials):
    for trial in screened_trials[4:]:
        assert trial.estimated["loss"].value == pytest.approx(compute_loss(trial.design) + LOW_FIDELITY_OFFSET)
        assert trial.predicted["loss"].value == pytest.approx(compute_loss(trial.design), abs=0.02)


@pytest.mark.parametrize("earlier_count", [2, 6], ids=["initial-designs", "inside-batch"])
def test_resumed_search_gives_same_trials(screened_problem, screened_trials, run_search, earlier_count):
    earlier_trials = screened_trials[:earlier_count]
    assert run_search(SETTINGS, 8, screened_problem, measure_loss, earlier_trials) == screened_trials


def test_ask_continues_shortlist_while_initial_designs_are_pending(screened_problem, restore_optimizer):
    optimizer = restore_optimizer({"mode": "steady-state"}, screened_problem)
    for number, entry in enumerate(screened_problem.low_fidelity.shortlist[:9]):
        proposal = optimizer.ask()
        assert proposal.design == entry.design
        optimizer.tell(Trial(number, **vars(proposal)))


def test_search_leaves_false_optimum_of_low_fidelity_engine(run_search):
    problem = add_screening(PROBLEM, lambda design: {"loss": Measurement(compute_loss(design, optimal_x0=0.1), 0.0)})
    trials = run_search(SETTINGS, 28, problem, measure_loss)
    assert find_min_loss(trials[:4]) > 0.2
    assert find_min_loss(trials) < 0.05


def test_search_reaches_constraint_that_low_fidelity_engine_underestimates(run_search):
    def measure_price_and_loss(design, bias=0.0):
        return {"price": Measurement(design["x0"], 0), "loss": Measurement(compute_loss(design) + bias, 0)}

    problem = replace(
        PROBLEM, objectives=[Metric("price", "minimize", 2.0)], constraints=[Constraint(LOSS, "max", 0.1)]
    )
    problem = add_screening(problem, lambda design: measure_price_and_loss(design, bias=-0.2), screened_count=1000)
    trials = run_search(SETTINGS, 8, problem, measure_price_and_loss)
    feasible_prices = [trial.design["x0"] for trial in trials if compute_loss(trial.design) <= 0.1]
    assert min(feasible_prices) == pytest.approx(0.7 - 0.1**0.5, abs=0.06)


@pytest.mark.slow
def test_search_leaves_shortlist_on_which_evaluator_fails(screened_problem, run_search):
    trials = run_search(
        SETTINGS, 24, screened_problem, lambda design: {} if design["x0"] > 0.66 else measure_loss(design)
    )
    assert sum(trial.state == "measured" for trial in trials[-12:]) >= 6


@pytest.fixture
def create_two_minima_optimizer(create_problem, restore_optimizer):
    """A function that returns an optimiser with seven trials, of which trial 1 has the loss 0.1."""

    def create_and_tell_trials(error, trial_5_loss=0.11, can_replicate=True):
        problem = create_problem([Real("x", 0, 1)], [LOSS], can_replicate=can_replicate)
        trials = [
            Trial(number, {"x": number / 6}, "sobol", state="measured", metrics={"loss": Measurement(loss, error)})
            for number, loss in enumerate([2.0, 0.1, 2.0, 3.0, 2.0, trial_5_loss, 2.0])
        ]
        return restore_optimizer({"initial_trials": len(trials)}, problem, trials)

    return create_and_tell_trials


def test_ask_begins_batch_with_one_replicate_if_best_trial_is_undecided(create_two_minima_optimizer):
    optimizer = create_two_minima_optimizer(error=0.2)
    replicate = optimizer.ask()
    assert replicate.extends in (1, 5)
    assert replicate.repeats == 2
    assert replicate.design == {"x": replicate.extends / 6}
    optimizer.tell(Trial(7, **vars(replicate)))
    assert optimizer.ask().extends is None


@pytest.mark.parametrize(
    "options",
    [{"error": 0.0}, {"error": 0.2, "trial_5_loss": 2.0}, {"error": 0.2, "can_replicate": False}],
    ids=["no-noise", "one-minimum", "cannot-replicate"],
)
def test_ask_proposes_no_replicate_that_cannot_change_front(create_two_minima_optimizer, options):
    assert create_two_minima_optimizer(**options).ask().extends is None


def test_predict_observed_trials_discounts_favorable_noise(create_problem, restore_optimizer):
    """The true loss is x, but noise gives trial 5 the lowest measured one."""
    x_values = np.linspace(0, 1, 8).tolist()
    measured_losses = [*x_values[:5], x_values[5] - 1, *x_values[6:]]
    shortlist = [EstimatedDesign({"x": x}, {"loss": Measurement(x, 0)}) for x in x_values]
    trials = [
        Trial(number, {"x": x}, "screening", state="measured", metrics={"loss": Measurement(loss, 0.7)})
        for number, (x, loss) in enumerate(zip(x_values, measured_losses, strict=True))
    ]
    problem = create_problem([Real("x", 0, 1)], [LOSS], low_fidelity=LowFidelityContext(None, None, shortlist))
    posteriors = restore_optimizer({}, problem, trials).predict_observed_trials()
    assert min(posteriors, key=lambda number: posteriors[number]["loss"].value) == 0
