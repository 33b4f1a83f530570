"""Seeded simulations of complete verifications. `pytest -m "slow or not slow" -rP` prints the rates of the docs."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest

from sciglass_opt.declarative.return_values import convert_to_measurement
from sciglass_opt.evaluation import Evaluator, Integer, Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.evaluator import build_metrics_task
from sciglass_opt.evaluation.statistics import draw_resamples
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import Task, execute_graph
from sciglass_opt.verification import Finalist, FinalistSampler, VerificationSettings, verify_finalists

NO_CACHE = Cache(enabled=False)
MEAN = 10.0
NOISE_GENERATORS = {
    "gaussian": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "lognormal": lambda rng, size: rng.lognormal(size=size) - math.exp(0.5),
    "bernoulli": lambda rng, size: (rng.random(size) < 0.1) - 0.1,
}
# For each kind of return value: the number of random values in it, and how it is computed from them.
RETURN_TYPES = {
    "number": (1, lambda values: float(values[0])),
    "tuple": (3, lambda values: (values.mean(), values.std(ddof=1) / math.sqrt(3))),
    "understated": (1, lambda values: Measurement(float(values[0]), 0.1)),
    "short_array": (2, lambda values: values),
    "long_array": (100, lambda values: values),
}


class NoiseEvaluator(Evaluator):
    """Metrics of mean `MEAN` to minimise. Design 0 is the reference, and `offsets` move the metrics of design 1."""

    name: str = "noise"
    return_type: str = "long_array"
    noise: str = "gaussian"
    metric_count: int = 1
    offsets: tuple[float, ...] = ()
    reference_scale: float = 1.0
    """Multiplies the reference's noise."""
    has_common_noise: bool = False
    """Whether a seed gives all designs the same noise."""
    unseeded_rng: Any = None

    def parameters(self):
        return [Integer("n", 0, 99)]

    def metrics(self):
        return [Metric(f"y{index}", "minimize") for index in range(self.metric_count)]

    def tasks(self, design, seed):
        return [Task("draw", partial(self._draw_values, design["n"], seed))]

    def _draw_values(self, design_index, seed):
        rng = self.unseeded_rng or np.random.default_rng([0 if self.has_common_noise else design_index, seed])
        value_count, convert_values = RETURN_TYPES[self.return_type]
        noise = NOISE_GENERATORS[self.noise](rng, (self.metric_count, value_count))
        values = MEAN + noise * (self.reference_scale if design_index == 0 else 1)
        if design_index == 1 and self.offsets:
            values += np.array(self.offsets)[:, None]
        return [convert_values(row) for row in values]

    def reduce(self, results):
        return {f"y{index}": convert_to_measurement(value, "noise") for index, value in enumerate(results[0])}


class WidthEvaluator(NoiseEvaluator):
    """As the evaluator of a detector does, it declares events, and estimates one width with a bootstrap error."""

    def larger_plan(self, design, seed, factor):
        event_count = 20 * factor
        task = Task("events", partial(self._estimate_width, design["n"], seed, event_count), events=event_count)
        return build_metrics_task(self, design, [task])

    def _estimate_width(self, design_index, seed, event_count):
        values = np.random.default_rng([design_index, seed]).normal(size=event_count)
        widths = [resample.std() for [resample] in draw_resamples([values], 32)]
        return [Measurement(values.std(), np.std(widths, ddof=1))]


def execute_graphs(graphs):
    return [execute_graph(graph, NO_CACHE) for graph in graphs]


