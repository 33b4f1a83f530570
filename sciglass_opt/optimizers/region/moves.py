"""MCMC moves for a density P on the unit cube that has a thin, curved support and discrete coordinates.

emcee's default stretch move changes every coordinate at once, and nearly always leaves such a support. The steps here
change one to three coordinates. Each is as likely as its reverse, as the Metropolis rule requires. A discrete
coordinate with n levels has n equal bins, and moves by an integer number of bins from the centre of its own.
"""

from collections.abc import Callable
from typing import Any

import emcee
import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray

StepFunction = Callable[[int, np.random.RandomState], FloatArray]
"""Takes a number of walkers and a random state, and returns a displacement for each walker as a row."""


class StepProposer:
    """Four step functions, whose scales are fitted to earlier samples.

    Args:
        samples: At least two points, as rows.
        level_counts: The number of levels of each coordinate, with 0 for a real one.
    """

    def __init__(self, samples: FloatArray, level_counts: NDArray[np.int64]) -> None:
        self._dimension = len(level_counts)
        self._is_discrete = level_counts > 0
        self._bin_widths = 1 / np.maximum(level_counts, 1)
        covariance = np.atleast_2d(np.cov(samples.T)) + 1e-8 * np.eye(self._dimension)
        self._sigmas = np.sqrt(np.diag(covariance))
        precision = np.linalg.inv(covariance)
        precision_scales = np.sqrt(np.diag(precision))
        # The diagonal is zero.
        self._partial_correlations = np.eye(self._dimension) - precision / np.outer(precision_scales, precision_scales)

    def list_step_functions(self) -> list[StepFunction]:
        """Return the step functions that apply to the number of coordinates."""
        step_functions: list[StepFunction] = [
            self._propose_local_step,
            self._propose_multiscale_step,
            self._propose_axis_step,
        ]
        if self._dimension > 1:
            step_functions.append(self._propose_pair_step)
        return step_functions

    def _propose_local_step(self, walker_count: int, rng: np.random.RandomState) -> FloatArray:
        """Change one to three coordinates, on a scale of 0.1 to 1 times their standard deviations."""
        scales = self._sigmas * 0.1 ** rng.random((walker_count, 1))
        return self._propose_sparse_step(scales, rng)

    def _propose_multiscale_step(self, walker_count: int, rng: np.random.RandomState) -> FloatArray:
        """Change one to three coordinates, on a scale of 0.005 to 0.5, in case the samples are unrepresentative."""
        scales = np.full(self._dimension, 0.5) * 0.01 ** rng.random((walker_count, 1))
        return self._propose_sparse_step(scales, rng)

    def _propose_sparse_step(self, scales: FloatArray, rng: np.random.RandomState) -> FloatArray:
        random_ranks = rng.random(scales.shape).argsort(axis=1)
        moved_counts = rng.randint(1, 4, (len(scales), 1))
        return self._round_to_bins(rng.normal(0, scales) * (random_ranks < moved_counts))

    def _propose_axis_step(self, walker_count: int, rng: np.random.RandomState) -> FloatArray:
        """Change one coordinate by about its standard deviation. It is a real one, unless all are discrete."""
        eligible_axes = np.flatnonzero(~self._is_discrete | self._is_discrete.all())
        axes = rng.choice(eligible_axes, walker_count)
        steps = np.zeros((walker_count, self._dimension))
        steps[np.arange(walker_count), axes] = rng.normal(0, self._sigmas[axes]) * 0.5 ** rng.random(walker_count)
        return self._round_to_bins(steps)

    def _propose_pair_step(self, walker_count: int, rng: np.random.RandomState) -> FloatArray:
        """Change two coordinates that compensate each other, such as two counts with a fixed sum.

        A pair is drawn in proportion to the fourth power of its partial correlation, whose sign the step follows.
        """
        dimension = self._dimension
        weights = (self._partial_correlations**4 + 1e-12 * (1 - np.eye(dimension))).ravel()
        pair_indexes = rng.choice(dimension**2, walker_count, p=weights / weights.sum())
        first_axes, second_axes = np.divmod(pair_indexes, dimension)
        rows = np.arange(walker_count)
        steps = np.zeros((walker_count, dimension))
        steps[rows, first_axes] = rng.normal(0, 0.7 * self._sigmas[first_axes])
        steps[rows, second_axes] = (
            np.sign(self._partial_correlations[first_axes, second_axes]) * steps[rows, first_axes]
        )
        return self._round_to_bins(steps)

    def _round_to_bins(self, steps: FloatArray) -> FloatArray:
        """Round the steps of discrete coordinates away from zero, to a multiple of their bin width."""
        rounded_steps = np.sign(steps) * np.ceil(np.abs(steps) / self._bin_widths) * self._bin_widths
        return np.where(self._is_discrete, rounded_steps, steps)


class TemperedMove(emcee.moves.Move):  # type: ignore[misc]
    """A Metropolis step on P^β, then swaps between neighbouring temperatures (Swendsen and Wang, 1986).

    A ladder is a set of walkers with one at each temperature. Walkers swap only within their ladder, so the ladders
    are independent chains. The hot walkers cross the entire support, and swaps pass their positions to the cold ones.

    Args:
        step_function: Proposes the displacements.
        betas: The inverse temperatures, descending from 1. The walkers are ordered by these, and then by ladder.
        ladder_count: The number of walkers at each temperature.
    """

    def __init__(self, step_function: StepFunction, betas: FloatArray, ladder_count: int) -> None:
        self._step_function = step_function
        self._ladder_count = ladder_count
        self._walker_betas = betas.repeat(ladder_count)
        # Even and odd temperature levels swap with the next level in turn, so that no walker is in two swaps at once.
        temperature_levels = np.arange(len(self._walker_betas) - ladder_count) // ladder_count
        self._swap_groups = [np.flatnonzero(temperature_levels % 2 == parity) for parity in (0, 1)]

    def propose(self, model: Any, state: Any) -> tuple[Any, NDArray[np.bool_]]:
        """Advance emcee's `state` by one step on its `model`, and return it with the mask of accepted steps."""
        rng, betas = model.random, self._walker_betas
        proposed_points = state.coords + self._step_function(len(betas), rng)
        proposed_log_p, _ = model.compute_log_prob_fn(proposed_points)
        # Accept with probability min(1, (P'/P)^β). The logarithm of a uniform variate is minus an exponential one.
        is_accepted = -rng.exponential(size=len(betas)) < betas * (proposed_log_p - state.log_prob)
        state = self.update(state, emcee.State(proposed_points, log_prob=proposed_log_p), is_accepted)
        for cold_indexes in self._swap_groups:
            self._swap_walkers(state, cold_indexes, rng)
        return state, is_accepted

    def _swap_walkers(self, state: Any, cold_indexes: NDArray[np.int64], rng: np.random.RandomState) -> None:
        """Swap each walker with the next hotter one, with probability min(1, (P_hot/P_cold)^(β_cold − β_hot))."""
        hot_indexes = cold_indexes + self._ladder_count
        beta_differences = self._walker_betas[cold_indexes] - self._walker_betas[hot_indexes]
        log_ratios = beta_differences * (state.log_prob[hot_indexes] - state.log_prob[cold_indexes])
        is_swapped = -rng.exponential(size=len(cold_indexes)) < log_ratios
        pairs = np.array([cold_indexes[is_swapped], hot_indexes[is_swapped]])
        state.coords[pairs] = state.coords[pairs[::-1]]
        state.log_prob[pairs] = state.log_prob[pairs[::-1]]
