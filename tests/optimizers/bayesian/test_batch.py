"""The model-based optimisers, after initial trials on a grid in one parameter x."""

from pathlib import Path

import numpy as np
import pytest

from sciglass_opt.evaluation import Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.trials import Trial

GAIN, COST = Metric("gain", "maximize", 1.0, log=True), Metric("cost", "minimize", 2.0)
GRID = np.linspace(0.02, 0.98, 9).tolist()


def measure_peak(x):
    """Return a gain with a maximum of 100 at x = 0.7, and a cost that equals x."""
    return {"gain": Measurement(100 * np.exp(-10 * (x - 0.7) ** 2), 0.1), "cost": Measurement(x, 0.001)}


@pytest.fixture(scope="module")
def create_grid_optimizer(create_problem, restore_optimizer):
    """A function that returns an optimiser, by default `gp`, that has been told a trial at each point of `GRID`."""

    def create_and_tell_grid(settings=None, measure=measure_peak, objectives=(GAIN,), **problem_fields):
        problem = create_problem([Real("x", 0, 1)], objectives, **problem_fields)
        trials = [
            Trial(number, {"x": x}, "sobol", state="measured", metrics=measure(x)) for number, x in enumerate(GRID)
        ]
        return restore_optimizer({"name": "gp", "initial_trials": len(GRID), **(settings or {})}, problem, trials)

    return create_and_tell_grid


@pytest.mark.parametrize("name", ["auto", "gp", "map-saas", pytest.param("saasbo", marks=pytest.mark.slow)])
def test_ask_finds_and_predicts_peak(create_grid_optimizer, name):
    proposal = create_grid_optimizer({"name": name, "nuts_samples": 32}).ask()
    assert proposal.origin == name
    assert proposal.generation == 1
    assert proposal.design["x"] == pytest.approx(0.7, abs=0.04)
    assert proposal.predicted["gain"].value == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize(
    ("objective", "constraint", "expected_x"),
    [
        (GAIN, Constraint(COST, "max", 0.45), 0.45),
        (GAIN, Constraint(COST, "min", 0.8), 0.8),
        (COST, Constraint(GAIN, "min", 40), 0.397),
    ],
    ids=["max-cost", "min-cost", "min-gain"],
)
@pytest.mark.parametrize("name", ["auto", "gp"])
def test_ask_proposes_design_at_active_constraint(create_grid_optimizer, name, objective, constraint, expected_x):
    optimizer = create_grid_optimizer({"name": name}, objectives=[objective], constraints=[constraint])
    assert optimizer.ask().design["x"] == pytest.approx(expected_x, abs=0.025)


def test_ask_proposes_design_at_boundary_of_valid_region(create_grid_optimizer):
    def exclude_peak(designs):
        return [Verdict(abs(design["x"] - 0.72) - 0.05) for design in designs]

    assert 0.65 < create_grid_optimizer(check=exclude_peak).ask().design["x"] <= 0.67


@pytest.mark.parametrize(
    ("outlier_error", "expected_x"), [(0.001, pytest.approx(GRID[6], abs=0.1)), (3.0, pytest.approx(0, abs=0.05))]
)
def test_ask_weights_outlier_by_its_error(create_grid_optimizer, outlier_error, expected_x):
    def measure_cost(x):
        return {"cost": Measurement(-0.5, outlier_error) if x == GRID[6] else Measurement(x, 0.001)}

    assert create_grid_optimizer(measure=measure_cost, objectives=[COST]).ask().design["x"] == expected_x


def test_ask_spreads_pending_designs_until_concurrent_batches_are_full(create_grid_optimizer, monkeypatch):
    extensions_directory = Path("extensions").resolve()
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(extensions_directory))
    settings = {"mode": "generational", "concurrent_batches": 2, "batch_size": 2}
    optimizer = create_grid_optimizer(settings, objectives=[GAIN, COST])
    proposals = []
    for proposal in iter(optimizer.ask, None):
        optimizer.tell(Trial(len(GRID) + len(proposals), **vars(proposal)))
        proposals.append(proposal)
    assert [proposal.generation for proposal in proposals] == [1, 1, 2, 2]
    assert np.diff(sorted(proposal.design["x"] for proposal in proposals)).min() > 0.015
    # BoTorch has compiled no kernel for the hypervolume.
    assert not extensions_directory.exists()


@pytest.mark.parametrize(
    ("mode", "requested_count", "expects_runner_up"),
    [("steady-state", 1, False), ("steady-state", 99, True), ("generational", 99, False)],
)
def test_ask_returns_runner_up_only_for_idle_workers_in_steady_state(
    create_grid_optimizer, mode, requested_count, expects_runner_up
):
    checked_designs = []

    def record_designs(designs):
        checked_designs.extend(designs)
        return [Verdict(0)] * len(designs)

    optimizer = create_grid_optimizer({"mode": mode}, check=record_designs)
    first_proposal = optimizer.ask(requested_count)
    optimizer.tell(Trial(len(GRID), **vars(first_proposal)))
    checked_designs.clear()
    second_proposal = optimizer.ask(requested_count)
    # A runner-up comes from the previous candidate search, so no new candidate is checked.
    assert (not checked_designs) == expects_runner_up
    assert second_proposal.design != first_proposal.design
    assert [first_proposal.design["x"], second_proposal.design["x"]] == pytest.approx([0.7, 0.7], abs=0.1)


@pytest.mark.parametrize("name", ["auto", "gp"])
def test_ask_proposes_pareto_optimal_design_for_four_objectives(create_grid_optimizer, name):
    optimum_by_name = {"a": 0.4, "b": 0.45, "c": 0.55, "d": 0.6}

    def measure_distances(x):
        return {metric_name: Measurement((x - optimum) ** 2, 1e-4) for metric_name, optimum in optimum_by_name.items()}

    objectives = [Metric(metric_name, "minimize", 1.0) for metric_name in optimum_by_name]
    assert 0.38 < create_grid_optimizer({"name": name}, measure_distances, objectives).ask().design["x"] < 0.62


def test_cross_validation_has_no_folds_before_first_model(create_grid_optimizer):
    assert create_grid_optimizer().create_cross_validation_folds() == []


def test_cross_validation_predicts_each_trial_without_fitting_it(create_grid_optimizer):
    def measure_with_outlier(x):
        return {"cost": Measurement(-1 if x == GRID[4] else x, 0.001)}

    optimizer = create_grid_optimizer(measure=measure_with_outlier, objectives=[COST])
    optimizer.ask()
    predictions = {}
    for predict_fold in optimizer.create_cross_validation_folds():
        predictions |= predict_fold()
    assert sorted(predictions) == list(range(len(GRID)))
    assert predictions[4]["cost"].value == pytest.approx(GRID[4], abs=0.05)
