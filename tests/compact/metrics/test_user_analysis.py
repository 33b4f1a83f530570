"""Metrics from the user's code, on synthetic events. The default events have 2, 0 and 3 hits."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from sciglass_opt import UserError
from sciglass_opt.compact.metrics.user_inputs import HitReader

WEIGHTS = [1, 1, 8]


def count_hits(events):
    return ak.num(events.hits.Hits)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (count_hits, 2.6),
        (lambda events: ak.mean(count_hits(events), weight=events.weight), 2.6),
        (lambda events: (ak.sum(events.weight), 0), 10),
        (lambda events: {"values": count_hits(events)[::2], "weights": events.weight[::2]}, 26 / 9),
        ("echo [2,0,3]", 2.6),
    ],
    ids=["array", "number", "tuple", "values-and-weights", "command"],
)
def test_measure_chunks_applies_event_weights(run_analysis, code, expected):
    assert run_analysis(code, weights=WEIGHTS).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda events: ak.mean(count_hits(events)), r"unequal weights, which mine\(\) does not read"),
        (lambda events: (ak.mean(count_hits(events)), 0.1), r"unequal weights, which mine\(\) does not read"),
        (lambda events: count_hits(events)[::2], "2 numbers that cannot be matched to the event weights of photons"),
        (lambda events: {"values": count_hits(events)[::2], "weights": events.weight}, "one number per event"),
    ],
)
def test_measure_chunks_rejects_result_that_ignores_weights(run_analysis, function, message):
    with pytest.raises(UserError, match=message):
        run_analysis(function, weights=WEIGHTS)


def test_measure_chunks_ignores_equal_weights(run_analysis):
    assert run_analysis(lambda events: count_hits(events)[::2], weights=[1e-9] * 3).value == 2.5


def test_measure_chunks_gives_number_a_bootstrap_error(run_analysis, create_events):
    events = create_events(np.random.default_rng(0).normal(1, 0.2, (400, 1)).tolist())
    from_array = run_analysis(lambda events: events.hits.Hits.energy_gev[:, 0], events)
    from_number = run_analysis(lambda events: ak.mean(events.hits.Hits.energy_gev), events)
    assert from_array.error == pytest.approx(0.2 / np.sqrt(400), rel=0.05)
    assert from_number.value == pytest.approx(from_array.value)
    # An error from 32 resamples has a relative uncertainty of 13%.
    assert from_number.error == pytest.approx(from_array.error, rel=0.26)


def test_measure_chunks_rejects_number_if_function_fails_on_resamples(run_analysis):
    def require_original_events(events):
        assert count_hits(events).tolist() == [2, 0, 3]
        return 1.0

    with pytest.raises(UserError, match=r"mine\(\) fails on \d+ of 32 bootstrap resamples"):
        run_analysis(require_original_events)


def test_measure_chunks_tolerates_failure_on_few_resamples(run_analysis):
    def invert_count_range(events):  # It divides by zero if one event is drawn three times.
        return 1 / int(ak.ptp(count_hits(events)))

    assert run_analysis(invert_count_range).error > 0


def test_measure_chunks_passes_cell_id_fields(run_analysis):
    assert run_analysis(lambda events: (ak.sum(events.hits.Hits.layer), 0)).value == (0 + 1) + (0 + 1 + 2)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda events: events.hits.Ecal, r"mine\(\) raised AttributeError at line \d+ of test_user_analysis.*Ecal"),
        (lambda events: np.nan * len(events), r"for mine, mine\(\) returned NaN"),
        (lambda events: ak.max(events.hits.Hits.energy_gev, axis=1), "returned NaN for 1 of 3 events"),
        (lambda events: events.hits.Hits.energy_gev, "return a number, a tuple"),
        (lambda events: [len(events), 0.1], "a value and its error as a tuple"),
        (lambda events: {"other": len(events)}, "returned no mine, only other; name each metric after its key"),
        (lambda evts: evts, "unknown argument 'evts'; did you mean 'events'"),
    ],
)
def test_measure_chunks_reports_why_function_fails(run_analysis, function, message):
    with pytest.raises(UserError, match=message):
        run_analysis(function)


def test_measure_chunks_shares_each_call_between_metrics(measure_chunks, readouts, create_events):
    def summarize_energy(events):
        with Path("calls").open("a") as stream:
            stream.write(".")
        energy_gev = events.hits.Hits.energy_gev[:, 0]
        return {"Values_gev": energy_gev, "mean_gev": ak.mean(energy_gev), "double_gev": 2 * ak.mean(energy_gev)}

    events = create_events(np.random.default_rng(0).normal(1, 0.2, (100, 1)).tolist())
    names = ["values_gev", "mean_gev", "double_gev"]
    metrics = measure_chunks(summarize_energy, HitReader(readouts), [events], len(events), names=names)
    assert len(Path("calls").read_text()) == 1 + 32
    assert metrics["mean_gev"].value == pytest.approx(metrics["values_gev"].value)
    assert metrics["mean_gev"].error == pytest.approx(0.02, rel=0.3)
    assert metrics["double_gev"].error == pytest.approx(2 * metrics["mean_gev"].error)
