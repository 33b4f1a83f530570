"""The candidate designs from which the default optimiser selects one batch.

Candidates are preselected by their *optimistic improvement*: how far they may be ahead of the Pareto front, within
the model's uncertainty. With a low-fidelity engine (a fast approximation of the simulation), each candidate also needs
that engine's estimate as an input of the model, so only a few new designs are considered for each batch.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sciglass_opt.evaluation import Design, FloatArray, ParameterValue
from sciglass_opt.optimizers.base import DesignKey, EstimatedDesign, LowFidelityContext, Problem
from sciglass_opt.optimizers.bayesian.candidates import find_best_candidates

from .mutation import MetropolisMutation

if TYPE_CHECKING:
    from .pareto_posterior import ParetoPosterior

_OFFSPRING_COUNT = 64
# These offspring get a low-statistics estimate: some that a model selects, and some at random.
_MODEL_SELECTED_COUNT = 3
_RANDOMLY_SELECTED_COUNT = 3
# The best of them get a high-statistics estimate, and become candidates.
_HIGH_STATISTICS_COUNT = 2


def generate_single_fidelity_candidates(
    problem: Problem, posterior: ParetoPosterior, tried_keys: set[DesignKey], rng: np.random.Generator
) -> list[EstimatedDesign]:
    """Return all designs that a random search for the maximum optimistic improvement scores, without estimates.

    Args:
        problem: Gives the search cube and the check that candidates must pass.
        posterior: The model's posterior at the measured trials.
        tried_keys: The keys of the designs to exclude.
        rng: The source of the random draws.
    """
    candidates: list[EstimatedDesign] = []

    def score_and_collect(designs: Sequence[Design]) -> FloatArray:
        entries = [EstimatedDesign(dict(design), {}) for design in designs]
        candidates.extend(entries)
        return posterior.compute_optimistic_improvements(entries)

    front_designs = [trial.design for trial in posterior.pareto_trials]
    find_best_candidates(problem, score_and_collect, front_designs, tried_keys, rng, max_count=1)
    return candidates


def generate_multi_fidelity_candidates(
    problem: Problem,
    low_fidelity: LowFidelityContext,
    posterior: ParetoPosterior,
    tried_keys: set[DesignKey],
    rng: np.random.Generator,
) -> list[EstimatedDesign]:
    """Return the screening's shortlist and two offspring of the Pareto front, all with high-statistics estimates.

    Args:
        problem: Gives the check that candidates must pass.
        low_fidelity: The engine, with its shortlist.
        posterior: The model's posterior at the measured trials.
        tried_keys: The keys of the designs that the offspring must differ from.
        rng: The source of the random draws.
    """
    designs = _preselect_offspring(problem, low_fidelity, posterior, tried_keys, rng)
    offspring = list(map(EstimatedDesign, designs, low_fidelity.estimate(designs, False), strict=True))
    best_designs = _select_best_designs(posterior, offspring, _HIGH_STATISTICS_COUNT)
    best_offspring = map(EstimatedDesign, best_designs, low_fidelity.estimate(best_designs, True), strict=True)

    # The check may have become stricter since the screening, as it includes the prediction of failures.
    check_results = problem.check([entry.design for entry in low_fidelity.shortlist])
    shortlist = [entry for entry, result in zip(low_fidelity.shortlist, check_results, strict=True) if result.valid]
    return [*shortlist, *best_offspring]


def _preselect_offspring(
    problem: Problem,
    low_fidelity: LowFidelityContext,
    posterior: ParetoPosterior,
    tried_keys: set[DesignKey],
    rng: np.random.Generator,
) -> list[dict[str, ParameterValue]]:
    """Return the offspring of the front that are worth an estimate.

    Half are the best of two generations according to a model without estimates, so that the search also progresses
    where the low-fidelity engine is wrong.
    """
    shortlist_designs = [entry.design for entry in low_fidelity.shortlist]
    front_designs = [trial.design for trial in posterior.pareto_trials]
    samples = np.array([problem.to_unit_point(design) for design in shortlist_designs + front_designs])
    mutation = MetropolisMutation(problem, low_fidelity.density, samples)
    excluded_keys = tried_keys | set(map(problem.get_design_key, shortlist_designs))
    single_fidelity_posterior = posterior.fit_without_estimates()

    def generate_new_offspring(designs: Sequence[Design]) -> list[dict[str, ParameterValue]]:
        parents = [designs[index] for index in rng.integers(len(designs), size=_OFFSPRING_COUNT)]
        offspring = mutation.generate_offspring(parents, rng)
        return [design for design in offspring if problem.get_design_key(design) not in excluded_keys]

    def select_without_estimates(designs: Sequence[dict[str, ParameterValue]]) -> list[dict[str, ParameterValue]]:
        entries = [EstimatedDesign(design, {}) for design in designs]
        return _select_best_designs(single_fidelity_posterior, entries, _MODEL_SELECTED_COUNT)

    first_generation = generate_new_offspring(front_designs)
    if not first_generation:
        return []
    best_designs = select_without_estimates(first_generation)
    best_designs = select_without_estimates(best_designs + generate_new_offspring(best_designs))
    selected_designs = best_designs + first_generation[:_RANDOMLY_SELECTED_COUNT]
    return list({problem.get_design_key(design): design for design in selected_designs}.values())


def _select_best_designs(
    posterior: ParetoPosterior, entries: Sequence[EstimatedDesign], count: int
) -> list[dict[str, ParameterValue]]:
    """Return the designs of the `count` entries with the largest optimistic improvement."""
    if not entries:
        return []
    ranking = np.argsort(-posterior.compute_optimistic_improvements(entries))
    return [entries[index].design for index in ranking[:count]]
