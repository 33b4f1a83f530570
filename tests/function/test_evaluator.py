from pathlib import Path

import numpy as np
import pytest

import sciglass_opt
from sciglass_opt import Function, Measurement, UserError
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph

VARY = {"x": {"real": [0, 1], "baseline": 0.1}, "n": {"integer": [1, 5], "baseline": 1}}
DESIGN = {"x": 0.5, "n": 1}


def create_evaluator(function, **settings):
    return Function(function=function, vary=VARY, measure={"y": "minimize"}, **settings)


def measure_with_64_seeds(function):
    graph = create_evaluator(function).larger_plan(DESIGN, seed=0, factor=64)
    return execute_graph(graph, Cache()).value["y"]


def test_larger_plan_estimates_an_unreported_error_from_the_scatter_of_seeds():
    measurement = measure_with_64_seeds(lambda x, n, seed: np.random.default_rng(seed).normal(x * n))
    values = [np.random.default_rng(seed).normal() for seed in range(64)]
    assert measurement.error == pytest.approx(np.std(values, ddof=1) / 8)


def test_larger_plan_does_not_reduce_the_error_of_a_function_without_a_seed():
    assert measure_with_64_seeds(lambda x, n: (x * n, 0.2)) == Measurement(0.5, 0.2)


def test_entry_point_may_be_a_plain_function():
    campaign = sciglass_opt.load({"evaluator": {"name": "slope", "vary": VARY, "measure": {"y": "minimize"}}})
    assert campaign.evaluator({"x": 0.5, "n": 3}).metrics["y"].value == 1.5


def test_cache_key_covers_the_files_in_depends_on():
    def evaluate_with_gain(gain):
        Path("gain.txt").write_text(str(gain))
        evaluator = create_evaluator(lambda x, n: x * n * float(Path("gain.txt").read_text()), depends_on="gain.txt")
        return evaluator(DESIGN, cache=Cache().with_scope("campaign"))

    results = [evaluate_with_gain(gain) for gain in (2, 4, 2)]
    assert [result.metrics["y"].value for result in results] == [1, 2, 1]
    assert [result.cost.cache_hits for result in results] == [0, 0, 1]


def test_call_outside_a_campaign_caches_nothing():
    create_evaluator(lambda x, n: x * n)(DESIGN)
    assert Cache().get_info().entries == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x, r"<lambda>\(\) has no argument for n"),
        (lambda x, n, depth: x * n * depth, "unknown argument 'depth'"),
        (lambda x, n: {"z": x * n}, "returned no y, but z"),
        (lambda x, n: {"y": (x, -n)}, r"returned \(0\.5, -1\), which is not a value and an error of 0 or more"),
        (lambda x, n: x / (n - 1), r"raised ZeroDivisionError at line \d+ of test_evaluator\.py"),
        (lambda **_: None, "returned None; it should return a number"),
    ],
)
def test_call_rejects_an_invalid_function(function, message):
    with pytest.raises(UserError, match=message):
        create_evaluator(function)(DESIGN)
