"""Selection of the finalists: the designs of a search that verification measures again and compares with the reference.

A loss is an objective's value, transformed so that smaller is better. The Pareto front holds the designs that no other
design beats in all objectives. The hypervolume of a set of designs is the volume between their losses and a reference
point, which `Metric.corner` specifies.
"""

import math
from collections.abc import Sequence
from itertools import compress

import moocore
import numpy as np

from sciglass_opt.evaluation import Metric, ParameterValue
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.pareto import compute_losses, compute_padded_nadir, find_pareto_front, get_reference_losses
from sciglass_opt.evaluation.trials import Trial

_CLEARANCE_SIGMAS = 2.0
_MAX_HYPERVOLUME = 1e290


def select_finalists(
    trials: Sequence[Trial], objectives: Sequence[Metric], constraints: Sequence[Constraint], count: int
) -> list[Trial]:
    """Return the best of `trials`, with designs that differ from each other and from the reference design.

    A design on the bound of a noisy constraint cannot be shown to meet it. So the first half of the finalists meet
    every constraint by two standard errors, if there are such trials.

    Args:
        trials: The measured trials. The reference design's trial has the origin "reference".
        objectives: The metrics that the search optimises.
        constraints: The bounds on metrics that a finalist must meet.
        count: The maximum number of finalists.

    Returns:
        The finalists, in order of rank.
    """
    trials = _drop_duplicate_designs(trials)
    finalists = _rank_trials(trials, objectives, constraints, count)
    safe_trials = [trial for trial in trials if trial.origin == "reference" or _has_clearance(trial, constraints)]
    if len(safe_trials) == len(trials):
        return finalists
    safe_finalists = _rank_trials(safe_trials, objectives, constraints, math.ceil(count / 2))
    other_finalists = [trial for trial in finalists if trial not in safe_finalists]
    return [*safe_finalists, *other_finalists][:count]


def _drop_duplicate_designs(trials: Sequence[Trial]) -> list[Trial]:
    """Of the trials with one design, keep the reference, or otherwise the first of those with the most replicates."""
    trials_by_design: dict[frozenset[tuple[str, ParameterValue]], Trial] = {}
    for trial in sorted(trials, key=lambda trial: (trial.origin != "reference", -trial.repeats)):
        trials_by_design.setdefault(frozenset(trial.design.items()), trial)
    return sorted(trials_by_design.values(), key=lambda trial: trial.number)


def _has_clearance(trial: Trial, constraints: Sequence[Constraint]) -> bool:
    """Return whether `trial` meets each of `constraints` by `_CLEARANCE_SIGMAS` standard errors."""
    for constraint in constraints:
        measurement = trial.metrics[constraint.metric.name]
        clearance = _CLEARANCE_SIGMAS * measurement.error
        interval_ends = (measurement.value - clearance, measurement.value + clearance)
        if any(constraint.compute_excess(value) for value in interval_ends):
            return False
    return True


def _rank_trials(
    trials: Sequence[Trial], objectives: Sequence[Metric], constraints: Sequence[Constraint], count: int
) -> list[Trial]:
    """Return the best `count` trials other than the reference.

    An objective without a `corner` does not tell which part of the front matters. Then the trials that are at least as
    good as the reference in every objective come first, since they can win.
    """
    reference_trials = [trial for trial in trials if trial.origin == "reference"]
    selected_trials: list[Trial] = []
    if reference_trials and any(metric.corner is None for metric in objectives):
        reference_losses = compute_losses(reference_trials, objectives)
        matches_reference = np.all(compute_losses(trials, objectives) <= reference_losses, axis=1)
        selected_trials = _select_from_fronts(list(compress(trials, matches_reference)), objectives, constraints, count)
    other_trials = [trial for trial in trials if trial not in selected_trials]
    return selected_trials + _select_from_fronts(other_trials, objectives, constraints, count - len(selected_trials))


def _select_from_fronts(
    trials: Sequence[Trial], objectives: Sequence[Metric], constraints: Sequence[Constraint], count: int
) -> list[Trial]:
    """Return up to `count` trials, but not the reference, from the Pareto front and then the fronts behind it."""
    remaining_trials = {trial.number: trial for trial in trials if trial.origin != "reference"}
    selected_trials: list[Trial] = []
    while len(selected_trials) < count:
        front = find_pareto_front(remaining_trials.values(), objectives, constraints)
        if not front:
            break
        for trial in _select_by_hypervolume(front, objectives, count - len(selected_trials)):
            selected_trials.append(trial)
            del remaining_trials[trial.number]
    return selected_trials


def _select_by_hypervolume(front: Sequence[Trial], objectives: Sequence[Metric], count: int) -> list[Trial]:
    """Return up to `count` trials of `front`, each of which adds the most hypervolume to the ones before it."""
    # The hypervolume of larger losses, such as penalties, would overflow.
    max_loss = _MAX_HYPERVOLUME ** (1 / len(objectives))
    losses = np.clip(compute_losses(front, objectives), -max_loss, max_loss)
    # The reference point is moved behind all designs, since those that are worse than it would all have no volume.
    padded_nadir = compute_padded_nadir(losses)
    reference_point = np.maximum(get_reference_losses(objectives, padded_nadir), padded_nadir)
    selected_indices: list[int] = []

    def compute_hypervolume_with(index: int) -> float:
        return float(moocore.hypervolume(losses[[*selected_indices, index]], ref=reference_point))

    for _ in range(min(len(front), count)):
        candidate_indices = [index for index in range(len(front)) if index not in selected_indices]
        selected_indices.append(max(candidate_indices, key=compute_hypervolume_with))
    return [front[index] for index in selected_indices]
