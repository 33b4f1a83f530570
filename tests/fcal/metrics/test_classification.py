import numpy as np
import pytest

from fcal.metrics.classification import compute_classifier_metrics
from sciglass_opt import UserError


def test_compute_classifier_metrics_of_overlapping_logits():
    logits = np.append(np.arange(-20, 80), np.arange(-100, 0)) + 0.5
    metrics = compute_classifier_metrics(logits, np.repeat([1, 0], 100), np.full(200, 1.5))
    assert metrics.auc.value == pytest.approx(0.98)
    assert metrics.efficiency.value == 0.8
    assert metrics.rejection.value == 1
    assert metrics.accuracy.value == 0.9
    assert metrics.split_offs_passing.value == 0.1
    assert metrics.auc_by_energy == {"1-2 GeV": metrics.auc}


def test_compute_classifier_metrics_requires_both_classes():
    with pytest.raises(UserError, match="there are 3 photons and 0 split-offs"):
        compute_classifier_metrics(np.ones(3), np.ones(3), np.ones(3))
