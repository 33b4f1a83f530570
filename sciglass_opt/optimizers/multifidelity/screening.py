"""Screening: an evolutionary search on a low-fidelity engine, which gives a shortlist for the full simulation.

A low-fidelity engine is a fast approximation of the evaluator's simulation. The first designs are MCMC samples of the
evaluator's density P, which is zero for invalid designs. The search has two stages. The first uses low-statistics
estimates, whose ranking also rewards favourable noise. The second starts from the best of those, and uses
high-statistics estimates with other random numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.optimizers.base import DesignKey, EstimatedDesign, LowFidelityContext, Problem
from sciglass_opt.optimizers.ranking import rank_results
from sciglass_opt.optimizers.region.mcmc import run_mcmc

from .mutation import MetropolisMutation, list_valid_designs

_MAX_MCMC_STEP_COUNT = 1500
# Fractions of all estimates: those of MCMC samples, and those of the second stage.
_INITIAL_FRACTION = 0.15
_HIGH_STATISTICS_FRACTION = 0.15
_GENERATION_SIZE = 32
_MAX_PARENT_COUNT = 48
_MAX_STALLED_GENERATION_COUNT = 20
_SHORTLIST_SIZE = 256


def screen_designs(
    problem: Problem, low_fidelity: LowFidelityContext, count: int, on_progress: Callable[[int], None]
) -> list[EstimatedDesign]:
    """Search for the best designs on a low-fidelity engine.

    Args:
        problem: Gives the objectives, the constraints, the check and the seed.
        low_fidelity: The engine and the density P.
        count: The approximate number of estimates to compute.
        on_progress: Called after each generation with its number of estimates.

    Returns:
        At most 256 designs with their high-statistics estimates, the best first. The list is empty if uniform
        sampling finds fewer than two valid designs.
    """
    problem = _add_constraint_objectives(problem)
    density = low_fidelity.density
    start_points, _ = density.draw_valid_points(problem.seed)
    if len(start_points) < 2:
        return []
    max_steps = min(count, _MAX_MCMC_STEP_COUNT)
    samples, _ = run_mcmc(density, problem.parameters, start_points, max_steps, problem.seed, lambda _step_count: None)
    rng = np.random.default_rng(problem.seed)
    search = _EvolutionarySearch(problem, low_fidelity, MetropolisMutation(problem, density, samples), rng, on_progress)

    initial_count = max(round(_INITIAL_FRACTION * count), 2)
    second_stage_count = max(round(_HIGH_STATISTICS_FRACTION * count), 2)
    first_stage_count = max(count - second_stage_count, 2)
    initial_designs = list_valid_designs(problem, rng.choice(samples, initial_count))
    ranking = search.run_stage(initial_designs, first_stage_count, high_statistics=False)
    best_designs = [entry.design for entry in ranking[: max(second_stage_count // 3, 1)]]
    return search.run_stage(best_designs, second_stage_count, high_statistics=True)


def _add_constraint_objectives(problem: Problem) -> Problem:
    """Return `problem` with the slack of each simulated constraint as an objective, since estimates may be biased."""
    slack_objectives = [
        replace(constraint.metric, goal="maximize" if constraint.side == "min" else "minimize", corner=constraint.bound)
        for constraint in problem.simulated_constraints
    ]
    objectives = {(metric.name, metric.goal): metric for metric in [*problem.objectives, *slack_objectives]}
    return replace(problem, objectives=list(objectives.values()))


@dataclass(frozen=True)
class _EvolutionarySearch:
    problem: Problem
    low_fidelity: LowFidelityContext
    mutation: MetropolisMutation
    rng: np.random.Generator
    on_progress: Callable[[int], None]

    def run_stage(
        self, initial_designs: Sequence[dict[str, ParameterValue]], estimate_count: int, high_statistics: bool
    ) -> list[EstimatedDesign]:
        """Estimate `initial_designs` and then offspring, `estimate_count` in all, and return the best in order."""
        if not initial_designs:
            return []
        ranking: list[EstimatedDesign] = []
        estimated_keys: set[DesignKey] = set()
        queued_designs = initial_designs
        stalled_count = 0
        while len(estimated_keys) < estimate_count and stalled_count < _MAX_STALLED_GENERATION_COUNT:
            if not queued_designs:
                queued_designs = self._generate_offspring(ranking, 2 * len(estimated_keys) / estimate_count)
            generation, queued_designs = queued_designs[:_GENERATION_SIZE], queued_designs[_GENERATION_SIZE:]
            new_designs = [design for design in generation if self.problem.get_design_key(design) not in estimated_keys]
            new_designs = new_designs[: estimate_count - len(estimated_keys)]
            estimated_keys.update(map(self.problem.get_design_key, new_designs))

            estimates = self.low_fidelity.estimate(new_designs, high_statistics)
            ranking += map(EstimatedDesign, new_designs, estimates, strict=True)
            best_indexes = rank_results(self.problem, [entry.metrics for entry in ranking])[:_SHORTLIST_SIZE]
            ranking = [ranking[index] for index in best_indexes]
            stalled_count = 0 if new_designs else stalled_count + 1
            self.on_progress(len(new_designs))
        return ranking

    def _generate_offspring(
        self, ranking: Sequence[EstimatedDesign], selection_pressure: float
    ) -> list[dict[str, ParameterValue]]:
        """Mutate parents from the top of `ranking`: uniformly at a `selection_pressure` of 0, else mainly the best."""
        parent_count = min(len(ranking), _MAX_PARENT_COUNT)
        parent_ranks = parent_count * self.rng.random(_GENERATION_SIZE) ** (1 + selection_pressure)
        return self.mutation.generate_offspring([ranking[int(rank)].design for rank in parent_ranks], self.rng)
