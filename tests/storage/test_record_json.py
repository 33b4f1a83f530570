"""NumPy values and non-finite numbers in the journal's JSON."""

import json
import math

import numpy as np
import pytest

from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.storage.record_json import decode_record, encode_record
from sciglass_opt.storage.records import TrialRecord

PLACEHOLDER = -7.0


def decode_with_nulls(trial):
    """Return `trial` as it is read from a line that has null for each `PLACEHOLDER`, as journal format 4 wrote it."""
    line = encode_record(TrialRecord(time=1, trial=trial))
    return decode_record(line.replace(str(PLACEHOLDER).encode(), b"null")).trial


@pytest.mark.parametrize("margin", [-math.inf, math.inf, math.nan, np.float32(-0.5), np.int64(-3), np.float32("-inf")])
def test_encode_record_writes_any_margin_as_strict_json(margin):
    trial = Trial(0, {"x": np.int64(2)}, "sobol", state="invalid", margin=margin)
    line = encode_record(TrialRecord(time=1, trial=trial))
    json.loads(line, parse_constant=pytest.fail)
    decoded_trial = decode_record(line).trial
    np.testing.assert_equal(decoded_trial.margin, float(margin))
    assert decoded_trial.design == {"x": 2}


@pytest.mark.parametrize(("state", "expected_margin"), [("invalid", -math.inf), ("measured", math.inf)])
def test_decode_record_reads_a_null_margin_as_infinite(state, expected_margin):
    assert decode_with_nulls(Trial(0, {"x": 1}, "sobol", state=state, margin=PLACEHOLDER)).margin == expected_margin


def test_decode_record_reads_any_other_null_number_as_nan():
    trial = decode_with_nulls(Trial(0, {"x": 1}, "sobol", predicted={"m": Measurement(1.0, PLACEHOLDER)}))
    assert math.isnan(trial.predicted["m"].error)
