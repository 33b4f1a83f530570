"""The built-in metrics, on synthetic events."""

import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.campaign.config.compatibility import apply_stored_defaults
from sciglass_opt.compact.metrics.event_values import EventValues
from sciglass_opt.simulation.geometry import Readout

TRACKER_READOUT = Readout("TrackerHits", "Tracker", False, "")
TWO_CALORIMETERS = [Readout("A", "Ecal", True, ""), Readout("B", "Hcal", True, ""), TRACKER_READOUT]
HYBRID_CALORIMETER = [Readout("A", "Hybrid", True, ""), Readout("B", "Hybrid", True, ""), TRACKER_READOUT]
HIT_KINDS = ["response", "resolution", "tail_fraction", "pion_rejection", "hit_count"]


@pytest.mark.parametrize(
    ("kind", "expected"), [("response", [0.25, 0, 1]), ("pion_rejection", [0.25, 0, 1]), ("hit_count", [1, 0, 3])]
)
def test_compute_event_values_uses_hits_above_threshold(create_metric, three_events, kind, expected):
    assert create_metric(kind, threshold_mev=10).compute_event_values(three_events).tolist() == expected


def test_compute_event_values_limits_containment_to_one(create_metric, three_events):
    events = ak.with_field(three_events, ak.Array({"Calo": [1.5, 2.0, 2.008]}), "deposit_gev")
    assert create_metric("containment").compute_event_values(events).tolist() == [0.75, 1, 1]


@pytest.mark.parametrize(("kind", "expected"), [("response", 0.75), ("hit_count", 0.5)])
def test_measure_sample_uses_event_without_visible_particle_only_for_hit_count(
    create_metric, create_events, kind, expected
):
    metric = create_metric(kind)
    events = create_events([[1.0], [], [], [2.0]], pdg_codes=[[22, 12], [], [14], [22]])
    assert metric.measure_sample(EventValues([metric.compute_event_values(events)])).value == expected


def test_measure_sample_rejects_sample_without_visible_particles(create_metric):
    with pytest.raises(UserError, match="1 of the sample's 3 events have a visible final particle"):
        create_metric("response").measure_sample(EventValues([np.array([1, np.nan, np.nan])]))


def test_measure_sample_gives_invalid_resolution_if_nearly_all_events_are_lost(create_metric):
    result = create_metric("resolution").measure_sample(EventValues([np.repeat([0.0, 1.0], [95, 5])]))
    assert not result.valid
    assert result.reason == "90% of the events or more leave no energy in Hits"


@pytest.mark.parametrize("kind", [*HIT_KINDS, "containment"])
def test_measure_sample_with_integer_weights_equals_repeated_events(create_metric, kind):
    rng = np.random.default_rng(0)
    values = np.abs(rng.normal(1, 0.05, 600) - rng.exponential(0.1, 600))
    pion_values = rng.random(600)
    counts, pion_counts = np.where(values < 0.85, 1, 5), np.where(pion_values > 0.6, 1, 4)
    metric = create_metric(kind)
    weighted = metric.measure_sample(
        EventValues([values], counts * 0.01), EventValues([pion_values], pion_counts * 7.0)
    )
    repeated = metric.measure_sample(
        EventValues([np.repeat(values, counts)]), EventValues([np.repeat(pion_values, pion_counts)])
    )
    unweighted = metric.measure_sample(EventValues([values]), EventValues([pion_values]))
    assert weighted.value == pytest.approx(repeated.value, rel=0.003)
    assert weighted.value != pytest.approx(unweighted.value, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "readouts", "expected_inputs"),
    [
        *((kind, TWO_CALORIMETERS, ("A", "B")) for kind in HIT_KINDS),
        *((kind, HYBRID_CALORIMETER, ("A", "B")) for kind in HIT_KINDS),
        ("containment", TWO_CALORIMETERS, ("Ecal", "Hcal")),
    ],
)
def test_from_settings_sums_several_collections_only_on_request(create_metric, kind, readouts, expected_inputs):
    with pytest.raises(UserError, match=r"2 calorimeter hit collections.*: A, B\. Set collections"):
        create_metric(kind, context={"readouts": readouts})
    assert create_metric(kind, context={"readouts": readouts}, collections=["A", "B"]).input_names == expected_inputs
    assert create_metric(kind, context={"readouts": readouts, "sum_calorimeters": True}).input_names == expected_inputs


def test_from_settings_accepts_containment_of_one_detector_with_two_collections(create_metric):
    assert create_metric("containment", context={"readouts": HYBRID_CALORIMETER}).input_names == ("Hybrid",)


def test_stored_campaign_keeps_its_estimator_and_default_collections(create_metric, detector_directory):
    """The journal header is that of the tutorial's campaign in release 0.7.0."""
    shutil.copy(Path(__file__).parents[2] / "data/compact_header_format_4.jsonl", "journal.jsonl")
    campaign = sciglass_opt.load(detector_directory / "campaign.toml")
    assert campaign.evaluator.resolution_estimator == "rms90"
    assert not campaign.evaluator.sum_calorimeters

    resumed_evaluator = apply_stored_defaults(campaign, Path.cwd()).evaluator
    assert resumed_evaluator.resolution_estimator == "std"
    assert resumed_evaluator.sum_calorimeters
    metric = create_metric("resolution", context={"resolution_estimator": resumed_evaluator.resolution_estimator})
    assert metric.measure_sample(EventValues([np.array([1.0, 2, 3])])).value == pytest.approx(0.5)
