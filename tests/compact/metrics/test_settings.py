"""Validation of the `[evaluator.measure]` tables."""

import pytest

from sciglass_opt import UserError


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("measure.resolution.sample=pions", "measure.resolution: unknown sample 'pions'"),
        ("measure.resolution.efficiency=0.9", "efficiency is only for pion_rejection, not for resolution"),
        ("measure.leakage={}", r"leakage is not a built-in metric \(response, resolution"),
        ("measure.mine.function=a.py:f", "measure.mine.goal: is missing"),
        ("measure.mine={kind = 'response', formula = 'layers'}", r"exactly one of .*\(got kind and formula\)"),
        ("measure.pion_rejection.pions=electrons", "sample and pions are both 'electrons'"),
        ("measure.linearity.scan=['electrons', 'photons']", "measure.linearity: unknown sample 'photons'"),
        ("measure.linearity.scan=['electrons', 'electrons']", "scan should list each sample once"),
        ("measure.linearity={scan = 'a', sample = 'b'}", "scan and sample are alternatives"),
        ("measure.e_over_h={}", "measure.e_over_h: e_over_h has no default goal, since its best value is 1"),
        ("measure.e_over_h=minimize", "measure.e_over_h: unknown sample 'pions'"),
        ("measure.position_resolution={hit_weights = 'linear', w0 = 4}", 'w0 = 4 is only for hit_weights = "log"'),
        ("measure.mine.kind=resoluton", "measure.mine: unknown kind 'resoluton'; did you mean 'resolution'"),
        ("measure.resolution.time_window_ns=[10, 0]", r"time_window_ns: should be .* \(got \[10.0, 0.0\]\)"),
        ("measure.resolution.time_window_ns=0", "time_window_ns: should be a positive end time"),
        ("measure.containment.time_window_ns=10", "time_window_ns is only for response, .*, not for containment"),
        ("measure.resolution.subtract_time_of_flight=true", "subtract_time_of_flight = true requires time_window_ns"),
    ],
)
def test_load_rejects_invalid_metric(load_evaluator, override, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(override)


def test_model_dump_has_later_keys_only_if_specified(load_evaluator):
    measure = load_evaluator("measure.response.time_window_ns=10").model_dump(mode="json")["measure"]
    assert set(measure["resolution"]) == {
        *("kind", "function", "command", "formula", "goal", "corner", "log", "label", "sample", "collections"),
        *("threshold_mev", "pions", "efficiency", "depends_on"),
    }
    assert measure["response"].keys() - measure["resolution"].keys() == {"time_window_ns"}
