"""The metrics of an energy scan, on synthetic responses with known terms."""

import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.compact.metrics.resolution import estimate_square_root

ENERGIES_GEV = [1, 2, 5, 20, 100]
SCAN = {"electrons": {"scan_gev": ENERGIES_GEV}}
STD = {"resolution_estimator": "std"}


def draw_scan(rng, draw_weights=lambda *_: None, a=0.1, b=0.02, c=0.0, means=(1, 1, 1, 1, 1), event_count=500):
    """Return Gaussian responses for each of `ENERGIES_GEV`, with a sampling fraction of 3%."""
    points = []
    for energy_gev, mean in zip(ENERGIES_GEV, means, strict=True):
        resolution = np.sqrt(a**2 / energy_gev + b**2 + (c / energy_gev) ** 2)
        responses = 0.03 * mean * rng.normal(1, resolution, event_count)
        values = np.column_stack([responses, np.full(event_count, energy_gev)])
        points.append(EventValues([values], draw_weights(rng, event_count)))
    return points


@pytest.mark.parametrize(("kind", "expected"), [("stochastic_term", 0.1), ("constant_term", 0.02)])
def test_measure_points_is_calibrated(create_metric, assert_calibrated, draw_weights, kind, expected):
    metric = create_metric(kind, SCAN, STD)
    assert_calibrated(lambda rng: metric.measure_points(*draw_scan(rng, draw_weights)), expected, 100)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "expected"), [("stochastic_term", 0.1), ("constant_term", 0.02)])
def test_measure_points_is_calibrated_with_rms90(create_metric, assert_calibrated, draw_weights, kind, expected):
    metric = create_metric(kind, SCAN)
    assert_calibrated(lambda rng: metric.measure_points(*draw_scan(rng, draw_weights)), expected, 100)


def test_measure_points_uses_resolution_estimator(create_metric):
    points = draw_scan(np.random.default_rng(0))
    for point in points:
        point.chunk_values[0][:3, 0] = 0
    core_term = create_metric("constant_term", SCAN).measure_points(*points)
    assert core_term.value == pytest.approx(0.02, abs=3 * core_term.error)
    assert create_metric("constant_term", SCAN, STD).measure_points(*points).value > 0.06


def test_measure_points_recovers_stochastic_term_beside_noise_term(create_metric):
    points = draw_scan(np.random.default_rng(0), c=0.15, event_count=5000)
    stochastic = create_metric("stochastic_term", SCAN, STD, fit_noise_term=True).measure_points(*points)
    assert stochastic.value == pytest.approx(0.1, abs=3 * stochastic.error)
    assert stochastic.error < 0.005


@pytest.mark.slow
def test_measure_points_is_calibrated_with_noise_term(create_metric, assert_calibrated):
    metric = create_metric("stochastic_term", SCAN, STD, fit_noise_term=True)
    assert_calibrated(lambda rng: metric.measure_points(*draw_scan(rng, c=0.15)), 0.1, 100)


@pytest.mark.slow
def test_measure_points_has_right_error_if_model_does_not_fit(create_metric, repeat_measurement):
    metric = create_metric("stochastic_term", SCAN, STD)
    values, errors = repeat_measurement(lambda rng: metric.measure_points(*draw_scan(rng, c=0.15)), 100)
    assert values.mean() > 0.13
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)


def test_measure_points_has_right_error_for_constant_term_of_zero(create_metric, repeat_measurement):
    metric = create_metric("constant_term", SCAN, STD)
    values, errors = repeat_measurement(lambda rng: metric.measure_points(*draw_scan(rng, b=0)), 100)
    assert np.mean(values == 0) == pytest.approx(0.5, abs=0.15)
    assert np.mean(values < errors) == pytest.approx(0.68, abs=0.15)
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)
    assert errors.min() > values.std() / 2
    assert errors.max() < values.std() * 2


def test_measure_points_returns_zero_for_identical_responses(create_metric):
    points = [EventValues([np.array([[1.0, energy_gev]] * 5)]) for energy_gev in ENERGIES_GEV]
    assert create_metric("constant_term", SCAN, STD).measure_points(*points).value == 0


@pytest.mark.parametrize(("square", "expected"), [(-3, (0, 1)), (0, (0, 1)), (4, (2, 2**0.5)), (10_000, (100, 0.02))])
def test_estimate_square_root_has_finite_nonzero_error(square, expected):
    root = estimate_square_root(square, 4)
    assert (root.value, root.error) == pytest.approx(expected)


def test_measure_points_is_calibrated_for_linearity(create_metric, assert_calibrated, draw_weights):
    metric = create_metric("linearity", SCAN)
    means = (1.02, 1.02, 1.01, 1, 0.95)
    assert_calibrated(lambda rng: metric.measure_points(*draw_scan(rng, draw_weights, means=means)), 0.05, 100)


@pytest.mark.slow
def test_measure_points_gives_linear_response_a_deviation_near_its_error(create_metric, repeat_measurement):
    metric = create_metric("linearity", SCAN)
    values, errors = repeat_measurement(lambda rng: metric.measure_points(*draw_scan(rng)), 100)
    assert 1 < np.mean(values / errors) < 2


@pytest.mark.parametrize("kind", ["stochastic_term", "linearity"])
def test_measure_points_is_invalid_if_one_point_has_no_energy(create_metric, kind):
    points = draw_scan(np.random.default_rng(0), means=(0, 1, 1, 1, 1))
    assert create_metric(kind, SCAN).measure_points(*points).reason == "at 1 GeV, too few events leave energy in Hits"


def test_measure_points_rejects_file_with_wide_spectrum(create_metric):
    points = draw_scan(np.random.default_rng(0))
    points[0].chunk_values[0][::2, 1] = 3
    with pytest.raises(UserError, match="available energies of 2 ± 1 GeV"):
        create_metric("linearity", SCAN).measure_points(*points)


@pytest.mark.parametrize(
    ("samples", "table", "message"),
    [
        ({"e": {}}, {}, "at least 3 different energies are required, but the scan of e has 1; set a sample's scan_gev"),
        ({"e": {"momentum_gev": [1, 10]}}, {}, r"the sample e has momentum_gev = \[1, 10\], but an energy scan"),
        ({"e": {"scan_gev": [1, 2, 5]}}, {"fit_noise_term": True}, "at least 4 different energies"),
        ({"a": {}, "b": {}, "c": {"file": "c.hepmc"}}, {"scan": ["a", "b", "c"]}, "the scan of a, b, c has 2"),
    ],
)
def test_from_settings_rejects_invalid_scan(create_metric, samples, table, message):
    with pytest.raises(UserError, match=message):
        create_metric("stochastic_term", samples, **table)
