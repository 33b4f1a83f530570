"""The tracking metrics, on exact helices in vacuum, which need no simulation."""

import math

import awkward as ak
import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.definition import MetricContext
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.compact.metrics.tracking.metrics import MomentumResolution, TrackingEfficiency
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.simulation.geometry import Readout

READOUTS = [
    Readout("Pixels", "Pixel", False, "system:8,layer:8,module:8"),
    Readout("Strips", "Strip", False, "system:8,layer:8,module:8"),
    Readout("CaloHits", "Calo", True, "system:8"),
]
ARCS_MM = [100, 200, 300, 400, 500]
LAYERS = [0, 1, 2, 3, 4]


def create_metric(kind="momentum_resolution", readouts=READOUTS, particle="mu-", **keys):
    sample = SampleSettings(particle=particle, momentum_gev=10, eta=0)
    context = MetricContext(None, readouts, {"tracks": sample}, "rms90", sum_calorimeters=False)
    metric_class = MomentumResolution if kind == "momentum_resolution" else TrackingEfficiency
    return metric_class.from_settings(CompactMetricSettings(kind=kind, **keys), context)


def create_events(event_count, arcs_mm=ARCS_MM, layers=LAYERS, pt_gev=10.0, bz_tesla=2.0, pz_gev=0.0):
    """Return events with a negative track, whose hits in `Pixels` are at `arcs_mm`, and one hit of a secondary."""
    arcs_mm = np.array([*arcs_mm, 250], dtype=float)
    curvature_per_mm = 0.299792458e-3 * 2 / pt_gev
    positions_mm = np.expm1(1j * curvature_per_mm * arcs_mm) / (1j * curvature_per_mm)
    positions_mm[-1] += 10j
    modules = np.arange(len(arcs_mm))
    hits = ak.zip({
        "cell_id": (1 + 256 * np.array([*layers, 9]) + 65536 * modules).astype(np.uint64),
        "x_mm": positions_mm.real, "y_mm": positions_mm.imag, "z_mm": arcs_mm * pz_gev / pt_gev,
        "time_ns": arcs_mm / 300, "primary_index": 0, "is_primary": modules < len(layers),
        "energy_gev": 1e-5 * (1 + modules),
    })  # fmt: skip
    hits["contributions"] = ak.unflatten(hits[["energy_gev", "time_ns"]], np.ones(len(hits), int))
    zero_fields = ("x_mm", "y_mm", "z_mm", "py_gev", "bx_tesla", "by_tesla", "time_ns", "radiation_lengths")
    step = dict.fromkeys(zero_fields, 0.0) | {"primary_index": 0, "charge": -1.0, "length_mm": 500.0}
    step |= {"px_gev": pt_gev, "pz_gev": pz_gev, "bz_tesla": bz_tesla}
    collections = ak.Array({"Pixels": hits[np.newaxis], "Strips": hits[np.newaxis, :0]})
    event = ak.Array({"hits": collections, "trajectories": [[step]]})
    return ak.to_packed(ak.from_regular(event, axis=None)[np.zeros(event_count, int)])


def measure_chunks(metric, *chunks, seed=0, weights=None):
    chunk_values = [metric.compute_track_values(seed + index, events) for index, events in enumerate(chunks)]
    return metric.measure_sample(weights, *chunk_values)


def compute_gluckstern_resolution(point_count, length_mm, error_mm=0.05, pt_gev=10):
    gaps = point_count - 1
    factor = 720 * gaps**3 / ((gaps - 1) * (gaps + 1) * (gaps + 2) * (gaps + 3))
    return error_mm * pt_gev / (0.299792458e-3 * 2 * length_mm**2) * math.sqrt(factor)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"hit_resolution_um": 50}, compute_gluckstern_resolution(5, 400)),
        ({"hit_resolution_um": [1, 50], "collections": ["Strips", "Pixels"]}, compute_gluckstern_resolution(5, 400)),
        ({"hit_resolution_um": 50, "vertex_resolution_um": 50}, compute_gluckstern_resolution(6, 500)),
    ],
)
def test_momentum_resolution_matches_gluckstern_formula(keys, expected):
    resolution = measure_chunks(create_metric(**keys), create_events(200))
    assert resolution.value == pytest.approx(expected, abs=3 * resolution.error)
    assert resolution.error < 0.08 * expected


