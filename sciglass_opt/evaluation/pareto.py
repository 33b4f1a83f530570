"""The Pareto front of a campaign's trials, and its hypervolume.

All computations use losses: the objectives transformed so that smaller is better (see `Metric.to_loss`). A trial
dominates another if none of its losses is larger and at least one is smaller. The Pareto front is the set of trials
that no other dominates. Its hypervolume is the volume that it dominates, up to a reference point whose coordinate for
each objective is `Metric.corner`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import moocore
import numpy as np

from .constraints import Constraint, compute_violation
from .measurements import Measurement, Metric
from .parameters import FloatArray
from .trials import Trial, drop_superseded_trials

MAX_LOSS = 1e304
"""Losses are clipped to ± this before arithmetic, so that their sums and differences are finite."""


def compute_losses(trials: Sequence[Trial], objectives: Sequence[Metric]) -> FloatArray:
    """Return the losses with a row for each of the measured `trials` and a column for each of `objectives`."""
    losses = [metric.to_loss(trial.metrics[metric.name].value) for trial in trials for metric in objectives]
    return np.array(losses, dtype=float).reshape(len(trials), len(objectives))


def convert_loss(metric: Metric, loss: float, error: float) -> Measurement:
    """Return the value of `metric` for an extrapolated `loss` with its `error`, clipped to stay finite."""
    max_loss = math.log10(MAX_LOSS) if metric.log else MAX_LOSS
    clipped_loss = min(max(loss, -max_loss), max_loss)
    return metric.from_loss(Measurement(clipped_loss, min(error, max_loss)))


def find_pareto_front(
    trials: Iterable[Trial], objectives: Sequence[Metric], constraints: Sequence[Constraint] = ()
) -> list[Trial]:
    """Return the `trials` that are non-dominated in `objectives`, in their original order and including ties.

    Only trials that are measured, satisfy `constraints` and are not superseded by one with more events are considered.
    """
    measured_trials = drop_superseded_trials(trials)
    candidates = [trial for trial in measured_trials if not compute_violation(constraints, trial.metrics)]
    if not candidates:
        return []
    is_nondominated = moocore.is_nondominated(compute_losses(candidates, objectives), keep_weakly=True)
    return [trial for trial, is_member in zip(candidates, is_nondominated, strict=True) if is_member]


class IncrementalParetoFront:
    """The Pareto front, in `objectives` and within `constraints`, of trials that arrive one at a time.

    An update normally compares only the previous front with the new trials.
    """

    def __init__(self, objectives: Sequence[Metric], constraints: Sequence[Constraint]) -> None:
        self._objectives = objectives
        self._constraints = constraints
        self._all_trials: list[Trial] = []
        self._candidates: list[Trial] = []

    def add_trial(self, trial: Trial) -> None:
        """Add a finished `trial`."""
        self._all_trials.append(trial)
        self._candidates.append(trial)
        if trial.extends is not None:
            # With more events, a design may no longer dominate the trials that it had removed from the front.
            self._candidates = list(self._all_trials)

    def get_members(self) -> list[Trial]:
        """Return the Pareto front of all trials so far."""
        self._candidates = find_pareto_front(self._candidates, self._objectives, self._constraints)
        return list(self._candidates)


def compute_padded_nadir(losses: FloatArray) -> FloatArray:
    """Return the maximum of each column of `losses` plus 10% of its range, which every row dominates."""
    losses = _clip_losses(losses)
    return np.asarray(losses.max(axis=0) + 0.1 * np.ptp(losses, axis=0) + 1e-9)


def get_reference_losses(objectives: Sequence[Metric], default_losses: Iterable[float]) -> FloatArray:
    """Return the reference point as losses, with `default_losses` for those `objectives` that have no `corner`."""
    reference_losses = [
        default_loss if metric.corner is None else metric.to_loss(metric.corner)
        for metric, default_loss in zip(objectives, default_losses, strict=True)
    ]
    return np.array(reference_losses)


def infer_reference_point(objectives: Sequence[Metric], first_trial: Trial) -> list[Metric]:
    """Return `objectives` with each missing `corner` inferred from the campaign's `first_trial`.

    It is worse than that trial's value by the value's magnitude, by 1 if the value is 0, or tenfold on a log scale.
    """
    [first_losses] = _clip_losses(compute_losses([first_trial], objectives))
    completed_objectives = []
    for metric, loss in zip(objectives, first_losses.tolist(), strict=True):
        if metric.corner is None:
            offset = 1 if metric.log or loss == 0 else abs(loss)
            metric = replace(metric, corner=convert_loss(metric, loss + offset, 0).value)
        completed_objectives.append(metric)
    return completed_objectives


def compute_hypervolume(front: Sequence[Trial], objectives: Sequence[Metric]) -> float:
    """Return the volume between the losses of `front` and the reference point, at most `MAX_LOSS`.

    Each of `objectives` must have a `corner`, unless `front` is empty.
    """
    reference_losses = _clip_losses(get_reference_losses(objectives, [0.0] * len(objectives)))
    losses = _clip_losses(compute_losses(front, objectives))
    # An overflow gives infinity or NaN.
    return float(np.fmin(moocore.hypervolume(losses, ref=reference_losses), MAX_LOSS))


def _clip_losses(losses: FloatArray) -> FloatArray:
    return np.clip(losses, -MAX_LOSS, MAX_LOSS)
