"""Validation of the `[evaluator.vary]` tables."""

import pytest

from sciglass_opt import UserError


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("vary.layers.baseline=13", "vary.layers: the baseline, 13, .*outside the bounds 4 to 12"),
        ("vary.trial={real = [0, 1], constant = 'a'}", "two columns named 'trial'"),
        ("vary.gap.real=[0, 1]", "vary.gap: constant or xpath is required"),
        ("vary.layers.matches=[1, 2]", r"matches must have one number for each xpath \(1\), not 2"),
    ],
)
def test_load_rejects_invalid_parameter(load_evaluator, override, message):
    with pytest.raises(UserError, match=message):
        load_evaluator(override)
