"""Ranking of results that have one or several objectives.

A *loss* is an objective transformed so that smaller is better. The *reference point* holds, for each objective, the
worst loss that still adds to the hypervolume.
"""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray
from sciglass_opt.evaluation.constraints import compute_violation
from sciglass_opt.evaluation.pareto import MAX_LOSS, compute_padded_nadir, get_reference_losses

from .base import Predictions, Problem


def rank_results(problem: Problem, results: Sequence[Predictions]) -> NDArray[np.int64]:
    """Return the indexes of `results`, the best first, for the objectives and constraints of `problem`.

    The first criterion is the violation of the constraints. With one objective, the second is the loss. With several,
    the results that are better than the reference point in every loss come first, and are ordered by Pareto rank and
    then by their contribution to the hypervolume of that rank.
    """
    objectives, constraints = problem.objectives, problem.simulated_constraints
    loss_rows = [[metric.to_loss(result[metric.name].value) for metric in objectives] for result in results]
    losses = np.clip(np.array(loss_rows), -MAX_LOSS, MAX_LOSS)
    violations = np.array([compute_violation(constraints, result) for result in results])
    # `lexsort` sorts by its last key first.
    if len(objectives) == 1:
        return np.lexsort((losses[:, 0], violations))

    reference_point = get_reference_losses(objectives, compute_padded_nadir(losses))
    misses_reference = np.asarray((losses >= reference_point).any(axis=1))
    pareto_ranks = np.zeros(len(losses))
    for group_mask in (misses_reference, ~misses_reference):
        if group_mask.any():
            pareto_ranks[group_mask] = moocore.pareto_rank(losses[group_mask])
    contributions = np.zeros(len(losses))
    for pareto_rank in np.unique(pareto_ranks[~misses_reference]):
        rank_mask = ~misses_reference & (pareto_ranks == pareto_rank)
        contributions[rank_mask] = moocore.hv_contributions(losses[rank_mask], ref=reference_point)
    return np.lexsort((-contributions, pareto_ranks, misses_reference, violations))


def compute_epsilon_indicator(front_losses: FloatArray, losses: FloatArray) -> FloatArray:
    """Return the additive ε-indicator of each row y of `losses`: ε(y) = min over f of max over i of (f_i − y_i).

    Here f is a row of `front_losses`. ε is the amount by which y could get worse in every loss before a point of the
    front dominates it, and is negative if one already does.
    """
    differences = front_losses[None] - losses[:, None]
    return np.asarray(differences.max(axis=2).min(axis=1))
