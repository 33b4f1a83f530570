import math
from dataclasses import replace

import numpy as np
import pytest

from sciglass_opt import Function
from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.verification import Finalist, FinalistSampler, VerificationSettings, verify_finalists

SIGNAL, PURITY = Metric("signal", "maximize", 0.0), Metric("purity", "maximize", 1.0, log=True)
MASS = Metric("mass", "minimize", 99.0, exact=True)


def execute_graphs(graphs):
    return [execute_graph(graph, Cache(enabled=False)) for graph in graphs]


def create_designs(designs):
    """Return a `Finalist` for each of `designs`. The first is the reference."""
    return [Finalist(index, f"trial {index}" if index else "reference", design) for index, design in enumerate(designs)]


def verify_rows(*rows, objectives=(SIGNAL, PURITY), constraints=(), settings=None, has_reference=True, **options):
    """Verify rows of signal, purity and mass, the reference's first. The first stage's errors are 0.1 and 0.1%.

    Returns the verification, and the trials and the factor of each measurement.
    """
    calls = []

    def measure_designs(designs, factor):
        calls.append(([design.trial for design in designs], factor))
        return [replace(design, metrics=get_metrics(*rows[design.trial], math.sqrt(4 / factor))) for design in designs]

    def get_metrics(signal, purity, mass, error_scale):
        return {
            "signal": Measurement(signal, 0.1 * error_scale),
            "purity": Measurement(purity, purity / 1000 * error_scale),
            "mass": Measurement(mass, 0),
        }

    reference, *finalists = create_designs([{}] * len(rows))
    reference = reference if has_reference else None
    settings = VerificationSettings(**(settings or {}))
    verification = verify_finalists(reference, finalists, objectives, constraints, settings, measure_designs, **options)
    return verification, calls


def verify_function(function, x_values, *, constraints=(), candidate_count=0, **raw_settings):
    """Verify `function` at `x_values`, the reference's first."""
    evaluator = Function(function=function, vary={"x": {"real": [0, 1]}}, measure={"y": "minimize"})
    settings = VerificationSettings(**raw_settings)
    sampler = FinalistSampler(evaluator, settings.get_seeds(1), execute_graphs)
    reference, *finalists = create_designs([{"x": x} for x in x_values])
    options = {"declares_seed": evaluator.declares_seed(), "candidate_count": candidate_count}
    metrics = evaluator.metrics()
    return verify_finalists(reference, finalists, metrics, constraints, settings, sampler.measure_designs, **options)


def test_clear_gain_wins_in_the_first_stage():
    verification, calls = verify_rows((50, 20, 1), (55, 15, 1), (50, 30, 1))
    assert [finalist.outcome for finalist in verification.finalists] == ["trade_off", "winner"]
    assert calls == [([0, 1, 2], 4)]
    assert verification.conclusion == (
        "The winner is trial 2. Against the reference: signal +0.00 ± 0.14 (within the margin); "
        "purity ×1.5000 ± 0.0021 (better). "
        "A winner must lose less than the margins of 1 in signal, 0.4 in purity."
    )


def test_second_stage_measures_only_finalists_that_may_win():
    verification, calls = verify_rows((50, 20, 1), (50.05, 20, 1), (50.22, 20, 1))
    assert calls == [([0, 1, 2], 4), ([0, 2], 8)]
    assert verification.outcome == "no_gain"
    assert verification.conclusion.startswith("No design beats the reference significantly. The nearest is trial 2:")


def test_evaluator_without_replicates_has_one_stage():
    _, calls = verify_rows((50, 20, 1), (50.22, 20, 1), can_replicate=False)
    assert calls == [([0, 1], 4)]


def test_loss_that_noise_hides_is_undecided():
    verification, _ = verify_rows((1, 20, 1920), (0.93, 20, 640), objectives=[SIGNAL, MASS])
    assert verification.outcome == "undecided"
    assert verification.winner is None
    assert verification.best_finalist.undecided == ["signal"]
    assert "signal -0.07 ± 0.10 (may be worse by more than the margin); mass -1280 (better)" in verification.conclusion


@pytest.mark.parametrize("settings", [{"margin": 0.4}, {"margins": {"Signal": 0.4}}])
def test_margin_settings_decide_a_hidden_loss(settings):
    verification, _ = verify_rows((1, 20, 1920), (0.93, 20, 640), objectives=[SIGNAL, MASS], settings=settings)
    assert verification.outcome == "winner"
    assert verification.margins["signal"] == 0.4


