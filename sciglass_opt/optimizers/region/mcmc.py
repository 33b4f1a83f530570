"""Sampling of a density P on the unit cube by parallel tempering, with emcee.

A *ladder* has one walker at each inverse temperature β, which samples P^β. Walkers exchange positions only within
their ladder, so the ladders are independent chains. The *cold* walkers have β = 1, and only they give samples.

The run consists of rounds that double in length. It ends when the last two rounds have converged.
"""

import math
from collections.abc import Callable, Sequence

import emcee
import numpy as np

from sciglass_opt.evaluation import FloatArray, Measurement, Parameter

from .levels import get_level_counts
from .moves import StepProposer, TemperedMove
from .region import Chain

_LADDER_COUNT = 24
# The ratio of neighbouring temperatures, unless that needs more than `_MAX_TEMPERATURE_COUNT` of them.
_TEMPERATURE_RATIO = 1.65
_MAX_TEMPERATURE_COUNT = 16
# The standard deviation of β log P over the starting points, at the highest temperature.
_TEMPERED_LOG_P_SIGMA = 0.6
_MAX_ROUND_COUNT = 6
_SAMPLED_ROUND_COUNT = 2
_STEPS_PER_SAMPLE = 5
_TRACED_WALKER_COUNT = 4
_MAX_TRACE_LENGTH = 400


def run_mcmc(
    log_p: Callable[[FloatArray], FloatArray],
    parameters: Sequence[Parameter],
    start_points: FloatArray,
    max_steps: int,
    seed: int,
    on_round: Callable[[int], None],
) -> tuple[FloatArray, Chain]:
    """Sample a density until the chains converge or the step limit is reached.

    Args:
        log_p: Returns log P for each row of an array of points.
        parameters: The parameter of each coordinate.
        start_points: At least two valid points, as rows. They are repeated or truncated to the number of walkers.
        max_steps: The approximate limit of the steps of all rounds.
        seed: The seed of the sampler.
        on_round: Called before each round with its number of steps.

    Returns:
        The samples as rows, and the convergence diagnostics.
    """
    # Until glibc has freed one large block, it returns each step's arrays to the system and page-faults on the next.
    np.empty(2**21)
    betas = _choose_inverse_temperatures(log_p(start_points))
    walker_count = _LADDER_COUNT * len(betas)
    state = emcee.State(np.resize(start_points, (walker_count, len(parameters))))
    state.random_state = np.random.RandomState(np.random.SeedSequence(seed).generate_state(4)).get_state()

    samples = start_points
    # Each has the axes (cold walker or mean over temperatures, sample, ladder, column). The last column is log P.
    rounds: list[FloatArray] = []
    for remaining_round_count in range(_MAX_ROUND_COUNT, 0, -1):
        # The step sizes adapt only between rounds, so each round is a Markov chain.
        step_functions = StepProposer(samples, get_level_counts(parameters)).list_step_functions()
        moves = [TemperedMove(step_function, betas, _LADDER_COUNT) for step_function in step_functions]
        sampler = emcee.EnsembleSampler(walker_count, len(parameters), log_p, moves=moves, vectorize=True)
        sample_count = max(max_steps // _STEPS_PER_SAMPLE // 2**remaining_round_count, 2)
        on_round(sample_count * _STEPS_PER_SAMPLE)
        state = sampler.run_mcmc(state, sample_count, thin_by=_STEPS_PER_SAMPLE, skip_initial_state_check=True)

        chains = np.dstack([sampler.get_chain(), sampler.get_log_prob()])
        chains = chains.reshape(sample_count, len(betas), _LADDER_COUNT, -1)
        rounds.append(np.stack([chains[:, 0], chains.mean(axis=1)]))
        full_cold_chains, _ = np.concatenate(rounds, axis=1)
        cold_chains, ladder_means = np.concatenate(rounds[-_SAMPLED_ROUND_COUNT:], axis=1)
        samples = cold_chains[..., :-1].reshape(-1, len(parameters))
        diagnostics = _compute_diagnostics(full_cold_chains, cold_chains, ladder_means, parameters, len(betas))
        if diagnostics.converged and len(rounds) > _SAMPLED_ROUND_COUNT:
            break
    return samples, diagnostics


def compute_convergence(chains: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the autocorrelation time τ in samples, and Gelman and Rubin's R̂, for each column of `chains`.

    `chains` has the axes (sample, independent walker, column). With n samples, the variance B of the walkers' means,
    and the mean W of their variances,

        τ = n B / (W + B),    R̂ = √(1 + B / W).

    The usual windowed sum of autocorrelations is not used for τ. It stops at the fast decorrelation by swaps between
    temperatures, and misses the slow drift.
    """
    between_variance = chains.mean(axis=0).var(axis=0, ddof=1)
    within_variance = chains.var(axis=0).mean(axis=0) + 1e-18
    autocorrelation_times = len(chains) * between_variance / (within_variance + between_variance)
    r_hats = np.sqrt(1 + between_variance / within_variance)
    return autocorrelation_times, r_hats


def _choose_inverse_temperatures(start_log_p: FloatArray) -> FloatArray:
    """Return a geometric series of β that descends from 1. It has no further term for a nearly flat density."""
    min_beta = _TEMPERED_LOG_P_SIGMA / max(float(start_log_p.std()), _TEMPERED_LOG_P_SIGMA)
    temperature_count = 1 + math.ceil(-math.log(min_beta, _TEMPERATURE_RATIO))
    return np.geomspace(1, min_beta, min(temperature_count, _MAX_TEMPERATURE_COUNT))


def _compute_diagnostics(
    full_cold_chains: FloatArray,
    cold_chains: FloatArray,
    ladder_means: FloatArray,
    parameters: Sequence[Parameter],
    temperature_count: int,
) -> Chain:
    """Return the diagnostics from arrays with the axes (sample, ladder, column). Only the first includes burn-in."""
    cold_times, r_hats = compute_convergence(cold_chains)
    # Swaps alone decorrelate a cold walker, but they leave the mean of its ladder unchanged.
    ladder_times, _ = compute_convergence(ladder_means)
    autocorrelation_times = np.maximum(cold_times, ladder_times)
    slowest_index = int(autocorrelation_times[:-1].argmax())

    log_p_means = cold_chains[..., -1].mean(axis=0)
    log_p_error = float(log_p_means.std(ddof=1)) / math.sqrt(_LADDER_COUNT)
    sample_numbers = np.unique(np.geomspace(1, len(full_cold_chains), _MAX_TRACE_LENGTH).round().astype(int))
    traces = full_cold_chains[sample_numbers - 1, :_TRACED_WALKER_COUNT]
    return Chain(
        walkers=_LADDER_COUNT * temperature_count,
        temperatures=temperature_count,
        burn_in_steps=(len(full_cold_chains) - len(cold_chains)) * _STEPS_PER_SAMPLE,
        sampled_steps=len(cold_chains) * _STEPS_PER_SAMPLE,
        autocorrelation_steps=float(autocorrelation_times.max()) * _STEPS_PER_SAMPLE,
        r_hat=float(r_hats.max()),
        log_p=Measurement(float(log_p_means.mean()), log_p_error),
        slowest=parameters[slowest_index].name,
        trace_steps=(sample_numbers * _STEPS_PER_SAMPLE).tolist(),
        trace_log_p=traces[..., -1].T.round(2).tolist(),
        trace_slowest=traces[..., slowest_index].T.round(3).tolist(),
    )
