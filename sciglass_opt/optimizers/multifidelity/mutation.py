"""Mutation of designs by short Metropolis chains on the evaluator's density P, which is zero for invalid designs.

Evaluating log P is far faster than even a low-fidelity engine. Each offspring is therefore made valid, with about the
log P of its parent, before any engine estimates it.
"""

from collections.abc import Sequence

import numpy as np

from sciglass_opt.evaluation import Design, FloatArray, ParameterValue
from sciglass_opt.optimizers.base import Problem
from sciglass_opt.optimizers.region.estimation import LogDensity
from sciglass_opt.optimizers.region.levels import get_level_counts
from sciglass_opt.optimizers.region.moves import StepProposer

# Each chain has a log-uniform number of steps in this range, and samples P^β with a log-uniform β up to 1.
_MIN_STEP_COUNT, _MAX_STEP_COUNT = 4, 80
_MIN_BETA = 0.1


class MetropolisMutation:
    """A mutation operator that gives only valid designs.

    Args:
        problem: Gives the parameters and the check.
        density: The evaluator's log P.
        samples: Typical designs as rows, with each parameter scaled to [0, 1]. Their covariance sets the step sizes.
    """

    def __init__(self, problem: Problem, density: LogDensity, samples: FloatArray) -> None:
        self._problem = problem
        self._density = density
        self._step_functions = StepProposer(samples, get_level_counts(problem.parameters)).list_step_functions()

    def generate_offspring(
        self, parents: Sequence[Design], rng: np.random.Generator
    ) -> list[dict[str, ParameterValue]]:
        """Return the distinct valid designs at which one chain from each of `parents` ends, drawing from `rng`."""
        chain_count = len(parents)
        step_rng = np.random.RandomState(rng.integers(2**32))
        step_counts = _MIN_STEP_COUNT * (_MAX_STEP_COUNT / _MIN_STEP_COUNT) ** rng.random(chain_count)
        betas = _MIN_BETA ** rng.random(chain_count)
        points = np.array([self._problem.to_unit_point(design) for design in parents])
        log_p = self._density(points)
        for step_index in range(int(step_counts.max())):
            step_function = self._step_functions[rng.integers(len(self._step_functions))]
            proposed_points = points + step_function(chain_count, step_rng)
            is_running = step_index < step_counts
            proposed_log_p = np.full(chain_count, -np.inf)
            proposed_log_p[is_running] = self._density(proposed_points[is_running])
            # Accept with probability min(1, (P'/P)^β). The logarithm of a uniform variate is minus an exponential one.
            thresholds = betas * log_p - rng.exponential(size=chain_count)
            is_accepted = np.isfinite(proposed_log_p) & (betas * proposed_log_p > thresholds)
            points[is_accepted] = proposed_points[is_accepted]
            log_p[is_accepted] = proposed_log_p[is_accepted]
        return list_valid_designs(self._problem, points)


def list_valid_designs(problem: Problem, unit_points: FloatArray) -> list[dict[str, ParameterValue]]:
    """Return the distinct designs at the rows of `unit_points` that pass the check of `problem`."""
    all_designs = map(problem.from_unit_point, unit_points.tolist())
    designs = list({problem.get_design_key(design): design for design in all_designs}.values())
    return [design for design, result in zip(designs, problem.check(designs), strict=True) if result.valid]