@pytest.mark.parametrize(
    ("signal", "mass", "expected_outcome"),
    [(60, 103, "trade_off"), (60, 101, "winner"), (50.8, 101, "trade_off"), (50.8, 100, "winner")],
)
def test_significant_loss_needs_to_be_within_the_margin_and_a_gain_beyond_it(signal, mass, expected_outcome):
    verification, _ = verify_rows((50, 20, 100), (signal, 20, mass), objectives=[SIGNAL, MASS])
    assert verification.outcome == expected_outcome


def test_nearest_finalist_weighs_an_exact_loss_by_its_size():
    verification, _ = verify_rows((50, 20, 100), (25, 20, 99), (70, 20, 105), objectives=[SIGNAL, MASS])
    assert verification.outcome == "trade_off"
    assert verification.best_finalist.trial == 2


@pytest.mark.parametrize(
    ("bound", "expected_outcome", "expected_text"),
    [
        (9.5, "no_finalist", "trial 1 breaks signal ≥ 9.5"),
        (8.95, "undecided", "not shown to meet signal ≥ 8.95"),
        (8.5, "winner", "The winner is trial 1"),
    ],
)
def test_winner_is_shown_to_meet_a_noisy_constraint(bound, expected_outcome, expected_text):
    constraints = [Constraint(SIGNAL, "min", bound)]
    verification, _ = verify_rows((10, 20, 1), (9, 30, 1), objectives=[PURITY], constraints=constraints)
    assert verification.outcome == expected_outcome
    assert expected_text in verification.conclusion


def test_no_winner_without_a_reference():
    verification, calls = verify_rows((5, 20, 1), (9, 30, 1), has_reference=False)
    assert verification.outcome == "no_reference"
    assert verification.winner is None
    assert calls == [([1], 4)]


@pytest.mark.parametrize("function", [lambda x: x, lambda **values: values["x"], lambda x: 1e308 * (3 * x - 1.5)])
def test_best_finalist_of_a_deterministic_function_wins(function):
    verification = verify_function(function, [0.9, 0.34, 0.13, 0.14])
    assert verification.winner_trial == 2
    assert not verification.fresh_events


def test_rounding_error_is_no_gain():
    assert verify_function(lambda x: x + 0.2 - x, [0.1, 0.7]).outcome == "no_gain"


@pytest.mark.parametrize("events_factor", [1, 4])
@pytest.mark.parametrize("value_count", [None, 100])
def test_function_that_ignores_its_seed_has_no_winner(value_count, events_factor):
    def compute_objective(x, seed):  # noqa: ARG001
        return np.random.default_rng(42).normal(x, 0.01, value_count)

    verification = verify_function(compute_objective, [0.9, 0.1], events_factor=events_factor)
    assert verification.outcome == "seed_ignored"
    assert verification.best_finalist is None
    assert not verification.fresh_events


@pytest.mark.parametrize(("candidate_count", "expected_outcome"), [(1, "winner"), (100, "no_gain")])
def test_noise_that_no_seed_changes_is_tested_against_all_candidates(candidate_count, expected_outcome):
    verification = verify_function(lambda x: (x, 0.1), [0.9, 0.5], candidate_count=candidate_count)
    assert verification.outcome == expected_outcome


def test_proportion_of_zero_in_few_events_does_not_show_a_small_bound():
    def compute_objective(x, seed):
        return np.zeros(40 + seed % 2) * x

    constraints = [Constraint(Metric("y", "minimize"), "max", 0.001)]
    [finalist] = verify_function(compute_objective, [0.9, 0.1], constraints=constraints).finalists
    assert "y ≤ 0.001" in finalist.undecided


def test_scatter_between_seeds_replaces_an_understated_error_of_long_arrays():
    def compute_objective(x, seed):
        rng = np.random.default_rng(seed)
        return x + rng.normal() + rng.normal(0, 0.01, 100)

    measurement = verify_function(compute_objective, [0.9, 0.1]).reference.metrics["y"]
    # The reference has the second half of the 128 seeds that start at 1,000,001.
    seeds = range(1_000_065, 1_000_065 + measurement.sample.seed_count)
    means = [compute_objective(0.9, seed).mean() for seed in seeds]
    assert measurement.error == pytest.approx(np.std(means, ddof=1) / math.sqrt(len(means)))