def simulate_winner_rate(evaluator, run_count, *, constraint_bound=None, winner_trial=None, **raw_settings):
    """Return the fraction of verifications with a winner. `constraint_bound` makes the last metric a constraint."""
    objectives, constraints = evaluator.metrics(), []
    if constraint_bound is not None:
        constraints.append(Constraint(objectives.pop(), "max", constraint_bound))
    winner_count = 0
    for run_index in range(run_count):
        settings = VerificationSettings(seed=1000 * run_index, **raw_settings)
        sampler = FinalistSampler(evaluator, settings.get_seeds(0), execute_graphs)
        finalists = [Finalist(index, f"trial {index}", {"n": index}) for index in range(1, settings.finalists + 1)]
        reference = Finalist(0, "reference", {"n": 0})
        result = verify_finalists(reference, finalists, objectives, constraints, settings, sampler.measure_designs)
        winner_count += result.winner is not None and winner_trial in (None, result.winner_trial)
    rate = winner_count / run_count
    print(f"({100 * rate:.1f} ± {100 * math.sqrt(rate * (1 - rate) / run_count):.1f})% of {run_count}")
    return rate


@pytest.mark.parametrize(("return_type", "run_count"), [("number", 200), ("long_array", 500)])
def test_false_winner_rate_with_default_settings(return_type, run_count):
    assert simulate_winner_rate(NoiseEvaluator(return_type=return_type), run_count) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"return_type": "number"}, {"events_factor": 1, "finalists": 1}),
        ({"return_type": "number", "unseeded_rng": np.random.default_rng(0)}, {"events_factor": 2}),
        ({"return_type": "number", "has_common_noise": True, "reference_scale": -1}, {"finalists": 1}),
        ({"return_type": "number", "noise": "exponential", "reference_scale": 0.1}, {}),
        ({"return_type": "number", "noise": "lognormal", "reference_scale": 0.1}, {"finalists": 1}),
        ({"return_type": "number", "noise": "bernoulli"}, {"finalists": 1}),
        ({"return_type": "tuple"}, {"events_factor": 1, "finalists": 1}),
        ({"return_type": "understated"}, {"events_factor": 2, "finalists": 1}),
        ({"return_type": "short_array"}, {"events_factor": 1, "finalists": 1}),
        ({"noise": "lognormal", "reference_scale": 0.1}, {"events_factor": 1}),
        ({}, {"events_factor": 2, "finalists": 10}),
        ({"metric_count": 2}, {"margin": 0.5}),
        ({"metric_count": 4}, {"margin": 0.5, "events_factor": 1}),
    ],
    ids=lambda table: "-".join(f"{key}={value}"[:28] for key, value in table.items()),
)
def test_false_winner_rate_of_equal_designs(fields, settings):
    assert simulate_winner_rate(NoiseEvaluator(**fields), 500, **settings) <= 0.05


@pytest.mark.slow
def test_false_winner_rate_of_a_resolution_from_20_events():
    assert simulate_winner_rate(WidthEvaluator(), 500, events_factor=1) <= 0.05


@pytest.mark.slow
def test_false_winner_rate_of_a_loss_just_above_the_margin():
    evaluator = NoiseEvaluator(metric_count=2, offsets=(-5, 0.0201 * MEAN))
    assert simulate_winner_rate(evaluator, 500, finalists=1) <= 0.05


@pytest.mark.slow
def test_false_winner_rate_of_a_constraint_that_is_just_violated():
    evaluator = NoiseEvaluator(metric_count=2, offsets=(-5, 0), noise="exponential")
    assert simulate_winner_rate(evaluator, 500, constraint_bound=MEAN - 1e-6, finalists=1) <= 0.05


# Three standard errors of the first stage's difference, which has 4 arrays of 100 values or 32 numbers for each design.
@pytest.mark.parametrize(
    ("fields", "min_power"),
    [
        ({"offsets": (-3 * math.sqrt(2 / 400),)}, 0.9),
        ({"offsets": (-3 * math.sqrt(2 / 400), 0), "metric_count": 2}, 0.8),
        pytest.param({"offsets": (-3 * math.sqrt(2 / 32),), "return_type": "number"}, 0.9, marks=pytest.mark.slow),
    ],
    ids=["one objective", "a tie in a second objective", "plain numbers"],
)
def test_power_for_a_gain_of_three_standard_errors(fields, min_power):
    assert simulate_winner_rate(NoiseEvaluator(**fields), 200, winner_trial=1) >= min_power
