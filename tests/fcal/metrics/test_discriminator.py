from dataclasses import replace

import numpy as np
import pytest

from fcal.metrics.discriminator import ShowerSample, estimate_discriminator_aucs, estimate_memorization


@pytest.fixture(scope="module")
def photons(gun_showers):
    showers = gun_showers.fiducial_photons()
    return ShowerSample(showers.thrown_gev, showers.patches)


@pytest.fixture(scope="module")
def independent_samples(photons):
    return photons.select_rows(slice(0, 800, 2)), photons.select_rows(slice(1, 800, 2))


def test_discriminators_find_no_difference_between_halves_of_a_sample(independent_samples):
    aucs = estimate_discriminator_aucs(*independent_samples)
    assert aucs.keys() == {"trees", "mlp"}
    for auc in aucs.values():
        assert auc.value == pytest.approx(0.5, abs=3 * auc.error)


def test_discriminator_detects_a_higher_cell_threshold(independent_samples):
    first_sample, second_sample = independent_samples
    thresholded_sample = replace(second_sample, patches=second_sample.patches * (second_sample.patches > 0.025))
    assert estimate_discriminator_aucs(first_sample, thresholded_sample)["trees"].value > 0.85


def test_estimate_memorization_is_one_half_for_independent_showers(photons):
    training, generated, unseen = (photons.patches[start::3] for start in range(3))
    assert estimate_memorization(training, generated, unseen).value == pytest.approx(0.5, abs=0.07)


def test_estimate_memorization_detects_reflected_and_rescaled_copies(photons):
    training, unseen = photons.patches[0::3], photons.patches[1::3]
    copies = training[:, ::-1] * np.float32(1.001)
    assert estimate_memorization(training, copies, unseen).value > 0.99
