from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.evaluation import Choice, Integer, LogInteger, Real, Stepped

PARAMETERS = [
    Real("linear", -1.5, 2),
    Real("logarithmic", 1e-5, 0.1, log=True),
    Integer("integer", -3, 12),
    LogInteger("logarithmic-integer", 1, 4096),
    Stepped("stepped", -0.3, 0.9, 0.1),
    Stepped("stepped-integer", 8, 64, 8),
    Choice("choice", ("x", 2, 0.5)),
]


@pytest.mark.parametrize("parameter", PARAMETERS, ids=lambda parameter: parameter.name)
@given(unit=st.floats(0, 1))
def test_from_unit_returns_an_allowed_value_that_survives_a_round_trip(parameter, unit):
    value = parameter.from_unit(unit)
    assert parameter.allows_value(value)
    assert parameter.from_unit(parameter.to_unit(value)) == value


@pytest.mark.parametrize("parameter", PARAMETERS[2:], ids=lambda parameter: parameter.name)
def test_from_unit_array_agrees_with_from_unit_for_a_discrete_parameter(parameter):
    units = np.linspace(0, 1, 101)
    assert repr(parameter.from_unit_array(units).tolist()) == repr(list(map(parameter.from_unit, units.tolist())))


@given(low=st.integers(-999, 999), step=st.integers(1, 999), index=st.integers(0, 50))
def test_stepped_from_unit_returns_the_floats_that_a_user_would_write(low, step, index):
    parameter = Stepped("x", low / 100, (low + 50 * step) / 100, step / 100)
    assert parameter.from_unit((index + 0.5) / 51) == (low + index * step) / 100


def test_integer_from_unit_returns_each_int_equally_often():
    values = [Integer("n", 0, 15).from_unit(unit) for unit in (np.arange(160) + 0.5) / 160]
    assert {type(value) for value in values} == {int}
    assert Counter(values) == dict.fromkeys(range(16), 10)


def test_logarithmic_from_unit_has_its_midpoint_at_the_geometric_mean():
    assert Real("rate", 1e-4, 1e-2, log=True).from_unit(0.5) == 1e-3


@pytest.mark.parametrize(
    ("low", "high", "log", "cause"),
    [
        (1, 1, False, "the lower bound must be below the upper bound"),
        (2, 1, False, "the lower bound must be below the upper bound"),
        (0, 1, True, "with log, the bounds must be positive"),
    ],
)
def test_real_rejects_invalid_bounds(low, high, log, cause):
    with pytest.raises(ValueError, match=f"^x cannot range over {low} to {high}: {cause}$"):
        Real("x", low, high, log)
