import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.simulation.sources.stratification import draw_stratified_points, error_of_mean


@given(point_count=st.integers(1, 3000), seed=st.integers(0, 99))
def test_draw_stratified_points_stays_in_the_unit_square(point_count, seed):
    points = np.array(draw_stratified_points(point_count, np.random.default_rng(seed)))
    assert points.shape == (2, point_count)
    assert points.min() >= 0
    assert points.max() < 1


@pytest.mark.parametrize("point_count", [3, 37, 50])
def test_draw_stratified_points_is_uniform_for_any_point_count(point_count):
    rng = np.random.default_rng(0)
    x, y = np.hstack([draw_stratified_points(point_count, rng) for _ in range(60_000 // point_count)])
    bin_counts, _, _ = np.histogram2d(x, y, bins=7, range=[[0, 1], [0, 1]])
    assert bin_counts == pytest.approx(bin_counts.mean(), rel=0.1)


def test_draw_stratified_points_fluctuates_far_less_than_independent_points():
    poisson_deviation = np.sqrt(10_000 / 5)
    for coordinate in draw_stratified_points(10_000, np.random.default_rng(1)):
        bin_counts, _ = np.histogram(coordinate, bins=5, range=(0, 1))
        assert bin_counts.std() < 0.3 * poisson_deviation


@pytest.mark.parametrize("acceptance_edge", [0.61, 1.0], ids=["partial acceptance", "full acceptance"])
def test_error_of_mean_matches_the_scatter(acceptance_edge):
    rng = np.random.default_rng(2)
    means, errors = [], []
    for _ in range(600):
        chunks = []
        for point_count in (200, 101):
            x, y = draw_stratified_points(point_count, rng)
            response = 0.9 + 0.05 * np.sin(150 * y) + rng.normal(0, 0.03, point_count)
            chunks.append((x < acceptance_edge) * response)
        means.append(np.concatenate(chunks).mean())
        errors.append(error_of_mean(chunks))
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.std(means), rel=0.1)
