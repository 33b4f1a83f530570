"""The position and angular resolutions, on synthetic showers."""

import awkward as ak
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.compact.metrics.resolution import estimate_radial_resolution


def build_events(showers, rotation=None, vertex_mm=(0.0, 0.0, 0.0), pdg_codes=(22,)):
    """Return events whose primaries go from the origin along z, before all is rotated and moved to `vertex_mm`.

    Each of `showers` has a row (x_mm, y_mm, z_mm, energy_gev) for each hit.
    """
    rotation = rotation or Rotation.identity()
    rows = np.array([hit for shower in showers for hit in shower], dtype=float)
    positions_mm = rotation.apply(rows[:, :3]) + vertex_mm
    columns = dict(zip(("x_mm", "y_mm", "z_mm", "energy_gev"), (*positions_mm.T, rows[:, 3]), strict=True))
    hits = ak.unflatten(ak.zip(columns), [len(shower) for shower in showers])
    names = ("px_gev", "py_gev", "pz_gev", "x_mm", "y_mm", "z_mm")
    primary = dict(zip(names, (*rotation.apply([0, 0, 2]), *vertex_mm), strict=True))
    primaries = ak.Array([[{"pdg": pdg} | primary for pdg in pdg_codes]] * len(showers))
    return ak.Array({"primaries": primaries, "hits": ak.Array({"Hits": hits})})


def measure_events(metric, events):
    return metric.measure_sample(EventValues([metric.compute_residuals(events)]))


@pytest.mark.parametrize(
    ("table", "expected_mm"),
    [({"hit_weights": "linear"}, 1.9), ({}, 10 * 2.10210 / (4.39353 + 2.10210)), ({"w0": 2}, 0)],
)
def test_compute_residuals_weights_hits(create_metric, table, expected_mm):
    """The logarithmic weights are 4.5 + ln(0.899), 4.5 + ln(0.0909) and 0."""
    shower = [(0, 0, 100, 0.899), (10, 0, 100, 0.0909), (0.991 / 0.0101, 0, 100, 0.0101)]
    [residual_mm] = create_metric("position_resolution", **table).compute_residuals(build_events([shower]))
    assert residual_mm == pytest.approx(expected_mm, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_compute_residuals_is_independent_of_orientation_and_depth(create_metric, seed):
    rng = np.random.default_rng(seed)
    vertex_mm = tuple(rng.normal(0, 500, 3))
    showers = [[(2, 4, depth_mm, 1), (4, 4, depth_mm + 100, 1)] for depth_mm in (50, 950)]
    events = build_events(showers, Rotation.random(rng=rng), vertex_mm, pdg_codes=(12, 22))
    assert create_metric("position_resolution").compute_residuals(events) == pytest.approx([5, 5])
    assert create_metric("angular_resolution").compute_residuals(events) == pytest.approx([20, 20], rel=1e-3)
    pointing_metric = create_metric("angular_resolution", origin_mm=vertex_mm)
    assert pointing_metric.compute_residuals(events) == pytest.approx([50, 5], rel=1e-3)


def test_compute_residuals_marks_failed_and_skipped_events(create_metric):
    showers = [[], [(3, 4, 100, 1)]]
    assert create_metric("position_resolution").compute_residuals(build_events(showers)).tolist() == [np.inf, 5]
    assert create_metric("angular_resolution").compute_residuals(build_events(showers)).tolist() == [np.inf, np.inf]
    assert np.isnan(create_metric("position_resolution").compute_residuals(build_events(showers, pdg_codes=[12]))).all()


def test_measure_sample_is_calibrated(create_metric, assert_calibrated, draw_weights):
    metric = create_metric("position_resolution")
    assert_calibrated(lambda rng: metric.measure_sample(EventValues([rng.rayleigh(3, 500)], draw_weights(rng, 500))), 3)


def test_estimate_radial_resolution_has_right_error_with_heavy_tail(repeat_measurement):
    values, errors = repeat_measurement(
        lambda rng: estimate_radial_resolution(np.hypot(*rng.standard_t(2, (2, 500))), np.ones(500))
    )
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_estimate_radial_resolution_with_integer_weights_equals_repeated_events():
    distances = np.random.default_rng(0).rayleigh(3, 200)
    counts = np.where(distances > 4, 3, 1)
    repeated = estimate_radial_resolution(np.repeat(distances, counts), np.ones(counts.sum()))
    assert estimate_radial_resolution(distances, 0.1 * counts).value == pytest.approx(repeated.value)


def test_measure_sample_is_invalid_if_many_showers_are_lost(create_metric):
    metric = create_metric("position_resolution")
    shower = [(3, 4, 100, 1)]
    assert measure_events(metric, build_events([shower] * 19 + [[]])).value > 0
    assert (
        "10% of the events or more lack a hit" in measure_events(metric, build_events([shower] * 8 + [[]] * 2)).reason
    )


def test_measure_sample_is_invalid_for_axis_in_single_layer(create_metric):
    events = build_events([[(0, 0, 100, 1), (20, 0, 100, 0.2)]] * 3)
    assert "set origin_mm" in measure_events(create_metric("angular_resolution"), events).reason


def test_from_settings_rejects_charged_gun_only_in_field(create_metric):
    create_metric("position_resolution", {"photons": {"particle": "gamma"}}, {"has_field": True})
    with pytest.raises(UserError, match=r"sample electrons has a charged particle \(PDG code 11\) and .* a field"):
        create_metric("position_resolution", context={"has_field": True})


@pytest.mark.parametrize(
    ("pdg_codes", "message"), [([22, 22], "requires one visible particle in each event"), ([-211], "charged particle")]
)
def test_compute_residuals_rejects_unsuitable_events_of_file(create_metric, pdg_codes, message):
    metric = create_metric("position_resolution", {"decays": {"file": "decays.hepmc"}}, {"has_field": True})
    with pytest.raises(UserError, match=message):
        metric.compute_residuals(build_events([[(0, 0, 100, 1)]], pdg_codes=pdg_codes))
