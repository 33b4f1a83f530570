import numpy as np
import pytest

import fcal
from fcal.data.shape_features import compute_shape_features
from sciglass_opt import UserError
from sciglass_opt.evaluation.statistics import estimate_mean


@pytest.fixture(scope="module", params=["autoregressive", "gan", "autoregressive-narrow", "gan-narrow"])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def simulated_showers(gun_showers, model):
    return fcal.Generator.load(model).select_comparable_showers(gun_showers)


@pytest.fixture(scope="module")
def generated_patches(simulated_showers, model):
    return fcal.generate(np.tile(simulated_showers.thrown_gev, 10), model, seed=5)


def test_generated_showers_are_centered_on_their_highest_energy(generated_patches):
    np.testing.assert_array_equal(generated_patches[:, 5, 5], generated_patches.max(axis=(1, 2)))


def test_generated_cells_are_empty_or_above_the_cut(generated_patches, model):
    cut_gev = 0.05 if model.endswith("narrow") else 0.01
    assert generated_patches[generated_patches != 0].min() >= np.float32(cut_gev)


def test_generated_showers_have_the_mean_shape_of_simulated_ones(generated_patches, simulated_showers):
    generated = compute_shape_features(generated_patches)
    simulated = compute_shape_features(simulated_showers.patches)
    for name in ("total_gev", "occupancy", "e1_e9", "width", "mean_x", "mean_y"):
        expected = estimate_mean(getattr(simulated, name))
        assert getattr(generated, name).mean() == pytest.approx(expected.value, abs=3.5 * expected.error), name


def test_generate_depends_on_the_seed_only(model):
    thrown_gev = np.linspace(1, 2, 20)
    patches = fcal.generate(thrown_gev, model, seed=5)
    assert np.array_equal(fcal.Generator.load(model)(thrown_gev, 5), patches)
    assert not np.array_equal(fcal.generate(thrown_gev, model, seed=6), patches)


@pytest.mark.parametrize(
    ("thrown_gev", "message"),
    [
        ([1, 4.5], "4.5 GeV is outside the 0.1 to 4 GeV"),
        (-1, "-1 GeV is outside"),
        ([1, np.nan], "index 1 is NaN"),
        ([[1]], r"not an array of the shape \(1, 1\)"),
        (["one"], "must be numbers in GeV"),
    ],
)
def test_generate_rejects_invalid_energies(thrown_gev, message):
    with pytest.raises(UserError, match=message):
        fcal.generate(thrown_gev)


def test_generate_accepts_the_bounds_of_the_training_range():
    assert fcal.generate([0.1, 4]).shape == (2, 11, 11)


def test_generate_accepts_no_energies():
    assert fcal.generate([]).shape == (0, 11, 11)
