import math

import numpy as np
import pytest

from sciglass_opt.simulation.rejection import estimate_pion_rejection

# One chunk of electrons with E/p = 0.01, 0.02, …, 1. The cut that keeps 95% of them is at 0.06.
ELECTRON_CHUNKS = [np.arange(1, 101) / 100]


def test_estimate_pion_rejection_counts_pions_at_the_cut_as_survivors():
    pions = np.array([0.059] * 96 + [0.06] * 3 + [0.9])
    assert estimate_pion_rejection(ELECTRON_CHUNKS, pions, 0.95).value == 25


def test_estimate_pion_rejection_counts_half_a_pion_if_none_survives():
    rejection = estimate_pion_rejection(ELECTRON_CHUNKS, np.zeros(1000), 0.95)
    assert rejection.value == 2000
    assert rejection.error / rejection.value == pytest.approx(1 / math.sqrt(0.5), rel=1e-3)


@pytest.mark.parametrize(("missed_count", "expected_rejection"), [(5, 2000), (6, 1)])
def test_estimate_pion_rejection_is_one_if_over_five_percent_of_electrons_are_missed(missed_count, expected_rejection):
    electrons = np.where(np.arange(100) < missed_count, 0, 0.9)
    assert estimate_pion_rejection([electrons], np.zeros(1000), 0.95).value == expected_rejection


def test_estimate_pion_rejection_has_a_positive_error_if_every_pion_survives():
    rejection = estimate_pion_rejection([np.zeros(100)], np.zeros(1000), 0.95)
    assert rejection.error == pytest.approx(math.sqrt(0.5 / 1001 / 1000))


@pytest.mark.parametrize(
    ("electron_count", "pion_count"), [(200, 40_000), (5000, 4000)], ids=["cut error", "counting error"]
)
def test_estimate_pion_rejection_error_matches_the_scatter(electron_count, pion_count):
    rng = np.random.default_rng(0)
    rejections = [
        estimate_pion_rejection([rng.normal(0.86, 0.06, electron_count)], rng.normal(0.3, 0.18, pion_count), 0.95)
        for _ in range(400)
    ]
    rms_relative_error = np.sqrt(np.mean([(rejection.error / rejection.value) ** 2 for rejection in rejections]))
    log_scatter = np.std([np.log(rejection.value) for rejection in rejections])
    assert rms_relative_error == pytest.approx(log_scatter, rel=0.15)


def test_estimate_pion_rejection_gains_no_precision_from_copies_of_a_shower():
    rng = np.random.default_rng(0)
    electrons, pions = rng.random(400) + 0.9, rng.random(400)
    copied_electrons, copied_pions = (values[:, None].repeat(7, axis=1) for values in (electrons, pions))
    original = estimate_pion_rejection([electrons], pions, 0.95)
    copied = estimate_pion_rejection([copied_electrons], copied_pions, 0.95)
    assert copied.value == pytest.approx(original.value)
    assert copied.error == pytest.approx(original.error, rel=0.1)
