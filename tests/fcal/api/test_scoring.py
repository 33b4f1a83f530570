import pytest

import fcal


def test_each_further_input_raises_the_auc_of_the_shipped_classifiers(omega_file):
    patch_auc, timing_auc, all_auc = (
        fcal.score_classifier(omega_file, model).auc.value for model in ("patch", "timing", "all")
    )
    assert 0.997 < patch_auc < timing_auc < all_auc


def test_score_classifier_defaults_to_the_model_with_the_most_inputs(gun_file, omega_file):
    assert fcal.score_classifier(gun_file) == fcal.score_classifier(gun_file, "timing")
    assert fcal.score_classifier(omega_file) == fcal.score_classifier(omega_file, "all")


def test_score_classifier_reproduces_the_auc_of_a_stored_weights_file(omega_file, weights_file):
    assert fcal.score_classifier(omega_file, weights_file).auc.value == pytest.approx(0.99095, abs=1e-4)


def test_score_classifier_accepts_the_result_of_open_showers(gun_file):
    assert fcal.score_classifier(fcal.open_showers(gun_file)) == fcal.score_classifier(gun_file)


def test_score_omega_ranks_the_shipped_classifier_above_the_simple_rules(omega_file):
    fractions = {rule: metrics.both_right.value for rule, metrics in fcal.score_omega(omega_file).rules.items()}
    assert fractions.pop("classifier") > max(fractions.values())
