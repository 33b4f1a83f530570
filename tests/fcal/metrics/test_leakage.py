from dataclasses import replace

import numpy as np
import pytest

import fcal
from fcal.data.splits import select_split
from sciglass_opt import UserError


def count_photons(showers):
    return (showers.label == fcal.Label.PHOTON).sum()


@pytest.fixture(scope="module")
def trained_model(gun_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "model.safetensors"
    fcal.train(gun_file, path, fcal.ClassifierSettings(width=8, depth=1, epochs=1))
    return path


def test_score_takes_only_the_test_split_of_a_sample_with_the_training_digest(gun_showers, gun_file, weights_file):
    assert fcal.score_classifier(gun_file, weights_file).photons == count_photons(select_split(gun_showers, "test"))


def test_score_takes_only_the_test_split_of_a_shuffled_partial_copy(gun_showers, trained_model, write_showers):
    rows = np.random.default_rng(1).permutation(len(gun_showers))[: len(gun_showers) // 2]
    copied_showers = gun_showers.select_rows(rows)
    metrics = fcal.score_classifier(write_showers(copied_showers), trained_model)
    assert metrics.photons == count_photons(select_split(copied_showers, "test"))


def test_score_rejects_training_showers_with_other_event_identifiers(gun_showers, trained_model, write_showers):
    path = write_showers(replace(gun_showers, event=np.arange(len(gun_showers))))
    with pytest.raises(UserError, match="with other event identifiers"):
        fcal.score_classifier(path, trained_model)


def test_score_takes_all_showers_of_an_independent_sample(omega_showers, omega_file, trained_model):
    assert fcal.score_classifier(omega_file, trained_model).photons == count_photons(omega_showers)


def test_score_takes_all_showers_for_a_shipped_model(gun_showers, gun_file):
    assert fcal.score_classifier(gun_file, "patch").photons == count_photons(gun_showers)
