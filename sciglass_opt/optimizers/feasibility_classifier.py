"""A classifier for designs that pass the problem's check but give no result.

Such a design either fails, or a worker finds it invalid while evaluating it. It has no metrics from which an
optimiser could learn, so the classifier is added to the check that the optimiser's candidates must pass. Distances
are between unit points, which have each parameter scaled to [0, 1]. All options of a choice are equally far apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from sciglass_opt.evaluation import Design, FloatArray, Verdict
from sciglass_opt.evaluation.trials import Trial

from .base import Problem
from .choices import encode_designs

_MAX_TRAINING_TRIAL_COUNT = 2000
_SVM_C = 1e4
# The support vectors of measured designs lie at 1, and the others at −1. A search converges on the errors of the
# decision boundary, so the threshold is shifted towards the measured designs.
_MIN_DECISION_VALUE = 0.6
_PREDICTED_FAILURE = Verdict(-1, "is predicted to fail")


def add_feasibility_classifier(
    problem: Problem, ended_trials: Sequence[Trial], max_distance_ratio: float = 1.0
) -> Problem:
    """Return a problem whose check also rejects the designs that are predicted to give no result.

    A support vector machine learns the large-scale boundary. A nearest-neighbour rule covers the regions that are too
    small for its kernel. Each trial near the boundary refines both.

    Args:
        problem: The problem whose check all of `ended_trials` passed.
        ended_trials: The trials that are not pending, in the order of their numbers.
        max_distance_ratio: The upper limit of a design's distance to the nearest measured design, in units of its
            distance to the nearest design without a result.

    Returns:
        The problem with the stricter check, or `problem` itself unless `ended_trials` has designs of both classes.
    """
    # A failed replicate is left out, since it has the design of a measured trial.
    trials = [trial for trial in ended_trials if trial.state == "measured" or trial.extends is None]
    trials = trials[-_MAX_TRAINING_TRIAL_COUNT:]
    is_measured = np.array([trial.state == "measured" for trial in trials])
    if is_measured.all() or not is_measured.any():
        return problem
    points = encode_designs(problem, [trial.design for trial in trials])
    is_avoided = _select_avoided_trials(trials, points, is_measured)
    if not is_avoided.any():
        return problem
    from sklearn.svm import SVC

    is_labeled = is_measured | is_avoided
    svm = SVC(C=_SVM_C, gamma=1 / len(problem.parameters)).fit(points[is_labeled], is_measured[is_labeled])
    measured_tree, avoided_tree = KDTree(points[is_measured]), KDTree(points[is_avoided])
    # Near a measured design that the support vector machine rejects, only the nearest-neighbour rule applies.
    is_misclassified = svm.decision_function(points[is_measured]) < _MIN_DECISION_VALUE

    def check_designs(designs: Sequence[Design]) -> list[Verdict]:
        candidates = encode_designs(problem, designs)
        measured_distances, nearest_indexes = measured_tree.query(candidates)
        avoided_distances, _ = avoided_tree.query(candidates)
        is_near_measured = measured_distances <= max_distance_ratio * avoided_distances
        passes_svm = (svm.decision_function(candidates) >= _MIN_DECISION_VALUE) | is_misclassified[nearest_indexes]
        is_accepted = is_near_measured & passes_svm
        accepted_designs = list(compress(designs, is_accepted))
        check_results = iter(problem.check(accepted_designs) if accepted_designs else ())
        return [next(check_results) if accepted else _PREDICTED_FAILURE for accepted in is_accepted]

    return replace(problem, check=check_designs)


def _select_avoided_trials(
    trials: Sequence[Trial], points: FloatArray, is_measured: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return the mask of the trials whose lack of a result is attributed to their design.

    An isolated infrastructure failure is not among them. Two that are nearest neighbours are, since the search would
    otherwise keep proposing designs in a region where the simulator crashes.
    """
    is_design_fault = np.array([trial.state == "invalid" or trial.failure_cause == "design" for trial in trials])
    _, nearest_indexes = KDTree(points).query(points, k=2)
    # The nearest point to each is itself.
    has_measured_neighbor = is_measured[nearest_indexes[:, 1]]
    return np.asarray(~is_measured & (is_design_fault | ~has_measured_neighbor))
