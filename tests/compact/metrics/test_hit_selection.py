"""The time window of the built-in metrics, on synthetic hits."""

import awkward as ak
import pytest

from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.compact.metrics.hit_selection import TimeWindow


def create_hit(light_time_ns, *deposits):
    """Return a hit `light_time_ns` from the origin. Each of `deposits` is a time in ns and an energy in GeV."""
    distance_mm = 299.792458 * light_time_ns
    contributions = [{"time_ns": time_ns, "energy_gev": energy_gev} for time_ns, energy_gev in deposits]
    return {
        "x_mm": 0.6 * distance_mm,
        "y_mm": 0.0,
        "z_mm": -0.8 * distance_mm,
        "time_ns": min(time_ns for time_ns, _ in deposits),
        "energy_gev": sum(energy_gev for _, energy_gev in deposits),
        "contributions": contributions,
    }


HITS = ak.Array(
    [
        [create_hit(1, (1.0, 0.5), (8.0, 0.25), (50.0, 1.0)), create_hit(20, (19.9, 0.125), (35.0, 2.0))],
        [],
        [create_hit(1, (2.0, 0.0))],
    ]
)


@pytest.fixture
def timed_events(three_events):
    return ak.with_field(three_events, ak.Array({"Hits": HITS}), "hits")


@pytest.mark.parametrize(
    ("table", "expected_gev"),
    [
        ({}, [3.875, 0, 0]),
        ({"time_window_ns": 10}, [0.75, 0, 0]),
        ({"time_window_ns": [5, 40]}, [2.375, 0, 0]),
        ({"time_window_ns": 10, "subtract_time_of_flight": True}, [0.875, 0, 0]),
        ({"time_window_ns": 20, "threshold_mev": 200}, [0.75, 0, 0]),
        ({"time_window_ns": 10, "threshold_mev": 800}, [0, 0, 0]),
    ],
)
def test_sum_energies_cuts_contributions_and_then_applies_threshold(create_metric, timed_events, table, expected_gev):
    assert create_metric("response", **table).selection.sum_energies_gev(timed_events).tolist() == expected_gev


def test_select_hits_updates_time_and_keeps_hits_without_energy():
    hits = TimeWindow((1.5, 10)).select_hits(HITS)
    assert hits.time_ns.tolist() == [[8], [], [2]]
    assert hits.contributions.energy_gev.tolist() == [[[0.25]], [], [[0]]]


def test_extra_hit_fields_has_contributions_only_with_time_window(create_metric):
    assert not any(create_metric("pion_rejection").extra_hit_fields.values())
    fields = create_metric("pion_rejection", time_window_ns=10).extra_hit_fields
    assert fields == {"electrons": {"contributions"}, "pions": {"contributions"}}


def test_measure_sample_names_time_window_that_excludes_all_energy(create_metric, timed_events):
    metric = create_metric("response", time_window_ns=0.5)
    verdict = metric.measure_sample(EventValues([metric.compute_event_values(timed_events)]))
    assert verdict.reason == "no event leaves energy in Hits; check the sample's direction and time_window_ns"
