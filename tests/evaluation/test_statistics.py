import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.statistics import (
    compute_bootstrap_values,
    estimate_auc,
    estimate_fraction,
    estimate_ratio,
    estimate_standard_deviation,
    estimate_with_bootstrap,
)


def draw_gaussian(count, mean=0.0, sigma=1.0, seed=1):
    return np.random.default_rng(seed).normal(mean, sigma, count)


def test_estimate_standard_deviation_has_the_gaussian_error():
    estimate = estimate_standard_deviation(draw_gaussian(20_000, sigma=3))
    assert estimate.error == pytest.approx(3 / math.sqrt(2 * 20_000), rel=0.03)
    assert estimate.value == pytest.approx(3, abs=3 * estimate.error)


@pytest.mark.parametrize(("true_count", "expected_error"), [(0, math.sqrt(0.1 * 0.9 / 8)), (4, math.sqrt(0.25 / 8))])
def test_estimate_fraction_has_a_nonzero_binomial_error(true_count, expected_error):
    estimate = estimate_fraction(np.arange(8) < true_count)
    assert estimate.value == true_count / 8
    assert estimate.error == pytest.approx(expected_error)


def test_estimate_ratio_adds_relative_errors_in_quadrature():
    ratio = estimate_ratio(Measurement(10, 0.3), Measurement(5, 0.2))
    assert ratio.value == 2
    assert ratio.error == pytest.approx(2 * 0.05)


def test_estimate_auc_counts_a_tie_as_a_half():
    assert estimate_auc(np.array([1, 2]), np.array([0, 1])).value == 3.5 / 4


def test_estimate_auc_equals_that_of_scikit_learn_for_tied_scores():
    signal, background = np.random.default_rng(0).poisson([[3], [2]], (2, 300))
    expected = roc_auc_score(np.repeat([1, 0], 300), np.concatenate([signal, background]))
    assert estimate_auc(signal, background).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("draw_estimate", "true_value"),
    [
        pytest.param(lambda rng: estimate_auc(rng.normal(1, 1, 500), rng.normal(0, 1, 100)), 0.76025, id="auc"),
        pytest.param(lambda rng: estimate_standard_deviation(rng.laplace(size=4000)), math.sqrt(2), id="laplace-sigma"),
    ],
)
def test_estimator_has_standard_normal_pulls(draw_estimate, true_value):
    rng = np.random.default_rng(0)
    estimates = [draw_estimate(rng) for _ in range(400)]
    pulls = [(estimate.value - true_value) / estimate.error for estimate in estimates]
    assert np.mean(pulls) == pytest.approx(0, abs=0.2)
    assert np.std(pulls) == pytest.approx(1, abs=0.15)


def test_estimate_auc_has_the_mann_whitney_error_for_equal_distributions():
    estimate = estimate_auc(draw_gaussian(1000), draw_gaussian(1000, seed=2))
    assert estimate.error == pytest.approx(math.sqrt(2001 / (12 * 1000**2)), rel=0.01)


def test_estimate_with_bootstrap_has_the_standard_error_of_a_difference_of_means():
    def subtract_means(first, second):
        return first.mean() - second.mean()

    first, second = draw_gaussian(400, mean=5), draw_gaussian(100, seed=2)
    estimate = estimate_with_bootstrap(subtract_means, first, second, resample_count=1000)
    assert estimate.value == subtract_means(first, second)
    assert estimate.error == pytest.approx(math.sqrt(first.var() / 400 + second.var() / 100), rel=0.05)


def test_compute_bootstrap_values_draws_the_resamples_of_release_0_7_0():
    assert compute_bootstrap_values(sum, np.arange(100), resample_count=3) == [5045, 5505, 5070]
