from dataclasses import replace

import numpy as np
import pytest

import fcal
from sciglass_opt import UserError


def test_classify_ignores_the_truth_and_the_other_showers(omega_showers):
    rows = slice(9, 2, -1)
    unlabeled_showers = replace(omega_showers, label=None, thrown_gev=None).select_rows(rows)
    assert fcal.classify(unlabeled_showers) == pytest.approx(fcal.classify(omega_showers)[rows], abs=1e-5)


def test_classify_is_invariant_under_rotation_and_reflection(gun_showers):
    transformed_patches = np.rot90(gun_showers.patches, axes=(1, 2))[:, ::-1]
    assert fcal.classify(transformed_patches) == pytest.approx(fcal.classify(gun_showers, "patch"), abs=1e-4)


def test_classify_accepts_no_showers():
    assert fcal.classify(np.empty((0, 11, 11))).shape == (0,)


@pytest.mark.parametrize(
    ("patches", "message"),
    [
        (np.ones((1, 5, 5)), "5 × 5 are too small for a model trained on 11 × 11"),
        (np.ones((11, 11)), r"shape \(showers, N, N\), not \(11, 11\)"),
        ([[["a"]]], "must be an array of numbers"),
        (np.full((2, 5, 5), np.nan), "shower 0 has a cell that is NaN"),
    ],
)
def test_classify_rejects_invalid_patches(patches, message):
    with pytest.raises(UserError, match=message):
        fcal.classify(patches)


def test_classify_names_a_missing_input(gun_showers):
    with pytest.raises(UserError, match="requires positions"):
        fcal.classify(gun_showers.patches, "timing")


def test_classify_reports_showers_above_the_training_range(capsys):
    patches = np.zeros((2, 7, 7))
    patches[:, 3, 3] = 9, 1
    fcal.classify(patches)
    assert "that the classifier was trained on: 1." in capsys.readouterr().err