@pytest.mark.slow
def test_momentum_resolution_error_matches_scatter_over_seeds():
    metric, events = create_metric(hit_resolution_um=50), create_events(100)
    results = [measure_chunks(metric, events, seed=seed) for seed in range(100)]
    values = np.array([result.value for result in results])
    assert values.std(ddof=1) == pytest.approx(np.mean([result.error for result in results]), rel=0.2)
    assert values.mean() == pytest.approx(compute_gluckstern_resolution(5, 400), rel=0.025)


def test_momentum_resolution_uses_one_hit_per_layer():
    metric = create_metric(hit_resolution_um=50)
    overlapping_events = create_events(5, [100, 101, 200, 300, 301, 302, 400, 500], [0, 0, 1, 2, 2, 2, 3, 4])
    assert measure_chunks(metric, overlapping_events) == measure_chunks(metric, create_events(5))


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(lambda: create_events(2, [100, 101, 200, 201], [0, 0, 1, 1]), id="overlapping modules"),
        pytest.param(lambda: create_events(2, [100, 400, 650, 950], [0, 1, 1, 0], pt_gev=0.1), id="looper"),
        pytest.param(lambda: create_events(2, [], []), id="no hit"),
    ],
)
def test_tracking_efficiency_counts_layers_and_not_hits(events):
    efficiency = measure_chunks(create_metric("tracking_efficiency"), create_events(6), events())
    assert efficiency.value == 0.75
    assert efficiency.error == pytest.approx(0.16, abs=0.01)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [("threshold_mev", 0.025, 1), ("threshold_mev", 0.035, 0), ("time_window_ns", 1.1, 1), ("time_window_ns", 0.9, 0)],
)
def test_tracking_efficiency_loses_hits_that_fail_a_cut(key, value, expected):
    """The five hits have 10 to 50 keV in ascending order. The third is at 1 ns."""
    metric = create_metric("tracking_efficiency", **{key: value})
    assert measure_chunks(metric, create_events(2)).value == expected


def test_tracking_efficiency_uses_event_weights():
    chunks = (create_events(2), create_events(2, [100], [0]))
    efficiency = measure_chunks(create_metric("tracking_efficiency"), *chunks, weights=np.array([1.0, 1, 3, 5]))
    assert efficiency.value == pytest.approx(0.2)


@pytest.mark.parametrize("keys", [{"min_pt_gev": 5}, {"max_abs_eta": 1}])
def test_tracking_efficiency_ignores_particles_outside_the_kinematic_range(keys):
    lost_events = create_events(2, [], [], pt_gev=1.0, pz_gev=1.2)
    efficiency = measure_chunks(create_metric("tracking_efficiency", **keys), create_events(2), lost_events)
    assert efficiency.value == 1
    assert efficiency.error > 0


def test_momentum_resolution_is_invalid_below_min_efficiency():
    verdict = measure_chunks(create_metric(hit_resolution_um=10), create_events(8), create_events(2, [100], [0]))
    assert verdict.margin == pytest.approx(-0.1)
    assert verdict.reason.startswith("80.0% of the tracks have hits in 3 layers of Pixels, Strips")


def test_momentum_resolution_is_invalid_without_a_field():
    verdict = measure_chunks(create_metric(hit_resolution_um=10), create_events(3, bz_tesla=0.0))
    assert "no magnetic field" in verdict.reason


def test_measure_sample_rejects_sample_without_tracks_in_range():
    with pytest.raises(UserError, match="the sample tracks has 0 charged primaries within min_pt_gev"):
        measure_chunks(create_metric(hit_resolution_um=10, min_pt_gev=20), create_events(3))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hit_resolution_um": ()}, "hit_resolution_um is required"),
        ({"hit_resolution_um": [10, 20]}, "hit_resolution_um has 2 numbers, but collections has 0 names"),
        ({"collections": "CaloHits"}, "unknown tracker collection 'CaloHits'; choose from Pixels, Strips"),
        ({"collections": ["Pixels", "Pixels"]}, "collections has 'Pixels' more than once"),
        ({"readouts": READOUTS[2:]}, "the detector has no tracker hit collection"),
        ({"particle": "gamma"}, r"the sample tracks \(22\) is neutral"),
    ],
)
def test_from_settings_rejects_invalid_keys(keys, message):
    with pytest.raises(UserError, match=message):
        create_metric(**{"hit_resolution_um": 10} | keys)
