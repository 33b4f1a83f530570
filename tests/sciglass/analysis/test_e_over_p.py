import numpy as np
import pytest

from sciglass_opt.sciglass.analysis.e_over_p import estimate_mean_e_over_p


def test_estimate_mean_e_over_p_has_the_error_of_one_event_if_no_particle_hits():
    mean = estimate_mean_e_over_p([np.zeros(50)])
    assert mean.value == 0
    assert mean.error == 1 / 50


def test_estimate_mean_e_over_p_gains_no_precision_from_copies_of_a_shower():
    e_over_p = np.random.default_rng(0).random(400)
    original = estimate_mean_e_over_p([e_over_p])
    copied = estimate_mean_e_over_p([e_over_p[:, None].repeat(7, axis=1)])
    assert copied.value == pytest.approx(original.value)
    assert copied.error == pytest.approx(original.error)
