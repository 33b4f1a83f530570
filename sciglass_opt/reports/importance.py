"""Permutation importance (Breiman, 2001): how much each parameter contributes to predicting an objective.

A random forest is fitted to the measured trials with k-fold cross-validation. A parameter's importance is the increase
in the forest's squared out-of-fold error when that parameter's values are replaced by random ones. All values refer
to the objective's loss, which is the objective (or its logarithm) with the sign that makes lower values better.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold

from sciglass_opt.evaluation import FloatArray, Metric
from sciglass_opt.evaluation.pareto import compute_losses
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.optimizers import FOLD_COUNT

from .plotting import clip_magnitude

MIN_TRIAL_COUNT = 4 * FOLD_COUNT
_MAX_TRIAL_COUNT = 3000
_TREE_COUNT = 50
_SHUFFLE_COUNT = 4


@dataclass(frozen=True)
class ImportanceEstimate:
    """The parameter importances of one objective, and the predictions on which they are based.

    Attributes:
        trials: The trials that were used. A long campaign is subsampled.
        predicted_losses: For each of `trials`, the prediction of the forest that was fitted without it.
        parameter_names: The parameters that vary between `trials`.
        importances: For each of them, the increase in the mean squared error as a fraction of the loss's variance.
        importance_errors: The standard errors of `importances`.
    """

    trials: Sequence[Trial]
    predicted_losses: FloatArray
    parameter_names: list[str]
    importances: FloatArray
    importance_errors: FloatArray


def estimate_importance(trials: Sequence[Trial], objective: Metric) -> ImportanceEstimate:
    """Return the importance of each parameter for `objective`, from at least `MIN_TRIAL_COUNT` measured `trials`."""
    rng = np.random.default_rng(0)
    selected_indices = sorted(rng.permutation(len(trials))[:_MAX_TRIAL_COUNT])
    trials = [trials[index] for index in selected_indices]
    ranks_by_parameter = _rank_parameter_values(trials)
    parameter_count = len(ranks_by_parameter)
    features = np.column_stack(list(ranks_by_parameter.values()))
    losses = clip_magnitude(compute_losses(trials, [objective])[:, 0])

    predicted_losses = np.empty(len(trials))
    error_increases = np.empty((parameter_count, len(trials)))
    for train_indices, test_indices in KFold(FOLD_COUNT, shuffle=True, random_state=0).split(features):
        forest = ExtraTreesRegressor(_TREE_COUNT, random_state=0).fit(features[train_indices], losses[train_indices])
        predicted_losses[test_indices] = forest.predict(features[test_indices])
        squared_errors = (predicted_losses[test_indices] - losses[test_indices]) ** 2

        # The axes are: shuffled parameter, shuffle, trial, feature. One call of `predict` serves them all.
        shuffled_features = np.tile(features[test_indices], (parameter_count, _SHUFFLE_COUNT, 1, 1))
        for column in range(parameter_count):
            random_ranks = rng.choice(features[:, column], (_SHUFFLE_COUNT, len(test_indices)))
            shuffled_features[column, ..., column] = random_ranks
        shuffled_predictions = forest.predict(shuffled_features.reshape(-1, parameter_count))
        shuffled_residuals = shuffled_predictions.reshape(shuffled_features.shape[:-1]) - losses[test_indices]
        error_increases[:, test_indices] = (shuffled_residuals**2).mean(axis=1) - squared_errors

    error_increases /= losses.var() or 1.0
    importances = error_increases.mean(axis=1)
    importance_errors = error_increases.std(axis=1, ddof=1) / np.sqrt(len(trials))
    return ImportanceEstimate(trials, predicted_losses, list(ranks_by_parameter), importances, importance_errors)


def _rank_parameter_values(trials: Sequence[Trial]) -> dict[str, NDArray[np.intp]]:
    """Return the rank of each trial's value, for each parameter that varies.

    Decision trees need only the order of a parameter's values, and strings have an order too.
    """
    ranks_by_parameter = {}
    for name in trials[0].design:
        distinct_values, ranks = np.unique([trial.design[name] for trial in trials], return_inverse=True)
        if len(distinct_values) > 1:
            ranks_by_parameter[name] = ranks
    return ranks_by_parameter
