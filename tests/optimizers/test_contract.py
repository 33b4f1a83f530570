"""The behaviour that every optimiser must have, within the parameters' bounds and in a feasible region's box."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from sciglass_opt.evaluation import Choice, Integer, Measurement, Metric, Real, Verdict
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import LogDensity, Problem, estimate_region

PARAMETERS = [Real("x", 0, 1), Real("y", 0, 1), Integer("n", 0, 9), Choice("kind", ("a", "b"))]
OBJECTIVES = [Metric("left", "minimize", corner=2.0), Metric("right", "minimize", corner=2.0)]
INITIAL_TRIAL_COUNT = 4


@dataclass(frozen=True)
class Case:
    """An optimiser with the size of its test search.

    Attributes:
        resume_counts: The numbers of trials after which the search is interrupted. Fitting a model is slow, so the
            model-based optimisers have few: among the initial designs, inside a batch, and between two batches.
        objective_count: The acquisition function is several times faster for one objective.
    """

    name: str
    trial_count: int
    resume_counts: tuple[int, ...]
    mode: str = "generational"
    uses_region: bool = False
    objective_count: int = 2
    concurrent_batches: int = 2

    @property
    def settings(self):
        sizes = {"population": 8, "initial_trials": INITIAL_TRIAL_COUNT, "batch_size": 2, "nuts_samples": 8}
        return {"name": self.name, "mode": self.mode, "concurrent_batches": self.concurrent_batches, **sizes}


def create_case_param(case, *marks):
    case_id = f"{case.name}-{case.mode}{'-pca' if case.uses_region else ''}-{case.objective_count}"
    return pytest.param(case, id=case_id, marks=[pytest.mark.xdist_group(f"contract-{case_id}"), *marks])


BOUNDS_CASES = [
    create_case_param(Case("sobol", 30, tuple(range(1, 30)))),
    create_case_param(Case("nsga2", 45, tuple(range(1, 45)))),
    create_case_param(Case("nsga2", 45, (1, 4, 9, 30), mode="steady-state")),
    create_case_param(Case("auto", 7, (3, 5, 6), concurrent_batches=1)),
    create_case_param(Case("auto", 6, (5,), mode="steady-state", objective_count=1)),
    create_case_param(Case("gp", 7, (3, 5, 6), objective_count=1)),
    create_case_param(Case("gp", 6, (5,), mode="steady-state", objective_count=1)),
    create_case_param(Case("gp", 10, (3, 7, 8)), pytest.mark.slow),
    create_case_param(Case("map-saas", 9, (7, 8)), pytest.mark.slow),
    create_case_param(Case("saasbo", 9, (7, 8)), pytest.mark.slow),
]
REGION_CASES = [
    create_case_param(Case("sobol", 30, (1, 17), uses_region=True)),
    create_case_param(Case("nsga2", 45, (1, 9, 30), uses_region=True)),
    create_case_param(Case("gp", 9, (7,), uses_region=True), pytest.mark.slow),
]


def compute_margin(design):
    """Return the distance inside a circle in x and y, for one design or for columns of designs."""
    return 0.2 - np.hypot(design["x"] - 0.5, design["y"] - 0.5)


def check_designs(designs):
    return [Verdict(float(compute_margin(design))) for design in designs]


def measure_distances(design):
    offset = abs(design["y"] - 0.5) + abs(design["n"] - 3) / 10 + (design["kind"] != "b") / 10
    return {
        "left": Measurement(design["x"] ** 2 + offset, 3e-4),
        "right": Measurement((1 - design["x"]) ** 2 + offset, 3e-4),
    }


def count_distinct_designs(trials):
    return len({tuple(trial.design.values()) for trial in trials})


@pytest.fixture(scope="module", params=BOUNDS_CASES + REGION_CASES)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def problem(case):
    density = LogDensity(PARAMETERS, {}, lambda columns: np.where(compute_margin(columns) >= 0, 0.0, -np.inf))
    region = estimate_region(density, seed=1, max_steps=400, box_sigmas=3.0) if case.uses_region else None
    return Problem(PARAMETERS, OBJECTIVES[: case.objective_count], check_designs, seed=5, region=region)


@pytest.fixture(scope="module")
def trials(case, problem, run_search):
    """The trials of an uninterrupted search, with one trial pending at a time."""
    return run_search(case.settings, case.trial_count, problem, measure_distances)


def test_ask_proposes_distinct_designs(case, trials):
    assert count_distinct_designs(trials) == case.trial_count


def test_ask_proposes_values_within_bounds_and_of_declared_types(trials):
    for trial in trials:
        assert all(parameter.allows_value(trial.design[parameter.name]) for parameter in PARAMETERS)
        assert [type(value) for value in trial.design.values()] == [float, float, int, str]


def test_ask_sets_origin_to_method_after_initial_designs(case, trials):
    assert trials[0].origin == "sobol"
    assert trials[-1].origin == case.name


def test_ask_proposes_invalid_designs_only_in_nsga2(case, trials):
    expected_states = {"measured", "invalid"} if case.name == "nsga2" else {"measured"}
    assert {trial.state for trial in trials} == expected_states


def test_other_seed_gives_other_designs(case, problem, trials, run_search):
    [other_trial] = run_search(case.settings, 1, replace(problem, seed=6), measure_distances)
    assert other_trial.design != trials[0].design


def test_order_of_results_changes_search_only_in_steady_state(case, problem, trials, run_search):
    shuffled_trials = run_search(case.settings, case.trial_count, problem, measure_distances, concurrency=7)
    assert (shuffled_trials == trials) == (case.mode == "generational")


def test_resumed_search_repeats_trials_if_generational_and_never_duplicates(case, problem, trials, run_search):
    histories = [
        [*trials[: count - 1], replace(trials[count - 1], state="pending", metrics={})] for count in case.resume_counts
    ]
    histories.append(trials[: case.resume_counts[-1]])
    for history in histories:
        resumed_trials = run_search(case.settings, case.trial_count, problem, measure_distances, history)
        reproducible_count = case.trial_count if case.mode == "generational" else len(history)
        assert resumed_trials[:reproducible_count] == trials[:reproducible_count]
        assert count_distinct_designs(resumed_trials) == case.trial_count


@pytest.mark.parametrize("max_working_n", [4, -1], ids=["some-fail", "all-fail"])
def test_failed_designs_neither_stop_search_nor_recur(case, problem, run_search, max_working_n):
    def measure_or_fail(design):
        return measure_distances(design) if design["n"] <= max_working_n else {}

    trials = run_search(case.settings, case.trial_count, problem, measure_or_fail)
    assert "failed" in {trial.state for trial in trials}
    assert count_distinct_designs(trials) == case.trial_count


def test_copied_trials_replace_initial_sobol_designs(case, problem, restore_optimizer):
    designs = [{"x": 0.4 + n / 20, "y": 0.5, "n": n, "kind": "b"} for n in range(INITIAL_TRIAL_COUNT)]
    copied_trials = [
        Trial(number, design, "copied", state="measured", metrics=measure_distances(design))
        for number, design in enumerate(designs)
    ]
    assert restore_optimizer(case.settings, problem, copied_trials).ask().origin == case.name


@pytest.mark.parametrize("bounds_case", BOUNDS_CASES)
def test_ask_waits_for_straggler_only_in_generational_mode(bounds_case, create_problem, restore_optimizer):
    problem = create_problem(PARAMETERS, OBJECTIVES[: bounds_case.objective_count])
    optimizer = restore_optimizer(bounds_case.settings | {"population": 2, "batch_size": 1}, problem)
    optimizer.tell(Trial(0, **vars(optimizer.ask())))
    for number in range(1, INITIAL_TRIAL_COUNT):
        proposal = optimizer.ask()
        optimizer.tell(Trial(number, **vars(proposal), state="measured", metrics=measure_distances(proposal.design)))
    is_waiting = optimizer.ask() is None
    assert is_waiting == (bounds_case.mode == "generational" and bounds_case.name != "sobol")


@pytest.mark.parametrize("bounds_case", BOUNDS_CASES)
def test_ask_returns_none_after_all_designs_of_small_space(bounds_case, create_problem, run_search):
    problem = create_problem([Integer("n", 0, 4)], OBJECTIVES[:1])
    settings = bounds_case.settings | {"population": 4}
    trials = run_search(settings, 99, problem, lambda design: {"left": Measurement(design["n"], 0.1)})
    assert sorted(trial.design["n"] for trial in trials) == [0, 1, 2, 3, 4]
