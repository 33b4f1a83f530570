"""The errors of composite metrics, through the `function` evaluator, against their scatter over seeds."""

import math

import numpy as np
import pytest

from sciglass_opt import Function, Measurement, UserError
from sciglass_opt.evaluation import Metric
from sciglass_opt.evaluation.propagation import CompositeMetric
from sciglass_opt.evaluation.statistics import estimate_mean
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

DESIGN = {"x": 2.0}
SEED_COUNT = 400
# The standard deviation of 400 values has a relative error of 3.5%.
SCATTER_TOLERANCE = 0.12


def create_evaluator(function, **formulas):
    measure = {name: {"goal": "minimize", "formula": text} for name, text in formulas.items()}
    measure |= {"a": "minimize", "b": "minimize"}
    return Function(function=function, vary={"x": {"real": [0, 5]}}, measure=measure)


def draw_events(seed, correlation):
    """Return a = 10 ± 1 and b = 5 ± 0.5 for each of 100 events."""
    first, second = np.random.default_rng(seed).normal(size=(2, 100))
    return {"a": 10 + first, "b": 5 + 0.5 * (correlation * first + math.sqrt(1 - correlation**2) * second)}


def measure_ratio(correlation, *, has_event_values=False, sources=(None, None)):
    """Return the mean error of a / b over many seeds, divided by the scatter of its values."""
    ratio = CompositeMetric(
        Metric("ratio", "minimize"), lambda values: values["a"] / values["b"], dict(zip("ab", sources, strict=True))
    )
    results = []
    for seed in range(SEED_COUNT):
        events = draw_events(seed, correlation)
        means = {name: estimate_mean(values) for name, values in events.items()}
        results.append(ratio.propagate_errors(means, events if has_event_values else {}))
    return np.mean([result.error for result in results]) / np.std([result.value for result in results], ddof=1)


@pytest.mark.parametrize("correlation", [-0.9, 0.99])
def test_error_from_event_values_matches_the_scatter_for_any_correlation(correlation):
    assert measure_ratio(correlation, has_event_values=True) == pytest.approx(1, rel=SCATTER_TOLERANCE)


def test_error_from_independent_sources_matches_the_scatter():
    sources = frozenset({"electrons"}), frozenset({"pions"})
    assert measure_ratio(0, sources=sources) == pytest.approx(1, rel=SCATTER_TOLERANCE)


@pytest.mark.parametrize(
    ("correlation", "expected_ratio", "sources"),
    [(-1, 1, (None, None)), (0, math.sqrt(2), (frozenset({"electrons"}), frozenset({"electrons", "pions"})))],
)
def test_error_for_an_unknown_correlation_is_that_of_the_worst_case(correlation, expected_ratio, sources):
    assert measure_ratio(correlation, sources=sources) == pytest.approx(expected_ratio, rel=SCATTER_TOLERANCE)


def test_formula_uses_the_correlation_of_the_arrays_that_a_function_returns():
    events = draw_events(0, 0.9)
    metrics = create_evaluator(lambda **_: events, y="a - x * b")(DESIGN).metrics
    expected = estimate_mean(events["a"] - 2 * events["b"])
    assert (metrics["y"].value, metrics["y"].error) == pytest.approx((expected.value, expected.error))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x * a", (2, 0.2)),
        ("a - b", (-3, 0.4)),
        ("doubled - 2 * a", (0, 0)),
        ("abs(a - 1)", (0, 0.1)),
        ("sqrt(a - 1)", (0, math.sqrt(0.1))),
    ],
)
def test_formula_propagates_quoted_errors(formula, expected):
    evaluator = create_evaluator(lambda **_: {"a": (1, 0.1), "b": (4, 0.3)}, y=formula, doubled="a + a")
    measurement = evaluator(DESIGN).metrics["y"]
    assert (measurement.value, measurement.error) == pytest.approx(expected, abs=1e-12)


def test_formula_is_exact_only_if_it_reads_no_measured_metric():
    evaluator = create_evaluator(lambda **_: {"a": 1, "b": 4}, merit="a / cost", cost="3 * mass", mass="x^2")
    assert [metric.name for metric in evaluator.metrics() if metric.exact] == ["cost", "mass"]
    assert evaluator(DESIGN).metrics["merit"] == Measurement(1 / 12, 0)


def test_undefined_formula_is_an_error_that_names_its_inputs():
    with pytest.raises(UserError, match="the formula of y gives nan for a = 1 and b = 0; it must be finite"):
        create_evaluator(lambda **_: {"a": 1, "b": 0}, y="a / b")(DESIGN)


def test_larger_plan_applies_the_formula_to_the_means_and_keeps_the_correlation_between_seeds():
    def count_events(x, seed):
        total = np.random.default_rng(seed).uniform(1, 9)
        return {"a": total + x, "b": total}

    graph = create_evaluator(count_events, ratio="a / b", difference="a - b").larger_plan(DESIGN, seed=0, factor=32)
    metrics = execute_graph(graph, Cache()).value
    a, b = metrics["a"], metrics["b"]
    assert metrics["ratio"].value == pytest.approx(a.value / b.value)
    assert metrics["ratio"].error == pytest.approx(2 * b.error / b.value**2, rel=0.1)
    assert metrics["difference"].error == pytest.approx(0, abs=1e-9)
