"""The values and errors of the built-in metrics' estimators, on distributions with analytic results."""

import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.resolution import (
    estimate_rms90_resolution,
    estimate_std_resolution,
    estimate_tail_fraction,
)
from sciglass_opt.evaluation.statistics import estimate_weighted_mean
from sciglass_opt.simulation.rejection import estimate_weighted_rejection

SLOW = pytest.mark.slow


def draw_gaussian(rng, event_count):
    return rng.normal(1, 0.03, event_count)


def draw_with_crack(rng, event_count, lost_fraction=0.002):
    return draw_gaussian(rng, event_count) * (rng.random(event_count) >= lost_fraction)


def draw_with_leakage(rng, event_count):
    return np.abs(draw_gaussian(rng, event_count) - rng.exponential(0.05, event_count))


def draw_gamma(rng, event_count):
    """Return values whose standard deviation is half their mean."""
    return rng.gamma(4, size=event_count)


def draw_equal_weights(_, event_count):
    return np.ones(event_count)


def draw_lognormal_weights(rng, event_count):
    return rng.lognormal(0, 0.8, event_count)


def draw_signed_weights(rng, event_count):
    return np.where(rng.random(event_count) < 0.15, -1.0, 1.0)


def repeat_estimate(estimator, draw_values, draw_weights, event_count, sample_count=200):
    """Return the values and the errors that `estimator` gives on `sample_count` independent samples."""
    rng = np.random.default_rng(0)
    results = [estimator(draw_values(rng, event_count), draw_weights(rng, event_count)) for _ in range(sample_count)]
    return np.array([(result.value, result.error) for result in results]).T


def assert_calibrated(values, errors, expected):
    """Assert that the pulls have a mean near 0, a width near 1 and nearly Gaussian coverage."""
    pulls = (values - expected) / errors
    assert abs(pulls.mean()) < 0.35
    assert 0.8 < pulls.std() < 1.25
    assert 0.58 < np.mean(abs(pulls) < 1) < 0.79
    assert np.mean(abs(pulls) < 2) > 0.89


def test_rms90_resolution_ignores_crack_and_has_calibrated_error():
    values, errors = repeat_estimate(estimate_rms90_resolution, draw_with_crack, draw_equal_weights, 500, 60)
    assert values.mean() == pytest.approx(0.03, rel=0.015)
    assert_calibrated(values, errors, 0.03)


@pytest.mark.parametrize(
    ("draw_values", "draw_weights", "event_count", "sample_count"),
    [
        (draw_gaussian, draw_equal_weights, 20, 80),
        pytest.param(draw_gaussian, draw_equal_weights, 10, 200, marks=SLOW),
        pytest.param(draw_with_leakage, draw_equal_weights, 40, 200, marks=SLOW),
        pytest.param(draw_with_leakage, draw_equal_weights, 3000, 200, marks=SLOW),
        pytest.param(draw_with_crack, draw_lognormal_weights, 300, 200, marks=SLOW),
        pytest.param(draw_with_crack, draw_signed_weights, 300, 200, marks=SLOW),
    ],
)
def test_rms90_resolution_has_calibrated_error(draw_values, draw_weights, event_count, sample_count):
    population = np.sort(draw_values(np.random.default_rng(1), 10**5))
    intervals = [population[start : start + 90_000] for start in range(0, 10_001, 100)]
    core = min(intervals, key=np.std)
    values, errors = repeat_estimate(estimate_rms90_resolution, draw_values, draw_weights, event_count, sample_count)
    assert_calibrated(values, errors, core.std() / core.mean() / 0.7893)


def test_rms90_resolution_of_identical_responses_is_zero():
    assert estimate_rms90_resolution(np.full(5, 0.3), np.ones(5)).value == 0


def test_std_resolution_is_standard_deviation_over_mean():
    assert estimate_std_resolution(np.array([1.0, 2, 3]), np.ones(3)).value == pytest.approx(0.5)


@pytest.mark.parametrize("draw_weights", [draw_equal_weights, draw_lognormal_weights])
def test_std_resolution_has_calibrated_error(draw_weights):
    values, errors = repeat_estimate(estimate_std_resolution, draw_gamma, draw_weights, 1000)
    assert_calibrated(values, errors, 0.5)


@pytest.mark.parametrize(("lost_fraction", "expected"), [(0, 0.0027), (0.02, 0.022), (0.3, 0.3), (0.7, 1)])
def test_tail_fraction_counts_lost_events(lost_fraction, expected):
    responses = draw_with_crack(np.random.default_rng(0), 5000, lost_fraction)
    tail = estimate_tail_fraction(responses, np.ones(5000))
    assert tail.value == pytest.approx(expected, abs=3 * tail.error)
    assert 0 < tail.error < 0.01


@SLOW
def test_tail_fraction_has_calibrated_error():
    def draw_values(rng, event_count):
        return draw_with_crack(rng, event_count, 0.05)

    values, errors = repeat_estimate(estimate_tail_fraction, draw_values, draw_lognormal_weights, 1000)
    assert_calibrated(values, errors, 0.0515)


@pytest.mark.parametrize("draw_weights", [draw_lognormal_weights, draw_signed_weights])
def test_weighted_mean_has_calibrated_error(draw_weights):
    assert_calibrated(*repeat_estimate(estimate_weighted_mean, draw_gaussian, draw_weights, 50), 1)


def test_weighted_mean_keeps_error_when_one_event_dominates():
    mean = estimate_weighted_mean(np.array([10.0, 0, 0]), np.array([1000, 0.001, 0.001]))
    assert mean.value == pytest.approx(10, abs=1e-4)
    assert mean.error == pytest.approx(8.165, abs=0.001)


def test_weighted_mean_rejects_negative_sum_of_weights():
    with pytest.raises(UserError, match="positive sum of weights, but there are 3 with the sum -1"):
        estimate_weighted_mean(np.ones(3), np.array([1.0, -1, -1]))


def test_weighted_rejection_has_calibrated_error():
    """The cut at 95% efficiency is 0.9507, which 4.93% of uniformly distributed pions pass."""
    pion_rng = np.random.default_rng(1)

    def estimate_rejection(electrons, weights):
        pions = pion_rng.random(3000)
        return estimate_weighted_rejection(electrons, weights, pions, draw_lognormal_weights(pion_rng, 3000), 0.95)

    assert_calibrated(*repeat_estimate(estimate_rejection, draw_gaussian, draw_lognormal_weights, 1000), 1 / 0.04935)
