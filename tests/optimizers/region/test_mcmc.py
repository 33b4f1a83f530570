import numpy as np
import pytest
from scipy.signal import lfilter

from sciglass_opt.optimizers.region.mcmc import compute_convergence, run_mcmc


def test_run_mcmc_samples_density_from_starts_at_one_edge(slab_density):
    parameters = slab_density.parameters
    start_points = np.array([[0.5 / 11, 10.5 / 11, x, 0.5] for x in (0.01, 0.9)])
    samples, chain = run_mcmc(slab_density, parameters, start_points, 6400, 2, lambda _step_count: None)
    expected_weights = np.exp(np.arange(11) / 4)
    a_fractions = np.bincount(parameters[0].from_unit_array(samples[:, 0]), minlength=11) / len(samples)
    assert chain.converged
    assert a_fractions == pytest.approx(expected_weights / expected_weights.sum(), abs=0.04)
    assert samples[:, 2].mean() == pytest.approx(0.9, abs=0.015)
    assert samples[:, 3].std() == pytest.approx(12**-0.5, abs=0.02)


def test_compute_convergence_gives_autocorrelation_time_of_autoregressive_process():
    coefficient = 0.9
    chains = lfilter([1], [1, -coefficient], np.random.default_rng(0).normal(size=(2000, 400, 1)), axis=0)
    [autocorrelation_time], [r_hat] = compute_convergence(chains)
    expected_time = (1 + coefficient) / (1 - coefficient)
    assert autocorrelation_time == pytest.approx(expected_time, rel=0.2)
    assert r_hat == pytest.approx(1 + expected_time / (2 * len(chains)), abs=0.001)
