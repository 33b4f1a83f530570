"""Permutation importance."""

import numpy as np
import pytest

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.reports.importance import estimate_importance


def test_estimate_importance_finds_the_only_parameter_with_an_effect():
    trials = []
    for unused, used in np.random.default_rng(0).random((90, 2)).tolist():
        design = {"unused": unused, "used": used, "string": "u" if unused < used else "v", "constant": 1}
        trials.append(Trial(len(trials), design, "sobol", metrics={"m": Measurement(used**2, 0)}))
    estimate = estimate_importance(trials, Metric("m", "minimize", 1))
    assert estimate.parameter_names == ["unused", "used", "string"]
    # Shuffling the only input of a perfect model gives a squared error of twice the variance.
    assert estimate.importances[1] == pytest.approx(2, abs=0.3)
    assert estimate.importances[[0, 2]] == pytest.approx(0, abs=0.03)
