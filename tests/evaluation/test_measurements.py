import json

import numpy as np
import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Measurement, Verdict


def test_verdict_converts_its_fields_to_types_that_json_can_hold():
    verdict = Verdict(np.float32(-0.5), "file \udcff")
    assert json.dumps([verdict.margin, verdict.reason]) == '[-0.5, "file ?"]'


def test_verdict_rejects_a_margin_that_is_not_a_number():
    with pytest.raises(UserError, match="the margin of a Verdict must be a number, not 'too deep'"):
        Verdict("too deep")


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [(1.23456, 0.0123, "1.235 ± 0.012"), (1234.5678, 0, "1234.57"), (1e300, 1e299, "1e+300 ± 1e+299")],
)
def test_measurement_is_formatted_to_the_precision_of_its_error(value, error, expected):
    assert str(Measurement(value, error)) == expected
